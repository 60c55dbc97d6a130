"""Filters for site-wide lists that refer to rooms indirectly, such as through a sensor id."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends
from sqlalchemy import Connection

from app.api.authorization import DeniedRooms
from app.api.services import InjectedServices
from bridges.control_store.alarms import AlarmQuery, find_alarms
from bridges.control_store.sensors import find_sensors, get_sensors
from domain.sensor_ids import normalize_sensor_id

_AUDIT_TARGET = re.compile(
    r"\w+ /api/(?:rule|site|site/mutes)/"
    r"(?:rooms/(?P<room_id>\d{1,19})|alarms/(?P<alarm_id>[^/]+)|sensors/(?P<dev_eui>[^/]+))(/.*)?"
)


@dataclass(frozen=True)
class DeniedSubjects:
    """The rooms that Core denies the caller, and the sensors in them."""

    room_ids: frozenset[int]
    dev_euis: frozenset[str]

    def contains_any(self, room_ids: Iterable[int], dev_euis: Iterable[str] = ()) -> bool:
        return not (self.room_ids.isdisjoint(room_ids) and self.dev_euis.isdisjoint(dev_euis))

    def is_named_in_message(self, topic: str, payload: str) -> bool:
        """Return True if a level of `topic` or a JSON string in `payload` is a denied sensor."""
        tokens = {*topic.split("/"), *payload.split('"')}
        return self.contains_any((), (normalize_sensor_id(token) or "" for token in tokens))


def find_denied_subjects(services: InjectedServices, room_ids: DeniedRooms) -> DeniedSubjects:
    if not room_ids:
        return DeniedSubjects(room_ids, frozenset())
    with services.store.begin_read() as db:
        dev_euis = frozenset(row.dev_eui for row in find_sensors(db) if row.room_id in room_ids)
    return DeniedSubjects(room_ids, dev_euis)


InjectedDeniedSubjects = Annotated[DeniedSubjects, Depends(find_denied_subjects)]


def is_audit_entry_visible(
    db: Connection, denied_room_ids: frozenset[int], entry: dict[str, Any]
) -> bool:
    """Return True if `entry` targets one room, alarm or sensor outside `denied_room_ids`.

    The details of any other entry, such as an import or a rule, may describe a denied room.
    """
    if not (match := _AUDIT_TARGET.fullmatch(entry["target"])):
        return False
    room_ids: list[int | None]
    if match["room_id"]:
        room_ids = [int(match["room_id"])]
    elif match["alarm_id"]:
        room_ids = [alarm.room_id for alarm in find_alarms(db, AlarmQuery(id=match["alarm_id"]))]
    else:
        dev_eui = normalize_sensor_id(match["dev_eui"]) or ""
        room_ids = [sensor.room_id for sensor in get_sensors(db, [dev_eui]).values()]
    details = entry["details"] if isinstance(entry["details"], dict) else {}
    return (
        bool(room_ids)
        and denied_room_ids.isdisjoint(room_ids)
        and str(details.get("roomId")) not in map(str, denied_room_ids)
    )
