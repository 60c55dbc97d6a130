"""The queries of `History` on SQLite and PostgreSQL."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from msgspec import json
from sqlalchemy import URL, Connection, exc, select

from bridges.common.database import StoreUnavailableError
from bridges.common.monitor import describe_error
from bridges.history.base import (
    HistoryError,
    HistoryPoint,
    HistorySelection,
    SeriesKey,
    StepSummary,
    TimeSeries,
    merge_series,
)
from bridges.history.database import HistoryDatabase
from bridges.history.filters import filter_uplinks, select_hours
from bridges.history.rollups import (
    CONCATENATED_NUMBERS,
    Rollup,
    decode_uplink_columns,
    merge_rollups,
)
from bridges.history.schema import (
    MICROSECONDS_PER_SECOND,
    hours,
    streams,
    uplinks,
)
from bridges.history.steps import read_step_rollups
from bridges.history.writer import decode_metric_names

_STREAM_HOURS_PER_PAGE = 500
_decode_readings = json.Decoder(tuple[float, ...]).decode

_StreamColumns = list[tuple[int, SeriesKey]]
"""The index and the series of each selected metric of a stream."""


class SqlHistory:
    """The `History` in the database at `url`."""

    source: Literal["sql"] = "sql"

    def __init__(self, url: URL, timeout_seconds: int) -> None:
        self._arguments = (url, timeout_seconds)
        self._database = HistoryDatabase(url, timeout_seconds)
        self._has_schema = False

    def __reduce__(self) -> tuple[Any, ...]:
        return SqlHistory, self._arguments

    def close(self) -> None:
        self._database.close()

    def list_series(self, selection: HistorySelection) -> set[SeriesKey]:
        with self._begin_read() as db:
            return {key for columns in _find_streams(db, selection).values() for _, key in columns}

    def read_points(
        self, selection: HistorySelection, since: float, until: float
    ) -> Iterator[HistoryPoint]:
        with self._begin_read() as db:
            columns_by_stream = _find_streams(db, selection)
            stored_hours = db.scalars(select_hours(since, until).order_by(hours.c.hour)).all()
        if not columns_by_stream:
            return
        statement = (
            select(uplinks.c.measured_at_us, uplinks.c.stream_id, uplinks.c.readings)
            .where(*filter_uplinks(columns_by_stream, since, until))
            .order_by(uplinks.c.measured_at_us, uplinks.c.stream_id)
        )
        page_size = max(1, _STREAM_HOURS_PER_PAGE // len(columns_by_stream))
        for start in range(0, len(stored_hours), page_size):
            is_in_page = uplinks.c.hour.in_(stored_hours[start : start + page_size])
            # One transaction per page, so that a slow consumer holds no connection or snapshot.
            with self._begin_read() as db:
                rows = db.execute(statement.where(is_in_page)).all()
            for measured_at_us, stream_id, text in rows:
                measured_at, values = (
                    measured_at_us / MICROSECONDS_PER_SECOND,
                    _decode_readings(text),
                )
                for index, key in columns_by_stream[stream_id]:
                    yield HistoryPoint(measured_at, *key, values[index])

    def read_series(
        self, selection: HistorySelection, since: float, until: float
    ) -> dict[SeriesKey, TimeSeries]:
        parts: defaultdict[SeriesKey, list[TimeSeries]] = defaultdict(list)
        is_in_period = uplinks.c.hour.in_(select_hours(since, until))
        with self._begin_read() as db:
            for stream_id, columns in _find_streams(db, selection).items():
                filters = filter_uplinks([stream_id], since, until)
                if text := db.scalar(select(CONCATENATED_NUMBERS).where(is_in_period, *filters)):
                    times_us, *values = decode_uplink_columns(text)
                    timestamps = [time_us / MICROSECONDS_PER_SECOND for time_us in times_us]
                    for index, key in columns:
                        parts[key].append(TimeSeries(timestamps, values[index]))
        return {key: merge_series(series_parts) for key, series_parts in parts.items()}

    def read_steps(
        self, selection: HistorySelection, since: float, until: float, step_seconds: int
    ) -> dict[SeriesKey, list[StepSummary]]:
        with self._begin_read() as db:
            columns_by_stream = _find_streams(db, selection)
            rollup_by_step = read_step_rollups(db, columns_by_stream, since, until, step_seconds)
        sources: defaultdict[SeriesKey, dict[int, list[tuple[Rollup, int]]]] = defaultdict(dict)
        for (stream_id, step_index), rollup in rollup_by_step.items():
            for index, key in columns_by_stream[stream_id]:
                sources[key].setdefault(step_index * step_seconds, []).append((rollup, index))
        return {
            key: [_build_step(start, sources_by_start[start]) for start in sorted(sources_by_start)]
            for key, sources_by_start in sources.items()
        }

    @contextmanager
    def _begin_read(self) -> Iterator[Connection]:
        try:
            if not self._has_schema:
                self._database.create_schema()
                self._has_schema = True
            with self._database.begin_read() as db:
                yield db
        except StoreUnavailableError as error:
            raise HistoryError(str(error)) from None
        except exc.DatabaseError as error:
            cause = describe_error(str(error.orig))
            raise HistoryError(f"cannot read {self._database.name}: {cause}") from None


def _find_streams(db: Connection, selection: HistorySelection) -> dict[int, _StreamColumns]:
    statement = select(streams).order_by(streams.c.id)
    if selection.room_ids or selection.dev_euis:
        statement = statement.where(
            streams.c.room_id.in_(list(selection.room_ids))
            | streams.c.dev_eui.in_(list(selection.dev_euis))
        )
    columns_by_stream = {
        row.id: [
            (index, SeriesKey(row.room_id, row.dev_eui, metric))
            for index, metric in enumerate(decode_metric_names(row.metrics))
            if not selection.metrics or metric in selection.metrics
        ]
        for row in db.execute(statement)
    }
    return {stream_id: columns for stream_id, columns in columns_by_stream.items() if columns}


def _build_step(start: float, sources: list[tuple[Rollup, int]]) -> StepSummary:
    """Summarize one metric from `sources`: each stream's rollup, and the metric's index in it."""
    rollup, index = sources[0]
    if len(sources) > 1:
        rollup, index = merge_rollups([_select_column(*source) for source in sources]), 0
    return StepSummary(
        start,
        rollup.uplink_count,
        rollup.minimums[index],
        rollup.means[index],
        rollup.maximums[index],
        rollup.last_values[index],
    )


def _select_column(rollup: Rollup, index: int) -> Rollup:
    return Rollup(
        rollup.last_measured_at_us,
        rollup.uplink_count,
        (rollup.minimums[index],),
        (rollup.means[index],),
        (rollup.maximums[index],),
        (rollup.last_values[index],),
    )
