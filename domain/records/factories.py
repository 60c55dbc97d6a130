"""Normalized factory data, and the record type of the `factory-states` topic.

The structs use the field names and ISO 8601 timestamps of the stored items. They are frozen because
table values and events share instances.
"""

from typing import Any, Literal

from msgspec import Struct, field

Number = int | float
"""Whole numbers are integers in stored items: `100`, not `100.0`."""

RiskLevel = Literal["safe", "warning", "danger"]
RISK_LEVELS: tuple[RiskLevel, ...] = ("safe", "warning", "danger")


def round_number(value: float, digits: int) -> Number:
    """Round `value` to `digits` decimal places, and return an int if the result is integral."""
    integer = int(value := round(value, digits))
    return integer if integer == value else value


class FactoryState(Struct, frozen=True, gc=False):
    """The sensor readings and AI scores of a `factory_state` message."""

    message_id: str
    source_timestamp: str
    temperature_celsius: Number | None
    humidity_percent: Number | None
    pressure_hpa: Number | None
    fire_score: Number | None
    fall_score: Number | None
    bend_score: Number | None
    abnormal_sound: str
    sample_count: int
    ai_sample_count: int
    aggregation_window_seconds: int

    @property
    def has_abnormal_sound(self) -> bool:
        return self.abnormal_sound not in ("none", "")


class ClusterNode(Struct, frozen=True, gc=False):
    node_id: str
    role: str
    ready: bool
    status: str
    cpu_usage_percent: Number | None
    memory_usage_percent: Number | None
    disk_usage_percent: Number | None
    network_reachability: str


class ClusterWorkload(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    status: str
    node_id: str
    ready: bool
    containers_ready: int
    containers_total: int
    restart_count: int


class DeviceStatus(Struct, frozen=True, gc=False):
    available: bool | None
    last_seen_at: str | None
    status: str


class InfraState(Struct, frozen=True, gc=False):
    """The node, workload and device status of an `infra_state` message."""

    message_id: str
    source_timestamp: str
    agent_status: str
    publish_sequence: int
    last_successful_publish_at: str | None
    last_spool_write_status: str | None
    last_spool_write_at: str | None
    cluster_name: str
    kubernetes_version: str
    node_summary: dict[str, int]
    nodes_total: int
    nodes_ready: int
    workload_summary: dict[str, int]
    pods_total: int
    pods_ready: int
    nodes: list[ClusterNode]
    workloads: list[ClusterWorkload]
    devices: dict[str, DeviceStatus]


class ImageSnapshot(Struct, frozen=True, gc=False):
    """The image metadata of an `image_snapshot` message."""

    message_id: str
    source_timestamp: str
    event_type: str
    content_type: str
    sha256: str
    s3_bucket: str
    s3_key: str
    size_bytes: int
    local_path: str | None
    upload_status: str


class LatestImageSnapshot(Struct, frozen=True, gc=False):
    event_type: str
    source_timestamp: str
    processed_at: str
    s3_bucket: str
    s3_key: str
    content_type: str
    size_bytes: int
    sha256: str
    message_id: str


class PipelineStatus(Struct, frozen=True, gc=False):
    status: Literal["normal", "warning", "critical"]
    latest_infra_state_age_seconds: int | None


class RiskCause(Struct, frozen=True, gc=False):
    """A penalty or gate; `contribution` is its weight in score points."""

    field: str
    reason: str
    value: Number | str | None
    contribution: Number
    severity: RiskLevel
    source: Literal["weighted", "gate"]


class ScoreGate(Struct, frozen=True, omit_defaults=True, gc=False):
    """An upper limit on the score: `score_cap`, or the configured cap for `level` if None."""

    name: str
    level: RiskLevel
    field: str
    value: Number | str | None
    score_cap: int | None = None


class RiskAssessment(Struct, frozen=True, gc=False):
    """A Safety Score. `base_score` and `base_level` are the values before `gates` apply."""

    score: Number
    base_score: Number
    level: RiskLevel
    base_level: RiskLevel
    top_causes: list[RiskCause]
    gates: list[ScoreGate]
    calculated_at: str
    calculation_version: str


class LatestItem(Struct, frozen=True, omit_defaults=True, gc=False):
    """A factory's LATEST item. `updated_at` is strictly increasing for each factory."""

    pk: str
    sk: str
    factory_id: str
    updated_at: str
    schema_version: str | None = None
    factory_state: FactoryState | None = None
    last_factory_state_at: str | None = None
    infra_state: InfraState | None = None
    last_infra_state_at: str | None = None
    latest_image_snapshot: LatestImageSnapshot | None = None
    last_image_snapshot_at: str | None = None
    pipeline_status: PipelineStatus | None = None
    risk: RiskAssessment | None = None


class RawObject(Struct, frozen=True, gc=False):
    """An unmodified message payload (`body`) and its archive `key`."""

    key: str
    body: bytes


class ProcessedMessage(Struct, frozen=True, omit_defaults=True, gc=False):
    """An accepted, normalized message. Exactly one of the three source type fields is set."""

    object_name: str = field(name="name")
    """The `message_id`, with a digest suffix if an earlier message had the same id."""
    factory_state: FactoryState | None = None
    infra_state: InfraState | None = None
    image_snapshot: ImageSnapshot | None = None
    late_risk: RiskAssessment | None = field(name="own_risk", default=None)
    """The risk of a `factory_state` that was not applied to LATEST."""


class FactoryEvent(Struct, frozen=True, omit_defaults=True, gc=False):
    """The data that the sinks write for one message, refresh or completed graph bucket.

    An accepted message sets `latest`, `raw_object` and `processed`; a rejected message only
    `raw_object`; a refresh only `latest`; a completed bucket only `graph`.
    """

    factory_id: str
    latest: LatestItem | None = None
    history_ttl: int = 0
    """Expiry time of the history copy of `latest`, in Unix seconds."""
    raw_object: RawObject | None = field(name="raw", default=None)
    processed: ProcessedMessage | None = None
    graph: dict[str, Any] | None = None
    is_removed: bool = field(name="forgotten", default=False)
    """True in the final event of a factory: the read model must delete its LATEST item."""
