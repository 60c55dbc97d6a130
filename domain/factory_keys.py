"""Naming rules for factory data, shared by the factory stage, the bridges and the API.

Covers MQTT topics, id validation, read model key prefixes, archive paths, timestamp formatting and
the payload fields that graphs and InfluxDB series contain.
"""

import re
from functools import lru_cache
from typing import Protocol

from domain.settings.stages import StageSettings
from domain.times import format_time

FACTORY_KEY_PREFIX = "FACTORY#"
LATEST_SORT_KEY = "LATEST"
HISTORY_KEY_PREFIX = "HISTORY#STATE#"
GRAPH_KEY_PREFIX = "GRAPH#5M#"

SENSOR_FIELD_UNITS = {
    "temperature_celsius": "celsius",
    "humidity_percent": "percent",
    "pressure_hpa": "hPa",
}
AI_SCORE_FIELDS = ("fire_score", "fall_score", "bend_score")
USAGE_FIELD_UNITS = dict.fromkeys(
    ("cpu_usage_percent", "memory_usage_percent", "disk_usage_percent"), "percent"
)

_FACTORY_ID_PATTERN = re.compile(r"\w[\w.-]{0,63}")
_SAFE_NAME_PATTERN = re.compile(r"[^./\\][^/\\]*")
_MAX_NAME_BYTES = 200


class _SiteSettings(Protocol):
    """The part of a `Site` that is used here. The site's models import this module."""

    @property
    def settings(self) -> StageSettings: ...


def get_factory_id(topic: str, site: _SiteSettings) -> str | None:
    """Return the unvalidated factory id in `topic`, or None if it is not a factory topic."""
    prefix = site.settings.factory.topic_prefix
    return topic[len(prefix) :].partition("/")[0] if topic.startswith(prefix) else None


def is_safe_name(name: str) -> bool:
    """Return True if `name` is valid as one segment of an object key and as a file name."""
    return (
        name.isprintable()
        and len(name.encode()) <= _MAX_NAME_BYTES
        and _SAFE_NAME_PATTERN.fullmatch(name) is not None
    )


def is_factory_id(name: str) -> bool:
    """Return True if `name` is 1 to 64 letters, digits, `_` or (except first) `.` or `-`."""
    return _FACTORY_ID_PATTERN.fullmatch(name) is not None and is_safe_name(name)


def format_day_path(iso_timestamp: str) -> str:
    """Return the `yyyy=/mm=/dd=` archive path of `iso_timestamp`, which must be in UTC."""
    return f"yyyy={iso_timestamp[:4]}/mm={iso_timestamp[5:7]}/dd={iso_timestamp[8:10]}"


def format_hour_path(iso_timestamp: str) -> str:
    """Return the `yyyy=/mm=/dd=/hh=` archive path of `iso_timestamp`, which must be in UTC."""
    return f"{format_day_path(iso_timestamp)}/hh={iso_timestamp[11:13]}"


def split_topic(topic: str, site: _SiteSettings) -> tuple[str, str]:
    """Return the factory id in `topic` and the suffix after it, normally the source type."""
    factory_id, _, topic_suffix = topic.removeprefix(site.settings.factory.topic_prefix).partition(
        "/"
    )
    return factory_id, topic_suffix


@lru_cache(maxsize=1024)  # Concurrent messages of all factories share few timestamps.
def format_sample_time(timestamp: float) -> str:
    """Format `timestamp` as ISO 8601 in UTC, with milliseconds only if it is fractional."""
    return format_time(timestamp, "milliseconds" if timestamp % 1 else "seconds")
