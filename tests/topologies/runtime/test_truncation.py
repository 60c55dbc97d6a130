"""A partition that lost records which were already read, and has reused their offsets."""

import time

import pytest
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from bridges.kafka.admin import open_admin_client
from bridges.kafka.scan import scan_topic
from domain.topics import Topic
from tests.support.polling import wait_until_async
from tests.topologies.runtime.support import run_in_background
from tests.topologies.runtime.test_checkpoint import (
    publish_sequence,
    run_counting_worker,
    wait_for_exact_counts,
)
from tests.topologies.runtime.test_sink_runner import NumberSink, publish_values
from topologies.runtime.sink_runner import run_sink


@pytest.fixture(autouse=True)
def short_margin(monkeypatch):
    """These tests move the stored offset past the end, so no restart of Kafka takes time."""
    monkeypatch.setattr("bridges.kafka.truncation._MARGIN_MS", 1)


async def run_sink_until_commit(client, sink, offset):
    """Run `sink` until it has committed `offset` in partition 0, and return that commit."""

    async def read_commit():
        async with open_admin_client(client) as admin:
            commits = await admin.list_consumer_group_offsets(client.qualify_name("sink-numbers"))
        return next((commit for commit in commits.values() if commit.offset == offset), None)

    async with run_in_background(run_sink(client, sink)):
        return await wait_until_async(read_commit)


async def test_stage_resumes_at_the_first_record_after_the_truncation(client, caplog):
    await publish_sequence(client, 1, 10)
    async with run_counting_worker(client.settings):
        await wait_for_exact_counts(client, 10)
    changelog = [
        it async for page in scan_topic(client, Topic.SENSORS_TABLE, {0: 0}) for it in page
    ]
    stored = changelog[-1]
    assert (stored.key, stored.value) == (b"@offset", b"10")
    await client.publish(Topic.SENSORS_TABLE, 0, [(stored.key, b"30", list(stored.headers))])
    await publish_sequence(client, 11, 50)
    async with run_counting_worker(client.settings):
        await wait_for_exact_counts(client, 50)
    assert "uplinks[0] went back from offset 30 to 10" in caplog.text


@pytest.mark.parametrize("new_count", [15, 20, 40], ids=["before", "at", "past"])
async def test_sink_loses_no_record_wherever_the_new_end_is(client, new_count):
    sink, partition = NumberSink(), TopicPartition(client.qualify_name(Topic.ALERTS), 0)
    await publish_values(client, 1, 2, 3)
    commit = await run_sink_until_commit(client, sink, 3)
    async with client.open_consumer(group_id=client.qualify_name("sink-numbers")) as consumer:
        consumer.assign([partition])
        await consumer.commit({partition: OffsetAndMetadata(23, commit.metadata)})
    new_values = range(100, 100 + new_count)
    await publish_values(client, *new_values)
    async with run_in_background(run_sink(client, sink)):
        await wait_until_async(lambda: new_values[-1] in sink.stored)
    assert sink.stored == [1, 2, 3, *new_values]


async def test_record_from_a_fast_clock_is_not_taken_for_a_truncation(client):
    sink = NumberSink()
    producer = await client.start_producer()
    timestamp_ms = int((time.time() + 1800) * 1000)
    topic = client.qualify_name(Topic.ALERTS)
    await producer.send_and_wait(topic, b"1", partition=0, timestamp_ms=timestamp_ms)
    await producer.stop()
    for value in (2, 3):
        await publish_values(client, value)
        await run_sink_until_commit(client, sink, value)
    assert sink.stored == [1, 2, 3]
