"""A tick implies that all earlier messages were delivered, so it never precedes a backlog."""

import asyncio

import aiomqtt
import pytest

from domain.records.messages import ClockTick, MqttMessage
from domain.topics import Topic
from tests.bridges.mqtt.harness import make_payloads, publish_payloads, stop_task
from tests.servers import MosquittoServer
from tests.support.polling import wait_until_async

pytestmark = pytest.mark.usefixtures("short_minutes")


def slice_message_range(records):
    indexes = [index for index, record in enumerate(records) if isinstance(record, MqttMessage)]
    return records[indexes[0] : indexes[-1] + 1]


def delay_publish(harness, monkeypatch, seconds):
    original_publish = harness.kafka.publish

    async def publish_slowly(*arguments):
        await asyncio.sleep(seconds)
        await original_publish(*arguments)

    monkeypatch.setattr(harness.kafka, "publish", publish_slowly)


async def test_tick_is_published_once_to_source_and_factory_partitions(harness, mosquitto):
    harness.start_subscriber(harness.build_broker(mosquitto))

    times = [tick.at for tick in await harness.wait_for_ticks(3)]
    await harness.wait_for_ticks(6, topic=Topic.FACTORY)

    assert times == sorted(set(times))
    assert all(time % 0.25 == 0 for time in times)
    assert {record.partition for record in await harness.read_kafka_records(Topic.UPLINKS)} == {1}
    assert {record.partition for record in await harness.read_kafka_records(Topic.FACTORY)} == {
        0,
        1,
    }


@pytest.mark.parametrize(("window", "count"), [(1, 25), (20, 500), (0, 500), (None, 1800)])
async def test_resumed_backlog_is_flagged_and_precedes_ticks(
    harness, start_server, monkeypatch, request, window, count
):
    """A `window` of None is the one that the subscriber requests with MQTT 5."""
    if window is not None:
        request.getfixturevalue("mqtt311")
    broker = start_server(MosquittoServer({"max_inflight_messages": window}))
    _, task = harness.start_subscriber(harness.build_broker(broker))
    await harness.wait_for_broker_state(is_up=True)
    await stop_task(task)
    await publish_payloads(broker, f"{harness.name}/up", make_payloads(count))
    delay_publish(harness, monkeypatch, 0.03)

    harness.start_subscriber(harness.build_broker(broker))
    await harness.wait_for_messages(count)

    backlog_records = slice_message_range(await harness.read_records())
    assert [getattr(record, "payload", record) for record in backlog_records] == make_payloads(
        count
    )
    assert all(message.backlog for message in backlog_records)

    async def is_last_record_tick():
        return isinstance((await harness.read_records())[-1], ClockTick)

    await wait_until_async(is_last_record_tick)
    await publish_payloads(broker, f"{harness.name}/up", [b"live"])
    assert not (await harness.wait_for_messages(count + 1))[-1].backlog


@pytest.mark.parametrize("qos", [0, 1])
async def test_backlog_is_flagged_after_downtime_under_one_minute(
    harness, start_server, monkeypatch, qos
):
    monkeypatch.setattr("bridges.mqtt.tick_timer.MINUTE_SECONDS", 1e10)
    broker = start_server(MosquittoServer({"queue_qos0_messages": True}))
    _, task = harness.start_subscriber(harness.build_broker(broker, topics=("aegis/+/+",)))
    await harness.wait_for_broker_state(is_up=True)
    await stop_task(task)
    async with aiomqtt.Client(broker.host, broker.port) as client:
        for payload in make_payloads(100):
            await client.publish("aegis/f/infra_state", payload, qos)
        await client.publish("all-received", qos=1)

    harness.start_subscriber(harness.build_broker(broker, topics=("aegis/+/+",)))

    messages = await harness.wait_for_messages(100, Topic.FACTORY)
    assert [(m.payload, m.backlog) for m in messages] == [(n, True) for n in make_payloads(100)]


