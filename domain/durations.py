"""Durations as users write them in a site file, such as `90s`, `10 min` or `1h30m`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

_MAX_SECONDS = 366 * 86_400
_UNIT_SECONDS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for name in names.split()
}
_DURATION_PART = re.compile(r"(\d{1,7}(?:\.\d{1,3})?) ?([a-z]+) ?", re.ASCII)


def parse_duration(text: str, max_seconds: float = _MAX_SECONDS) -> float:
    """Return the seconds in `text`. Raise `ValueError` if invalid or over `max_seconds`."""
    text = text.strip().lower()
    if text == "0":
        return 0.0
    parts = _DURATION_PART.findall(text)
    if (
        parts
        and not _DURATION_PART.sub("", text)
        and all(unit in _UNIT_SECONDS for _, unit in parts)
    ):
        seconds = sum(float(size) * _UNIT_SECONDS[unit] for size, unit in parts)
        if seconds <= max_seconds:
            return round(seconds, 3)
    raise ValueError("must be a duration of up to a year, such as 30s, 15m, 12h or 2d")


def _validate_duration(text: str) -> str:
    parse_duration(text)
    return text


Duration = Annotated[str, Field(max_length=50), AfterValidator(_validate_duration)]
"""Stays text, so that an export shows it as it was written."""
