"""Conversion between ISO 8601 text and seconds since the epoch."""

from datetime import UTC, datetime, timedelta
from typing import Literal

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_parse_iso_format = datetime.fromisoformat


def parse_time(text: object) -> float | None:
    """Return `text` as a timestamp truncated to microseconds; None if invalid or without a zone."""
    if not isinstance(text, str):
        return None
    try:
        date_time = _parse_iso_format(text.upper())
    except ValueError:
        return None
    return None if date_time.tzinfo is None else date_time.timestamp()


def format_time(
    timestamp: float, precision: Literal["seconds", "milliseconds", "microseconds"] = "microseconds"
) -> str:
    """Format `timestamp` in UTC to `precision`, such as `2025-03-11T01:10:04.318204Z`."""
    date_time = _EPOCH + timedelta(seconds=timestamp)
    return date_time.isoformat(timespec=precision).replace("+00:00", "Z")


def to_milliseconds(seconds: float) -> int:
    """Return the whole milliseconds in `seconds`, which has microsecond precision."""
    return round(seconds * 1e6) // 1000
