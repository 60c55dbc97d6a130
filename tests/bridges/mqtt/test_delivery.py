"""Messages published at a broker reach Kafka in order, across failures."""

import asyncio

import aiomqtt
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from domain.topics import Topic, get_partition
from tests.bridges.mqtt.harness import make_payloads, publish_payloads, stop_task
from tests.servers import MosquittoServer
from tests.support.polling import wait_until_async


async def test_messages_are_forwarded_unchanged_and_in_order(harness, mosquitto):
    await publish_payloads(mosquitto, f"{harness.name}/kept", [b"retained"], retain=True)
    harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)
    payloads = [b"\xff\x00 not text", b"", *make_payloads(200)]
    await publish_payloads(mosquitto, f"{harness.name}/방 1", payloads)

    retained, *messages = await harness.wait_for_messages(len(payloads) + 1)

    assert retained.retained
    assert [message.payload for message in messages] == payloads
    assert {(m.topic, m.source, m.retained, m.backlog) for m in messages} == {
        (f"{harness.name}/방 1", 1, False, False)
    }
    times = [message.received_at for message in messages]
    assert times == sorted(times)
    assert {record.partition for record in await harness.read_kafka_records(Topic.UPLINKS)} == {1}


async def test_factory_messages_are_partitioned_by_factory_id(harness, mosquitto):
    names = [f"{harness.name}-{letter}" for letter in "abcdef"]
    harness.start_subscriber(
        harness.build_broker(mosquitto, topics=tuple(f"aegis/{name}/+" for name in names))
    )
    await harness.wait_for_broker_state(is_up=True)
    for name in names:
        await publish_payloads(mosquitto, f"aegis/{name}/factory_state", [name])

    await harness.wait_for_messages(len(names), Topic.FACTORY)

    partitions_by_factory = {
        r.value.decode(): r.partition for r in await harness.read_kafka_records(Topic.FACTORY)
    }
    assert {name: partitions_by_factory[name] for name in names} == {
        name: get_partition(name, 2) for name in names
    }


async def test_oversized_message_is_truncated_and_dead_lettered(harness, mosquitto):
    harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)
    largest = b"y" * 256 * 1024
    await publish_payloads(
        mosquitto, f"{harness.name}/up", [b"before", b"x" * 5_000_000, largest, b"after"]
    )

    assert await harness.wait_for_payloads(3) == [b"before", largest, b"after"]
    (dead_letter,) = await wait_until_async(lambda: harness.read_kafka_records(Topic.DEAD_LETTERS))
    assert dead_letter.value == b"x" * 4096
    assert dict(dead_letter.headers)["reason"] == b"too_large"
    assert b"5000000 bytes" in dict(dead_letter.headers)["detail"]


async def test_message_is_not_acknowledged_before_kafka_write(harness, mosquitto):
    _, task = harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)
    harness.kafka.publish_allowed.clear()
    await publish_payloads(mosquitto, f"{harness.name}/up", make_payloads(50))
    await wait_until_async(lambda: harness.kafka.is_blocked)
    await stop_task(task)

    harness.kafka.publish_allowed.set()
    harness.start_subscriber(harness.build_broker(mosquitto))

    messages = await harness.wait_for_messages(50)
    assert [message.payload for message in messages] == make_payloads(50)
    assert messages[0].redelivered


@pytest.mark.parametrize(("repeat_memory", "expected_window"), [(1024, 500), (100, 50)])
async def test_mqtt311_session_is_resumed_with_a_larger_window(
    harness, mosquitto, repeat_memory, expected_window
):
    async with aiomqtt.Client(
        mosquitto.host, mosquitto.port, identifier=f"{harness.name}-1", clean_session=False
    ) as previous_release:
        await previous_release.subscribe(f"{harness.name}/#", 1)
    await publish_payloads(mosquitto, f"{harness.name}/up", make_payloads(600))
    harness.set_repeat_memory(repeat_memory)
    harness.kafka.publish_allowed.clear()

    subscriber, _ = harness.start_subscriber(harness.build_broker(mosquitto))

    await wait_until_async(lambda: subscriber._buffer._redeliverable_count == expected_window)
    harness.kafka.publish_allowed.set()
    assert await harness.wait_for_payloads(600) == make_payloads(600)


async def test_mqtt5_session_is_resumed_with_mqtt311(harness, mosquitto, request):
    _, task = harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)
    await stop_task(task)
    await publish_payloads(mosquitto, f"{harness.name}/up", make_payloads(50))
    request.getfixturevalue("mqtt311")

    harness.start_subscriber(harness.build_broker(mosquitto))

    assert await harness.wait_for_payloads(50) == make_payloads(50)


