"""The private names that the Faust and aiokafka adapters use exist in the installed versions."""

import inspect
import re
from importlib.metadata import version
from operator import attrgetter

import faust
import pytest
from faust.transport.consumer import Consumer

from bridges.kafka.aiokafka_adapter import COORDINATOR_TASK_NAMES
from domain.topics import Topic

CONSUMER_ATTRIBUTES = (
    "_client.send",
    "_client._get_conn",
    "_client._conns",
    "_coordinator.fetch_committed_offsets",
    "_client.force_metadata_update",
    "_client.cluster.leader_for_partition",
    "_coordinator.generation",
    "_coordinator.check_errors",
    "_coordinator._send_req",
    "_fetcher.error_future",
    *(f"_coordinator.{name}" for name in COORDINATOR_TASK_NAMES),
)


def assert_aiokafka_attributes_exist(instance, paths):
    for path in paths:
        try:
            attrgetter(path)(instance)
        except AttributeError:
            pytest.fail(
                f"aiokafka {version('aiokafka')} has no {type(instance).__name__}.{path}: "
                "update bridges/kafka/aiokafka_adapter.py"
            )


async def test_aiokafka_consumer_has_the_private_attributes(client):
    async with client.open_consumer(group_id=client.qualify_name("adapter")) as consumer:
        consumer.subscribe([client.qualify_name(Topic.UPLINKS)])
        assert_aiokafka_attributes_exist(consumer, CONSUMER_ATTRIBUTES)
        connection = await consumer._client._get_conn(consumer._client.get_random_node())
        assert_aiokafka_attributes_exist(
            connection, ["_request_timeout", "_requests", "_reader._buffer"]
        )


async def test_aiokafka_producer_has_the_private_attributes(client):
    producer = await client.start_producer()
    try:
        assert_aiokafka_attributes_exist(producer, ["_sender.sender_task"])
        assert_aiokafka_attributes_exist(
            producer.create_batch(),
            ["_builder.append", "_relative_offset", "_set_producer_state", "_build"],
        )
    finally:
        await producer.stop()


@pytest.mark.parametrize(
    ("faust_class", "name"),
    [
        (faust.App, "_new_consumer"),
        (faust.App, "_create_directories"),
        (Consumer, "_unacked_messages"),
    ],
)
def test_faust_still_uses_the_private_name_that_the_adapter_defines(faust_class, name):
    assert re.search(rf"\.{name}\b", inspect.getsource(faust_class)), (
        f"Faust {version('faust-streaming')} does not use {name} in {faust_class.__name__}: "
        "update topologies/runtime/faust_adapter.py"
    )
