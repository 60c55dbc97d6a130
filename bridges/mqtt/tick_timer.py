"""A timer that fires at the start of each UTC minute."""

import asyncio
import time
from collections.abc import AsyncIterator

from domain.records.messages import MAX_CLOCK_REGRESSION_SECONDS

MINUTE_SECONDS = 60.0


async def iterate_minutes() -> AsyncIterator[float]:
    """Yield the epoch time of each minute as it starts; skip missed minutes.

    A minute is repeated only if the clock is set back by over `MAX_CLOCK_REGRESSION_SECONDS`.
    """
    last_minute = time.time() // MINUTE_SECONDS
    while True:
        await asyncio.sleep(min((last_minute + 1) * MINUTE_SECONDS - time.time(), MINUTE_SECONDS))
        minute = time.time() // MINUTE_SECONDS
        regression_seconds = (last_minute - minute) * MINUTE_SECONDS
        if minute > last_minute or regression_seconds > MAX_CLOCK_REGRESSION_SECONDS:
            last_minute = minute
            yield minute * MINUTE_SECONDS
