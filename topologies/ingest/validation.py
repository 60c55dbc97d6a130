"""Validation: plausible timestamps, valid ranges, and the `SENSOR_ANOMALY` alert."""

from domain.ids import derive_id
from domain.metrics import get_unit
from domain.records.alarms import AlertEvent, NodeResult
from domain.records.readings import AnomalyDocument, SensorReadings
from domain.settings.ingest import UplinkSettings
from domain.site.catalog import get_catalog
from domain.site.snapshot import Site
from domain.times import to_milliseconds
from tables.cooldowns import is_in_cooldown
from tables.out_of_range_counts import (
    MAX_WINDOW_COUNT,
    WINDOW_SECONDS,
    OutOfRangeCounts,
    get_window_index,
)
from tables.sensors import SensorState
from topologies.ingest.deduplication import get_deduplication_timestamp
from topologies.ingest.parsing.parsed_uplink import ParsedUplink
from topologies.outputs import StageOutputs
from topologies.sensor_health.blinded_flows import get_blinded_severity
from topologies.sensor_health.sensor_alarms import (
    ANOMALY,
    extend_alarm,
    open_sensor_alarm,
)

MILLISECOND = 0.001
_DISTINCT_TIME_SECONDS = 2 * MILLISECOND
"""Times that are this far apart are never in the same millisecond."""
_MAX_NO_RULE_HOURS = 3


class TimestampValidator:
    """Assigns measurement times within the limits of `settings`."""

    def __init__(self, settings: UplinkSettings) -> None:
        self._min_offset_seconds = -settings.max_age_seconds
        self._max_offset_seconds = settings.max_future_seconds

    def assign_time(
        self, sensor: SensorState | None, uplink: ParsedUplink, outputs: StageOutputs
    ) -> float | None:
        """Return the measurement time of `uplink`: its own if plausible, else its arrival time.

        Return None for a retained uplink without a plausible time, which could be of any age.
        Either fallback is counted in `outputs`. `sensor` is None for a sensor without state.
        """
        measured_at, received_at = uplink.reported_at, uplink.received_at
        if measured_at is None or not (
            self._min_offset_seconds <= measured_at - received_at <= self._max_offset_seconds
        ):
            if uplink.mqtt_message.retained:
                outputs.ignored_reasons.append("retained_without_time")
                return None
            reason = "time_missing" if measured_at is None else "time_implausible"
            outputs.discard_counts[reason] += 1
            measured_at = received_at
        if sensor is None:
            return measured_at
        if measured_at - sensor.last_measured_at < _DISTINCT_TIME_SECONDS:
            return _assign_unique_time(sensor, uplink, measured_at)
        sensor.time_shift_ms = 0
        return measured_at


def _assign_unique_time(sensor: SensorState, uplink: ParsedUplink, measured_at: float) -> float:
    """Return `measured_at`, moved past the previous uplinks of `sensor` in the same millisecond.

    Stores key a point by sensor, metric and millisecond, and a backlog without timestamps arrives
    within a few. An uplink with its own time is moved only if it repeats a metric. The result
    depends only on table state and input, so reprocessing assigns the same time.
    """
    lag_ms = to_milliseconds(sensor.last_measured_at) - to_milliseconds(measured_at)
    if (
        0 <= lag_ms <= sensor.time_shift_ms
        and sensor.last_metrics is not None
        and (
            measured_at != uplink.reported_at
            or not uplink.values.keys().isdisjoint(sensor.last_metrics)
        )
    ):
        sensor.time_shift_ms = lag_ms + 1
        return round(sensor.last_measured_at + MILLISECOND, 6)
    sensor.time_shift_ms = 0
    return measured_at


