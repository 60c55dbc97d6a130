"""The records of the `rooms` and `room-status` topics, which the rule engine publishes."""

from typing import Literal

from msgspec import Struct, field

from domain.severity import Severity
from domain.structs import use_direct_assignment


class LatestReading(Struct, rename="camel", frozen=True, gc=False):
    """A room's newest value of one metric."""

    metric: str
    value: float
    dev_eui: str
    updated_at: float


class StatusReading(LatestReading, omit_defaults=True, frozen=True, gc=False):
    """A sensor's latest reading in a room's status."""

    current_seconds: float | None = None
    """How long it is current. None if the record does not say."""


class RoomDevice(Struct, rename="camel", omit_defaults=True, gc=False):
    dev_eui: str
    room_id: int
    application_id: str | None = None
    application_name: str | None = None
    device_profile_id: str | None = None
    device_name: str | None = None
    location: str | None = None
    point: str | None = None


class SensorData(Struct, gc=False):
    category: str
    measurement: str
    value: float


class RoomMessage(Struct, rename="camel", omit_defaults=True, gc=False):
    """The sensor message published to RabbitMQ: the room's snapshot and one uplink's readings.

    A message without `device` is not published to RabbitMQ. It reports that the snapshot changed
    because a sensor was removed or a reading expired.
    """

    room_id: int
    updated_at: float
    metrics: list[LatestReading]
    """The newest current reading of each metric. It replaces the last snapshot, even if empty."""
    device: RoomDevice | None = None
    sensor_data_list: list[SensorData] | None = None
    measured_at: float | None = None
    current_seconds: float | None = None
    """The longest time that one of `metrics` is current, if that exceeds its metric's default."""


@use_direct_assignment
class TraceStep(Struct, omit_defaults=True, gc=False):
    """The result of one node in one flow run."""

    node_id: int | str
    name: str
    node_type: str
    outcome: Literal["TRUE", "FALSE", "NO_DATA", "BLOCKED", "UNKNOWN", "FIRED", "HELD", "REACHED"]
    """BLOCKED is downstream of a branch not taken, UNKNOWN of a NO_DATA node. An ALERT on a taken
    path is FIRED, HELD by its cooldown, or only REACHED if the flow was not due to run."""
    metric: str | None = None
    operator: str | None = None
    threshold: float | None = None
    unit: str | None = None
    value: float | None = None
    dev_eui: str | None = None
    measured_at: float | None = None
    reason: str | None = None
    """Why there was no data, or why the alert was suppressed."""
    cooldown_until: float | None = None


class FlowTrace(Struct):
    """One run of one flow in one room, with a step for every node."""

    room_id: int
    flow_id: str
    flow_name: str
    timestamp: float = field(name="at")
    steps: list[TraceStep]


class OpenFlowAlarm(Struct, omit_defaults=True):
    """An alarm of a flow that has not cleared yet."""

    id: str
    type: str
    title: str
    opened_at: float
    dev_eui: str | None = None
    clear_pending_since: float | None = field(name="calm_since", default=None)
    """The time of the first good reading since its cause was last present."""
    severity: Severity | None = None
    metrics: tuple[str, ...] = ()
    """The metrics of the last conditions that caused it; "" if a path ends in no condition."""

    @property
    def identity(self) -> str:
        """The `AlertNode.identity` of its ALERT."""
        return f"{self.type} {self.title}"


class FlowStatus(Struct, omit_defaults=True):
    flow_id: str
    flow_name: str
    healthy: bool
    scheduled: bool
    alarms: list[OpenFlowAlarm]
    last_alert_at: float | None = None
    cooldown_until: float | None = None
    """When the last of its running cooldowns ends."""
    last_error: str | None = None
    last_error_at: float | None = None
    trace: FlowTrace | None = None
    """The evaluation of the flow at the status timestamp, even outside its schedule."""


class RoomStatus(Struct, omit_defaults=True):
    """A room's values and the status of its flows. Each record replaces the previous one."""

    room_id: int
    timestamp: float = field(name="at")
    readings: list[StatusReading]
    """Each sensor's latest reading of each metric, current or not, newest first."""
    flows: list[FlowStatus]
    truncated: bool = False
    """Readings, traces or alarms were omitted to limit the record size."""
    invalid_readings: list[LatestReading] = []
    """The out-of-range readings that no valid reading of their sensor and metric has followed."""
