"""Client-side rate limiting."""

from asyncio import sleep
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import monotonic, time

_MAX_RETRY_AFTER_SECONDS = 3600


class RateLimiter:
    """Spaces requests by `interval_seconds` and honours `Retry-After`.

    Keep one instance across reconnects, so that retries also wait for the requested delay.
    """

    def __init__(self, interval_seconds: float = 0) -> None:
        self._interval_seconds = interval_seconds
        self._not_before = 0.0

    async def acquire(self) -> None:
        """Wait until the next request is allowed."""
        await sleep(self._not_before - monotonic())
        self._not_before = monotonic() + self._interval_seconds

    def apply_retry_after(self, retry_after: str | None) -> None:
        """Delay the next request by `retry_after`: seconds or an HTTP date, capped at one hour.

        A missing or invalid value is ignored.
        """
        if not retry_after:
            return
        with suppress(ValueError):
            if retry_after[0].isdigit():
                delay_seconds = float(retry_after)
            else:
                delay_seconds = parsedate_to_datetime(retry_after).timestamp() - time()
            retry_at = monotonic() + min(delay_seconds, _MAX_RETRY_AFTER_SECONDS)
            self._not_before = max(self._not_before, retry_at)
