"""Values of the `factories` table. Each is small, so that a checkpoint writes few bytes."""

from msgspec import Struct, field

from domain.records.alarms import AlarmRecord
from domain.records.factories import LatestItem, Number, RiskLevel


class StateTimestamps(Struct, array_like=True, gc=False):
    """The timestamps of one source type in a factory's LATEST item."""

    reported_at: float
    """The `source_timestamp` of the applied message."""
    measured_at: float
    """`reported_at`, capped at the arrival time. Data age is measured from this."""
    max_reported_at: float
    """The maximum `source_timestamp` of all messages of this source type."""


class RiskCauseState(Struct, gc=False):
    """A measured cause that has been alerted, at most at `level`."""

    level: RiskLevel
    improved_since: float | None = None
    """The time since which its measurement has set no gate."""


class RiskAlertState(Struct, gc=False):
    """The most recently alerted risk `level` of a factory, and its open alarms."""

    level: RiskLevel | None = None
    improved_since: dict[RiskLevel, float] = field(name="held_since", default_factory=dict)
    """For each level better than `level`, the time since which the risk has not exceeded it."""
    causes: dict[str, RiskCauseState] = field(default_factory=dict)
    alarms: dict[str, AlarmRecord] = field(default_factory=dict)
    """By cause, oldest first."""
    alarm_id: str = ""
    """With the next two fields, the open alarms in the format of version 0.1.0."""
    opened_at: float = 0
    escalated_at: float | None = field(name="worsened_at", default=None)


class MonitoredFactory(Struct, tag="factory", tag_field="kind", gc=False):
    """The state of one factory, stored under `factory/{factory_id}`."""

    latest: LatestItem
    source: int
    monitored_since: float = field(name="watched_since")
    """Arrival time of the first message or, before that, when the factory was first listed."""
    event_time: float = field(name="clock")
    """The maximum timestamp of the processed records."""
    last_tick_at: float = field(name="ticked_at")
    graphs_written_until: int = field(name="graphed_until")
    """Each bucket that starts before this has been written."""
    updated_ms: int = 0
    last_received_at: float | None = field(name="heard_at", default=None)
    grace_until: float = field(name="excused_until", default=0)
    """End of the grace period: missing data may be due to sitewatch downtime and does not alert."""
    timestamps: dict[str, StateTimestamps] = field(name="held", default_factory=dict)
    """Keyed by source type."""
    accepted_count: int = field(name="accepted", default=0)
    alert_state: RiskAlertState = field(name="announced", default_factory=RiskAlertState)
    null_since: dict[str, float] = field(default_factory=dict)
    """By measurement that the factory used to report, the time since which it has been null."""
    stale_alarms: dict[str, AlarmRecord] = field(default_factory=dict)
    """The open `METRIC_STALE` alarms, by measurement."""


class DigestPage(Struct, tag="seen", tag_field="kind", gc=False):
    """One page of the deduplication ring buffer, stored under `seen/{factory_id}/{index}`."""

    digests: bytes


class MetricSummary(Struct, array_like=True, gc=False):
    """The running summary of one metric in one bucket."""

    min: Number
    min_at: float
    max: Number
    max_at: float
    first: Number
    first_at: float
    last: Number
    last_at: float
    count: int = 0
    total: float = 0.0
    sampled_seconds_mask: int = 0
    """A bit for each whole second of the bucket that has a sample."""
    above_threshold_count: int = 0
    first_above_threshold_at: float | None = None


class NodeUsage(Struct, array_like=True, gc=False):
    """The CPU, memory and disk usage summaries of one cluster node in one bucket."""

    role: str
    metrics: dict[str, MetricSummary]


class GraphBucket(Struct, tag="bucket", tag_field="kind", gc=False):
    """The 5-minute aggregates of one factory, stored under `bucket/{factory_id}/{start}`."""

    factory_id: str
    start: int
    is_written: bool = field(name="written", default=False)
    metrics: dict[str, MetricSummary] = field(default_factory=dict)
    nodes: dict[str, NodeUsage] = field(default_factory=dict)


FactoryTableValue = MonitoredFactory | DigestPage | GraphBucket
