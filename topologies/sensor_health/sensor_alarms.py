"""The alarm types of sensors, and the conditions on which their alarms clear."""

from collections.abc import Container, Iterable
from typing import Any, Literal

from domain.ids import derive_id
from domain.records.alarms import AlarmRecord
from domain.records.readings import AnomalyDocument
from domain.settings.ingest import SensorHealthSettings
from domain.severity import Severity
from tables.sensors import MetricState, OpenSensorAlarm, SensorState
from topologies.alarms import RECOVERED, REMOVED, build_cleared_alarm, build_open_alarm
from topologies.outputs import StageOutputs

ANOMALY = "SENSOR_ANOMALY"
STUCK = "SENSOR_STUCK"
SPIKE = "SENSOR_SPIKE"
DISAGREEMENT = "SENSOR_DISAGREEMENT"
SILENT = "SENSOR_SILENT"
BUILDING_SILENT = "BUILDING_SILENT"
BROKER_UNREACHABLE = "BROKER_UNREACHABLE"

_GENERAL_REASONS = {"heard": RECOVERED, "connected": RECOVERED, "forgotten": REMOVED}
"""Maps the specific reasons in a trace to the `reason` codes that all alarm types share."""


def get_alarm_key(alarm_type: str, metric: str | None = None) -> str:
    """Return the key of the `alarm_type` alarm for `metric` in `SensorState.open_alarms`."""
    return f"{alarm_type}/{metric}" if metric else alarm_type


def derive_alarm_id(early_clear_count: int, alarm_type: str, *id_parts: str | float | None) -> str:
    """Return the id for `id_parts`, which differs for each `early_clear_count`.

    An alarm that cleared before its cause ended can open again with the same `id_parts`.
    """
    return derive_id(alarm_type, *id_parts, *filter(None, [early_clear_count]))


def open_sensor_alarm(
    sensor: SensorState,
    alarm_type: str,
    metric: str | None,
    opened_at: float,
    title: str,
    trace_values: dict[str, Any],
    outputs: StageOutputs,
    severity: Severity | None = None,
) -> None:
    """Open the `alarm_type` alarm for `metric` of `sensor`, and append its record to `outputs`.

    `trace_values` are the values that caused it. The caller checks that it is not open yet.
    """
    alarm_id = derive_alarm_id(
        sensor.early_clear_count, alarm_type, sensor.dev_eui, metric, sensor.last_measured_at
    )
    alarm = build_open_alarm(
        alarm_id,
        alarm_type,
        title,
        opened_at,
        [trace_values],
        room_id=sensor.room_id,
        dev_eui=sensor.dev_eui,
        metric=metric,
        severity=severity,
    )
    sensor.open_alarms[get_alarm_key(alarm_type, metric)] = OpenSensorAlarm(
        alarm, sensor.max_measured_at
    )
    outputs.alarms.append(alarm)


def extend_alarm(sensor: SensorState, alarm_type: str, metric: str) -> bool:
    """Reset the recovery counter of the open `alarm_type` alarm for `metric`.

    Return False if `sensor` has no such alarm.
    """
    open_alarm = sensor.open_alarms.get(get_alarm_key(alarm_type, metric))
    if open_alarm is None:
        return False
    open_alarm.last_fault_at, open_alarm.healthy_reading_count = sensor.max_measured_at, 0
    return True


def clear_recovered_alarms(
    sensor: SensorState,
    metrics: Container[str],
    settings: SensorHealthSettings,
    outputs: StageOutputs,
) -> None:
    """Advance the recovery of each alarm for `metrics` that the newest uplink did not extend.

    An alarm of `sensor` clears after `settings.clear_readings` fault-free readings that span
    `settings.clear_seconds`.
    """
    timestamp = sensor.max_measured_at
    for key, open_alarm in sorted(sensor.open_alarms.items()):
        if open_alarm.alarm.metric in metrics and timestamp > open_alarm.last_fault_at:
            if not open_alarm.healthy_reading_count:
                open_alarm.healthy_since = timestamp
            open_alarm.healthy_reading_count += 1
            if (
                open_alarm.healthy_reading_count >= settings.clear_readings
                and timestamp - open_alarm.healthy_since >= settings.clear_seconds
            ):
                clear_alarm(sensor.open_alarms.pop(key).alarm, timestamp, RECOVERED, outputs)


def deactivate_sensor(
    sensor: SensorState, timestamp: float, reason: str, outputs: StageOutputs
) -> None:
    """Stop expecting uplinks from `sensor`, and clear all its alarms with `reason`."""
    sensor.is_active = False
    clear_alarms_early(sensor, sensor.open_alarms, timestamp, reason, outputs)


def clear_alarms_early(
    sensor: SensorState, keys: Iterable[str], timestamp: float, reason: str, outputs: StageOutputs
) -> None:
    """Clear the alarms of `sensor` under `keys` with `reason`. Those whose cause lasts reopen."""
    for key in sorted(keys):
        clear_alarm(sensor.open_alarms.pop(key).alarm, timestamp, reason, outputs)
        sensor.early_clear_count += 1


def clear_alarm(alarm: AlarmRecord, timestamp: float, reason: str, outputs: StageOutputs) -> None:
    """Append the record that clears `alarm` to `outputs`, with `reason` as its last trace entry."""
    trace = [*alarm.trace, {"cleared": reason}]
    outputs.alarms.append(
        build_cleared_alarm(alarm, timestamp, trace, _GENERAL_REASONS.get(reason, reason))
    )


def emit_anomaly(
    sensor: SensorState,
    status: Literal["STUCK", "SPIKE", "DISAGREEMENT"],
    metric: str,
    metric_state: MetricState,
    outputs: StageOutputs,
) -> None:
    """Append the anomaly document for the reading in `metric_state` to `outputs`."""
    anomaly_id = derive_id(status, sensor.dev_eui, metric, metric_state.measured_at)
    outputs.anomalies.append(
        AnomalyDocument(
            anomaly_id,
            metric,
            metric_state.value,
            sensor.dev_eui,
            status,
            metric_state.measured_at,
            sensor.room_id,
        )
    )
