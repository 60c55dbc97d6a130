"""The control store's part of reports and exports: sensors and alarms."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import Connection, func, select, tuple_

from bridges.control_store.database import ControlStore
from bridges.control_store.schema import alarms, sensors
from bridges.control_store.sensors import EFFECTIVE_ROOM_ID
from bridges.control_store.statements import AnyRow

_PAGE_SIZE = 1000
_UNREPORTED_COLUMNS = ("clear_trace", "last_acknowledgement")  # JSON, which is slow to decode


class SensorEntry(NamedTuple):
    room_id: int | None
    device_name: str | None


def read_sensor_entries(db: Connection) -> dict[str, SensorEntry]:
    """Return the current room and the network server's name of every registered sensor."""
    rows = db.execute(select(sensors.c.dev_eui, EFFECTIVE_ROOM_ID, sensors.c.device_name))
    return {dev_eui: SensorEntry(*fields) for dev_eui, *fields in rows}


def stream_alarms(
    store: ControlStore,
    room_ids: Collection[int],
    dev_euis: Collection[str],
    sensor_room_ids: Collection[int],
    period: tuple[float, float],
) -> Iterator[AnyRow]:
    """Yield the alarms that were open during `period`, oldest first, one transaction per page.

    An alarm is selected if it is of one of `room_ids` or `dev_euis`, or names no sensor and is of
    one of `sensor_room_ids`. Without `room_ids` and `dev_euis`, every alarm is selected.
    """
    since, until = period
    columns = alarms.c
    statement = (
        select(*(column for column in columns if column.name not in _UNREPORTED_COLUMNS))
        .where(columns.opened_at < until, func.coalesce(columns.cleared_at, since) >= since)
        .order_by(columns.opened_at, columns.id)
        .limit(_PAGE_SIZE)
    )
    if room_ids or dev_euis:
        statement = statement.where(
            columns.room_id.in_(list(room_ids))
            | columns.dev_eui.in_(list(dev_euis))
            | (columns.dev_eui.is_(None) & columns.room_id.in_(list(sensor_room_ids)))
        )
    page_statement = statement
    while True:
        with store.begin_read() as db:
            rows = db.execute(page_statement).all()
        yield from rows
        if len(rows) < _PAGE_SIZE:
            return
        page_statement = statement.where(
            tuple_(columns.opened_at, columns.id) > (rows[-1].opened_at, rows[-1].id)
        )
