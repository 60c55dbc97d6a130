"""Retries, rejections and offset commits of the sink runner."""

import json

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from domain.topics import Topic
from tests.support.polling import wait_until_async
from tests.topologies.runtime.support import (
    get_metric_value,
    read_all_records,
    run_in_background,
)
from topologies.runtime.sink_runner import run_sink


class NumberSink:
    """A sink that accepts every integer except 13."""

    name = "numbers"
    topic = Topic.ALERTS
    linger_seconds = 0

    def __init__(self, is_down=False):
        self.is_down = is_down
        self.attempt_count = 0
        self.stored = []

    def decode(self, value):
        return int(value)

    async def connect(self):
        pass

    async def close(self):
        pass

    async def write(self, numbers):
        self.attempt_count += 1
        if self.is_down:
            raise ConnectionError("amqp://user:hunter2@host is unreachable")
        self.stored += [number for number in numbers if number != 13]
        return [(index, "rejected value") for index, number in enumerate(numbers) if number == 13]


async def publish_values(client, *values):
    await client.publish(Topic.ALERTS, 0, [(None, str(value).encode(), ()) for value in values])


async def test_offsets_are_committed_only_after_a_successful_write(client, caplog):
    await publish_values(client, 1, 2, 3)
    failing_sink = NumberSink(is_down=True)
    async with run_in_background(run_sink(client, failing_sink)):
        await wait_until_async(lambda: failing_sink.attempt_count > 2)
        assert not client.monitor.components["sink:numbers"].is_up
        assert get_metric_value(client, "sitewatch_lag_records", group="sink-numbers") == 3
    assert caplog.text.count("is down") == 1
    assert "hunter2" not in caplog.text

    healthy_sink = NumberSink()
    async with run_in_background(run_sink(client, healthy_sink)):
        await wait_until_async(lambda: len(healthy_sink.stored) == 3)
    await publish_values(client, 4)
    async with run_in_background(run_sink(client, healthy_sink)):
        await wait_until_async(lambda: 4 in healthy_sink.stored)
    assert healthy_sink.stored == [1, 2, 3, 4]


async def test_rejected_and_undecodable_records_go_to_the_errors_topic(client):
    await publish_values(client, 12, 13, "junk", 14)
    sink = NumberSink()
    async with run_in_background(run_sink(client, sink)):
        errors = await wait_until_async(lambda: read_all_records(client, Topic.ERRORS))
    assert sink.stored == [12, 14]
    assert {json.loads(error.value)["record"] for error in errors} == {"13", "junk"}


async def test_expired_records_are_reported(client, caplog):
    sink = NumberSink()
    await publish_values(client, 0)
    async with run_in_background(run_sink(client, sink)):
        await wait_until_async(lambda: sink.stored)
    await publish_values(client, 1, 2, 3)
    admin = AIOKafkaAdminClient(**client.connection_options)
    await admin.start()
    await admin.delete_records(
        {TopicPartition(client.qualify_name(Topic.ALERTS), 0): RecordsToDelete(3)}
    )
    await admin.close()

    async with run_in_background(run_sink(client, sink)):
        await wait_until_async(lambda: 3 in sink.stored)
    assert get_metric_value(client, "sitewatch_expired_records_total", group="sink-numbers") == 2
    assert "DATA LOST" in caplog.text
