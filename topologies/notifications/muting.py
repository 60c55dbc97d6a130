"""Mutes: intervals in which an alarm's notifications are deferred."""

import math
from collections.abc import Iterator

from domain.records.alarms import AlarmRecord
from domain.site.snapshot import Site


def find_mute_end(alarm: AlarmRecord, site: Site, now: float) -> float | None:
    """Return the end of the longest mute that covers `alarm` at `now`, or None if none does."""
    intervals = list(_iter_planned_intervals(alarm, site))
    if alarm.dev_eui is not None:
        intervals.append((-math.inf, site.muted_sensors.get(alarm.dev_eui, -math.inf)))
    if alarm.room_id is not None and (
        alarm.severity != "critical" or alarm.room_id in site.critical_muted_rooms
    ):
        intervals.append((-math.inf, site.muted_rooms.get(alarm.room_id, -math.inf)))
    return max((end for start, end in intervals if start <= now < end), default=None)


def is_in_planned_mute(alarm: AlarmRecord, site: Site) -> bool:
    """Return True if `alarm.at` lies in a planned mute that covers `alarm`."""
    return any(start <= alarm.at < end for start, end in _iter_planned_intervals(alarm, site))


def _iter_planned_intervals(alarm: AlarmRecord, site: Site) -> Iterator[tuple[float, float]]:
    for mute in site.mutes:
        covers_location = (
            alarm.room_id in mute.rooms
            or alarm.factory_id in mute.factories
            or (alarm.building_id or site.get_building_id(alarm.room_id)) in mute.buildings
        )
        if alarm.dev_eui in mute.sensors or (
            covers_location and (mute.include_critical or alarm.severity != "critical")
        ):
            yield mute.get_interval(site.timezone)
