"""Resolves the rooms, sensors, tags and period that a report or an export is asked for."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import tzinfo

from app.reports.coverage import Interval
from app.time_arguments import parse_time_argument
from bridges.control_store.database import ControlStore
from bridges.control_store.report_queries import SensorEntry, read_sensor_entries
from bridges.history.base import History, HistorySelection, SeriesKey
from domain.errors import InputError
from domain.site.catalog import get_catalog
from domain.site.snapshot import Site

DEFAULT_SINCE = "30d"


@dataclass(frozen=True)
class ReportRequest:
    """A sensor is selected if it matches any room, id or tag. With none, all are selected."""

    room_ids: Collection[int] = ()
    dev_euis: Collection[str] = ()
    tags: Collection[str] = ()
    """Tags of rooms or of sensors."""
    metrics: Collection[str] = ()
    since: str = DEFAULT_SINCE
    until: str | None = None
    excluded_room_ids: Collection[int] = ()
    """`tags` match neither these rooms nor the sensors in them."""


@dataclass(frozen=True)
class ReportScope:
    """A resolved `ReportRequest`, and the stores to read it from."""

    site: Site
    store: ControlStore
    history: History
    selection: HistorySelection
    period: Interval
    """Its end is excluded, and is not in the future."""
    sensors: Mapping[str, SensorEntry]
    """Every registered sensor."""
    series: Collection[SeriesKey]
    """The selected rooms' and sensors' series of all times and metrics."""

    def list_room_ids(self) -> set[int]:
        """Return every room whose readings or alarms the scope may contain."""
        dev_euis = self.selection.dev_euis or (() if self.selection.room_ids else self.sensors)
        room_ids = {
            *self.selection.room_ids,
            *(key.room_id for key in self.series),
            *(self.sensors[dev_eui].room_id for dev_eui in dev_euis if dev_eui in self.sensors),
        }
        return {room_id for room_id in room_ids if room_id is not None}

    def get_room_name(self, room_id: int | None) -> str:
        if room_id is None:
            return ""
        room = self.site.rooms.get(room_id)
        return room.name if room else f"Room {room_id}"

    def get_sensor_name(self, dev_eui: str | None) -> str:
        """Return the configured name of `dev_eui`, else the network server's, else the id."""
        entry = self.sensors.get(dev_eui or "")
        return self.site.get_sensor(dev_eui).name or (entry and entry.device_name) or dev_eui or ""


def resolve_scope(
    request: ReportRequest, site: Site, store: ControlStore, history: History
) -> ReportScope:
    """Resolve `request`. Raise `InputError` for an invalid period, or a filter with no match."""
    period = parse_period(request.since, request.until, site.timezone)
    room_ids, dev_euis = set(request.room_ids), set(request.dev_euis)
    for tag in map(str.lower, request.tags):
        tagged_rooms = {room.id for room in site.rooms.values() if tag in room.tags}
        tagged_sensors = {key for key, sensor in site.sensors.items() if tag in sensor.tags}
        tagged_rooms.difference_update(request.excluded_room_ids)
        tagged_sensors = {
            dev_eui
            for dev_eui in tagged_sensors
            if site.room_id_by_sensor.get(dev_eui) not in request.excluded_room_ids
        }
        if not (tagged_rooms or tagged_sensors):
            raise InputError(f"no room or sensor has the tag {tag!r}")
        room_ids |= tagged_rooms
        dev_euis |= tagged_sensors
    with store.begin_read() as db:
        sensors = read_sensor_entries(db)
    series = history.list_series(HistorySelection(room_ids, dev_euis))
    if unknown_rooms := room_ids - site.rooms.keys() - {key.room_id for key in series}:
        raise InputError(f"there is no room {min(unknown_rooms)}")
    if unknown_sensors := dev_euis - sensors.keys() - {key.dev_eui for key in series}:
        raise InputError(f"there is no sensor {min(unknown_sensors)!r}")
    known_metrics = {*get_catalog(site).metrics, *(key.metric for key in series)}
    if unknown_metrics := set(request.metrics) - known_metrics:
        raise InputError(f"there is no metric {min(unknown_metrics)!r}")
    selection = HistorySelection(room_ids, dev_euis, request.metrics)
    return ReportScope(site, store, history, selection, period, sensors, series)


def parse_period(since: str, until: str | None, timezone: tzinfo) -> Interval:
    """Return the period from `since` to `until`, which is at most the current time.

    Each is an age, an ISO 8601 date or an ISO 8601 time, by default in `timezone`. A date as
    `until` includes that day. Raise `InputError` if one is invalid or the period is empty.
    """
    now = time.time()
    start = parse_time_argument("since", since, timezone)
    end = min(parse_time_argument("until", until or "0s", timezone, includes_day=True), now)
    if start >= end:
        raise InputError(
            f"since={since!r} must be in the past, and before until={until or 'now'!r}"
        )
    return start, end
