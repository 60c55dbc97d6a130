"""Recovery of the ingest stage's high-water marks after the host clock was set back."""

from tables.sensor_index import SensorIndex, SourceIndex
from tables.sensors import SensorState


def rewind_source(sensor_index: SensorIndex, source_index: SourceIndex, now: float) -> None:
    """Lower every timestamp of `source_index` and its sensors that is later than `now`.

    Otherwise ticks and health checks would be skipped until the clock reaches those timestamps.
    """
    source = source_index.source
    source.last_tick_at = source.last_received_at = source.subscribed_since = now
    source.untracked_measured_at = 0.0
    source.resumed_at = {key: min(timestamp, now) for key, timestamp in source.resumed_at.items()}
    if source.unreachable_since is not None:
        source.unreachable_since = min(source.unreachable_since, now)
    for sensor in source_index.sensors.values():
        if max(sensor.last_received_at, sensor.max_measured_at, sensor.heard_elsewhere_at) > now:
            _rewind_sensor(sensor, now)
            sensor_index.mark_changed(sensor)


def _rewind_sensor(sensor: SensorState, now: float) -> None:
    sensor.max_measured_at = min(sensor.max_measured_at, now)
    sensor.last_received_at = min(sensor.last_received_at, now)
    sensor.compared_at = sensor.resumed_at = sensor.heard_elsewhere_at = 0.0
    sensor.reporting_interval.last_periodic_at = None
    for reports in sensor.metric_reports.values():
        reports.last_measured_at = min(reports.last_measured_at, now)
        reports.interval.last_periodic_at = None
    for metric_state in sensor.metric_states.values():
        metric_state.measured_at = min(metric_state.measured_at, now)
        metric_state.unchanged_since = min(metric_state.unchanged_since, now)
        metric_state.disagreeing_since = None
    for counts in sensor.out_of_range_counts.values():
        counts.last_measured_at = min(counts.last_measured_at, now)
        if counts.alerted_at is not None:
            counts.alerted_at = min(counts.alerted_at, now)
    for open_alarm in sensor.open_alarms.values():
        open_alarm.last_fault_at = min(open_alarm.last_fault_at, now)
        open_alarm.healthy_since = min(open_alarm.healthy_since, now)
