"""Acknowledgements of alarms. They reach the notification stage in the `Site` snapshot."""

import time

from sqlalchemy import Connection, select, update

from bridges.control_store.schema import alarms
from bridges.control_store.statements import increment_revision, sanitize_text
from domain.records.notifications import Acknowledgement


def acknowledge_alarm(
    db: Connection,
    alarm_id: str,
    user_id: int,
    user_name: str | None = None,
    note: str | None = None,
) -> None:
    """Record that `user_id` acknowledged `alarm_id`.

    The history keeps the first acknowledgement. The latest one suspends reminders.
    """
    now, note = time.time(), sanitize_text(note) or None
    statement = update(alarms).where(alarms.c.id == alarm_id)
    db.execute(
        statement.where(alarms.c.acknowledged_at.is_(None)).values(
            acknowledged_at=now,
            acknowledged_by=user_id,
            acknowledged_by_name=user_name,
            acknowledgement_note=note,
        )
    )
    latest = {"at": now, "user": user_name or f"user {user_id}", "note": note}
    db.execute(statement.values(last_acknowledgement=latest))
    increment_revision(db, "mutes")


def read_acknowledgements(db: Connection) -> dict[str, Acknowledgement]:
    """Return the latest acknowledgement of each open alarm, by alarm id."""
    columns = alarms.c
    statement = select(
        columns.id, columns.acknowledged_at, columns.acknowledged_by, columns.last_acknowledgement
    ).where(columns.cleared_at.is_(None), columns.acknowledged_at.is_not(None))
    return {
        alarm_id: Acknowledgement(**latest) if latest else Acknowledgement(at, f"user {user_id}")
        for alarm_id, at, user_id, latest in db.execute(statement)
    }
