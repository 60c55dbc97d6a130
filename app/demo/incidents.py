"""A freezer and a leak sensor whose incidents are at fixed offsets from the demo's start."""

import math
from collections.abc import Iterable, Iterator

from app.simulation.uplinks import SimulatedMessage, build_uplink

FREEZER_SENSOR = "0a1b2cfffe400106"
LEAK_SENSOR = "0a1b2cfffe500107"

_Period = tuple[float, float]
"""The start and the end, in hours after the demo's start."""

_WARM_PERIODS: list[_Period] = [(-50, -48.5), (-18, -17), (-1, 1)]
_OFFLINE_PERIODS: list[_Period] = [(-31, -27)]
_WET_PERIODS: list[_Period] = [(-22, -21.3), (-0.1, 0.25)]
_COLD_CELSIUS = -20.0
_MAX_RISE_CELSIUS = 12.0
_TIME_CONSTANT_HOURS = 0.3
_COMPRESSOR_CYCLE_HOURS = 0.7


def build_incident_uplinks(timestamp: float, started_at: float) -> Iterator[SimulatedMessage]:
    """Yield the uplinks measured at `timestamp` in a demo that began at `started_at`."""
    hours = (timestamp - started_at) / 3600
    if not _is_in_periods(hours, _OFFLINE_PERIODS):
        values = {"temperature": round(_compute_freezer_temperature(hours), 2), "battery": 77}
        yield build_uplink(FREEZER_SENSOR, timestamp, values, name="freezer-106")
    values = {"leak": int(_is_in_periods(hours, _WET_PERIODS)), "battery": 95}
    yield build_uplink(LEAK_SENSOR, timestamp, values, name="leak-107")


def _is_in_periods(hours: float, periods: Iterable[_Period]) -> bool:
    return any(start <= hours < end for start, end in periods)


def _compute_freezer_temperature(hours: float) -> float:
    def compute_step_response(step_hours: float) -> float:
        return -math.expm1(-max(hours - step_hours, 0) / _TIME_CONSTANT_HOURS)

    rise = sum(
        compute_step_response(start) - compute_step_response(end) for start, end in _WARM_PERIODS
    )
    ripple = 0.7 * math.sin(math.tau * hours / _COMPRESSOR_CYCLE_HOURS)
    return _COLD_CELSIUS + _MAX_RISE_CELSIUS * rise + ripple
