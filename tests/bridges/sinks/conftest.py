import asyncio

import pytest

from bridges.common.monitor import HealthMonitor
from bridges.kafka.client import KafkaClient
from tests.topologies.runtime.support import build_kafka_settings, open_kafka_client


@pytest.fixture(scope="module")
def kafka_settings(kafka):
    async def create_topics():
        async with open_kafka_client(build_kafka_settings(kafka.url, partitions=1)) as client:
            return client.settings

    return asyncio.run(create_topics())


@pytest.fixture
async def client(kafka_settings):
    """A Kafka client for the topics that the tests of one module share."""
    client = KafkaClient(kafka_settings, HealthMonitor())
    yield client
    await client.close()
