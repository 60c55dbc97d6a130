"""The built-in metrics and their valid ranges."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, NamedTuple

RangeStatus = Literal["VALID", "OUT_OF_RANGE", "NO_RULE_DEFINED"]


class Range(NamedTuple):
    """The values that a working sensor can report, inclusive. A missing bound is infinite."""

    min: float
    max: float


class MetricCategory(StrEnum):
    """Determines whether a metric is range-checked and whether flows receive it."""

    ENVIRONMENT = "ENVIRONMENT"
    DEVICE_HEALTH = "DEVICE_HEALTH"
    NETWORK_QUALITY = "NETWORK_QUALITY"
    OTHER = "OTHER"


class Metric(NamedTuple):
    """The definition of a measured quantity. `code` is its name in records and flows."""

    code: str
    display_name: str
    unit: str = ""
    """The symbol. Empty where there is none, or where it depends on the device."""
    unit_name: str = ""
    ucum_code: str = "1"
    kind: Literal["GAUGE", "COUNTER", "STATE"] = "GAUGE"
    category: MetricCategory = MetricCategory.ENVIRONMENT


METRICS: Mapping[str, Metric] = {
    metric.code: metric
    for metric in (
        Metric("temperature", "Temperature", "°C", "degree Celsius", "Cel"),
        Metric("humidity", "Relative humidity", "%", "percent", "%"),
        Metric("co2", "Carbon dioxide", "ppm", "parts per million", "[ppm]"),
        Metric("tvoc", "Volatile organic compounds"),
        Metric("illumination", "Illumination", "lx", "lux", "lx"),
        Metric("pressure", "Air pressure", "hPa", "hectopascal", "hPa"),
        Metric("infrared", "Infrared"),
        Metric("door", "Door", kind="STATE"),
        Metric("pm25", "PM2.5", "µg/m³", "microgram per cubic metre", "ug/m3"),
        Metric("pm10", "PM10", "µg/m³", "microgram per cubic metre", "ug/m3"),
        Metric("leak", "Leak", kind="STATE"),
        Metric("occupancy", "Occupancy", kind="STATE"),
        Metric("battery", "Battery", "%", "percent", "%", category=MetricCategory.DEVICE_HEALTH),
        Metric(
            "battery_voltage",
            "Battery voltage",
            "V",
            "volt",
            "V",
            category=MetricCategory.DEVICE_HEALTH,
        ),
        Metric(
            "rssi",
            "Signal strength",
            "dBm",
            "decibel-milliwatt",
            "dB[mW]",
            category=MetricCategory.NETWORK_QUALITY,
        ),
        Metric(
            "snr",
            "Signal-to-noise ratio",
            "dB",
            "decibel",
            "dB",
            category=MetricCategory.NETWORK_QUALITY,
        ),
    )
}

STATE_METRICS = frozenset(metric.code for metric in METRICS.values() if metric.kind == "STATE")
"""The built-in metrics with a binary value, which sensors report when it changes."""

STATE_RANGE = Range(0.0, 1.0)
"""The range that makes any other metric a state metric."""

DEFAULT_RANGES: Mapping[str, Range] = {
    "temperature": Range(-90.0, 85.0),
    "humidity": Range(0.0, 100.0),
    "co2": Range(100.0, 40_000.0),
    "tvoc": Range(0.0, 60_000.0),
    "illumination": Range(0.0, 200_000.0),
    "pressure": Range(300.0, 1260.0),
    "pm25": Range(0.0, 5000.0),
    "pm10": Range(0.0, 5000.0),
    **dict.fromkeys(sorted(STATE_METRICS), STATE_RANGE),
}
"""Physical limits, not comfort limits: flows never receive a reading outside them."""


def get_unit(metric: str) -> str | None:
    """Return the unit symbol of `metric`, or None if it has none or is not built in."""
    definition = METRICS.get(metric)
    return (definition.unit or None) if definition else None


def is_range_checked(metric: str) -> bool:
    """Return True if `metric` is an environment metric, as every custom metric is."""
    return metric not in METRICS or METRICS[metric].category is MetricCategory.ENVIRONMENT
