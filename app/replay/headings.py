"""Resolves the column headings and series names of exported tables to metrics."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from domain.metrics import METRICS, MetricCategory
from domain.site.catalog import get_catalog
from domain.site.snapshot import Site
from domain.units import UNITS, normalize_unit
from topologies.ingest.classification.names import (
    MAX_PATH_LENGTH,
    ResolvedName,
    compact_text,
    find_key_unit,
    resolve_name,
)
from topologies.ingest.classification.plan import resolve_site_name
from topologies.ingest.classification.vocabulary import FOREIGN_LABEL

SENSOR_HEADINGS = (
    *("deveui", "deviceeui", "deviceinfodeveui", "enddeviceidsdeveui", "sensorid", "sensor"),
    *("deviceid", "enddeviceidsdeviceid", "device", "devicename", "deviceinfodevicename"),
    *("entityname", "entityid", "topic"),
)
"""The compact names of the columns and labels that identify a sensor, best first."""

_SERIAL_NUMBER = re.compile(
    r"[(\[][^()\[\]]*(?:S/N|\bSN\b|serial)[^()\[\]]*[)\]]"
    r"|(?:\b(?:LGR|SEN) )?(?:S/N|\bSN|serial(?: n\w+)?)[ :#.-]*[\w-]*\d[\w-]*"
    r"|(?<![^\W_])#?\d{5,}(?![^\W_])",
    re.IGNORECASE,
)
# Telegraf joins the path into the envelope with underscores, and InfluxDB adds the aggregate.
_EXPORT_PREFIX = re.compile(
    r"^(?:(?:mean|avg|last|median)_)?"
    r"(?:(?:(?:uplink_message[_.])?(?:decoded_payload|normalized_payload[_.]0)"
    r"|device_frmpayload_data|object|decoded|payload|data)[_.])*",
    re.IGNORECASE,
)
_AGGREGATE_SUFFIX = re.compile(r"\.(?:mean|last|median)$")
_MEASUREMENT_PREFIX = re.compile(r"([\w-]+)\.(?=[^\W\d])")
_FOREIGN_PREFIX = re.compile(
    r"device|.*enable|water.*|batt\w*|m(?:in|ax)|(?:input_)?number|climate|weather|s(?:witch|elect)",
    re.IGNORECASE,
)
_LABELS = re.compile(r"\s*\{(.*)\}$")
_LABEL = re.compile(r'(\w+)\s*[=:]\s*"?([^",]*)')
_BRACKETED_UNIT = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")
_UNIT_HEADINGS = {"celsius": "c", "fahrenheit": "f"}
"""Some loggers name the temperature column by its unit alone."""


class Heading(NamedTuple):
    key: str
    """The payload key that the heading stands for, without the exporter's additions."""
    name: ResolvedName | None
    is_alias: bool = False
    sensor: str | None = None
    """The sensor that a label names, as in `co2 {device="lab"}`."""


class HeadingResolver:
    """Maps headings to the metrics of `site`, with the resolver that reads payloads."""

    def __init__(self, site: Site) -> None:
        self._catalog = get_catalog(site)
        self._profile_paths = {
            spec.path or metric
            for profile in site.profiles.values()
            for metric, spec in profile.metrics.items()
            if spec
        }
        self.resolve_heading = lru_cache(maxsize=4096)(self._resolve_heading)

    def may_hold_metric(self, text: str) -> bool:
        """Return True if the heading `text` names a metric, or a key that a profile reads."""
        heading = self.resolve_heading(text)
        return heading.name is not None or heading.key in self._profile_paths

    def _resolve_heading(self, text: str) -> Heading:
        text = text.strip()[:MAX_PATH_LENGTH]
        labels = _LABELS.search(text)
        sensor = _find_sensor_label(labels[1]) if labels else None
        bare_text = _SERIAL_NUMBER.sub("", _LABELS.sub("", text)).strip(" ,-_:")
        keys = [text, bare_text, _EXPORT_PREFIX.sub("", _AGGREGATE_SUFFIX.sub("", bare_text))]
        if (prefix := _MEASUREMENT_PREFIX.match(keys[-1])) and not (
            _FOREIGN_PREFIX.fullmatch(prefix[1]) or FOREIGN_LABEL.search(prefix[1])
        ):
            keys.append(_EXPORT_PREFIX.sub("", keys[-1][prefix.end() :]))
        key = next((key for key in keys if key in self._profile_paths), keys[-1])
        for candidate in keys:
            if name := _resolve_with_unit(candidate, self._resolve_site_name):
                is_stored = name.metric not in METRICS or (
                    METRICS[name.metric].category is not MetricCategory.NETWORK_QUALITY
                )
                return Heading(key, name if is_stored else None, True, sensor)
        names = (_resolve_with_unit(candidate, _resolve_built_in_name) for candidate in keys[1:])
        return Heading(key, next(filter(None, names), None), False, sensor)

    def _resolve_site_name(self, key: str) -> ResolvedName | None:
        return resolve_site_name(self._catalog, key)


def _resolve_built_in_name(key: str) -> ResolvedName | None:
    unit = _UNIT_HEADINGS.get(compact_text(key))
    return ResolvedName("temperature", unit) if unit else resolve_name(key)


def _resolve_with_unit(
    key: str, resolve_key: Callable[[str], ResolvedName | None]
) -> ResolvedName | None:
    """Return `resolve_key(key)`, or its result for the part of `key` before a unit in brackets."""
    if name := resolve_key(key):
        return name
    if (match := _BRACKETED_UNIT.fullmatch(key)) and (name := resolve_key(match[1])):
        unit = find_key_unit(f"({match[2]})", name.metric)
        if unit or not normalize_unit(match[2]) or name.metric not in METRICS:
            return name._replace(unit=unit or name.unit)
    return None


def _find_sensor_label(labels: str) -> str | None:
    values = {compact_text(name): value.strip() for name, value in _LABEL.findall(labels)}
    return next((values[name] for name in SENSOR_HEADINGS if name in values), None)


def is_unit(text: str) -> bool:
    """Return True if `text` is written as a unit, as Home Assistant names InfluxDB measurements."""
    unit = normalize_unit(text[:MAX_PATH_LENGTH])
    return unit not in ("lux", "rh", "level", "index") and any(
        unit in units for units in UNITS.values()
    )
