"""Writes, rollups and expiry of the SQL history. Every function blocks."""

from collections.abc import Collection, Sequence

from msgspec import json
from sqlalchemy import Connection, delete, func, insert, select, update

from bridges.control_store.statements import split_into_chunks, upsert_rows
from bridges.history.rollups import (
    CONCATENATED_UPLINKS,
    decode_rollups,
    decode_uplinks,
    merge_rollups,
    summarize_uplinks,
)
from bridges.history.schema import (
    DAY_HOURS,
    HOUR_SECONDS,
    daily_rollups,
    hours,
    rollups,
    streams,
    uplinks,
)
from bridges.history.settings import HistorySettings

ROLLUP_DELAY_SECONDS = 120
"""An hour is rolled up once it has ended and has had no write for this long."""

StreamKey = tuple[str, int | None, tuple[str, ...]]
"""The sensor id, the room id and the metric names."""

_ALL_STREAM_IDS = select(streams.c.id)
"""As a filter on `stream_id`, it lets a query by time use the primary key of a rollup table."""

decode_metric_names = json.Decoder(tuple[str, ...]).decode


def register_streams(db: Connection, keys: Collection[StreamKey]) -> dict[StreamKey, int]:
    """Return the stream id of each of `keys`, inserting those that are missing."""
    stream_ids: dict[StreamKey, int] = {}
    for dev_euis in split_into_chunks({dev_eui for dev_eui, _, _ in keys}):
        for row in db.execute(select(streams).where(streams.c.dev_eui.in_(dev_euis))):
            stream_ids[row.dev_eui, row.room_id, decode_metric_names(row.metrics)] = row.id
    new_streams = [
        {"dev_eui": key[0], "room_id": key[1], "metrics": json.encode(key[2]).decode()}
        for key in keys
        if key not in stream_ids
    ]
    if new_streams:
        db.execute(insert(streams), new_streams)
        return register_streams(db, keys)
    return {key: stream_ids[key] for key in keys}


def insert_uplinks(db: Connection, rows: Sequence[tuple[int, int, int, str]], now: float) -> None:
    """Store `rows` of the `uplinks` table, and mark the rollups of their hours as outdated."""
    _replace_rows(db, uplinks.name, "hour, stream_id, measured_at_us", "readings", rows)
    modified_hours = {row[0] for row in rows}
    upsert_rows(db, hours.c.hour, [{"hour": hour, "modified_at": now} for hour in modified_hours])


def roll_up_next_hour(db: Connection, now: float) -> bool:
    """Compute the rollups of one hour that is due at `now`. Return False if there is none."""
    is_due = (hours.c.modified_at < now - ROLLUP_DELAY_SECONDS) & (
        hours.c.hour < int(now // HOUR_SECONDS)
    )
    hour = db.scalar(select(hours.c.hour).where(is_due).limit(1))
    if hour is None:
        return False
    statement = select(uplinks.c.stream_id, CONCATENATED_UPLINKS).where(uplinks.c.hour == hour)
    rows = [
        (stream_id, hour, json.encode(summarize_uplinks(decode_uplinks(text))).decode())
        for stream_id, text in db.execute(statement.group_by(uplinks.c.stream_id))
    ]
    _replace_rows(db, rollups.name, "stream_id, hour", "summary", rows)
    db.execute(update(hours).where(hours.c.hour == hour).values(modified_at=None))
    _roll_up_day(db, hour // DAY_HOURS)
    return True


def _roll_up_day(db: Connection, day: int) -> None:
    """Merge the hourly rollups of `day`, unless some are outdated: the last of those does it."""
    day_hours = day * DAY_HOURS, (day + 1) * DAY_HOURS - 1
    is_outdated = hours.c.hour.between(*day_hours) & hours.c.modified_at.is_not(None)
    if db.scalar(select(hours.c.hour).where(is_outdated).limit(1)) is not None:
        return
    statement = (
        select(rollups.c.stream_id, func.aggregate_strings(rollups.c.summary, ","))
        .where(rollups.c.stream_id.in_(_ALL_STREAM_IDS), rollups.c.hour.between(*day_hours))
        .group_by(rollups.c.stream_id)
    )
    rows = [
        (stream_id, day, json.encode(merge_rollups(decode_rollups(text))).decode())
        for stream_id, text in db.execute(statement)
    ]
    _replace_rows(db, daily_rollups.name, "stream_id, day", "summary", rows)


def expire_next_hour(db: Connection, settings: HistorySettings, now: float) -> bool:
    """Delete the uplinks of one rolled-up hour past retention. Return False if there is none."""
    current_hour = int(now // HOUR_SECONDS)
    is_expired = hours.c.hour < current_hour - DAY_HOURS * settings.retention_days
    hour = db.scalar(select(hours.c.hour).where(is_expired, hours.c.modified_at.is_(None)).limit(1))
    if hour is None:
        return False
    db.execute(delete(uplinks).where(uplinks.c.hour == hour))
    db.execute(delete(hours).where(hours.c.hour == hour))
    rollup_days = max(settings.rollup_retention_days, settings.retention_days)
    first_hour = current_hour - DAY_HOURS * rollup_days
    for table, is_past_retention in (
        (rollups, rollups.c.hour < first_hour),
        (daily_rollups, daily_rollups.c.day < first_hour // DAY_HOURS),
    ):
        db.execute(delete(table).where(table.c.stream_id.in_(_ALL_STREAM_IDS), is_past_retention))
    return True


def _replace_rows(
    db: Connection,
    table_name: str,
    key_columns: str,
    value_column: str,
    rows: Sequence[tuple[int | str, ...]],
) -> None:
    """Upsert `rows` through the driver: SQLAlchemy's per-row work costs more than the insert."""
    if rows:
        placeholder = "?" if db.dialect.name == "sqlite" else "%s"
        db.exec_driver_sql(
            f"INSERT INTO {table_name} ({key_columns}, {value_column}) "
            f"VALUES ({', '.join([placeholder] * len(rows[0]))}) "
            f"ON CONFLICT ({key_columns}) DO UPDATE SET {value_column} = excluded.{value_column}",
            list(rows),
        )
