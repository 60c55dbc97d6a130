import pytest

from tests.topologies.runtime.support import build_kafka_settings, open_kafka_client


@pytest.fixture
async def client(kafka):
    async with open_kafka_client(build_kafka_settings(kafka.url)) as client:
        yield client
