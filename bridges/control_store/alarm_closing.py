"""Closing alarms by hand, and the queries that compare the alarm history with table state."""

import time
from collections.abc import Collection

from sqlalchemy import Connection, func, select, update

from bridges.control_store.schema import alarms
from bridges.control_store.statements import increment_revision, split_into_chunks
from domain.records.alarms import AlarmRecord

_IS_OPEN = alarms.c.cleared_at.is_(None)
_IS_CLOSE_PENDING = alarms.c.is_close_pending.is_(True)
_STATE_LOST_EXPLANATION = "its state was lost; a new alarm opens if the cause lasts"


def close_alarm(db: Connection, alarm_id: str, user_id: int | None) -> bool:
    """Clear open alarm `alarm_id` for `user_id` (None: the command line).

    Its stage learns of it from the site snapshot, and publishes the clearing. Return False if no
    such alarm is open.
    """
    now = time.time()
    statement = update(alarms).where(alarms.c.id == alarm_id, _IS_OPEN)
    opened_at = db.scalar(select(alarms.c.opened_at).where(alarms.c.id == alarm_id, _IS_OPEN))
    if opened_at is None:
        return False
    db.execute(
        statement.values(
            cleared_at=max(now, opened_at),
            recorded_at=now,
            clear_reason="closed",
            clear_trace=[{"reason": "an admin closed the alarm"}],
            closed_by=user_id,
        )
    )
    request_closing(db, [alarm_id])
    return True


def request_closing(db: Connection, alarm_ids: Collection[str]) -> None:
    """Add `alarm_ids`, which are cleared in the history, to `Site.closed_alarm_ids`."""
    for chunk in split_into_chunks(list(alarm_ids)):
        db.execute(update(alarms).where(alarms.c.id.in_(chunk)).values(is_close_pending=True))
    if alarm_ids:
        increment_revision(db, "alarms")


def read_closed_alarm_ids(db: Connection) -> frozenset[str]:
    """Return the ids of the closed alarms whose clearing has not been published yet."""
    return frozenset(db.scalars(select(alarms.c.id).where(_IS_CLOSE_PENDING)))


def read_uncleared_alarm_ids(db: Connection) -> frozenset[str]:
    """Return the ids of the alarms for which the history has no `cleared` record."""
    return frozenset(db.scalars(select(alarms.c.id).where(_IS_OPEN))) | read_closed_alarm_ids(db)


def read_stored_alarm_ids(db: Connection, alarm_ids: Collection[str]) -> set[str]:
    """Return those of `alarm_ids` that the history has."""
    return {
        alarm_id
        for chunk in split_into_chunks(list(alarm_ids))
        for alarm_id in db.scalars(select(alarms.c.id).where(alarms.c.id.in_(chunk)))
    }


def read_last_recorded_at(db: Connection) -> float:
    """Return when the history was last written, or 0 if it is empty."""
    return db.scalar(select(func.max(alarms.c.recorded_at))) or 0.0


def build_orphan_clearings(db: Connection, alarm_ids: Collection[str]) -> list[AlarmRecord]:
    """Return the `cleared` records of those of `alarm_ids` that have none and that no stage has."""
    now, records = time.time(), []
    for chunk in split_into_chunks(sorted(alarm_ids)):
        statement = select(alarms).where(alarms.c.id.in_(chunk), _IS_OPEN | _IS_CLOSE_PENDING)
        records += [
            AlarmRecord(
                id=row.id,
                type=row.type,
                state="cleared",
                at=row.cleared_at or max(now, row.opened_at),
                opened_at=row.opened_at,
                title=row.title,
                room_id=row.room_id,
                dev_eui=row.dev_eui,
                building_id=row.building_id,
                factory_id=row.factory_id,
                flow_id=row.flow_key,
                metric=row.metric,
                trace=row.clear_trace or [{"reason": _STATE_LOST_EXPLANATION}],
                severity=row.severity,
                reason=row.clear_reason or "state_lost",
            )
            for row in db.execute(statement)
        ]
    return records
