"""Reads the metrics that a device profile defines."""

import re
from collections.abc import Mapping
from typing import Any

from domain.site.profiles import MetricSpec, format_value_key
from domain.units import normalize_unit
from topologies.ingest.classification.fields import convert_integer
from topologies.ingest.classification.names import ResolvedName, find_key_unit, strip_wrappers
from topologies.ingest.classification.values import (
    Reading,
    convert_number,
    limit_value,
    read_value,
    split_quantity,
)

_SIGNIFICANT_DECIMALS = 9
_LIST_INDEX = re.compile(r"\[(\d+)\]")


def find_field(
    path: str, payload: Mapping[str, Any], fields: Mapping[str, object]
) -> tuple[str, object] | None:
    """Return the key and raw value at the dotted `path`, or None if it is missing.

    `path` is a key of the flattened `fields`, with or without wrappers, or a literal path into
    `payload` in which a number is a list index.
    """
    if path in fields:
        return path, fields[path]
    path = _LIST_INDEX.sub(r".\1", path)
    node: Any = payload
    for level in path.split("."):
        if isinstance(node, dict) and level in node:
            node = node[level]
        elif isinstance(node, list) and level.isdecimal() and int(level) < len(node):
            node = node[int(level)]
        else:
            bare_path = strip_wrappers(path)
            keys = [key for key in fields if strip_wrappers(key) == bare_path]
            return (keys[0], fields[keys[0]]) if len(keys) == 1 else None
    key = path.removesuffix(".value")
    return (key, fields[key]) if key in fields else (path, convert_integer(node))


def read_profile_value(
    metric: str, spec: MetricSpec, raw_value: object, is_state: bool, payload_unit: str = ""
) -> Reading | None:
    """Return `raw_value` as `spec` defines `metric`, or None if it is unreadable.

    The unit is that of `spec`. Without a unit or a scale in `spec`, it is the one stated by the
    value, the key or `payload_unit`.
    """
    value, unit = split_quantity(raw_value)
    if spec.values:
        value = spec.values.get(format_value_key(value))
    elif is_state and (spec.scale, spec.offset) == (1, 0):
        return read_value(ResolvedName(metric), value, is_state)
    elif isinstance(value, bool):
        value = float(value)
    if not isinstance(value, float):
        return None
    if spec.unit or spec.scale != 1:
        unit = normalize_unit(spec.unit or "")
    else:
        unit = unit or find_key_unit(spec.path or metric, metric) or payload_unit
    scaled_value = value if spec.scale == 1 else round(value * spec.scale, _SIGNIFICANT_DECIMALS)
    if not spec.offset:
        reading = convert_number(metric, scaled_value, unit)
        return reading if reading and reading.metric == metric else None
    if metric == "humidity":
        # Saturation applies to the corrected value.
        return convert_number(
            metric, round(scaled_value + spec.offset, _SIGNIFICANT_DECIMALS), unit
        )
    reading = convert_number(metric, scaled_value, unit)
    if reading is None or reading.metric != metric:
        return None
    corrected_value = limit_value(metric, round(reading.value + spec.offset, _SIGNIFICANT_DECIMALS))
    return None if corrected_value is None else reading._replace(value=corrected_value)
