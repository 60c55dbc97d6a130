"""Mutes of rooms and sensors: until `muted_until`, notifications are deferred."""

from typing import Any

from sqlalchemy import Column, Connection, select, update

from bridges.control_store.schema import rooms, sensors
from bridges.control_store.statements import increment_revision


def read_mutes(
    db: Connection, ending_after: float = 0
) -> tuple[dict[int, float], dict[str, float]]:
    """Return `muted_until` by room id and by devEui, for mutes that end after `ending_after`."""

    def read_table_mutes(key_column: Column[Any]) -> dict[Any, float]:
        muted_until = key_column.table.c.muted_until
        return dict(
            db.execute(select(key_column, muted_until).where(muted_until > ending_after)).all()
        )

    return read_table_mutes(rooms.c.id), read_table_mutes(sensors.c.dev_eui)


def read_critical_muted_rooms(db: Connection) -> frozenset[int]:
    """Return the rooms whose mute covers critical alarms."""
    return frozenset(db.scalars(select(rooms.c.id).where(rooms.c.mute_includes_critical)))


def set_mute(
    db: Connection, subject: int | str, muted_until: float | None, include_critical: bool = False
) -> None:
    """Set `muted_until` of `subject`, a stored room id or devEui. None removes the mute.

    `include_critical` applies to a room; a sensor's mute always covers critical alarms.
    """
    values: dict[str, Any] = {"muted_until": muted_until}
    if isinstance(subject, int):
        values["mute_includes_critical"] = include_critical
    key_column = rooms.c.id if isinstance(subject, int) else sensors.c.dev_eui
    db.execute(update(key_column.table).where(key_column == subject).values(values))
    increment_revision(db, "mutes")
