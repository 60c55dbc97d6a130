"""Detection of metrics that a flow needs and that a sensor has stopped reporting."""

from collections.abc import Container

from domain.site.catalog import get_catalog
from domain.site.snapshot import Site
from tables.sensors import MetricReports, SensorState
from topologies.alarms import METRIC_STALE, RECOVERED
from topologies.outputs import StageOutputs
from topologies.sensor_health.blinded_flows import find_blinded_flows, get_blinded_severity
from topologies.sensor_health.sensor_alarms import (
    ANOMALY,
    clear_alarm,
    get_alarm_key,
    open_sensor_alarm,
)

_CURRENT_INTERVALS = 3
"""A reading is current for this many reporting intervals."""


def check_stale_metrics(
    site: Site, sensor: SensorState, reported_metrics: Container[str], outputs: StageOutputs
) -> None:
    """Open and clear `METRIC_STALE` after an uplink of `sensor` with valid `reported_metrics`."""
    now, open_alarms = sensor.max_measured_at, sensor.open_alarms
    min_timeout_seconds = site.settings.flows.current_seconds
    for metric, reports in sensor.metric_reports.items():
        if metric in reported_metrics:
            if open_alarms and (key := get_alarm_key(METRIC_STALE, metric)) in open_alarms:
                clear_alarm(open_alarms.pop(key).alarm, now, RECOVERED, outputs)
        elif (
            now - reports.last_measured_at > min_timeout_seconds
            and get_alarm_key(METRIC_STALE, metric) not in open_alarms
            # An out-of-range metric has an alarm for the same cause.
            and get_alarm_key(ANOMALY, metric) not in open_alarms
            and _is_overdue(site, sensor, metric, reports)
            and find_blinded_flows(site, sensor, metric)
        ):
            open_sensor_alarm(
                sensor,
                METRIC_STALE,
                metric,
                now,
                f"{metric} is no longer reported",
                {"measured_at": reports.last_measured_at},
                outputs,
                get_blinded_severity(site, sensor, METRIC_STALE, metric),
            )


def _is_overdue(site: Site, sensor: SensorState, metric: str, reports: MetricReports) -> bool:
    """Return True if the last reading of `metric` has expired and `sensor` could have replaced it.

    Until the interval of `metric` is learned, its last gap stands in. A metric with one reading
    may be on any schedule, so it has the timeout of a sensor without an interval.
    """
    now, estimate = sensor.max_measured_at, reports.interval
    interval_seconds = estimate.seconds or estimate.candidate_seconds
    timeouts = [
        _CURRENT_INTERVALS * max(interval_seconds, site.sensor_intervals.get(sensor.dev_eui, 0.0))
    ]
    if not interval_seconds:
        timeouts.append(site.settings.sensors.default_silence_seconds)
    if metric in get_catalog(site).state_metrics:
        timeouts.append(site.settings.flows.door_current_seconds)
    return (
        now - reports.last_measured_at > max(timeouts)
        and now - sensor.resumed_at > interval_seconds
    )
