"""The record of the `rooms` topic that an uplink yields."""

from domain.metrics import METRICS
from domain.records.readings import SensorReadings
from domain.records.rooms import RoomDevice, RoomMessage, SensorData
from tables.rooms import RoomState
from topologies.rule_engine.room_readings import RoomReadings

_CATEGORY_BY_METRIC = {code: metric.category.value for code, metric in METRICS.items()}


def build_uplink_message(
    room_state: RoomState, room_readings: RoomReadings, readings: SensorReadings, timestamp: float
) -> RoomMessage:
    """Return the message for `readings`, which `room_readings` has stored at `timestamp`."""
    room_id, metadata = room_state.room_id, readings.device
    device = RoomDevice(
        readings.dev_eui,
        room_id,
        metadata.application_id,
        metadata.application_name,
        metadata.profile_id,
        metadata.name,
        metadata.location,
        metadata.point,
    )
    sensor_data = [
        SensorData(_CATEGORY_BY_METRIC.get(metric, "ENVIRONMENT"), metric, value)
        for metric, value in readings.values.items()
    ]
    snapshot = room_readings.get_current_snapshot(room_state.event_time)
    message = RoomMessage(room_id, timestamp, snapshot, device, sensor_data, readings.measured_at)
    if room_readings.has_extended_readings:
        message.current_seconds = room_readings.get_extended_seconds(snapshot)
    return message
