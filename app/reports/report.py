"""Builds a report: one section per sensor and metric."""

import math
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from app.reports.alarms import ReportAlarm, read_alarms
from app.reports.coverage import (
    MARGIN_SECONDS,
    Interval,
    Segment,
    find_gaps,
    get_max_gap_seconds,
    split_into_segments,
)
from app.reports.figures import (
    Excursion,
    PeriodStatistics,
    find_excursions,
    split_into_days,
    summarize_period,
)
from app.reports.plot import PlotPoint, downsample_segments
from app.reports.scope import ReportScope
from bridges.history.base import HistorySelection, TimeSeries, merge_series
from domain.errors import InputError
from domain.metrics import get_unit
from domain.site.catalog import get_catalog
from domain.site.limits import Limit, find_limits

MAX_REPORT_DAYS = 1100
MAX_SENSOR_DAYS = 100_000
_ALARM_DELAY_SECONDS = 60
"""A flow that runs on a tick opens its alarm up to this long after the reading."""


@dataclass(frozen=True)
class ReportOptions:
    minimum: float | None = None
    maximum: float | None = None
    """If either is set, they replace the limits of the flows."""
    max_gap_seconds: float | None = None
    """Replaces the value derived from the reporting interval."""


class ReportSection(Struct, rename="camel"):
    dev_eui: str
    sensor_name: str
    room_id: int | None
    room_name: str
    metric: str | None
    """None for a sensor that has never delivered a reading."""
    unit: str | None
    limits: list[dict[str, float | str | None]]
    max_gap_seconds: float
    total: PeriodStatistics
    days: list[PeriodStatistics]
    excursions: list[Excursion]
    gaps: list[Interval]
    plot: list[list[PlotPoint]]
    """One line per run of readings without a gap."""


class Report(Struct, rename="camel"):
    since: float
    until: float
    timezone: str
    created_at: float
    sections: list[ReportSection]
    alarms: list[ReportAlarm]


def build_report(scope: ReportScope, options: ReportOptions) -> Report:
    """Return the report of `scope`. Raise `InputError` for invalid `options` or too much data."""
    since, until = scope.period
    metrics_by_sensor = _select_metrics_by_sensor(scope)
    day_count = math.ceil((until - since) / 86_400)
    if day_count > MAX_REPORT_DAYS or day_count * len(metrics_by_sensor) > MAX_SENSOR_DAYS:
        raise InputError(
            f"{day_count} days of {len(metrics_by_sensor)} sensors exceed a report's limit of "
            f"{MAX_REPORT_DAYS} days and {MAX_SENSOR_DAYS} sensor-days: select fewer"
        )
    builder = _SectionBuilder(scope, options)
    sections = [
        section
        for dev_eui, metrics in metrics_by_sensor.items()
        for section in builder.build_sections(dev_eui, metrics)
    ]
    sections.sort(key=lambda section: (section.room_name, section.sensor_name, section.dev_eui))
    alarms = list(read_alarms(scope))
    _link_alarms(sections, alarms)
    return Report(since, until, str(scope.site.timezone), time.time(), sections, alarms)


def _select_metrics_by_sensor(scope: ReportScope) -> dict[str, list[str]]:
    """Return the metrics to report for each sensor; none if it has never had a reading."""
    environment_metrics = get_catalog(scope.site).range_checked_metrics
    selected_metrics = scope.selection.metrics
    expected_sensors = [dev_eui for dev_eui in scope.sensors if _is_expected(scope, dev_eui)]
    series = set(scope.series)
    if scope.selection.room_ids and expected_sensors:  # They may have moved in recently.
        series |= scope.history.list_series(HistorySelection(dev_euis=expected_sensors))
    known_metrics: dict[str, set[str]] = {dev_eui: set() for dev_eui in expected_sensors}
    for _, dev_eui, metric in series:
        known_metrics.setdefault(dev_eui, set()).add(metric)
    metrics_by_sensor = {}
    for dev_eui, metrics in known_metrics.items():
        reported_metrics = sorted(metrics.intersection(selected_metrics or environment_metrics))
        if reported_metrics or metrics.isdisjoint(environment_metrics):
            metrics_by_sensor[dev_eui] = reported_metrics
    return metrics_by_sensor


def _is_expected(scope: ReportScope, dev_eui: str) -> bool:
    """Return True if `dev_eui` belongs in the report even without readings in the period."""
    room_ids, dev_euis, _ = scope.selection
    room_id = scope.sensors[dev_eui].room_id if dev_eui in scope.sensors else None
    if room_ids or dev_euis:
        return dev_eui in dev_euis or room_id in room_ids
    return room_id is not None


class _Coverage(NamedTuple):
    max_gap_seconds: float
    segments: list[Segment]
    gaps: list[Interval]


