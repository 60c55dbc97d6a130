"""Points that let Grafana show names instead of ids, and alarms as annotations.

They have measurements of their own, so that a rename does not change the series of any reading.
"""

import html
import re
from collections.abc import Iterator

from bridges.sinks.line_protocol import format_tags
from domain.records.alarms import AlarmRecord
from domain.site.snapshot import Site
from domain.times import to_milliseconds

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_MAX_FIELD_CHARACTERS = 2000


def format_site_names(site: Site, timestamp: float) -> Iterator[str]:
    """Yield a line for each room of `site`, and for each sensor that has a name in it."""
    for room_id in site.rooms:
        yield format_room_name(site, room_id, timestamp)
    for dev_eui, sensor in site.sensors.items():
        if sensor.name:
            room_id_or_none = site.room_id_by_sensor.get(dev_eui)
            yield format_sensor_name(site, dev_eui, room_id_or_none, None, timestamp)


def format_room_name(site: Site, room_id: int, timestamp: float) -> str:
    name = _get_room_name(site, room_id)
    fields = _format_text_fields(room=name, option=f"{room_id}\t{name}")
    return f"sitewatch_rooms{format_tags(room_id=room_id)} {fields} {to_milliseconds(timestamp)}"


def format_sensor_name(
    site: Site, dev_eui: str, room_id: int | None, device_name: str | None, timestamp: float
) -> str:
    """Return the line that names `dev_eui`: as configured, else `device_name`, else its id."""
    name = site.get_sensor(dev_eui).name or device_name or dev_eui
    tags = format_tags(dev_eui=dev_eui, room_id=room_id)
    fields = _format_text_fields(
        sensor=name, room=_get_room_name(site, room_id), option=f"{dev_eui}\t{name}"
    )
    return f"sitewatch_sensors{tags} {fields} {to_milliseconds(timestamp)}"


def format_alarm_line(site: Site, alarm: AlarmRecord) -> str:
    """Return the line of `alarm` at its opening time. Its clearing adds a field to that point."""
    tags = format_tags(
        building_id=alarm.building_id,
        dev_eui=alarm.dev_eui,
        factory_id=alarm.factory_id,
        flow_id=alarm.flow_id,
        metric=alarm.metric,
        room_id=alarm.room_id,
        type=alarm.type,
    )
    subjects = (
        alarm.factory_id,
        alarm.room_id and _get_room_name(site, alarm.room_id),
        site.get_sensor(alarm.dev_eui).name or alarm.dev_eui,
    )
    text = ", ".join([alarm.title, *(subject for subject in subjects if subject)])
    # Grafana renders the text of an annotation as HTML.
    fields = _format_text_fields(id=alarm.id, severity=alarm.severity, text=html.escape(text))
    if alarm.state == "cleared":
        fields += f",cleared_at={to_milliseconds(alarm.at)}i"
    return f"sitewatch_alarms{tags} {fields} {to_milliseconds(alarm.opened_at)}"


def _get_room_name(site: Site, room_id: int | None) -> str:
    if room_id is None:
        return "No room"
    return site.rooms[room_id].name if room_id in site.rooms else f"Room {room_id}"


def _format_text_fields(**values: str) -> str:
    return ",".join(f'{name}="{_escape_field_value(text)}"' for name, text in values.items())


def _escape_field_value(text: str) -> str:
    text = _CONTROL_CHARACTERS.sub(" ", text[:_MAX_FIELD_CHARACTERS])
    return text.replace("\\", "\\\\").replace('"', '\\"')
