"""Recreated and late topics, small message limits and undecodable changelog records."""

import json
import random

import pytest
from aiokafka.admin import NewTopic

from bridges.common.monitor import HealthMonitor
from bridges.kafka.admin import create_missing_topics, delete_topics, open_admin_client
from bridges.kafka.client import KafkaClient
from bridges.kafka.lease import PartitionLease
from domain.topics import Topic
from tests.support.polling import wait_until_async
from tests.topologies.runtime.support import (
    build_kafka_settings,
    read_all_records,
    run_in_background,
)
from tests.topologies.runtime.test_checkpoint import (
    publish_sequence,
    run_counting_worker,
    wait_for_exact_counts,
)
from tests.topologies.runtime.test_sink_runner import NumberSink, publish_values
from topologies.runtime.sink_runner import run_sink


async def recreate_topic(client, topic, max_message_bytes=1 << 20):
    await delete_topics(client, [topic])
    config = {"max.message.bytes": str(max_message_bytes)}
    new_topic = NewTopic(
        client.qualify_name(topic), client.partition_count, 1, topic_configs=config
    )
    async with open_admin_client(client) as admin:
        await admin.create_topics([new_topic])
    await create_missing_topics(client)
    await client.close()


async def test_recreated_input_topic_is_read_from_its_start(client, caplog):
    await publish_sequence(client, 1, 160)
    async with run_counting_worker(client.settings):
        await wait_for_exact_counts(client, 160)
    await recreate_topic(client, Topic.UPLINKS)
    await publish_sequence(client, 161, 608)
    async with run_counting_worker(client.settings):
        await wait_for_exact_counts(client, 608)
    assert "uplinks[0] was deleted and created again" in caplog.text


async def test_running_sink_reads_a_recreated_topic_from_its_start(client):
    sink = NumberSink()
    await publish_values(client, 1, 2, 3)
    async with run_in_background(run_sink(client, sink)):
        await wait_until_async(lambda: 3 in sink.stored)
        await recreate_topic(client, Topic.ALERTS)
        await publish_values(client, 4, 5, 6, 7, 8)
        await wait_until_async(lambda: set(sink.stored) == set(range(1, 9)))


async def test_group_that_forms_before_its_topic_is_visible_gets_all_partitions(kafka):
    client = KafkaClient(build_kafka_settings(kafka.url), HealthMonitor())
    lease = PartitionLease(client)
    async with run_in_background(lease.run()):
        await wait_until_async(lambda: lease.is_session_valid)
        assert not lease.held_partitions
        await create_missing_topics(KafkaClient(client.settings, HealthMonitor()))
        await wait_until_async(lambda: lease.held_partitions == {0, 1})


async def test_batch_above_the_topic_limit_is_split_and_an_oversized_record_is_reported(client):
    await recreate_topic(client, Topic.READINGS, max_message_bytes=4096)
    generator = random.Random(1)
    values = [generator.randbytes(20_000 if index == 150 else 300) for index in range(300)]
    await client.publish(Topic.READINGS, 0, [(None, value, ()) for value in values])
    records = await read_all_records(client, Topic.READINGS)
    assert [record.value for record in records] == values[:150] + values[151:]
    (error,) = await read_all_records(client, Topic.ERRORS)
    assert "readings rejected a record of 20000 bytes" in json.loads(error.value)["message"]


async def test_checkpoint_above_the_topic_limit_is_split(client):
    await recreate_topic(client, Topic.SENSORS_TABLE, max_message_bytes=4096)
    generator = random.Random(1)
    keys = {generator.randbytes(30).hex().encode() for _ in range(100)}
    await client.publish(Topic.UPLINKS, 0, [(key, b"1", ()) for key in keys])

    async def is_saved():
        return keys <= {
            record.key for record in await read_all_records(client, Topic.SENSORS_TABLE)
        }

    async with run_counting_worker(client.settings):
        await wait_until_async(is_saved)


@pytest.mark.parametrize(("value", "headers"), [(b"{not json", ()), (b"-5", [("format", b"x")])])
async def test_undecodable_stored_offset_falls_back_to_the_committed_one(
    client, caplog, value, headers
):
    await publish_sequence(client, 1, 10)
    async with run_counting_worker(client.settings):
        await wait_for_exact_counts(client, 10)
    await client.publish(Topic.SENSORS_TABLE, 0, [(b"@offset", value, headers)])
    await publish_sequence(client, 11, 20)
    async with run_counting_worker(client.settings):
        await wait_for_exact_counts(client, 20)
    assert "sensors-changelog[0]: skipped the undecodable key b'@offset'" in caplog.text
