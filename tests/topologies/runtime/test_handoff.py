"""Records reach a reader in the writing process without a fetch, and none is lost or reordered."""

import asyncio

import pytest
from aiokafka import TopicPartition

from bridges.kafka import handoff, reader
from domain.topics import Topic
from tests.topologies.runtime.support import open_kafka_client


class NumberReader:
    """Reads two partitions of `uplinks`, and collects their values in `numbers`."""

    def __init__(self, batch_reader):
        self.batch_reader = batch_reader
        self.numbers = {0: [], 1: []}
        self.records = []

    async def read_once(self):
        for partition, record_range in (await self.batch_reader.read_records(1000, 60)).items():
            records = list(record_range.records)
            self.records += records
            self.numbers[partition.partition] += [int(record.value) for record in records]

    async def read_until(self, record_count):
        async with asyncio.timeout(30):
            while len(self.records) < record_count:
                await self.read_once()


async def publish_number(client, partition, number):
    await client.publish(Topic.UPLINKS, partition, [(b"key", b"%d" % number, [("name", b"value")])])


@pytest.fixture
def fetch_requests(monkeypatch):
    requests, send_fetch_request = [], reader.send_fetch_request

    def record_request(client, node_id, request):
        requests.append(request)
        return send_fetch_request(client, node_id, request)

    monkeypatch.setattr(reader, "send_fetch_request", record_request)
    return requests


@pytest.fixture
async def number_reader(client, monkeypatch):
    """Yield a reader whose window is open after the number 0, and does not expire."""
    monkeypatch.setattr(handoff, "WINDOW_SECONDS", 3600)
    partitions = [TopicPartition(client.qualify_name(Topic.UPLINKS), index) for index in (0, 1)]
    async with client.open_consumer() as consumer:
        consumer.assign(partitions)
        consumer.pause(*partitions)
        number_reader = NumberReader(reader.BatchReader(consumer, client))
        number_reader.batch_reader.assign(dict.fromkeys(partitions, 0))
        await publish_number(client, 0, 0)
        await number_reader.read_until(1)
        yield number_reader
        await number_reader.batch_reader.close()


async def test_own_records_arrive_without_a_fetch_and_equal_fetched_ones(
    client, number_reader, fetch_requests
):
    def describe(record):
        return record.offset, record.timestamp, record.key, record.value, list(record.headers)

    await publish_number(client, 0, 1)
    await number_reader.read_until(2)
    assert fetch_requests == []

    number_reader.batch_reader.assign({TopicPartition(client.qualify_name(Topic.UPLINKS), 0): 1})
    await number_reader.read_until(3)

    assert describe(number_reader.records[1]) == describe(number_reader.records[2])


async def test_other_writer_keeps_its_order_and_ends_the_handoffs(client, number_reader):
    async with open_kafka_client(client.settings) as other_client:
        await publish_number(other_client, 0, 1)
        await publish_number(client, 0, 2)
        await number_reader.read_until(3)
        await publish_number(other_client, 1, 3)
        await number_reader.read_until(4)

    assert number_reader.numbers == {0: [0, 1, 2], 1: [3]}


async def test_other_writer_is_read_while_own_records_keep_arriving(
    client, number_reader, monkeypatch
):
    monkeypatch.setattr(handoff, "WINDOW_SECONDS", 0.2)
    number_reader.batch_reader.assign(number_reader.batch_reader.positions)
    async with open_kafka_client(client.settings) as other_client, asyncio.timeout(30):
        for number in range(1, 10**6):
            await publish_number(client, 0, number)
            await number_reader.read_once()
            if number == 2:
                await publish_number(other_client, 1, -1)
            if number_reader.numbers[1]:
                break

    assert number_reader.numbers[1] == [-1]


async def test_missing_batch_is_fetched_before_further_handoffs(client, number_reader):
    async with open_kafka_client(client.settings) as other_client:
        await publish_number(other_client, 1, 1)
    await publish_number(client, 1, 2)
    await publish_number(client, 0, 3)

    await number_reader.read_once()

    assert number_reader.numbers == {0: [0, 3], 1: [1, 2]}


async def test_records_beyond_the_memory_limit_are_fetched(client, number_reader, fetch_requests):
    padding = [("padding", bytes(500_000))]
    await client.publish(Topic.UPLINKS, 0, [(None, b"%d" % it, padding) for it in range(1, 41)])

    await number_reader.read_until(41)

    assert number_reader.numbers[0] == list(range(41))
    assert fetch_requests
