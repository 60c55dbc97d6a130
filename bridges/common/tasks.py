"""Run and cancel groups of asyncio tasks."""

import asyncio
from collections.abc import Coroutine
from typing import Any

CANCEL_INTERVAL_SECONDS = 10


async def run_until_first_completes(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run `coroutines` until one completes or the caller is cancelled, then cancel the rest.

    If the first to complete raised an exception, it is propagated.
    """
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        await cancel_tasks(*tasks)


async def cancel_tasks(*tasks: asyncio.Task[Any]) -> None:
    """Cancel `tasks` repeatedly until all are done, and discard their exceptions.

    `TaskGroup` cancels only once, and hangs if a client library suppresses the cancellation, as
    several do while connecting or closing.
    """
    all_done = asyncio.gather(*tasks, return_exceptions=True)
    while not all_done.done():
        for task in tasks:
            task.cancel()
        await asyncio.wait([all_done], timeout=CANCEL_INTERVAL_SECONDS)
