"""Reduces a series to the points of a printed chart, keeping every peak."""

from bisect import bisect_left
from collections.abc import Sequence

from app.reports.coverage import Interval, Segment
from bridges.history.base import TimeSeries

_BUCKET_COUNT = 240

PlotPoint = tuple[float, float]
"""A timestamp and a value."""


def downsample_segments(
    series: TimeSeries, segments: Sequence[Segment], period: Interval, is_state: bool
) -> list[list[PlotPoint]]:
    """Return one line per segment in `period`, with the minimum and maximum of each bucket."""
    timestamps, values = series
    since, until = period
    bucket_seconds = (until - since) / _BUCKET_COUNT
    lines = []
    for start_index, stop_index, end in segments:
        index = bisect_left(timestamps, since, start_index, stop_index)
        stop_index = bisect_left(timestamps, until, index, stop_index)
        line = [(since, values[index - 1])] if index > start_index and end > since else []
        while index < stop_index:
            bucket_end = timestamps[index] + bucket_seconds
            next_index = bisect_left(timestamps, bucket_end, index + 1, stop_index)
            bucket = values[index:next_index]
            first, second = index + bucket.index(min(bucket)), index + bucket.index(max(bucket))
            if second < first:
                first, second = second, first
            if is_state:  # The last value holds until the next bucket.
                _append_state_changes(line, series, (first, second, next_index - 1))
            elif first == second:
                line.append((timestamps[first], values[first]))
            else:
                line += (timestamps[first], values[first]), (timestamps[second], values[second])
            index = next_index
        if line:
            lines.append([*line, (min(end, until), values[stop_index - 1])])
    return lines


def _append_state_changes(
    line: list[PlotPoint], series: TimeSeries, indexes: Sequence[int]
) -> None:
    """Append to `line` a vertical step for each reading at `indexes` that changes its value."""
    for index in indexes:
        timestamp, value = series.timestamps[index], series.values[index]
        if not line:
            line.append((timestamp, value))
        elif value != line[-1][1]:
            line += (timestamp, line[-1][1]), (timestamp, value)
