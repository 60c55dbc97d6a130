"""Input and result records of a replay."""

from msgspec import Struct

from domain.records.alarms import AlarmRecord, AlertEvent, FactoryAlert
from domain.records.factories import FactoryEvent
from domain.records.messages import FailureRecord, MqttMessage
from domain.records.notifications import Notification
from domain.records.readings import AnomalyDocument, SensorReadings
from domain.records.rooms import FlowTrace


class SensorSample(Struct, gc=False):
    """One sensor's values at one timestamp, from a CSV file or the history, with no envelope."""

    line: int
    measured_at: float
    dev_eui: str
    room_id: int | None
    values: dict[str, float]
    """Keyed by metric."""
    has_battery_unit: bool = True
    """False if the `battery` value may be a voltage."""
    is_periodic: bool = True
    """False if it was recorded because a value changed."""


class IgnoredInput(Struct, tag="ignored", tag_field="kind", gc=False):
    """Input that was skipped intentionally, such as a join event or a duplicate."""

    line: int
    reason: str


class RejectedInput(Struct, tag="rejected", tag_field="kind", omit_defaults=True, gc=False):
    """Input that could not be parsed."""

    line: int
    reason: str
    detail: str = ""


ReplayInput = MqttMessage | SensorSample | IgnoredInput | RejectedInput
"""In an `MqttMessage`, `offset` is the line number and `received_at` is NaN if not recorded."""

ReplayResult = (
    SensorReadings
    | IgnoredInput
    | RejectedInput
    | AnomalyDocument
    | AlertEvent
    | FactoryAlert
    | AlarmRecord
    | Notification
    | FactoryEvent
    | FlowTrace
    | FailureRecord
)
"""In `SensorReadings`, `offset` is the line number."""
