"""Rooms. A row is created as soon as a flow, a sensor or a mute references the room's id."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import msgspec
from sqlalchemy import Connection, Text, cast, func, insert, select, update

from bridges.control_store.schema import alarms, flow_rooms, flows, rooms, sensors, site
from bridges.control_store.statements import (
    AnyRow,
    delete_keys,
    increment_revision,
    split_into_chunks,
    upsert_rows,
)
from domain.site.snapshot import RoomConfig
from domain.site.spec import RoomSpec, compile_room

RoomsByColumns = Mapping[tuple[Any, ...], RoomConfig]
"""Each room's snapshot, keyed by the stored values that it was built from."""


def read_rooms(db: Connection, room_id: int | None = None) -> Sequence[AnyRow]:
    """Return the row of `room_id`, or all rows if it is None."""
    statement = select(rooms).order_by(rooms.c.id)
    return db.execute(
        statement if room_id is None else statement.where(rooms.c.id == room_id)
    ).all()


def load_rooms(db: Connection, previous: RoomsByColumns) -> RoomsByColumns:
    """Return the snapshot of every room. Only rows that are not in `previous` are decoded."""
    json_columns = cast(rooms.c.tags, Text), cast(rooms.c.parameters, Text)
    statement = select(rooms.c.id, rooms.c.name, rooms.c.building_id, *json_columns)
    rows: list[tuple[Any, ...]] = [tuple(row) for row in db.execute(statement.order_by(rooms.c.id))]
    return {row: previous.get(row) or _decode_room(*row) for row in rows}


def _decode_room(
    room_id: int,
    name: str | None,
    building_id: int | None,
    tags: str | None,
    parameters: str | None,
) -> RoomConfig:
    return compile_room(
        SimpleNamespace(
            id=room_id,
            name=name,
            building_id=building_id,
            tags=tags and msgspec.json.decode(tags),
            parameters=parameters and msgspec.json.decode(parameters),
        )
    )


def serialize_room(room_id: int, row: AnyRow | None) -> dict[str, Any]:
    """Return the API representation of `room_id`.

    `row` is None for a room that appears only in readings.
    """
    spec = build_room_spec(row) if row else RoomSpec(id=room_id)
    muted_until = row.muted_until if row else None
    return {
        "roomId": room_id,
        "name": spec.name or f"Room {room_id}",
        "buildingId": spec.building_id,
        "tags": spec.tags,
        "parameters": spec.parameters,
        "mutedUntil": muted_until if muted_until and muted_until > time.time() else None,
    }


def build_room_spec(row: AnyRow) -> RoomSpec:
    """Return the spec in `row`, without the room's sensors."""
    return RoomSpec.model_construct(
        id=row.id,
        name=row.name,
        building_id=row.building_id,
        tags=row.tags or [],
        parameters=row.parameters or {},
        sensors=[],
    )


def get_next_room_id(db: Connection) -> int:
    """Return an id above all room ids in `db`, including deleted, context and alarm ones."""
    columns = (rooms.c.id, sensors.c.context_room_id, alarms.c.room_id, site.c.max_deleted_room_id)
    return 1 + max(int(db.scalar(select(func.max(column))) or 0) for column in columns)


def upsert_rooms(db: Connection, specs: Iterable[RoomSpec]) -> None:
    """Write `specs` without their sensors. Use `assign_sensors` for those."""
    upsert_room_entries(db, {spec.id: spec.model_dump(exclude={"id", "sensors"}) for spec in specs})


def upsert_room_entries(db: Connection, entries: Mapping[int, Mapping[str, Any]]) -> None:
    """Write the validated room `entries`, whose fields are named as in a site file."""
    names = {field.alias: name for name, field in RoomSpec.model_fields.items()}
    rows = [
        {"id": room_id, **{names[alias]: value or None for alias, value in fields.items()}}
        for room_id, fields in entries.items()
    ]
    upsert_rows(db, rooms.c.id, rows)
    increment_revision(db, "rooms")


def ensure_rooms(db: Connection, room_ids: Collection[int]) -> None:
    """Insert a row for each of `room_ids` that has none."""
    missing_ids = set(room_ids)
    for chunk in split_into_chunks(room_ids):
        missing_ids.difference_update(db.scalars(select(rooms.c.id).where(rooms.c.id.in_(chunk))))
    if missing_ids:
        db.execute(insert(rooms), [{"id": room_id} for room_id in missing_ids])
        increment_revision(db, "rooms")


def delete_rooms(db: Connection, room_ids: Collection[int]) -> None:
    """Delete `room_ids`. Their sensors and flows are detached, not deleted."""
    revision = increment_revision(db, "rooms", "sensors", "flows", "mutes")
    max_deleted_id = db.scalar(select(site.c.max_deleted_room_id)) or 0
    for chunk in split_into_chunks(room_ids):
        max_stored_id = db.scalar(select(func.max(rooms.c.id)).where(rooms.c.id.in_(chunk)))
        max_deleted_id = max(max_deleted_id, max_stored_id or 0)
    db.execute(update(site).values(max_deleted_room_id=max_deleted_id))
    for chunk in split_into_chunks(room_ids):
        attached_flow_ids = select(flow_rooms.c.flow_id).where(flow_rooms.c.room_id.in_(chunk))
        db.execute(update(flows).where(flows.c.id.in_(attached_flow_ids)).values(revision=revision))
        # Without rooms, a flow with sensor tags would run in every room.
        other_flow_ids = select(flow_rooms.c.flow_id).where(flow_rooms.c.room_id.not_in(chunk))
        db.execute(
            update(flows)
            .where(flows.c.id.in_(attached_flow_ids), flows.c.id.not_in(other_flow_ids))
            .where(flows.c.sensor_tags.is_not(None), flows.c.room_tags.is_(None))
            .values(is_active=False)
        )
        delete_keys(db, rooms.c.id, chunk)
