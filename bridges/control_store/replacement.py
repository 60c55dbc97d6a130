"""Replacement of a sensor by another device."""

from sqlalchemy import Connection, select, update

from bridges.control_store.database import ConflictError
from bridges.control_store.schema import sensors
from bridges.control_store.sensors import (
    assign_sensors,
    build_sensor_spec,
    get_sensors,
    upsert_sensor_specs,
)
from domain.errors import InputError
from domain.site.spec import SensorSpec


def replace_sensor(db: Connection, old_id: str, new_id: str) -> None:
    """Move the room and all settings of sensor `old_id` to `new_id`.

    Workers then clear the alarms of `old_id` as replaced. Raise `InputError` if `old_id` is
    unknown, and `ConflictError` if it was already replaced or `new_id` is in use elsewhere.
    """
    rows = get_sensors(db, [old_id, new_id])
    if (old_row := rows.get(old_id)) is None:
        raise InputError(f"there is no sensor {old_id}")
    if old_id == new_id:
        raise ConflictError(f"sensor {old_id} cannot replace itself")
    if old_row.replaced_by:
        raise ConflictError(f"sensor {old_id} was already replaced by {old_row.replaced_by}")
    new_row = rows.get(new_id)
    if new_row and (new_row.reference or new_row.room_id not in (None, old_row.room_id)):
        use = (
            f"the reference {new_row.reference}"
            if new_row.reference
            else f"in room {new_row.room_id}"
        )
        raise ConflictError(f"sensor {new_id} is {use}; unassign it first")
    upsert_sensor_specs(db, {new_id: build_sensor_spec(old_row), old_id: SensorSpec()})
    assign_sensors(db, {new_id: old_row.room_id, old_id: None})
    db.execute(update(sensors).where(sensors.c.dev_eui == old_id).values(replaced_by=new_id))


def read_replaced_sensors(db: Connection) -> frozenset[str]:
    return frozenset(
        db.scalars(select(sensors.c.dev_eui).where(sensors.c.replaced_by.is_not(None)))
    )
