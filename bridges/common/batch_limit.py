"""A batch size that adapts to the speed of a link."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

SLOW_SECONDS = 5.0
"""A request that fails after this long has timed out, as opposed to being refused."""


class AdaptiveBatchLimit:
    """The size of the next batch, between `minimum` and `maximum` bytes or records.

    A batch that is too large for the link would exceed the same timeout at every retry.
    """

    def __init__(self, minimum: int, maximum: int) -> None:
        self._minimum = minimum
        self._maximum = maximum
        self.value = maximum

    @contextmanager
    def track_request(self, size: int) -> Iterator[None]:
        """Time the request for a batch of `size`: shrink after a timeout, grow if it is fast."""
        started_at = time.monotonic()
        try:
            yield
        except Exception:
            if time.monotonic() - started_at >= SLOW_SECONDS:
                self.value = max(self._minimum, min(self.value, size) // 4)
            raise
        if time.monotonic() - started_at < SLOW_SECONDS / 2:
            self.value = min(self._maximum, max(self.value, 2 * size))