async def test_mqtt5_properties_are_not_part_of_the_payload(harness, mosquitto):
    harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("name", "x" * 300)
    async with aiomqtt.Client(
        mosquitto.host, mosquitto.port, protocol=aiomqtt.ProtocolVersion.V5
    ) as client:
        for qos in (0, 1, 2):
            await client.publish(f"{harness.name}/up", b"%d" % qos, qos, properties=properties)

    assert await harness.wait_for_payloads(3) == make_payloads(3)


@pytest.mark.usefixtures("mqtt311")
async def test_unacknowledged_count_is_limited_to_repeat_memory(harness, start_server, monkeypatch):
    broker = start_server(MosquittoServer({"max_inflight_messages": 0}))
    harness.set_repeat_memory(64)
    subscriber, _ = harness.start_subscriber(harness.build_broker(broker))
    await harness.wait_for_broker_state(is_up=True)
    connection, batch_sizes = subscriber._buffer._connection, []
    acknowledge = connection.acknowledge_messages

    def record_batch_size(message_ids):
        batch_sizes.append(len(message_ids) + subscriber._buffer.unacknowledged_count)
        acknowledge(message_ids)

    monkeypatch.setattr(connection, "acknowledge_messages", record_batch_size)
    harness.kafka.publish_allowed.clear()
    await publish_payloads(broker, f"{harness.name}/up", make_payloads(700))
    harness.kafka.publish_allowed.set()

    assert await harness.wait_for_payloads(700) == make_payloads(700)
    assert max(batch_sizes) == 64


async def test_graceful_stop_keeps_session_and_causes_no_duplicates(harness, mosquitto):
    _, task = harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)
    await publish_payloads(mosquitto, f"{harness.name}/up", make_payloads(30))
    await harness.wait_for_messages(30)
    await stop_task(task)
    await publish_payloads(mosquitto, f"{harness.name}/up", make_payloads(30, start=30))

    harness.start_subscriber(harness.build_broker(mosquitto))

    assert await harness.wait_for_payloads(60) == make_payloads(60)


async def test_pending_acknowledgements_are_dropped_on_reconnect(
    harness, start_server, monkeypatch
):
    broker = start_server(MosquittoServer())
    subscriber, _ = harness.start_subscriber(harness.build_broker(broker))
    await harness.wait_for_broker_state(is_up=True)
    first = subscriber._buffer._connection
    harness.kafka.publish_allowed.clear()
    await publish_payloads(broker, f"{harness.name}/up", make_payloads(5))
    await wait_until_async(lambda: subscriber._buffer._buffered_bytes > 5 * 300)
    await asyncio.to_thread(broker.kill)  # Loses the session, so message ids are reused.
    await wait_until_async(first.disconnect_reason.done)
    await asyncio.to_thread(broker.start)
    await harness.wait_for_broker_state(is_up=True)
    second, acknowledged = subscriber._buffer._connection, []
    monkeypatch.setattr(second, "acknowledge_messages", acknowledged.extend)

    harness.kafka.publish_allowed.set()
    await publish_payloads(broker, f"{harness.name}/up", [b"new"])

    assert await harness.wait_for_payloads(6) == [*make_payloads(5), b"new"]
    assert len(await wait_until_async(lambda: acknowledged)) == 1


async def test_kafka_outage_applies_back_pressure_to_qos_0(harness, mosquitto):
    subscriber, _ = harness.start_subscriber(
        harness.build_broker(mosquitto), buffer_bytes=100_000, keepalive_seconds=1
    )
    await harness.wait_for_broker_state(is_up=True)
    connection = subscriber._buffer._connection
    harness.kafka.publish_allowed.clear()
    payloads = [number.ljust(2000) for number in make_payloads(1000)]
    await publish_payloads(mosquitto, f"{harness.name}/up", payloads, qos=0)
    await wait_until_async(lambda: connection._client.pending_ping_count >= 3)  # > keepalive

    assert 100_000 <= subscriber._buffer._buffered_bytes < 200_000
    harness.kafka.publish_allowed.set()
    assert await harness.wait_for_payloads(1000) == payloads
    assert not connection.disconnect_reason.done()


async def test_expired_lease_stops_forwarding_and_reconnecting(harness, mosquitto, short_minutes):
    expired_subscriber, _ = harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)
    harness.holds_lease = False
    await publish_payloads(mosquitto, f"{harness.name}/up", [b"once"])
    await wait_until_async(lambda: expired_subscriber._buffer._buffered_bytes)
    connection = expired_subscriber._buffer._connection

    successor = harness.create_subscriber(harness.build_broker(mosquitto), holds_lease=lambda: True)
    harness.start_task(successor.run())
    await harness.wait_for_messages(1)
    await harness.wait_for_ticks(len(await harness.wait_for_ticks()) + 4)

    assert await harness.wait_for_payloads(1) == [b"once"]
    assert connection.disconnect_reason.done()
    assert expired_subscriber._buffer._connection is connection
