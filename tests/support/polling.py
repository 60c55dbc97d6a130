"""Poll a condition until it is true, in blocking and in asyncio tests."""

import asyncio
import inspect
import time

DEFAULT_TIMEOUT_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.05


def wait_until(condition, timeout_seconds=DEFAULT_TIMEOUT_SECONDS, describe=None):
    """Call `condition` repeatedly and return its first truthy result.

    Raise TimeoutError after `timeout_seconds`. The optional `describe` callable returns text
    for the error message, such as a process log.
    """
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise _build_timeout_error(condition, timeout_seconds, describe)
        time.sleep(POLL_INTERVAL_SECONDS)
    return result


def wait_for_value(read_value, expected):
    """Call `read_value` until it returns `expected`. The TimeoutError has both values."""
    wait_until(
        lambda: read_value() == expected,
        describe=lambda: f"expected {expected!r}, got {read_value()!r}",
    )


async def wait_until_async(condition, timeout_seconds=DEFAULT_TIMEOUT_SECONDS, describe=None):
    """Like `wait_until`, without blocking the event loop; `condition` may return an awaitable.

    An awaitable that is still pending after `timeout_seconds` is cancelled.
    """
    try:
        async with asyncio.timeout(timeout_seconds) as timeout:
            while True:
                result = condition()
                if inspect.isawaitable(result):
                    result = await result
                if result:
                    return result
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
    except TimeoutError as error:
        if not timeout.expired():  # Raised by `condition` itself.
            raise
        raise _build_timeout_error(condition, timeout_seconds, describe) from error


def _build_timeout_error(condition, timeout_seconds, describe):
    description = describe() if describe else condition
    return TimeoutError(f"condition not met within {timeout_seconds=}: {description}")
