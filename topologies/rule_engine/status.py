"""Room status records, truncated to fit Kafka's record size limit."""

from operator import attrgetter

from domain.records.rooms import RoomStatus, StatusReading
from topologies.rule_engine.room import RoomProcessor

_MAX_READINGS = 1000
_MAX_STEPS = 500
_MAX_ALARMS = 100


def build_room_status(room: RoomProcessor, timestamp: float) -> RoomStatus:
    """Return the status of `room` at `timestamp`.

    When it must be truncated, the newest readings and flows with open alarms have priority.
    """
    room.rebuild_if_needed()
    get_current_seconds = room.current_reading_policy.get_seconds
    sensors = sorted(room.sensors.items())
    readings = [
        StatusReading(
            metric, latest.value, dev_eui, latest.updated_at, get_current_seconds(sensor, metric)
        )
        for dev_eui, sensor in sensors
        for metric, latest in sorted(sensor.latest.items())
    ]
    readings.sort(key=attrgetter("updated_at"), reverse=True)
    truncated = len(readings) > _MAX_READINGS
    remaining_steps, remaining_alarms = _MAX_STEPS, _MAX_ALARMS
    status_by_runner = {}
    for runner in sorted(room.flows.runners, key=lambda runner: not runner.flow_state.alarms):
        include_trace = len(runner.flow.steps) <= remaining_steps
        status_by_runner[runner] = status = runner.get_status(timestamp, include_trace)
        truncated |= not include_trace or len(status.alarms) > remaining_alarms
        del status.alarms[remaining_alarms:]
        remaining_steps -= len(runner.flow.steps) if include_trace else 0
        remaining_alarms -= len(status.alarms)
    flow_statuses = [status_by_runner[runner] for runner in room.flows.runners]
    invalid_readings = [
        reading for _, sensor in sensors for reading in sensor.invalid_readings.values()
    ]
    return RoomStatus(
        room.room_state.room_id,
        timestamp,
        readings[:_MAX_READINGS],
        flow_statuses,
        truncated,
        invalid_readings[:_MAX_READINGS],
    )
