"""`BatchProducer` stores each batch once and in order, whatever happens to its request."""

import asyncio

import pytest
from aiokafka.client import AIOKafkaClient
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.produce import ProduceRequest

from bridges.common.tasks import cancel_tasks
from domain.topics import Topic
from tests.topologies.runtime.support import read_all_records


async def publish_number(client, number):
    await client.publish(Topic.UPLINKS, 0, [(None, b"%d" % number, ())])


async def read_numbers(client):
    return [int(record.value) for record in await read_all_records(client, Topic.UPLINKS)]


@pytest.fixture
def produce_faults(monkeypatch):
    """Return a list of functions, each of which replaces the sending of one produce request."""
    faults, send = [], AIOKafkaClient.send

    async def send_with_fault(client, node_id, request, **options):
        if faults and isinstance(request, ProduceRequest):
            return await faults.pop(0)(lambda: send(client, node_id, request, **options))
        return await send(client, node_id, request, **options)

    monkeypatch.setattr(AIOKafkaClient, "send", send_with_fault)
    return faults


async def lose_response(send):
    await send()
    raise KafkaConnectionError


async def lose_request(send):
    raise KafkaConnectionError


async def test_concurrent_batches_are_stored_once_after_lost_requests_and_responses(
    client, produce_faults
):
    await publish_number(client, 0)
    produce_faults += [lose_response, lose_request, lose_response]

    await asyncio.gather(*(publish_number(client, number) for number in range(1, 10)))

    assert await read_numbers(client) == list(range(10))


async def test_cancelled_publish_leaves_no_gap_in_the_sequence(client, produce_faults):
    async def cancel_request(send):
        raise asyncio.CancelledError

    await publish_number(client, 0)
    produce_faults.append(cancel_request)
    with pytest.raises(asyncio.CancelledError):
        await publish_number(client, 1)

    first_offsets = await client.publish_all({(Topic.UPLINKS, 0): [(None, b"2", ())]})

    assert first_offsets == {(Topic.UPLINKS, 0): 1}  # only a first attempt returns its offset
    assert await read_numbers(client) == [0, 2]


async def test_unavailable_partition_does_not_block_another(client, monkeypatch):
    monkeypatch.setattr("bridges.kafka.client.REQUEST_TIMEOUT_SECONDS", 3600)
    missing_partition = Topic.UPLINKS, 1000
    records = {(Topic.UPLINKS, 0): [(None, b"0", ())], missing_partition: [(None, b"0", ())]}
    blocked_tasks = [asyncio.create_task(client.publish_all(records)) for _ in range(2)]
    await asyncio.sleep(0)
    try:
        await asyncio.wait_for(publish_number(client, 1), 30)

        assert sorted(await read_numbers(client)) in ([0, 0, 1], [0, 1])
    finally:
        await cancel_tasks(*blocked_tasks)
