"""The figures of one sensor and metric: daily statistics, excursions and gaps."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import compress, count, repeat
from operator import ne, or_

from msgspec import Struct

from app.reports.coverage import Interval, Segment
from bridges.history.base import TimeSeries
from domain.site.limits import Limit


class PeriodStatistics(Struct, rename="camel"):
    """The three durations add up to the length of the period, if there is a limit."""

    day: date | None
    reading_count: int
    minimum: float | None
    mean: float | None
    maximum: float | None
    gap_seconds: float
    outside_seconds: float | None
    within_seconds: float | None


class Excursion(Struct, rename="camel"):
    """From a reading outside the limits to the next one within them, a gap or the period's end."""

    start: float
    end: float
    minimum: float
    maximum: float
    has_recovered: bool
    alarm_ids: list[str] = []


def split_into_days(period: Interval, timezone: tzinfo) -> Iterator[tuple[date, Interval]]:
    """Yield each local calendar day and its part of `period`. A day may have 23 or 25 hours."""
    start, until = period
    day = datetime.fromtimestamp(start, timezone).date()
    while start < until:
        next_day = day + timedelta(days=1)
        end = min(datetime.combine(next_day, time(), timezone).timestamp(), until)
        yield day, (start, end)
        day, start = next_day, end


def find_excursions(
    series: TimeSeries, segments: Sequence[Segment], limits: Sequence[Limit], period: Interval
) -> list[Excursion]:
    """Return the excursions of `series` beyond any of `limits`, clipped to `period`."""
    timestamps, values = series
    since, until = period
    is_outside = [False] * len(values)
    for limit in limits:
        is_outside = list(map(or_, is_outside, map(limit.comparator, values, repeat(limit.value))))
    first_index, end_index = bisect_left(timestamps, since), bisect_left(timestamps, until)
    if timestamps[first_index : first_index + 1] != [since]:
        first_index -= 1  # The reading before the period holds at its start.
    excursions = []
    for segment in segments:
        flags = is_outside[segment.start_index : segment.stop_index]
        edges = compress(count(segment.start_index), map(ne, [False, *flags], [*flags, False]))
        for start_index, stop_index in zip(edges, edges, strict=True):
            has_next_reading = stop_index < segment.stop_index
            start = timestamps[start_index]
            end = timestamps[stop_index] if has_next_reading else segment.end
            readings = values[max(start_index, first_index) : min(stop_index, end_index)]
            if readings and (end > since or timestamps[stop_index - 1] >= since):
                has_recovered = has_next_reading and end <= until
                excursions.append(
                    Excursion(
                        max(start, since),
                        min(end, until),
                        min(readings),
                        max(readings),
                        has_recovered,
                    )
                )
    return excursions


def summarize_period(
    series: TimeSeries,
    gaps: Sequence[Interval],
    excursions: Sequence[Interval] | None,
    period: Interval,
    day: date | None = None,
) -> PeriodStatistics:
    """Summarize `period`, without its end. `excursions` is None if there is no limit."""
    start, end = period
    timestamps, values = series
    readings = values[bisect_left(timestamps, start) : bisect_left(timestamps, end)]
    gap_seconds = _measure_overlap(gaps, period)
    outside_seconds = None if excursions is None else _measure_overlap(excursions, period)
    return PeriodStatistics(
        day=day,
        reading_count=len(readings),
        minimum=min(readings, default=None),
        mean=sum(readings) / len(readings) if readings else None,
        maximum=max(readings, default=None),
        gap_seconds=gap_seconds,
        outside_seconds=outside_seconds,
        within_seconds=None
        if outside_seconds is None
        else max(end - start - gap_seconds - outside_seconds, 0),
    )


def _measure_overlap(intervals: Sequence[Interval], period: Interval) -> float:
    """Return the seconds of the ordered, disjoint `intervals` that lie in `period`."""
    if not intervals:
        return 0
    since, until = period
    first_index = max(bisect_left(intervals, (since,)) - 1, 0)
    return sum(
        max(min(end, until) - max(start, since), 0)
        for start, end in intervals[first_index : bisect_left(intervals, (until,))]
    )
