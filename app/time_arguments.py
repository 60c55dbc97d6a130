"""Parses the times that users pass as options and query parameters, such as `--since`."""

import math
import re
import time
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo

from app.replay.cells import TimestampParser
from domain.durations import parse_duration
from domain.errors import InputError

_DATE_WITHOUT_TIME = re.compile(r"\d{8}|\w{1,9}[-./ ]\w{1,9}[-./, ]{1,2}\d{1,4}", re.ASCII)


def parse_time_argument(
    name: str, text: str, timezone: tzinfo, *, includes_day: bool = False
) -> float:
    """Return the Unix time of `text`: an age, a date or a time, by default in `timezone`.

    A date is the start of that day or, with `includes_day`, its end. Raise `InputError`, which
    names the parameter `name`, if `text` is invalid or its day and month are ambiguous.
    """
    text = text.strip()
    with suppress(ValueError):
        return max(time.time() - parse_duration(text, max_seconds=math.inf), 0.0)
    timestamp, month_first_timestamp = TimestampParser(timezone).parse_cell(text.upper())
    if timestamp is None or timestamp != month_first_timestamp:
        raise InputError(
            f"{name}={text[:50]!r} must be a date such as 2027-01-31, "
            "a time such as 2027-01-31T09:00, or an age such as 30d"
        )
    if includes_day and _DATE_WITHOUT_TIME.fullmatch(text):
        return (datetime.fromtimestamp(timestamp, timezone) + timedelta(days=1)).timestamp()
    return timestamp
