"""The demo's simulated building, incident and factory traffic."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable

from app.demo.incidents import build_incident_uplinks
from app.demo.site import FACTORY_ID
from app.simulation.building import SimulatedBuilding
from app.simulation.factory import build_factory_state, build_infra_state

BACKFILL_SECONDS = 6 * 3600
_STEP_MINUTES = 2
_BACKFILL_PAUSE_SECONDS = 0.2
_LIVE_PAUSE_SECONDS = 5
_INCIDENT_BACKFILL_STEP_SECONDS = 300
_FACTORY_STEP_SECONDS = 3
_FACTORY_SILENT_AFTER_SECONDS = 60
_FACTORY_CYCLE_SECONDS = 480

PublishFunction = Callable[[str, bytes], Awaitable[None]]


async def simulate_building(building: SimulatedBuilding, publish: PublishFunction) -> None:
    """Send the uplinks of `building` through `publish` until cancelled.

    Timestamps start `BACKFILL_SECONDS` in the past and catch up with the wall clock. After that
    they follow the clock, and only the simulated air changes faster than real time.
    """
    timestamp = time.time() - BACKFILL_SECONDS
    while True:
        for topic, payload in building.simulate_step(_STEP_MINUTES, round(timestamp, 3)):
            await publish(topic, payload)
        timestamp += _STEP_MINUTES * 60
        await asyncio.sleep(
            _BACKFILL_PAUSE_SECONDS if timestamp < time.time() else _LIVE_PAUSE_SECONDS
        )
        timestamp = min(timestamp, time.time())


async def simulate_incidents(publish: PublishFunction, started_at: float) -> None:
    """Send the freezer's and the leak sensor's uplinks through `publish` until cancelled.

    Their backfill has no pauses, so that both alarms are open within seconds of `started_at`.
    """
    timestamp = started_at - BACKFILL_SECONDS
    while True:
        for topic, payload in build_incident_uplinks(round(timestamp, 3), started_at):
            await publish(topic, payload)
        timestamp += _INCIDENT_BACKFILL_STEP_SECONDS
        if timestamp > time.time():
            await asyncio.sleep(_LIVE_PAUSE_SECONDS)
            timestamp = time.time()


async def simulate_factory(publish: PublishFunction) -> None:
    """Send factory messages through `publish` until cancelled.

    In each cycle the temperature rises for one minute, then messages stop for long enough that the
    score falls to 0.
    """
    for step in itertools.count():
        cycle_seconds = step * _FACTORY_STEP_SECONDS % _FACTORY_CYCLE_SECONDS
        if cycle_seconds < _FACTORY_SILENT_AFTER_SECONDS:
            if step % 5 == 0:
                await publish(*build_infra_state(FACTORY_ID, time.time(), node_count=2))
            temperature = min(41, 26 + cycle_seconds / 2)
            await publish(*build_factory_state(FACTORY_ID, time.time(), temperature=temperature))
        await asyncio.sleep(_FACTORY_STEP_SECONDS)
