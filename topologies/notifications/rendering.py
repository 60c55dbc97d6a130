"""The line of plain text that a notification has for each alarm."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from domain.metrics import METRICS, get_unit
from domain.records.alarms import AlarmRecord
from domain.records.notifications import Acknowledgement, flatten_text
from domain.site.catalog import get_catalog
from domain.site.snapshot import Site

_MAX_NAME_LENGTH = 60
_MAX_CAUSES = 3
_MAX_DETAIL_LENGTH = 200
_COMPARISONS = {
    ">": ("above", "not above"),
    ">=": ("at or above", "below"),
    "<": ("below", "not below"),
    "<=": ("at or below", "above"),
    "==": ("equal to", "not equal to"),
    "=": ("equal to", "not equal to"),
    "!=": ("not equal to", "equal to"),
}
"""By operator: the words for a TRUE and for a FALSE outcome."""
_STATE_WORDS = {
    "door": ("closed", "open"),
    "leak": ("dry", "leak"),
    "occupancy": ("vacant", "occupied"),
}


def describe_open_alarm(alarm: AlarmRecord, site: Site, now: float) -> str:
    """Return a line such as `Freezer, Lab: -9.5 °C, above -15 °C for 20 min, since 03:12`."""
    since = _format_time(alarm.opened_at, site, now)
    return f"{_describe_location(alarm, site)}{_describe_causes(alarm, site, now)}, since {since}"


def describe_cleared_alarm(
    alarm: AlarmRecord, clearing: AlarmRecord, site: Site, now: float
) -> str:
    """Return the line for `alarm`, whose clearing record is `clearing`."""
    reason = f" ({clearing.reason})" if clearing.reason not in (None, "recovered") else ""
    cleared_at = _format_time(clearing.at, site, now)
    return f"{describe_open_alarm(alarm, site, now)}; cleared at {cleared_at}{reason}"


def describe_acknowledged_alarm(
    alarm: AlarmRecord, acknowledgement: Acknowledgement, site: Site, now: float
) -> str:
    user = flatten_text(acknowledgement.user, _MAX_NAME_LENGTH)
    note = f": {flatten_text(acknowledgement.note)}" if acknowledgement.note else ""
    return (
        f"{describe_open_alarm(alarm, site, now)}; acknowledged by {user} "
        f"at {_format_time(acknowledgement.at, site, now)}{note}"
    )


def _describe_location(alarm: AlarmRecord, site: Site) -> str:
    room = site.rooms.get(alarm.room_id or 0)
    names = [
        site.get_sensor(alarm.dev_eui).name or alarm.dev_eui,
        room.name if room else alarm.room_id and f"Room {alarm.room_id}",
        alarm.building_id and f"Building {alarm.building_id}",
        alarm.factory_id,
    ]
    location = ", ".join(flatten_text(name, _MAX_NAME_LENGTH) for name in names if name)
    return f"{location}: " if location else ""


def _describe_causes(alarm: AlarmRecord, site: Site, now: float) -> str:
    if alarm.flow_id is not None:
        causes = list(_iter_conditions(alarm, site)) or [alarm.title]
    else:
        details = (_describe_details(alarm, values, site, now) for values in alarm.trace)
        causes = [alarm.title, *filter(None, details)]
    return flatten_text("; ".join(causes[:_MAX_CAUSES]), _MAX_DETAIL_LENGTH)


def _iter_conditions(alarm: AlarmRecord, site: Site) -> Iterator[str]:
    """Yield a description of each evaluated condition of a flow's `alarm`, the last one first."""
    durations = {
        str(step.node_id): getattr(step.node, "duration_sec", None)
        for flow in site.flows.get(alarm.room_id or 0, ())
        if flow.id == alarm.flow_id
        for step in flow.steps
    }
    for step in reversed(alarm.trace):
        if step.get("outcome") in ("TRUE", "FALSE") and _is_number(step.get("value")):
            duration_seconds = durations.get(str(step.get("node_id")))
            is_sustained = duration_seconds and step["outcome"] == "TRUE"
            suffix = f" for {_format_duration(duration_seconds or 0)}" if is_sustained else ""
            yield _describe_condition(step, site) + suffix


def _describe_condition(step: Mapping[str, Any], site: Site) -> str:
    metric, unit, value = str(step.get("metric") or ""), step.get("unit"), step["value"]
    if metric in get_catalog(site).state_metrics and value in (0, 1):
        return f"{metric}: {_STATE_WORDS.get(metric, ('off', 'on'))[int(value)]}"
    unit = get_unit(metric) if unit in (None, "-") else unit
    label = METRICS[metric].display_name if metric in METRICS else metric or step.get("name", "")
    text = f"{label} {_format_quantity(value, unit)}"
    words = _COMPARISONS.get(str(step.get("operator")))
    if words and _is_number(step.get("threshold")):
        text += f", {words[step['outcome'] == 'FALSE']} {_format_quantity(step['threshold'], unit)}"
    return text


def _describe_details(alarm: AlarmRecord, values: Mapping[str, Any], site: Site, now: float) -> str:
    """Describe `values`, a trace entry of a sensor check, a factory or a failing receiver."""
    if "field" in values:
        return f"{values['field']} {values.get('value')}"
    if _is_number(heard_at := values.get("heard_at", 0)) and 0 < heard_at <= alarm.at:
        return f"last heard {_format_time(heard_at, site, now)}"
    if _is_number(values.get("value")):
        unit = get_unit(alarm.metric or "")
        limits = [
            f", {word} {_format_quantity(values[key], unit)}"
            for key, word in (("min", "minimum"), ("max", "maximum"))
            if _is_number(values.get(key))
        ]
        return _format_quantity(values["value"], unit) + "".join(limits)
    return str(values.get("error", ""))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e100


def _format_quantity(value: float, unit: object) -> str:
    number = f"{value:.2f}".rstrip("0").rstrip(".") if abs(value) >= 1 else f"{value:.3g}"
    return f"{number} {unit}" if unit else number


def _format_duration(seconds: float) -> str:
    if seconds % 60:
        return f"{seconds:g} s"
    return f"{seconds / 60:g} min" if seconds % 3600 else f"{seconds / 3600:g} h"


def _format_time(timestamp: float, site: Site, now: float) -> str:
    """Format `timestamp` in the site's time zone, with the date unless it is that of `now`."""
    local_time = datetime.fromtimestamp(timestamp, site.timezone)
    is_today = local_time.date() == datetime.fromtimestamp(now, site.timezone).date()
    return f"{local_time:%H:%M}" if is_today else f"{local_time:%Y-%m-%d %H:%M}"
