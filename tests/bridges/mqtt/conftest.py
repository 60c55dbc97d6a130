import asyncio
from unittest.mock import AsyncMock

import pytest

from bridges.mqtt import subscriber, tick_timer
from tests.bridges.mqtt.harness import BridgeHarness, create_topics


@pytest.fixture(scope="session")
def bridge_topics(kafka):
    return asyncio.run(create_topics(kafka))


@pytest.fixture
async def harness(bridge_topics):
    harness = BridgeHarness(bridge_topics)
    await harness.start()
    yield harness
    await harness.close()


@pytest.fixture
def mqtt311(monkeypatch):
    """Make subscribers use MQTT 3.1.1, so that the broker's own in-flight window applies."""
    monkeypatch.setattr(subscriber, "supports_mqtt5_sessions", AsyncMock(return_value=False))


@pytest.fixture
def short_minutes(monkeypatch):
    monkeypatch.setattr(tick_timer, "MINUTE_SECONDS", 0.25)
