"""Alarm severities and their order."""

from collections.abc import Iterable
from typing import Literal

Severity = Literal["info", "warning", "critical"]

SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")
"""In ascending order."""

_SEVERITY_BY_ALARM_TYPE: dict[str, Severity] = {
    "VENTILATION_RECOMMEND": "info",
    "BUILDING_SILENT": "critical",
    "BROKER_UNREACHABLE": "critical",
}


def get_default_severity(alarm_type: str) -> Severity:
    """Return the severity of an alarm of `alarm_type` that does not set its own."""
    return _SEVERITY_BY_ALARM_TYPE.get(alarm_type, "warning")


def get_highest_severity(severities: Iterable[Severity]) -> Severity:
    """Return the highest of `severities`, or `info` if there are none."""
    return max(severities, key=SEVERITIES.index, default="info")


def is_more_severe(severity: Severity, other_severity: Severity) -> bool:
    return SEVERITIES.index(severity) > SEVERITIES.index(other_severity)
