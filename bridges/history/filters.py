"""The conditions that the queries of the SQL history share."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Select, bindparam, select

from bridges.history.schema import HOUR_SECONDS, MICROSECONDS_PER_SECOND, hours, uplinks


def select_hours(since: float, until: float) -> Select[int]:
    return select(hours.c.hour).where(
        hours.c.hour.between(int(since // HOUR_SECONDS), int(until // HOUR_SECONDS))
    )


def match_ids(column: ColumnElement[int], ids: Iterable[int]) -> ColumnElement[bool]:
    """Return `column IN ids` with literals, which the bind parameter limit does not apply to."""
    return column.in_(bindparam(None, list(ids), expanding=True, literal_execute=True))


def filter_uplinks(
    stream_ids: Iterable[int], since: float, until: float
) -> tuple[ColumnElement[bool], ...]:
    return (
        match_ids(uplinks.c.stream_id, stream_ids),
        uplinks.c.measured_at_us.between(
            round(since * MICROSECONDS_PER_SECOND), round(until * MICROSECONDS_PER_SECOND)
        ),
    )
