"""Downsampled series for charts: steps, gaps, and the periods of state metrics."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from msgspec import Struct

from app.reports.coverage import MARGIN_SECONDS, Interval, find_gaps, get_max_gap_seconds
from bridges.history.base import History, HistorySelection, SeriesKey, StepSummary
from bridges.history.schema import DAY_SECONDS, HOUR_SECONDS
from domain.metrics import get_unit
from domain.site.catalog import get_catalog
from domain.site.limits import find_limits
from domain.site.snapshot import Site


class ChartSeries(Struct, rename="camel"):
    room_id: int | None
    dev_eui: str
    name: str | None
    metric: str
    unit: str | None
    is_state: bool
    points: list[tuple[float, float, float, float]]
    """The start of each step that has readings, and their minimum, mean and maximum."""
    gaps: list[Interval]
    periods: list[tuple[float, float, float]]
    """For a state metric: the start, end and value of each period."""
    limits: list[dict[str, float | str | None]]


class Charts(Struct, rename="camel"):
    source: str
    since: float
    until: float
    step_seconds: int
    rooms: dict[int, dict[str, list[tuple[float, float]]]]
    """By room and metric: the start of each step that has readings, and their mean."""
    series: list[ChartSeries]


def build_charts(
    history: History, site: Site, selection: HistorySelection, period: Interval, point_count: int
) -> Charts:
    """Return the series of `selection` over `period`, in about `point_count` steps."""
    since, until = period
    step_seconds = max(1, round((until - since) / point_count))
    if step_seconds > HOUR_SECONDS:  # Whole hours and days can be read from rollups.
        unit_seconds = DAY_SECONDS if step_seconds > DAY_SECONDS / 2 else HOUR_SECONDS
        step_seconds = math.ceil(step_seconds / unit_seconds) * unit_seconds
    steps_by_series = {
        key: [steps[0]._replace(start=max(steps[0].start, since)), *steps[1:]]
        for key, steps in history.read_steps(selection, since, until, step_seconds).items()
    }
    state_metrics = get_catalog(site).state_metrics
    states = _read_states(history, selection, state_metrics, period)
    series = []
    for key in sorted(
        steps_by_series.keys() | states.keys(), key=lambda key: (key.room_id or 0, key[1:])
    ):
        steps = steps_by_series.get(key, [])
        is_state = key.metric in state_metrics
        starts = [step.start for step in steps]
        max_gap_seconds = max(
            get_max_gap_seconds(site, key.dev_eui, is_state, starts, step_seconds),
            site.settings.flows.current_seconds,
        )
        if is_state:
            changes = _list_state_changes(states.get(key), steps, step_seconds)
            periods = _build_periods(changes, max_gap_seconds, period)
            covered = [(start, end) for start, end, _ in periods]
        else:
            periods = []
            covered = list(_find_covered_steps(starts, step_seconds, max_gap_seconds, period))
        series.append(
            ChartSeries(
                room_id=key.room_id,
                dev_eui=key.dev_eui,
                name=site.get_sensor(key.dev_eui).name,
                metric=key.metric,
                unit=get_unit(key.metric),
                is_state=is_state,
                points=[(step.start, step.minimum, step.mean, step.maximum) for step in steps],
                gaps=find_gaps(covered, period),
                periods=periods,
                limits=[limit._asdict() for limit in find_limits(site, *key)],
            )
        )
    rooms = _average_by_room(steps_by_series)
    return Charts(history.source, since, until, step_seconds, rooms, series)


def _read_states(
    history: History, selection: HistorySelection, state_metrics: frozenset[str], period: Interval
) -> dict[SeriesKey, tuple[float, float]]:
    """Return the time and value of each state series' last reading before `period`."""
    metrics = state_metrics.intersection(selection.metrics or state_metrics)
    if not metrics:
        return {}
    series = history.read_series(
        selection._replace(metrics=metrics), period[0] - MARGIN_SECONDS, period[0]
    )
    return {key: (timestamps[-1], values[-1]) for key, (timestamps, values) in series.items()}


def _list_state_changes(
    initial_state: tuple[float, float] | None, steps: Sequence[StepSummary], step_seconds: int
) -> list[tuple[float, float]]:
    """Return (time, value) pairs. A step has its maximum, so that a short opening is visible."""
    changes = [initial_state] if initial_state else []
    for step in steps:
        changes.append((step.start, step.maximum))
        changes.append(((step.start // step_seconds + 1) * step_seconds, step.last))
    return changes


def _build_periods(
    changes: Sequence[tuple[float, float]], max_gap_seconds: float, period: Interval
) -> list[tuple[float, float, float]]:
    """Return the runs of equal values in `period`. A value lasts at most `max_gap_seconds`."""
    since, until = period
    periods: list[tuple[float, float, float]] = []
    for (changed_at, value), (next_changed_at, _) in pairwise([*changes, (until, 0.0)]):
        start, end = (
            max(changed_at, since),
            min(next_changed_at, changed_at + max_gap_seconds, until),
        )
        if start < end:
            if periods and periods[-1][1:] == (start, value):
                start = periods.pop()[0]
            periods.append((start, end, value))
    return periods


def _find_covered_steps(
    starts: Sequence[float], step_seconds: int, max_gap_seconds: float, period: Interval
) -> Iterable[Interval]:
    """Yield the steps at `starts`, and the spaces of up to `max_gap_seconds` around them."""
    ends = [(start // step_seconds + 1) * step_seconds for start in starts]
    for index, (space_start, space_end) in enumerate(
        zip([period[0], *ends], [*starts, period[1]], strict=True)
    ):
        if space_end - space_start <= max_gap_seconds:
            yield space_start, space_end
        if index < len(starts):
            yield starts[index], ends[index]


def _average_by_room(
    steps_by_series: Mapping[SeriesKey, Sequence[StepSummary]],
) -> dict[int, dict[str, list[tuple[float, float]]]]:
    grouped_steps: defaultdict[tuple[int, str], dict[float, list[StepSummary]]] = defaultdict(dict)
    for (room_id, _, metric), steps in steps_by_series.items():
        if room_id is not None:
            steps_by_start = grouped_steps[room_id, metric]
            for step in steps:
                steps_by_start.setdefault(step.start, []).append(step)
    rooms: dict[int, dict[str, list[tuple[float, float]]]] = {}
    for (room_id, metric), steps_by_start in grouped_steps.items():
        rooms.setdefault(room_id, {})[metric] = [
            (
                start,
                sum([step.mean * step.reading_count for step in steps])
                / sum([step.reading_count for step in steps]),
            )
            for start, steps in sorted(steps_by_start.items())
        ]
    return rooms
