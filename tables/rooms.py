"""Values of the `rooms` table. Each is small, and an uplink changes only a few of them."""

from functools import cached_property

from msgspec import Raw, Struct, field

from domain.records.rooms import LatestReading, OpenFlowAlarm
from domain.structs import use_direct_assignment
from tables.cooldowns import AlertCooldown
from tables.state import State

HistoryRow = tuple[int, float, dict[str, float]]
"""The readings of one uplink: `(membership_id, measured_at, values)`.

Rows are kept encoded as JSON, which takes a quarter of the memory; they are rarely read.
"""


@use_direct_assignment
class RoomState(Struct, tag="room.1", gc=False):
    """The clock, snapshot and newest history rows of one room."""

    room_id: int
    event_time: float = field(name="now")
    """The newest measurement time. Flows are evaluated at this time."""
    received_at: float
    source: int
    """The arrival time and the source of the last uplink."""
    last_expiry_at: float = field(name="swept_at")
    last_membership_id: int = field(name="stays", default=0)
    snapshot: dict[str, LatestReading] = field(name="context", default_factory=dict)
    """The newest reading of each metric, until a tick expires it."""
    unsealed_rows: dict[str, list[Raw]] = field(name="tails", default_factory=dict)
    """By `HistoryBuffer` name, the newest rows, which do not fill a chunk yet."""
    event_source: int | None = None
    """The source of the uplink that set `event_time`."""

    @property
    def key(self) -> str:
        return f"room/{self.room_id}"


class RoomSensorState(Struct, tag="sensor.1", dict=True):
    """The latest readings of one sensor in one room."""

    room_id: int
    dev_eui: str
    membership_id: int = field(name="stay")
    """Tags the sensor's history rows, so that its removal invalidates them without a rewrite."""
    latest: dict[str, LatestReading] = field(default_factory=dict)
    intervals: dict[str, float] = field(default_factory=dict)
    """By metric, the reporting intervals that are long enough to keep a reading current longer."""
    invalid_readings: dict[str, LatestReading] = field(default_factory=dict)
    """By metric, the latest reading if it is out of range. Flows never read it."""

    @cached_property
    def key(self) -> str:
        return f"room/{self.room_id}/sensor/{self.dev_eui}"

    @property
    def measured_at(self) -> float:
        return max(latest.updated_at for latest in self.latest.values())


class HistoryChunk(Struct, tag="chunk.1", gc=False):
    """An immutable, JSON-encoded list of `HistoryRow`."""

    room_id: int
    buffer_name: str = field(name="lane")
    sequence_number: int = field(name="number")
    sealed_at: float
    """The room's event time when the chunk was written. No row is newer."""
    rows: Raw

    @property
    def key(self) -> str:
        return f"room/{self.room_id}/{self.buffer_name}/{self.sequence_number}"


class FlowErrorState(Struct):
    """The last exception of a flow, and when a failure was last reported."""

    message: str = field(name="text")
    failed_at: float = field(name="at")
    reported_at: float


class FlowState(Struct, tag="flow.1", omit_defaults=True):
    """The cooldowns, open alarms and last error of one flow in one room."""

    room_id: int
    flow_id: str
    cooldowns: dict[str, AlertCooldown] = field(default_factory=dict)
    """By `AlertCause.cooldown_key`."""
    alarms: dict[str, OpenFlowAlarm] = field(default_factory=dict)
    """By `AlertNode.identity`, preceded by the devEui if the ALERT has sensor scope."""
    is_failing: bool = field(name="failing", default=False)
    last_error: FlowErrorState | None = field(name="fault", default=None)
    last_opened_at: float = 0.0
    id_sequence_number: int = 0
    """Distinguishes the ids of alarms that open no later than `last_opened_at`."""
    closed_reading_times: dict[str, float] = field(default_factory=dict)
    """By key of an alarm that an admin closed, the time of its newest reading at that moment."""

    @property
    def key(self) -> str:
        return f"room/{self.room_id}/flow/{self.flow_id}"


@use_direct_assignment
class UplinkWatermark(Struct, tag="uplinks.1", gc=False):
    """The last offset and newest arrival time processed from one partition of the uplinks topic."""

    partition: int
    offset: int
    received_at: float
    measured_at: float | None = None
    """Orders the records of an uplink with several samples, which share an offset."""


class TickWatermark(Struct, tag="ticks.1"):
    """The time and offset of the last tick processed from one source."""

    timestamp: float = field(name="at")
    offset: int = 0


class ReferenceRow(Struct, array_like=True, gc=False):
    timestamp: float
    dev_eui: str
    values: dict[str, float]
    current_seconds: dict[str, float]
    """For how long each of `values` is current."""


class ReferenceChunk(Struct, tag="reference.1"):
    """The readings of reference `name` in a fixed period from `start`, in arrival order."""

    name: str
    start: int
    rows: list[ReferenceRow] = field(default_factory=list)
    watermark: float = 0.0
    """The latest time in the period up to which the reference's readings have arrived."""
    partition: int = 0
    """The `uplinks` partition that set `watermark`."""

    @property
    def key(self) -> str:
        return f"reference/{self.name}/{self.start}"


RoomScopedValue = RoomState | RoomSensorState | HistoryChunk | FlowState
RoomTableValue = RoomScopedValue | UplinkWatermark | TickWatermark | ReferenceChunk


def expire_flow_state(
    state: State[RoomTableValue], flow_state: FlowState, now: float, retention_seconds: float
) -> None:
    """Drop the cooldowns and error of `flow_state` that are older than `retention_seconds`.

    If nothing remains in `flow_state`, it is deleted from `state`.
    """
    # Keep a cooldown past its end: the next alert also needs a reading after its `measured_at`.
    for key, cooldown in list(flow_state.cooldowns.items()):
        if now - cooldown.fired_at > max(cooldown.duration_seconds, retention_seconds):
            del flow_state.cooldowns[key]
            state.changed_keys.add(flow_state.key)
    for key, reading_time in list(flow_state.closed_reading_times.items()):
        if now - reading_time > retention_seconds:
            del flow_state.closed_reading_times[key]
            state.changed_keys.add(flow_state.key)
    if flow_state.last_error and now - flow_state.last_error.failed_at > retention_seconds:
        flow_state.is_failing, flow_state.last_error = False, None
        state.changed_keys.add(flow_state.key)
    if not (
        flow_state.cooldowns
        or flow_state.alarms
        or flow_state.last_error
        or now - flow_state.last_opened_at <= retention_seconds
    ):
        state.delete(flow_state.key)
