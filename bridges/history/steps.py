"""Summarizes streams by time step, from the coarsest stored data that applies."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, func, or_, select

from bridges.history.filters import filter_uplinks, match_ids, select_hours
from bridges.history.rollups import (
    CONCATENATED_UPLINKS,
    Rollup,
    decode_rollups,
    decode_uplinks,
    merge_rollups,
    summarize_uplinks,
)
from bridges.history.schema import (
    DAY_HOURS,
    DAY_SECONDS,
    HOUR_SECONDS,
    MICROSECONDS_PER_SECOND,
    daily_rollups,
    hours,
    rollups,
    uplinks,
)


class StepKey(NamedTuple):
    stream_id: int
    step_index: int


def read_step_rollups(
    db: Connection, stream_ids: Collection[int], since: float, until: float, step_seconds: int
) -> dict[StepKey, Rollup]:
    """Summarize each stream and step, from stored rollups where they apply and else from uplinks.

    A stored rollup applies if it is up to date, and its day or hour lies within one step and the
    period.
    """
    parts: defaultdict[StepKey, list[Rollup]] = defaultdict(list)
    raw_hours = select_hours(since, until)
    if step_seconds % HOUR_SECONDS == 0:
        whole_hours = _find_whole_units(since, until, HOUR_SECONDS)
        is_outdated = hours.c.modified_at.is_not(None)
        raw_hours = raw_hours.where(
            or_(is_outdated, ~hours.c.hour.between(whole_hours.start, whole_hours.stop - 1))
        )
        outdated_hours = set(db.scalars(select(hours.c.hour).where(is_outdated)))
        days: set[int] = set()
        if step_seconds % DAY_SECONDS == 0:
            days = set(_find_whole_units(since, until, DAY_SECONDS))
            days -= {hour // DAY_HOURS for hour in outdated_hours}
        remaining_hours = [
            hour
            for hour in whole_hours
            if hour // DAY_HOURS not in days and hour not in outdated_hours
        ]
        for column, units, unit_seconds in (
            (daily_rollups.c.day, sorted(days), DAY_SECONDS),
            (rollups.c.hour, remaining_hours, HOUR_SECONDS),
        ):
            units_per_step = step_seconds // unit_seconds
            for key, step_parts in _read_rollups(db, stream_ids, column, units, units_per_step):
                parts[key] += step_parts
    step = (uplinks.c.measured_at_us // (step_seconds * MICROSECONDS_PER_SECOND)).label("step")
    for stream_id, step_index, text in db.execute(
        select(uplinks.c.stream_id, step, CONCATENATED_UPLINKS)
        .where(uplinks.c.hour.in_(raw_hours), *filter_uplinks(stream_ids, since, until))
        .group_by(uplinks.c.stream_id, step)
    ):
        parts[StepKey(stream_id, step_index)].append(summarize_uplinks(decode_uplinks(text)))
    return {key: merge_rollups(step_parts) for key, step_parts in parts.items()}


def _find_whole_units(since: float, until: float, unit_seconds: int) -> range:
    """Return the numbers of the hours or days, of `unit_seconds` each, within the period."""
    return range(math.ceil(since / unit_seconds), int(until // unit_seconds))


def _read_rollups(
    db: Connection,
    stream_ids: Collection[int],
    unit_column: Column[int],
    units: Collection[int],
    units_per_step: int,
) -> Iterator[tuple[StepKey, list[Rollup]]]:
    """Yield, by step, the rollups whose `unit_column` is one of `units`."""
    table = unit_column.table
    step: ColumnElement[int] = (unit_column // units_per_step).label("step")
    for stream_id, step_index, text in db.execute(
        select(table.c.stream_id, step, func.aggregate_strings(table.c.summary, ","))
        .where(match_ids(table.c.stream_id, stream_ids), match_ids(unit_column, units))
        .group_by(table.c.stream_id, step)
    ):
        yield StepKey(stream_id, step_index), decode_rollups(text)
