"""Ticks follow the host clock when it jumps."""

from types import SimpleNamespace

from bridges.mqtt import tick_timer


async def test_ticks_resume_after_the_clock_returns_from_the_future(monkeypatch):
    clock = SimpleNamespace(now=55.0)
    jumps = iter([3000, -3000, 0, -61, 0, 0])

    async def sleep(seconds):
        clock.now += seconds + next(jumps)

    monkeypatch.setattr(tick_timer, "time", SimpleNamespace(time=lambda: clock.now))
    monkeypatch.setattr(tick_timer, "asyncio", SimpleNamespace(sleep=sleep))
    minutes = tick_timer.iterate_minutes()
    assert [await anext(minutes) for _ in range(4)] == [3060, 120, 180, 240]
