"""Estimation of the seconds between a sensor's uplinks, and between its readings of a metric."""

import math
from collections.abc import Mapping, Sequence
from copy import copy

from domain.records.readings import SensorReadings
from domain.site.snapshot import Site
from tables.sensors import MetricReports, ReportingInterval, SensorState

_SIMILARITY_FACTOR = 1.5
"""Gaps within this factor are the same interval. One lost uplink makes a factor of two."""
_MIN_CANDIDATE_GAPS = 3
_SMOOTHING_FACTOR = 0.125
_MIN_GAP_SECONDS = 1.0
"""Messages that are closer than this are parts of one report."""


def get_sensor_interval(site: Site, sensor: SensorState) -> float:
    """Return the configured or learned seconds between the uplinks of `sensor`, or 0 if unknown."""
    return site.sensor_intervals.get(sensor.dev_eui) or (
        _combine_estimates(sensor) if sensor.metric_reports else sensor.reporting_interval.seconds
    )


def get_metric_intervals(sensor: SensorState, readings: SensorReadings) -> dict[str, float] | None:
    """Return the intervals of the metrics in `readings` that exceed its `interval_seconds`."""
    intervals = {}
    for metric, reports in sensor.metric_reports.items():
        if reports.interval.seconds > readings.interval_seconds and metric in readings.values:
            intervals[metric] = reports.interval.seconds
    return intervals or None


def update_intervals(
    sensor: SensorState, readings: SensorReadings, state_metrics: Sequence[str], is_periodic: bool
) -> None:
    """Update the estimates of `sensor` with its newest `readings`.

    Metrics share the estimate of the sensor until an uplink omits or adds one. If `is_periodic` is
    False, the readings teach no interval. `state_metrics` must have a stable order.
    """
    measured_at, values = readings.measured_at, readings.values
    metrics = tuple(values)
    if metrics != sensor.last_metrics:
        if not sensor.metric_reports:
            _split_estimate(sensor, values)
        sensor.last_metrics = metrics
    if sensor.metric_reports:
        _update_metric_reports(sensor, readings, state_metrics, is_periodic)
    sensor.last_checked_at = measured_at
    if is_periodic:
        state_value = None
        if sensor.state_readings:
            for metric in state_metrics:
                if metric in values:
                    state_value = 2 * (state_value or 0.0) + values[metric]
        _update_estimate(sensor.reporting_interval, measured_at, state_value)


def merge_equal_estimates(sensor: SensorState) -> None:
    """Let the metrics of `sensor` share its estimate again, once each one's own is the same.

    Otherwise one omitted or invalid value would make every later uplink update all estimates.
    """
    estimate = sensor.reporting_interval
    if not estimate.seconds or estimate.candidate_gap_count:
        return
    for reports in sensor.metric_reports.values():
        if (
            reports.interval.seconds != estimate.seconds
            or reports.interval.last_periodic_at != estimate.last_periodic_at
            or reports.interval.candidate_gap_count
        ):
            return
    sensor.metric_reports.clear()


def _combine_estimates(sensor: SensorState) -> float:
    """Allow for sensors that send each metric in a message of its own, at uneven gaps."""
    seconds, min_seconds = sensor.reporting_interval.seconds, math.inf
    for reports in sensor.metric_reports.values():
        if 0.0 < reports.interval.seconds < min_seconds:
            min_seconds = reports.interval.seconds
    return min_seconds if seconds < min_seconds < math.inf else seconds


def _split_estimate(sensor: SensorState, values: Mapping[str, float]) -> None:
    """Give each metric of `sensor` an estimate of its own, if `values` has other metrics."""
    if sensor.last_metrics is None:
        # State in the format of version 0.1.0 lists only the metrics that have fault detection.
        measured_at_by_metric = {
            metric: metric_state.measured_at
            for metric, metric_state in sensor.metric_states.items()
        }
        if measured_at_by_metric.keys() <= values.keys():
            return
    elif values.keys() == set(sensor.last_metrics):
        return
    else:
        measured_at_by_metric = dict.fromkeys(sensor.last_metrics, sensor.last_checked_at)
    for metric, measured_at in measured_at_by_metric.items():
        sensor.metric_reports[metric] = MetricReports(measured_at, copy(sensor.reporting_interval))
    for metric in values:
        sensor.metric_reports.setdefault(
            metric, MetricReports(sensor.max_measured_at, ReportingInterval())
        )


def _update_metric_reports(
    sensor: SensorState, readings: SensorReadings, state_metrics: Sequence[str], is_periodic: bool
) -> None:
    measured_at = readings.measured_at
    if 0 < _MIN_CANDIDATE_GAPS * _combine_estimates(sensor) < measured_at - sensor.last_checked_at:
        sensor.resumed_at = measured_at
    for metric, value in readings.values.items():
        reports = sensor.metric_reports.get(metric)
        if reports is None:
            reports = sensor.metric_reports[metric] = MetricReports(0.0, ReportingInterval())
        reports.last_measured_at = measured_at
        if is_periodic:
            _update_estimate(
                reports.interval, measured_at, value if metric in state_metrics else None
            )


def _update_estimate(
    estimate: ReportingInterval, measured_at: float, state_value: float | None
) -> None:
    """Update `estimate` with a report at `measured_at`, whose states are coded in `state_value`.

    Lost uplinks, outages and bursts of events do not change the interval. A candidate replaces it
    after `_MIN_CANDIDATE_GAPS` or more consecutive similar gaps, which together must span at least
    `_MIN_CANDIDATE_GAPS` current intervals.
    """
    if state_value is not None and state_value != estimate.last_state_value:
        # A state change triggered this uplink, so it is not periodic.
        estimate.last_state_value = state_value
        return
    if estimate.last_periodic_at is None:
        estimate.last_periodic_at = measured_at
        return
    gap, interval = measured_at - estimate.last_periodic_at, estimate.seconds
    if gap < _MIN_GAP_SECONDS:
        return
    estimate.last_periodic_at = measured_at
    if interval < gap * _SIMILARITY_FACTOR and gap < interval * _SIMILARITY_FACTOR:
        estimate.seconds += (gap - interval) * _SMOOTHING_FACTOR
        estimate.candidate_gap_count = 0
        return
    if (
        estimate.candidate_gap_count
        and 1 / _SIMILARITY_FACTOR < gap / estimate.candidate_seconds < _SIMILARITY_FACTOR
    ):
        estimate.candidate_gap_count += 1
        deviation = gap - estimate.candidate_seconds
        estimate.candidate_seconds += deviation / estimate.candidate_gap_count
    else:
        estimate.candidate_seconds, estimate.candidate_gap_count = gap, 1
    if (
        estimate.candidate_gap_count >= _MIN_CANDIDATE_GAPS
        and estimate.candidate_gap_count * estimate.candidate_seconds
        >= _MIN_CANDIDATE_GAPS * interval
    ):
        estimate.seconds = estimate.candidate_seconds
        estimate.candidate_seconds, estimate.candidate_gap_count = 0.0, 0
