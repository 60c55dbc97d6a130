"""Reads the raw value of a payload field as a number in its metric's unit."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from domain.metrics import DEFAULT_RANGES, STATE_METRICS, Range
from domain.units import IDENTITY, UNITS, find_conversion, normalize_unit
from topologies.ingest.classification.names import ResolvedName, compact_text
from topologies.ingest.classification.vocabulary import DOOR_WORDS, STATE_WORDS, ValueFilter
from topologies.ingest.parsing.decoding import parse_number

MAX_BATTERY_VOLTS = 15.0
_MAX_TEXT_LENGTH = 64
_MAX_SATURATED_HUMIDITY = 105.0
_BATTERY_MILLIVOLTS = Range(1500.0, MAX_BATTERY_VOLTS * 1000)
_PASCALS = Range(*(bound * 100 for bound in DEFAULT_RANGES["pressure"]))
_STATUS_CODES = frozenset(map(float, range(16)))
_NUMBER_WITH_UNIT = re.compile(r"\s*+([-+]?\d++(?:\.\d++)?)\s*+([^\d\s.,:+-][^\d]*+3?)", re.ASCII)

_UNCHANGED_RANGES = {
    "humidity": Range(-math.inf, 100.0),
    "pressure": Range(-math.inf, _PASCALS.min - 1),
    "battery": Range(0.0, 100.0),
    "battery_voltage": Range(0.0, 100.0),
}
"""By metric, the numbers that `read_value` returns unchanged. Other gauges keep every number."""


class Quantity(Struct, gc=False):
    """A raw value with the unit that the payload states beside it."""

    value: object
    unit: str


class Reading(NamedTuple):
    metric: str
    """Differs from the metric of the key if a battery level turns out to be a voltage."""
    value: float
    unit: str = ""
    """The normalized unit that the payload states."""


@lru_cache(maxsize=256)
def is_own_unit(metric: str, unit: str) -> bool:
    """Return True if `unit`, as a payload writes it, is the unit in which `metric` is stored."""
    return UNITS.get(metric, {}).get(normalize_unit(unit[:_MAX_TEXT_LENGTH])) == IDENTITY


def get_unchanged_range(name: ResolvedName) -> Range:
    """Return the floats that are readings of the gauge `name` as they stand. It may be empty."""
    # A stated unit of `battery` has to be recorded with the reading.
    if name.value_filter is ValueFilter.ANY and (
        not name.unit or (name.metric != "battery" and is_own_unit(name.metric, name.unit))
    ):
        return _UNCHANGED_RANGES.get(name.metric, Range(-math.inf, math.inf))
    return Range(math.inf, -math.inf)


def split_quantity(raw_value: object) -> tuple[object, str]:
    """Return `raw_value` without its unit, as a float if it is numeric, and the normalized unit."""
    unit = ""
    if isinstance(raw_value, Quantity):
        unit = normalize_unit(raw_value.unit[:_MAX_TEXT_LENGTH])
        raw_value = raw_value.value
    if isinstance(raw_value, str) and len(raw_value) <= _MAX_TEXT_LENGTH:
        if (number := parse_number(raw_value)) is not None:
            return number, unit
        match = _NUMBER_WITH_UNIT.fullmatch(raw_value)
        if match and (text_unit := normalize_unit(match[2])):
            return float(match[1]), text_unit
    return raw_value, unit


def read_value(name: ResolvedName, raw_value: object, is_state: bool) -> Reading | None:
    """Return the reading of the key `name`, or None if `raw_value` or its unit is unreadable.

    `is_state` is True for a state metric.
    """
    metric, value_filter = name.metric, name.value_filter
    value, unit = (raw_value, "") if type(raw_value) is float else split_quantity(raw_value)
    if is_state:
        state = _read_state(metric, value, value_filter)
        return None if state is None else Reading(metric, state)
    if not isinstance(value, float):
        return None
    unit = unit or name.unit
    if value_filter is ValueFilter.NO_STATUS_CODE and not unit and value in _STATUS_CODES:
        return None
    reading = convert_number(metric, value, unit)
    if reading and value_filter is ValueFilter.IN_RANGE:
        valid_range = DEFAULT_RANGES[metric]
        return reading if valid_range.min <= reading.value <= valid_range.max else None
    return reading


def convert_number(metric: str, number: float, unit: str) -> Reading | None:
    """Convert `number` from the normalized `unit`, which is inferred from its size if empty.

    Return None if `unit` is no unit of `metric`, or `number` is no possible battery level.
    """
    stated_unit = unit
    if not unit:
        if metric == "pressure" and _PASCALS.min <= number <= _PASCALS.max:
            unit = "pa"
        elif (
            metric in ("battery", "battery_voltage")
            and _BATTERY_MILLIVOLTS.min <= number <= _BATTERY_MILLIVOLTS.max
        ):
            unit = "mv"
    if unit:
        if metric == "battery" and unit in UNITS["battery_voltage"]:
            metric = "battery_voltage"
        if (conversion := find_conversion(metric, unit)) is None:
            return None
        number = conversion.convert_number(number)
    value = limit_value(metric, number)
    return None if value is None else Reading(metric, value, stated_unit)


def limit_value(metric: str, value: float) -> float | None:
    """Return `value`, with saturated humidity as 100; None for an impossible battery level."""
    if metric == "humidity" and 100 < value <= _MAX_SATURATED_HUMIDITY:
        return 100.0
    if metric in ("battery", "battery_voltage") and not 0 <= value <= 100:
        return None
    return value if math.isfinite(value) else None


def _read_state(metric: str, value: object, value_filter: ValueFilter) -> float | None:
    if isinstance(value, str):
        word = compact_text(value[:_MAX_TEXT_LENGTH])
        if word in DOOR_WORDS or value_filter is ValueFilter.DOOR_WORD:
            return DOOR_WORDS.get(word)
        state = STATE_WORDS.get(word)
    elif value_filter is ValueFilter.DOOR_WORD:
        return None
    elif isinstance(value, bool):
        state = float(value)
    elif not isinstance(value, float) or value_filter is ValueFilter.NO_NUMBER:
        return None
    elif metric == "occupancy" and value > 0:
        state = 1.0
    else:
        # A site's own metric of range 0..1 is left to the range check.
        state = value if value in (0.0, 1.0) or metric not in STATE_METRICS else None
    return 1.0 - state if state is not None and value_filter is ValueFilter.INVERTED else state
