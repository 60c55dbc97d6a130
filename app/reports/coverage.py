"""Which parts of a period a sensor's readings cover, and which are gaps."""

from collections.abc import Iterable, Sequence
from itertools import compress, count, repeat
from operator import gt, sub
from statistics import median_low
from typing import NamedTuple

from domain.site.snapshot import Site

MARGIN_SECONDS = 48 * 3600
"""How far beyond a period readings are read, to find out whether its edges are covered."""
_MIN_GAP_SECONDS = 900
_MIN_SPACING_COUNT = 5
_INTERVALS_PER_GAP = 3

Interval = tuple[float, float]


class Segment(NamedTuple):
    """A run of readings with no gap, which covers the time from its first reading to `end`."""

    start_index: int
    stop_index: int
    end: float


def get_max_gap_seconds(
    site: Site, dev_eui: str, is_state: bool, timestamps: Sequence[float], resolution: float = 0
) -> float:
    """Return the longest time between two readings of `dev_eui` that is not a gap.

    That is three reporting intervals: the configured one, or else the median of `timestamps`'
    spacing if it exceeds their `resolution`.
    """
    settings = site.settings.flows
    interval = site.sensor_intervals.get(dev_eui, 0)
    if is_state:
        return max(settings.door_current_seconds, _INTERVALS_PER_GAP * interval)
    if not interval and len(timestamps) > _MIN_SPACING_COUNT:
        spacing = median_low(map(sub, timestamps[1:], timestamps))
        if spacing > resolution:
            interval = min(spacing, MARGIN_SECONDS / _INTERVALS_PER_GAP)
    if not interval:
        return settings.current_seconds
    return max(_MIN_GAP_SECONDS, _INTERVALS_PER_GAP * interval)


def split_into_segments(
    timestamps: Sequence[float], max_gap_seconds: float, is_state: bool, known_until: float
) -> list[Segment]:
    """Split `timestamps` wherever two are more than `max_gap_seconds` apart.

    A gap starts at the last reading before it; a state remains valid for `max_gap_seconds`.
    `timestamps` is complete up to `known_until`, so a later reading may still continue the last
    segment.
    """
    if not timestamps:
        return []
    is_gap = map(gt, map(sub, timestamps[1:], timestamps), repeat(max_gap_seconds))
    stop_indexes = [*compress(count(1), is_gap), len(timestamps)]
    segments = []
    for start_index, stop_index in zip([0, *stop_indexes], stop_indexes, strict=False):
        end = timestamps[stop_index - 1]
        if is_state or (stop_index == len(timestamps) and known_until - end <= max_gap_seconds):
            end += max_gap_seconds
        segments.append(Segment(start_index, stop_index, end))
    return segments


def find_gaps(covered: Iterable[Interval], period: Interval) -> list[Interval]:
    """Return the parts of `period` outside `covered`, which is in time order.

    A single reading covers no time, but separates two gaps.
    """
    gap_start, until = period
    gaps = []
    for start, end in [*covered, (until, until)]:
        if gap_start < min(start, until):
            gaps.append((gap_start, min(start, until)))
        gap_start = max(gap_start, end)
    return gaps
