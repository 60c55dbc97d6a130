"""Transfers that take longer than a request's timeout complete. Timeouts are scaled down."""

import asyncio
import random
from contextlib import asynccontextmanager

import pytest

from bridges.common import batch_limit
from bridges.common.batch_limit import AdaptiveBatchLimit
from bridges.common.monitor import HealthMonitor
from bridges.kafka.client import KafkaClient
from bridges.sinks.influx_writer import InfluxWriter
from bridges.sinks.settings import InfluxSettings
from domain.topics import Topic
from tests.support.network_link import NetworkLink
from tests.support.polling import wait_until_async
from tests.topologies.runtime.support import read_all_records, run_in_background
from tests.topologies.runtime.test_reader import open_reader
from topologies.runtime.sink_runner import run_sink

TIMEOUT_SECONDS = 1.5
BYTES_PER_SECOND = 200_000
RECORD_COUNT = 600


def build_incompressible_records():
    generator = random.Random(1)
    return [(generator.randbytes(1000), b"%d" % index, ()) for index in range(RECORD_COUNT)]


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    monkeypatch.setattr(batch_limit, "SLOW_SECONDS", TIMEOUT_SECONDS * 0.9)
    monkeypatch.setattr("topologies.runtime.sink_runner.WRITE_TIMEOUT_SECONDS", TIMEOUT_SECONDS)


@asynccontextmanager
async def open_slow_client(server, settings):
    """Yield a client all of whose connections to the Kafka `server` pass through a slow link."""
    loop = asyncio.get_running_loop()
    create_connection = loop.create_connection
    with NetworkLink(server, BYTES_PER_SECOND) as link, pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            loop,
            "create_connection",
            lambda factory, host, _, **options: create_connection(
                factory, host, link.port, **options
            ),
        )
        for module in ("client", "scan"):
            patch.setattr(f"bridges.kafka.{module}.REQUEST_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
        client = KafkaClient(settings, HealthMonitor())
        client.connection_options["request_timeout_ms"] = int(TIMEOUT_SECONDS * 1000)
        yield client
        await client.close()


async def test_fetch_and_scan_of_one_large_batch_complete(client, kafka):
    await client.publish(Topic.UPLINKS, 0, build_incompressible_records())
    async with (
        open_slow_client(kafka, client.settings) as slow_client,
        open_reader(slow_client, 0) as read_numbers,
    ):
        numbers, records = await asyncio.gather(
            read_numbers(), read_all_records(slow_client, Topic.UPLINKS)
        )
    assert numbers == [int(record.value) for record in records] == list(range(RECORD_COUNT))


async def test_publish_splits_a_batch_that_times_out(client, kafka):
    async with open_slow_client(kafka, client.settings) as slow_client, asyncio.timeout(120):
        await slow_client.publish(Topic.UPLINKS, 0, build_incompressible_records())
    values = {int(record.value) for record in await read_all_records(client, Topic.UPLINKS)}
    assert values == set(range(RECORD_COUNT))


class LineSink(InfluxWriter):
    name, topic, linger_seconds = "lines", Topic.READINGS, 0

    def decode(self, value):
        return value.decode()


async def test_sink_splits_a_batch_that_times_out(client, influxdb):
    bucket = influxdb.create_bucket(client.settings.prefix)
    lines = [f'slow value=1,note="{"x" * 1000}" {index}' for index in range(RECORD_COUNT)]
    await client.publish(Topic.READINGS, 0, [(None, line.encode(), ()) for line in lines])
    with NetworkLink(influxdb, BYTES_PER_SECOND) as link:
        url = link.rewrite_url(influxdb.url)
        sink = LineSink(InfluxSettings(url=url, token=influxdb.token, bucket=bucket))
        async with run_in_background(run_sink(client, sink)):
            counter = client.monitor.records.labels("sink:lines")
            await wait_until_async(lambda: counter.collect()[0].samples[0].value == RECORD_COUNT)
    (row,) = influxdb.query(client.settings.prefix, "SELECT count(value) FROM slow")
    assert row["count"] == RECORD_COUNT


def test_limit_ignores_a_refusal_and_recovers_after_a_timeout(monkeypatch):
    limit = AdaptiveBatchLimit(1, 1000)
    with pytest.raises(ConnectionError), limit.track_request(1000):
        raise ConnectionError
    assert limit.value == 1000
    with monkeypatch.context() as patch:
        patch.setattr(batch_limit, "SLOW_SECONDS", 0)
        with pytest.raises(TimeoutError), limit.track_request(400):
            raise TimeoutError
    assert limit.value == 100
    for _ in range(4):
        with limit.track_request(limit.value):
            pass
    assert limit.value == 1000
