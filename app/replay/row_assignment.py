"""Assigns each CSV row to a room and a sensor."""

import re
from functools import lru_cache

from domain.errors import InputError
from domain.sensor_ids import normalize_sensor_id
from domain.site.snapshot import Site

_DEVICE_IN_TOPIC = re.compile("(?:application|v3)/[^/]+/devices?/([^/]+)/")


class RowAssigner:
    """`room` and `sensor` are defaults for rows that omit them, and filters for other rows."""

    def __init__(self, site: Site, room: int | None, sensor: str | None) -> None:
        self._site = site
        self._room_option = room
        self._sensor_option = _parse_sensor(sensor)
        self._candidate_room_ids = list(site.flows or site.rooms)
        self._room_ids_by_name = {
            room_config.name.casefold(): room_config.id for room_config in site.rooms.values()
        }
        self.assign_row = lru_cache(maxsize=4096)(self._assign_row)

    def find_sensor(self, sensor_cell: str | None, room_cell: str | None) -> str | None:
        """Return the sensor that `assign_row` gives, or None if it gives none or fails."""
        try:
            assignment = self.assign_row(sensor_cell, room_cell)
        except InputError:
            return None
        return assignment[1] if assignment else None

    def _assign_row(
        self, sensor_cell: str | None, room_cell: str | None
    ) -> tuple[int | None, str] | None:
        """Return the row's room id and devEui, or None if the row is filtered out.

        `sensor_cell` and `room_cell` are None if their column is missing.
        """
        dev_eui = _parse_sensor(sensor_cell) or self._sensor_option
        room_id = self._parse_room(room_cell.strip()) if room_cell and room_cell.strip() else None
        if room_id is None and dev_eui:
            room_id = self._site.room_id_by_sensor.get(dev_eui)
        if room_id is None and (room_cell is None or not dev_eui):
            room_id = self._room_option or self._get_default_room(is_required=not dev_eui)
        if self._room_option not in (None, room_id) or self._sensor_option not in (None, dev_eui):
            return None
        return room_id, dev_eui or self._get_default_sensor(room_id)

    def _parse_room(self, cell: str) -> int | None:
        number = cell.removesuffix(".0")
        if number.isdecimal() and len(number) < 19:
            return int(number) or None
        if number == "-1":
            return None
        if cell.casefold() not in self._room_ids_by_name:
            raise InputError(f"the table names the room {cell!r}, which is not in the site file")
        return self._room_ids_by_name[cell.casefold()]

    def _get_default_room(self, *, is_required: bool) -> int | None:
        if len(self._candidate_room_ids) > 1 and is_required:
            raise InputError("the table names no room, and the site has several: pass --room")
        return self._candidate_room_ids[0] if len(self._candidate_room_ids) == 1 else None

    def _get_default_sensor(self, room_id: int | None) -> str:
        """Return the only sensor of `room_id`, so that its ranges apply, or a synthetic devEui."""
        dev_euis = [
            dev_eui
            for dev_eui, assigned_room_id in self._site.room_id_by_sensor.items()
            if assigned_room_id == room_id
        ]
        return dev_euis[0] if len(dev_euis) == 1 else f"{room_id or 0:016x}"


def _parse_sensor(text: str | None) -> str | None:
    """Return `text` as a sensor id. Of a network server's topic, that is the device in it."""
    text = text or ""
    if match := _DEVICE_IN_TOPIC.match(text):
        text = match[1]
    return normalize_sensor_id(text) or text.strip() or None
