"""Retry with exponential backoff."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    retry_if_not_exception_type,
    wait_exponential,
    wait_random,
)

from bridges.common.monitor import HealthMonitor

log = logging.getLogger(__name__)

T = TypeVar("T")

_BACKOFF = wait_exponential(multiplier=0.2, max=5) + wait_random(0, 0.2)


async def retry_with_backoff(
    monitor: HealthMonitor,
    component: str,
    operation: Callable[[], Awaitable[T]],
    *,
    fatal_errors: tuple[type[Exception], ...] = (),
) -> T:
    """Call `operation` until it succeeds, and return its result.

    `component` is marked down in `monitor` after a failure and up after success. A long-running
    `operation` calls `monitor.mark_up` itself, which resets the backoff. Exceptions in
    `fatal_errors` are raised without a retry.
    """

    def report_failure(retry_state: RetryCallState) -> None:
        health = monitor.components.get(component)
        if health and health.is_up:
            retry_state.attempt_number = 1
        assert retry_state.outcome is not None
        monitor.mark_down(component, retry_state.outcome.exception() or "failed")

    result: T = await AsyncRetrying(
        retry=retry_if_exception_type(Exception) & retry_if_not_exception_type(fatal_errors),
        wait=_BACKOFF,
        after=report_failure,
    )(_await_operation, operation)
    monitor.mark_up(component)
    return result


async def _await_operation(operation: Callable[[], Awaitable[T]]) -> T:
    """Await `operation`; tenacity does not await the result of a plain callable.

    aiokafka and aiormq let the `CancelledError` of their own tasks and futures reach the caller.
    Unless the current task was cancelled, it is converted to a `ConnectionError`.
    """
    try:
        return await operation()
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) is None or task.cancelling():
            raise
        log.warning("a client cancelled its own operation", exc_info=True)
        raise ConnectionError("the client cancelled its own operation") from error