@pytest.mark.usefixtures("mqtt311")
async def test_no_disconnected_tick_while_backlog_is_draining(harness, start_server, monkeypatch):
    """With an unlimited in-flight window, the whole backlog precedes the SUBACK."""
    broker = start_server(MosquittoServer({"max_inflight_messages": 0}))
    _, task = harness.start_subscriber(harness.build_broker(broker))
    await harness.wait_for_broker_state(is_up=True)
    await stop_task(task)
    payloads = [number.ljust(4000) for number in make_payloads(400)]
    await publish_payloads(broker, f"{harness.name}/up", payloads)
    await asyncio.to_thread(broker.stop)
    harness.set_repeat_memory(10)
    delay_publish(harness, monkeypatch, 0.06)
    harness.start_subscriber(harness.build_broker(broker), timeout_seconds=1.5)
    await harness.wait_for_ticks(connected=False)

    await asyncio.to_thread(broker.start)
    await harness.wait_for_messages(400)

    backlog_records = slice_message_range(await harness.read_records())
    assert [getattr(record, "payload", record) for record in backlog_records] == payloads
    assert all(message.backlog for message in backlog_records)


@pytest.mark.usefixtures("mqtt311")
async def test_stop_during_backlog_loses_no_messages(harness, mosquitto, monkeypatch):
    _, task = harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)
    await stop_task(task)
    await publish_payloads(mosquitto, f"{harness.name}/up", make_payloads(400))
    delay_publish(harness, monkeypatch, 0.03)
    _, task = harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_messages(60)

    await stop_task(task)
    harness.start_subscriber(harness.build_broker(mosquitto))

    assert list(dict.fromkeys(await harness.wait_for_payloads(400))) == make_payloads(400)


async def test_backlog_precedes_ticks_after_kafka_outage(harness, mosquitto, monkeypatch):
    monkeypatch.setattr("bridges.mqtt.flush_scheduler._STALL_SECONDS", 0.5)
    harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_ticks()
    harness.kafka.publish_allowed.clear()
    await publish_payloads(mosquitto, f"{harness.name}/up", make_payloads(300))
    await wait_until_async(lambda: harness.kafka.is_blocked)
    await asyncio.sleep(0.6)

    harness.kafka.publish_allowed.set()
    await harness.wait_for_messages(300)

    backlog_records = slice_message_range(await harness.read_records())
    assert [getattr(record, "payload", record) for record in backlog_records] == make_payloads(300)
    assert backlog_records[-1].backlog


async def test_continuous_traffic_does_not_delay_ticks(harness, mosquitto, monkeypatch):
    async def publish_continuously():
        async with aiomqtt.Client(mosquitto.host, mosquitto.port) as client:
            for payload in make_payloads(100_000):
                await client.publish(f"{harness.name}/up", payload, 1)
                await asyncio.sleep(0.005)

    _, task = harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)
    await stop_task(task)
    publisher_task = harness.start_task(publish_continuously())
    delay_publish(harness, monkeypatch, 0.02)
    harness.start_subscriber(harness.build_broker(mosquitto))

    async def has_interleaved_ticks():
        await harness.wait_for_messages(1)
        records = slice_message_range(await harness.read_records())
        return (
            sum(isinstance(record, ClockTick) for record in records) >= 3
            and not records[-1].backlog
        )

    await wait_until_async(has_interleaved_ticks)
    assert not publisher_task.done()


@pytest.mark.parametrize(("fail", "recover"), [("stop", "start"), ("pause", "resume")])
async def test_ticks_report_disconnected_during_broker_outage(harness, start_server, fail, recover):
    broker = start_server(MosquittoServer())
    harness.start_subscriber(harness.build_broker(broker), timeout_seconds=1)
    await harness.wait_for_ticks()

    await asyncio.to_thread(getattr(broker, fail))
    await harness.wait_for_ticks(2, connected=False)
    connected_tick_count = len(await harness.wait_for_ticks())
    await harness.wait_for_broker_state(is_up=False)
    await asyncio.to_thread(getattr(broker, recover))
    await harness.wait_for_ticks(connected_tick_count + 1)

    times = [tick.at for tick in await harness.read_records()]
    assert times == sorted(set(times))
