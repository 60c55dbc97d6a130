"""The last values of a sensor's state metrics, which it takes along to a new room.

A state is reported on change, so the new room might otherwise never receive it.
"""

from collections.abc import Set

from domain.records.readings import SensorArrival, SensorReadings, StateReading
from tables.sensors import SensorState


def store_state_readings(
    sensor: SensorState, readings: SensorReadings, state_metrics: Set[str]
) -> None:
    """Store in `sensor` the values of `state_metrics` in `readings`, unless it has newer ones."""
    measured_at, received_at = readings.measured_at, readings.received_at
    timestamp = received_at if received_at < measured_at else measured_at
    is_newest = measured_at == sensor.max_measured_at
    for metric, value in readings.values.items():
        if metric not in state_metrics:
            continue
        stored = sensor.state_readings.get(metric)
        if stored is None or is_newest or timestamp >= stored.timestamp:
            is_unchanged = stored is not None and stored.value == value
            changed_at = stored.changed_at if stored and is_unchanged else timestamp
            sensor.state_readings[metric] = StateReading(value, changed_at, timestamp)


def build_sensor_arrival(
    sensor: SensorState, room_id: int, source_id: int, arrived_at: float, interval_seconds: float
) -> SensorArrival:
    """Return the record that passes the state readings of `sensor` to `room_id`."""
    # Stored times exceed `arrived_at` if the host clock has been set back.
    readings = {
        metric: StateReading(
            reading.value, min(reading.changed_at, arrived_at), min(reading.timestamp, arrived_at)
        )
        for metric, reading in sensor.state_readings.items()
    }
    return SensorArrival(sensor.dev_eui, room_id, source_id, arrived_at, readings, interval_seconds)