class _SectionBuilder:
    def __init__(self, scope: ReportScope, options: ReportOptions) -> None:
        self._scope = scope
        self._max_gap_seconds = options.max_gap_seconds
        self._explicit_limits = _build_explicit_limits(scope, options)
        self._state_metrics = get_catalog(scope.site).state_metrics
        self._days = list(split_into_days(scope.period, scope.site.timezone))
        self._known_until = min(scope.period[1] + MARGIN_SECONDS, time.time())

    def build_sections(self, dev_eui: str, metrics: Sequence[str]) -> Iterator[ReportSection]:
        """Yield the sections of `dev_eui`. Only one sensor's readings are in memory at a time."""
        scope = self._scope
        since, until = scope.period
        room_ids, dev_euis, _ = scope.selection
        selection = HistorySelection(dev_euis=[dev_eui], metrics=metrics)
        parts: defaultdict[str | None, list[TimeSeries]] = defaultdict(list)
        rooms_by_time = []
        for key, series in scope.history.read_series(
            selection, since - MARGIN_SECONDS, self._known_until
        ).items():
            if not room_ids or key.room_id in room_ids or dev_eui in dev_euis:
                parts[key.metric].append(series)
                if series.timestamps[0] < until and series.timestamps[-1] >= since:
                    rooms_by_time.append((min(series.timestamps[-1], until), key.room_id or 0))
        if rooms_by_time:
            room_id = max(rooms_by_time)[1] or None
        elif _is_expected(scope, dev_eui):
            room_id = scope.sensors[dev_eui].room_id if dev_eui in scope.sensors else None
        else:
            return
        previous_inputs = None
        for metric in metrics or (None,):
            series = merge_series(parts[metric])
            inputs = (metric in self._state_metrics, series.timestamps)
            if inputs != previous_inputs:  # The metrics of a sensor usually share their timestamps.
                coverage, previous_inputs = self._compute_coverage(dev_eui, *inputs), inputs
            yield self._build_section(dev_eui, room_id, metric, series, coverage)

    def _compute_coverage(
        self, dev_eui: str, is_state: bool, timestamps: Sequence[float]
    ) -> _Coverage:
        site, period = self._scope.site, self._scope.period
        max_gap_seconds = self._max_gap_seconds or get_max_gap_seconds(
            site, dev_eui, is_state, timestamps
        )
        segments = split_into_segments(timestamps, max_gap_seconds, is_state, self._known_until)
        gaps = find_gaps([(timestamps[start], end) for start, _, end in segments], period)
        return _Coverage(max_gap_seconds, segments, gaps)

    def _build_section(
        self,
        dev_eui: str,
        room_id: int | None,
        metric: str | None,
        series: TimeSeries,
        coverage: _Coverage,
    ) -> ReportSection:
        scope = self._scope
        site, period = scope.site, scope.period
        max_gap_seconds, segments, gaps = coverage
        limits = self._explicit_limits or find_limits(site, room_id, dev_eui, metric or "")
        excursions = find_excursions(series, segments, limits, period) if limits else []
        outside = [(item.start, item.end) for item in excursions] if limits else None
        return ReportSection(
            dev_eui=dev_eui,
            sensor_name=scope.get_sensor_name(dev_eui),
            room_id=room_id,
            room_name=scope.get_room_name(room_id),
            metric=metric,
            unit=get_unit(metric or ""),
            limits=[limit._asdict() for limit in limits],
            max_gap_seconds=max_gap_seconds,
            total=summarize_period(series, gaps, outside, period),
            days=[summarize_period(series, gaps, outside, part, day) for day, part in self._days],
            excursions=excursions,
            gaps=gaps,
            plot=downsample_segments(series, segments, period, metric in self._state_metrics),
        )


def _build_explicit_limits(scope: ReportScope, options: ReportOptions) -> list[Limit]:
    bounds = (("<", options.minimum), (">", options.maximum))
    limits = [Limit(operator, value) for operator, value in bounds if value is not None]
    if limits and len(scope.selection.metrics) != 1:
        raise InputError("min and max need exactly one metric")
    if not all(math.isfinite(limit.value) for limit in limits):
        raise InputError("min and max must be finite numbers")
    if len(limits) == 2 and limits[0].value > limits[1].value:
        raise InputError(f"min={options.minimum} must not be above max={options.maximum}")
    return limits


def _link_alarms(sections: Sequence[ReportSection], alarms: Sequence[ReportAlarm]) -> None:
    """Set the `alarm_ids` of each excursion to the flow alarms that were open during it."""
    alarms_by_subject: defaultdict[tuple[str | int | None, str], list[ReportAlarm]]
    alarms_by_subject = defaultdict(list)
    for alarm in alarms:
        for metric in alarm.metrics if alarm.flow_key else ():
            alarms_by_subject[alarm.dev_eui or alarm.room_id, metric].append(alarm)
    for section in sections:
        excursions = section.excursions
        ends = [excursion.end + _ALARM_DELAY_SECONDS for excursion in excursions]
        starts = [excursion.start for excursion in excursions]
        for subject in (section.dev_eui, section.room_id):
            for alarm in alarms_by_subject.get((subject, section.metric or ""), ()):
                stop_index = bisect_left(starts, alarm.cleared_at or math.inf)
                for excursion in excursions[bisect_left(ends, alarm.opened_at) : stop_index]:
                    excursion.alarm_ids.append(alarm.id)
