import asyncio
from contextlib import suppress

import pytest

from bridges.common import tasks


async def test_task_that_suppresses_cancellation_is_cancelled_again(monkeypatch):
    monkeypatch.setattr(tasks, "CANCEL_INTERVAL_SECONDS", 0.01)
    finished = []

    async def suppress_first_cancellation():
        try:
            with suppress(asyncio.CancelledError):
                await asyncio.Future()
            await asyncio.Future()
        finally:
            finished.append("suppress_first_cancellation")

    async def raise_error():
        raise LookupError

    with pytest.raises(LookupError):
        await tasks.run_until_first_completes(suppress_first_cancellation(), raise_error())
    assert finished == ["suppress_first_cancellation"]
