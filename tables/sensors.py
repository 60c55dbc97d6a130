"""The values of the `sensors` table: the state of the ingest stage.

A new field needs a default, and must come last in an `array_like` struct.
"""

from typing import Literal

from msgspec import Struct, field

from domain.records.alarms import AlarmRecord
from domain.records.readings import StateReading
from domain.structs import use_direct_assignment
from tables.out_of_range_counts import OutOfRangeCounts


@use_direct_assignment
class MetricState(Struct, array_like=True, gc=False):
    """The fault detection state of one metric of one sensor."""

    value: float
    measured_at: float
    unchanged_since: float
    equal_reading_count: int = 1
    spike_baseline: float | None = None
    """The reading before `value`, if `value` may yet prove to be a spike."""
    disagreeing_since: float | None = None
    """The start of its disagreement with the other sensors of its room."""
    min_step: float = 0.0
    """The smallest change of `value`, which estimates the resolution. Zero until it changes."""
    agreeing_peer: str | None = None
    """The devEui of the sensor with which it last agreed."""
    agreement_score: int = 0
    """Recent comparisons in which it agreed with a peer, minus those in which it did not."""
    peer_range: tuple[float, float] | None = None
    """The lowest and highest reading of `agreeing_peer` that was seen since `unchanged_since`."""


class OpenSensorAlarm(Struct, omit_defaults=True, gc=False):
    """An open alarm and its recovery progress."""

    alarm: AlarmRecord
    last_fault_at: float = field(name="faulty_at")
    healthy_since: float = field(name="good_since", default=0.0)
    healthy_reading_count: int = field(name="good_readings", default=0)


@use_direct_assignment
class ReportingInterval(Struct, array_like=True, gc=False):
    """The estimate of the seconds between a sensor's uplinks."""

    last_periodic_at: float | None = None
    """The time of its newest uplink that no state change caused."""
    seconds: float = 0.0
    """Zero until learned."""
    candidate_seconds: float = 0.0
    """A different interval, the mean of the last `candidate_gap_count` similar gaps."""
    candidate_gap_count: int = 0
    last_state_value: float | None = None


@use_direct_assignment
class MetricReports(Struct, array_like=True, gc=False):
    """When a sensor reports one metric."""

    last_measured_at: float
    """The time of the newest valid reading."""
    interval: ReportingInterval


@use_direct_assignment
class FrameCounterState(Struct, array_like=True, gc=False):
    """The LoRaWAN frame counters that a sensor has used."""

    highest: int
    restart_candidate: int | None = None
    """A lower counter, which starts a new session if the next frame continues from it."""
    gaps: list[tuple[int, int]] = field(default_factory=list)
    """The latest inclusive ranges of counters that have not arrived."""
    previous_highest: int | None = None
    """`highest` of the previous session."""


class FingerprintBuffer(Struct, array_like=True, gc=False):
    """The fingerprints of a sensor's last uplinks, in two generations."""

    entries: bytearray = field(default_factory=bytearray)
    old_generation_bytes: int = 0
    rotation_uplink_count: int = 0
    """`SourceState.uplink_count` when the new generation began."""


@use_direct_assignment
class SensorState(Struct, tag="sensor", tag_field="kind", omit_defaults=True, gc=False):
    """The state of one sensor, stored under its devEui."""

    dev_eui: str
    source: int
    max_measured_at: float = field(name="newest_at")
    """The latest measurement time, or 0 for an expected sensor that has sent no uplink."""
    last_measured_at: float = field(name="last_at")
    """The measurement time of the uplink that arrived last."""
    last_received_at: float = field(name="heard_at")
    """The arrival time of that uplink."""
    room_id: int | None = None
    room_from_api: bool = False
    is_active: bool = field(name="expected", default=True)
    """False from when it is reported silent, or deactivated, until its next uplink."""
    is_in_other_partition: bool = field(name="belongs_elsewhere", default=False)
    """Its room is in a building whose broker belongs to another partition."""
    compared_at: float = 0.0
    fingerprints: FingerprintBuffer = field(name="seen", default_factory=FingerprintBuffer)
    reporting_interval: ReportingInterval = field(name="rhythm", default_factory=ReportingInterval)
    metric_states: dict[str, MetricState] = field(name="tracks", default_factory=dict)
    out_of_range_counts: dict[str, OutOfRangeCounts] = field(name="breaches", default_factory=dict)
    no_rule_hours: dict[str, list[int]] = field(name="unruled_hours", default_factory=dict)
    """By metric, the last hours for which `NO_RULE_DEFINED` was emitted."""
    open_alarms: dict[str, OpenSensorAlarm] = field(name="episodes", default_factory=dict)
    early_clear_count: int = 0
    """How often alarms cleared while their cause may have lasted. It keeps alarm ids unique."""
    last_metrics: tuple[str, ...] | None = None
    """The metrics of the newest uplink."""
    last_checked_at: float = 0.0
    """The measurement time of that uplink."""
    metric_reports: dict[str, MetricReports] = field(default_factory=dict)
    """By metric. Empty as long as every uplink has had the same valid metrics."""
    resumed_at: float = 0.0
    """The measurement time at which its last run of missed uplinks ended."""
    time_shift_ms: int = 0
    """What was added to `last_measured_at` to make it differ from earlier uplinks."""
    source_downtime_seconds: float = 0.0
    """`SourceState.downtime_seconds` at `last_received_at`."""
    heard_elsewhere_at: float = 0.0
    """The arrival time of its last known uplink in another partition."""
    frame_counter: FrameCounterState | None = None
    lost_frame_count: int = 0
    battery_unit: Literal["%", "V"] | None = None
    """What its `battery` value has proved to be."""
    state_readings: dict[str, StateReading] = field(default_factory=dict)
    """By state metric, the last valid reading."""


@use_direct_assignment
class SourceState(Struct, tag="source", tag_field="kind", omit_defaults=True, gc=False):
    """A broker, stored under `source/<id>`."""

    id: int
    last_tick_at: float = field(name="ticked_at")
    subscribed_since: float = field(name="listening_since")
    """The start of uninterrupted delivery: an uplink missing after this was not sent."""
    uplink_count: int = field(name="uplinks", default=0)
    unreachable_since: float | None = None
    unreachable_alarm: AlarmRecord | None = field(name="unreachable", default=None)
    building_alarms: dict[int, AlarmRecord] = field(name="silent_buildings", default_factory=dict)
    resumed_at: dict[int, float] = field(default_factory=dict)
    """By building, when its last silence ended."""
    last_received_at: float = 0.0
    """The maximum arrival time of its uplinks."""
    downtime_seconds: float = 0.0
    """The total time during which sitewatch was not subscribed."""
    closed_alarm_count: int = 0
    """How many of its alarms an admin has closed. It keeps alarm ids unique."""
    untracked_fingerprints: FingerprintBuffer = field(default_factory=FingerprintBuffer)
    """Shared by the sensors beyond `max_tracked`, which have no state of their own."""
    untracked_measured_at: float = 0.0
    """The last arrival time that became the measurement time of such a sensor."""
    unreported_lost_frame_count: int = 0
    """Frames found missing since the last tick, minus those that arrived out of order."""
    covering_sources: tuple[int, ...] = ()
    """The sources that subscribe to the same broker, and whose copy of an uplink is processed."""


SensorTableValue = SensorState | SourceState
