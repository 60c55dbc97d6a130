"""Lists the open alarms of the ingest stage, and clears those that an admin has closed."""

from collections.abc import Container, Iterator

from domain.records.alarms import AlarmRecord
from tables.sensor_index import SensorIndex
from topologies.alarms import CLOSED
from topologies.outputs import StageOutputs
from topologies.sensor_health.sensor_alarms import SILENT, clear_alarm, clear_alarms_early


def iter_sensor_alarms(sensor_index: SensorIndex) -> Iterator[AlarmRecord]:
    """Yield the open alarms of the sensors, buildings and brokers in `sensor_index`."""
    for sensor in sensor_index.sensors.values():
        yield from (open_alarm.alarm for open_alarm in sensor.open_alarms.values())
    for source_index in sensor_index.sources.values():
        source = source_index.source
        yield from source.building_alarms.values()
        if source.unreachable_alarm:
            yield source.unreachable_alarm


def close_alarms(
    sensor_index: SensorIndex, alarm_ids: Container[str], timestamp: float, outputs: StageOutputs
) -> None:
    """Clear the open alarms among `alarm_ids` at `timestamp`. Those whose cause lasts reopen."""
    for dev_eui in sorted(sensor_index.find_alarmed_sensors()):
        sensor = sensor_index.sensors[dev_eui]
        if keys := [key for key, it in sensor.open_alarms.items() if it.alarm.id in alarm_ids]:
            clear_alarms_early(sensor, keys, timestamp, CLOSED, outputs)
            sensor.is_active |= SILENT in keys
            sensor_index.mark_changed(sensor)
    for _, source_index in sorted(sensor_index.sources.items()):
        source = source_index.source
        closed_alarms = [
            source.building_alarms.pop(building_id)
            for building_id, alarm in sorted(source.building_alarms.items())
            if alarm.id in alarm_ids
        ]
        if source.unreachable_alarm and source.unreachable_alarm.id in alarm_ids:
            closed_alarms.append(source.unreachable_alarm)
            source.unreachable_alarm = None
        for alarm in closed_alarms:
            clear_alarm(alarm, timestamp, CLOSED, outputs)
            source.closed_alarm_count += 1
            sensor_index.mark_source_changed(source_index)
