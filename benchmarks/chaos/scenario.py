"""What each sensor reports in each simulated minute, and the outputs that must follow from it.

The expected outputs are arithmetic on the schedule of incidents. This module imports nothing from
the product, so a fault in its logic cannot appear on both sides of a comparison.
"""

from collections.abc import Iterator
from typing import NamedTuple

BUILDING_IDS = (1, 2, 3)
ROOM_IDS = [building * 1000 + index for index in range(100) for building in BUILDING_IDS]
CO2_LIMIT = 1000
FLOW_DELAY_MINUTES = {"high": 0, "sustained": 10}
"""How long after the start of an incident each flow alerts."""

_INCIDENT_PERIOD_MINUTES = 600
_INCIDENT_MINUTES = 15
_CLEAR_MINUTES = 5
_OUT_OF_RANGE_PERIOD_MINUTES = 97  # never three in an hour, which would raise SENSOR_ANOMALY
OUT_OF_RANGE_HUMIDITY = 655.0


class ExpectedAlarm(NamedTuple):
    room_id: int
    flow_id: str
    opened_minute: int
    cleared_minute: int | None
    """None if the traffic ends first."""


def get_building_id(room_id: int) -> int:
    return room_id // 1000


def format_dev_eui(room_id: int) -> str:
    """Return the id of the one sensor in `room_id`."""
    return f"c4a05{room_id:011x}"


def _get_first_incident_minute(room_id: int) -> int:
    return room_id % 1000 * 6 + get_building_id(room_id)


def get_values(room_id: int, minute: int) -> dict[str, float]:
    """Return the values that the sensor of `room_id` reports in `minute`."""
    elapsed_minutes = minute - _get_first_incident_minute(room_id)
    is_incident = (
        elapsed_minutes >= 0 and elapsed_minutes % _INCIDENT_PERIOD_MINUTES < _INCIDENT_MINUTES
    )
    is_out_of_range = (minute + room_id) % _OUT_OF_RANGE_PERIOD_MINUTES == 0
    return {
        "co2": CO2_LIMIT + (50.0 if is_incident else -100.0) + minute % 7,
        "temperature": 21 + (minute + room_id) % 8 / 4,
        "humidity": OUT_OF_RANGE_HUMIDITY if is_out_of_range else 40.0 + minute % 5,
    }


def get_valid_values(room_id: int, minute: int) -> dict[str, float]:
    values = get_values(room_id, minute)
    return {metric: value for metric, value in values.items() if value != OUT_OF_RANGE_HUMIDITY}


def iter_expected_alarms(minute_count: int) -> Iterator[ExpectedAlarm]:
    """Yield the alarms of the first `minute_count` minutes. Each opens with exactly one alert."""
    for room_id in ROOM_IDS:
        first_minute = _get_first_incident_minute(room_id)
        for start in range(first_minute, minute_count, _INCIDENT_PERIOD_MINUTES):
            cleared_minute = start + _INCIDENT_MINUTES + _CLEAR_MINUTES
            for flow_id, delay_minutes in FLOW_DELAY_MINUTES.items():
                if start + delay_minutes < minute_count:
                    yield ExpectedAlarm(
                        room_id,
                        flow_id,
                        start + delay_minutes,
                        cleared_minute if cleared_minute < minute_count else None,
                    )
