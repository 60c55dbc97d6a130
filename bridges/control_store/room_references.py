"""The room ids that occur in the store, with or without a row in `rooms`."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, bindparam, select, union

from bridges.control_store.schema import alarms, rooms, sensors


def read_existing_room_ids(db: Connection) -> set[int]:
    """Return the id of every room that is stored, or that the Sensor Context API has reported."""
    context_ids = select(sensors.c.context_room_id).where(sensors.c.context_room_id.is_not(None))
    return set(db.scalars(union(select(rooms.c.id), context_ids)))


def read_referenced_room_ids(db: Connection) -> set[int]:
    """Return the id of every room that is stored, or that a sensor or an alarm refers to."""
    columns = rooms.c.id, sensors.c.context_room_id, alarms.c.room_id
    queries = (select(column).where(column.is_not(None)) for column in columns)
    return set(db.scalars(union(*queries)))


def exclude_rooms(room_id: ColumnElement[Any], room_ids: Collection[int]) -> ColumnElement[bool]:
    """Return the condition that `room_id` is NULL or not in `room_ids`."""
    # Rendered as literals, because the ids can outnumber the limit on bind parameters.
    values = bindparam(None, list(room_ids), BigInteger, expanding=True, literal_execute=True)
    return room_id.is_(None) | room_id.not_in(values)
