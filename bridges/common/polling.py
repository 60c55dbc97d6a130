"""Polling for conditions that have no event, such as a lease renewal."""

import asyncio
from collections.abc import Callable

_POLL_INTERVAL_SECONDS = 0.1


async def wait_until(condition: Callable[[], bool]) -> None:
    """Return once `condition` returns True. There is no timeout."""
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
