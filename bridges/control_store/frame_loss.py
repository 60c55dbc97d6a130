"""Queries of the frame counter gaps in the sensor registry."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, func, select

from bridges.control_store.room_references import exclude_rooms
from bridges.control_store.schema import sensors
from bridges.control_store.sensors import EFFECTIVE_ROOM_ID
from bridges.control_store.statements import AnyRow

_HAS_LOSS = sensors.c.lost_frame_count > 0


def count_lost_frames_by_broker(db: Connection) -> list[tuple[int | None, int]]:
    """Return each broker's building id with the lost frames of the sensors that it delivers."""
    statement = select(sensors.c.building_id, func.sum(sensors.c.lost_frame_count)).where(_HAS_LOSS)
    rows = db.execute(statement.group_by(sensors.c.building_id).order_by(sensors.c.building_id))
    return [(building_id, int(count)) for building_id, count in rows]


def find_lossy_sensors(
    db: Connection, limit: int, excluded_room_ids: Collection[int] = ()
) -> Sequence[AnyRow]:
    """Return the `limit` sensors with the most lost frames, outside `excluded_room_ids`."""
    statement = select(sensors.c.dev_eui, sensors.c.building_id, sensors.c.lost_frame_count)
    if excluded_room_ids:
        statement = statement.where(exclude_rooms(EFFECTIVE_ROOM_ID, excluded_room_ids))
    order = (sensors.c.lost_frame_count.desc(), sensors.c.dev_eui)
    return db.execute(statement.where(_HAS_LOSS).order_by(*order).limit(limit)).all()
