"""Queries and updates of the sensor registry."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select

from bridges.control_store.room_references import exclude_rooms
from bridges.control_store.rooms import ensure_rooms
from bridges.control_store.schema import rooms, sensors
from bridges.control_store.statements import (
    AnyRow,
    delete_keys,
    increment_revision,
    split_into_chunks,
    upsert_rows,
)
from domain.site.spec import RangeSpec, SensorSpec

EFFECTIVE_ROOM_ID = func.coalesce(sensors.c.context_room_id, sensors.c.room_id)
_EFFECTIVE_BUILDING_ID = func.coalesce(rooms.c.building_id, sensors.c.building_id)
"""Where a sensor is located: in its room's building, else in that of the broker delivering it."""
_SELECT_SENSORS = (
    select(
        *(column for column in sensors.c if not column.name.endswith("_id")),
        EFFECTIVE_ROOM_ID.label("room_id"),
        _EFFECTIVE_BUILDING_ID.label("building_id"),
        sensors.c.building_id.label("broker_building_id"),
    )
    .outerjoin_from(sensors, rooms, rooms.c.id == EFFECTIVE_ROOM_ID)
    .order_by(sensors.c.dev_eui)
)


def find_sensors(
    db: Connection,
    *,
    building_id: int | None = None,
    room_id: int | None = None,
    unassigned: bool = False,
    excluded_room_ids: Collection[int] = (),
    limit: int | None = None,
    offset: int = 0,
) -> Sequence[AnyRow]:
    """Return the sensors that match `building_id`, `room_id` and `unassigned`, by devEui.

    A sensor belongs to the building of its room or, failing that, to that of its broker.
    """
    statement = _SELECT_SENSORS.limit(limit).offset(offset)
    if building_id is not None:
        statement = statement.where(_EFFECTIVE_BUILDING_ID.in_([building_id]))
    if room_id is not None:
        statement = statement.where(_build_room_filter(room_id))
    if excluded_room_ids:
        statement = statement.where(exclude_rooms(EFFECTIVE_ROOM_ID, excluded_room_ids))
    if unassigned:
        statement = statement.where(EFFECTIVE_ROOM_ID.is_(None))
    return db.execute(statement).all()


def get_sensors(db: Connection, dev_euis: Iterable[str]) -> dict[str, AnyRow]:
    """Return the rows of the registered sensors among `dev_euis`, keyed by devEui."""
    return {
        row.dev_eui: row
        for chunk in split_into_chunks(dev_euis)
        for row in db.execute(_SELECT_SENSORS.where(sensors.c.dev_eui.in_(chunk)))
    }


def read_room_metrics(db: Connection, room_id: int) -> set[str]:
    """Return the metrics that the sensors in `room_id` have reported."""
    metric_lists = db.scalars(select(sensors.c.metrics).where(_build_room_filter(room_id)))
    return {metric for metrics in metric_lists for metric in metrics or ()}


def read_metrics_by_room(db: Connection) -> Mapping[int, set[str]]:
    metrics_by_room: defaultdict[int, set[str]] = defaultdict(set)
    for room_id, metrics in db.execute(
        select(EFFECTIVE_ROOM_ID, sensors.c.metrics).where(EFFECTIVE_ROOM_ID.is_not(None))
    ):
        metrics_by_room[room_id].update(metrics or ())
    return metrics_by_room


def count_sensors_by_room(db: Connection) -> dict[int | None, int]:
    return dict(
        db.execute(select(EFFECTIVE_ROOM_ID, func.count()).group_by(EFFECTIVE_ROOM_ID)).all()
    )


def read_assignments(db: Connection) -> dict[str, int]:
    """Return the user-assigned `room_id` of each sensor that has one, keyed by devEui."""
    statement = select(sensors.c.dev_eui, sensors.c.room_id).where(sensors.c.room_id.is_not(None))
    return dict(db.execute(statement).all())


def assign_sensors(db: Connection, room_id_by_sensor: Mapping[str, int | None]) -> None:
    """Store `room_id_by_sensor`; None unassigns. Unknown sensors and rooms are inserted."""
    if room_id_by_sensor:
        ensure_rooms(db, {room_id for room_id in room_id_by_sensor.values() if room_id is not None})
        rows = [
            {"dev_eui": dev_eui, "room_id": room_id, "replaced_by": None}
            for dev_eui, room_id in room_id_by_sensor.items()
        ]
        upsert_rows(db, sensors.c.dev_eui, rows)
        increment_revision(db, "sensors")


def build_sensor_spec(row: AnyRow) -> SensorSpec:
    ranges = {
        name: RangeSpec.model_construct(**bounds) for name, bounds in (row.ranges or {}).items()
    }
    return SensorSpec.model_construct(
        name=row.name,
        tags=row.tags or [],
        profile=row.profile,
        reference=row.reference,
        ranges=ranges,
        interval_sec=row.interval_sec,
    )


def read_sensor_specs(db: Connection) -> dict[str, SensorSpec]:
    """Return the specs of the sensors that have a setting other than their room."""
    columns = [sensors.c[name] for name in SensorSpec.model_fields]
    has_settings = or_(*(column.is_not(None) for column in columns))
    return {
        row.dev_eui: build_sensor_spec(row)
        for row in db.execute(select(sensors.c.dev_eui, *columns).where(has_settings))
    }


def upsert_sensor_specs(db: Connection, specs: Mapping[str, SensorSpec]) -> None:
    rows = [
        {"dev_eui": dev_eui}
        | {name: value or None for name, value in spec.model_dump(by_alias=False).items()}
        for dev_eui, spec in specs.items()
    ]
    upsert_rows(db, sensors.c.dev_eui, rows)
    increment_revision(db, "sensors")


def delete_sensors(db: Connection, dev_euis: Collection[str]) -> None:
    """Delete `dev_euis`. A deleted sensor is registered again, unassigned, by its next uplink."""
    delete_keys(db, sensors.c.dev_eui, dev_euis)
    increment_revision(db, "sensors", "mutes")


def _build_room_filter(room_id: int) -> ColumnElement[bool]:
    """Return the equivalent of `EFFECTIVE_ROOM_ID == room_id` that can use the indexes."""
    matches_either_column = or_(sensors.c.room_id == room_id, sensors.c.context_room_id == room_id)
    return and_(matches_either_column, EFFECTIVE_ROOM_ID.in_([room_id]))