class RangeValidator:
    """Checks values against the valid ranges of `site`."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._catalog = get_catalog(site)
        self._settings = site.settings.uplinks
        self._retention_seconds = max(
            MAX_WINDOW_COUNT * WINDOW_SECONDS, self._settings.anomaly_cooldown_seconds
        )

    def validate_readings(
        self,
        sensor: SensorState,
        uplink: ParsedUplink,
        readings: SensorReadings,
        outputs: StageOutputs,
    ) -> None:
        """Move the out-of-range values of `readings`, which are of `uplink`, to `out_of_range`.

        They are counted in `sensor`. The resulting anomalies, alerts and alarms are appended to
        `outputs`.
        """
        values, measured_at = readings.values, readings.measured_at
        if issues := self._catalog.find_range_issues(sensor.dev_eui, values):
            for metric, status in issues:
                if status == "OUT_OF_RANGE":
                    readings.values = readings.values.copy()
                    readings.out_of_range[metric] = readings.values.pop(metric)
                    self._process_out_of_range(sensor, uplink, metric, measured_at, outputs)
                else:
                    _emit_no_rule_anomaly(sensor, metric, values[metric], measured_at, outputs)
        if sensor.out_of_range_counts and measured_at == sensor.max_measured_at:
            for metric, counts in sensor.out_of_range_counts.copy().items():
                if metric in readings.values:
                    counts.consecutive_count = 0
                    if measured_at - counts.last_measured_at > self._retention_seconds:
                        del sensor.out_of_range_counts[metric]

    def _process_out_of_range(
        self,
        sensor: SensorState,
        uplink: ParsedUplink,
        metric: str,
        measured_at: float,
        outputs: StageOutputs,
    ) -> None:
        dev_eui, room_id, value = sensor.dev_eui, sensor.room_id, uplink.values[metric]
        id_parts = (
            dev_eui,
            metric,
            uplink.fingerprint.hex(),
            None if uplink.has_unique_fingerprint else get_deduplication_timestamp(uplink),
        )
        anomaly_id = derive_id("OUT_OF_RANGE", *id_parts)
        outputs.anomalies.append(
            AnomalyDocument(
                anomaly_id, metric, value, dev_eui, "OUT_OF_RANGE", measured_at, room_id
            )
        )

        counts = sensor.out_of_range_counts.setdefault(metric, OutOfRangeCounts(measured_at))
        window_total = counts.increment_window(measured_at)
        is_newest = measured_at == sensor.max_measured_at
        if is_newest:
            counts.consecutive_count += 1
        consecutive_count = counts.consecutive_count if is_newest else 1
        is_alarm_open = is_newest and extend_alarm(sensor, ANOMALY, metric)
        if room_id is None or max(window_total, consecutive_count) < self._settings.anomaly_count:
            return

        valid_range = self._catalog.get_ranges(dev_eui)[metric]
        bound = valid_range.min if value < valid_range.min else valid_range.max
        cooldown_seconds = self._settings.anomaly_cooldown_seconds
        if not is_in_cooldown(counts.alerted_at, measured_at, cooldown_seconds):
            counts.alerted_at = measured_at
            node_result = NodeResult(
                metric_type=metric, unit=get_unit(metric), threshold=bound, value=value
            )
            outputs.alerts.append(
                AlertEvent(
                    room_id=room_id,
                    alert_type=ANOMALY,
                    alert_title=self._settings.anomaly_title,
                    node_results=[node_result],
                    detected_at=measured_at,
                    event_id=derive_id(ANOMALY, *id_parts),
                    device_eui=dev_eui,
                    device_name=uplink.device.name,
                    point=uplink.device.point,
                )
            )
        elif not is_newest:
            return
        if not (is_alarm_open or extend_alarm(sensor, ANOMALY, metric)):
            trace_values = {
                "value": value,
                "bound": bound,
                "in_hour": window_total,
                "in_a_row": consecutive_count,
            }
            title = f"{metric} is out of range"
            severity = get_blinded_severity(self._site, sensor, ANOMALY, metric)
            open_sensor_alarm(
                sensor, ANOMALY, metric, measured_at, title, trace_values, outputs, severity
            )


def _emit_no_rule_anomaly(
    sensor: SensorState, metric: str, value: float, measured_at: float, outputs: StageOutputs
) -> None:
    """Emit `NO_RULE_DEFINED` for `metric`, at most once per sensor and hour."""
    hour, emitted_hours = get_window_index(measured_at), sensor.no_rule_hours.get(metric, [])
    if hour in emitted_hours:
        return
    sensor.no_rule_hours[metric] = [*emitted_hours, hour][-_MAX_NO_RULE_HOURS:]
    dev_eui, room_id = sensor.dev_eui, sensor.room_id
    anomaly_id = derive_id("NO_RULE_DEFINED", dev_eui, metric, hour)
    outputs.anomalies.append(
        AnomalyDocument(anomaly_id, metric, value, dev_eui, "NO_RULE_DEFINED", measured_at, room_id)
    )
