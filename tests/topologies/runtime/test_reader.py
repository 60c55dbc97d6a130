"""`BatchReader`, lease checks on publish, and malformed records."""

import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

from bridges.kafka.client import LeaseExpiredError
from bridges.kafka.raw_records import decode_raw_record, encode_raw_record
from bridges.kafka.reader import BatchReader
from domain.records.messages import ClockTick, MqttMessage
from domain.topics import Topic
from tests.support.polling import wait_until_async
from tests.topologies.runtime.support import get_metric_value, read_all_records


@asynccontextmanager
async def open_reader(client, position):
    topic_partition = TopicPartition(client.qualify_name(Topic.UPLINKS), 0)
    async with client.open_consumer() as consumer:
        consumer.assign([topic_partition])
        consumer.pause(topic_partition)
        reader = BatchReader(consumer, client)
        reader.assign({topic_partition: position})

        async def read_numbers(limit=1000):
            fetched = await wait_until_async(lambda: reader.read_records(limit, 1))
            return [int(record.value) for record in fetched[topic_partition].records]

        yield read_numbers
        await reader.close()


async def publish_numbers(client, numbers):
    await client.publish(Topic.UPLINKS, 0, [(None, b"%d" % number, ()) for number in numbers])


async def test_position_and_limit_can_split_a_batch(client):
    await publish_numbers(client, range(10))
    await publish_numbers(client, range(10, 12))
    async with open_reader(client, 3) as read_numbers:
        assert [await read_numbers(4), await read_numbers(4), await read_numbers(4)] == [
            [3, 4, 5, 6],
            [7, 8, 9, 10],
            [11],
        ]


async def test_new_assignment_does_not_wait_for_the_previous_long_poll(client):
    await publish_numbers(client, range(3))
    topic_partition = TopicPartition(client.qualify_name(Topic.UPLINKS), 0)
    client.settings = client.settings.model_copy(update={"poll_seconds": 3600})
    async with client.open_consumer() as consumer:
        await consumer.end_offsets([topic_partition])
        consumer.assign([topic_partition])
        consumer.pause(topic_partition)
        reader = BatchReader(consumer, client)
        reader.assign({topic_partition: 3})
        assert await reader.read_records(10, 0.5) == {}

        reader.assign({topic_partition: 1})

        fetched = await reader.read_records(10, 15)
        assert [record.value for record in fetched[topic_partition].records] == [b"1", b"2"]


async def test_truncated_log_is_not_reread_from_the_start(client):
    await publish_numbers(client, range(100))
    async with open_reader(client, 103) as read_numbers:
        assert await read_numbers() == [97, 98, 99]


async def test_non_utf8_header_name_does_not_block_the_partition(client, monkeypatch):
    class InvalidUtf8Name(str):
        def encode(self, *_):
            return b"\xff"

    with monkeypatch.context() as patch:
        builder = "aiokafka.producer.message_accumulator.DefaultRecordBatchBuilder"
        patch.setattr(builder, _DefaultRecordBatchBuilderPy)
        await client.publish(Topic.UPLINKS, 0, [(None, b"0", [(InvalidUtf8Name("?"), b"")])])
    await publish_numbers(client, [1])
    async with open_reader(client, 0) as read_numbers:
        assert await read_numbers() == [1]
    labels = {"component": "kafka", "reason": "unreadable_batch"}
    assert get_metric_value(client, "sitewatch_discards_total", **labels) == 1


async def test_publish_is_aborted_without_the_lease(client):
    with pytest.raises(LeaseExpiredError):
        await client.publish_all({(Topic.ALARMS, 0): [(None, b"stale", ())]}, lambda: False)
    assert await read_all_records(client, Topic.ALARMS) == []


def test_future_timestamp_is_replaced_or_rejected():
    now = int(time.time())

    def round_trip_record(record):
        _, value, headers = encode_raw_record(record)
        return decode_raw_record(
            SimpleNamespace(value=value, headers=headers, offset=0, timestamp=now * 1000)
        )

    assert round_trip_record(MqttMessage("up", b"{}", now * 1000)).received_at == now
    with pytest.raises(ValueError, match="future"):
        round_trip_record(ClockTick(now * 1000))
