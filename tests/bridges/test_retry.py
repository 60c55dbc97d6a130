"""A `CancelledError` is retried unless the retrying task itself was cancelled."""

import asyncio

import pytest

from bridges.common.monitor import HealthMonitor
from bridges.common.retry import retry_with_backoff


async def test_cancelled_task_of_a_client_is_retried():
    monitor, errors = HealthMonitor(), []

    async def close_client():
        if health := monitor.components.get("client"):
            errors.append(health.error)
            return "closed"
        client_task = asyncio.create_task(asyncio.sleep(60))
        client_task.cancel()
        await client_task

    assert await retry_with_backoff(monitor, "client", close_client) == "closed"
    assert errors == ["ConnectionError: the client cancelled its own operation"]
    assert monitor.components["client"].is_up


async def test_cancellation_and_timeout_of_the_caller_are_not_retried():
    monitor = HealthMonitor()
    task = asyncio.create_task(retry_with_backoff(monitor, "client", asyncio.Event().wait))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.01):
            await retry_with_backoff(monitor, "client", asyncio.Event().wait)
    assert "client" not in monitor.components
