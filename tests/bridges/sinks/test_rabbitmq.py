"""Messages in a real RabbitMQ."""

import asyncio
import json
from contextlib import suppress
from itertools import count

import aio_pika
import msgspec
import pytest

from bridges.common.monitor import HealthMonitor
from bridges.sinks.rabbitmq import (
    RabbitAlarmSink,
    RabbitAlertSink,
    RabbitFlowFailureSink,
    RabbitSensorSink,
)
from bridges.sinks.redis import RedisRoomContextSink
from bridges.sinks.settings import RabbitSettings, RedisSettings
from domain.records.alarms import AlertEvent, NodeResult
from domain.records.messages import FailureRecord
from domain.records.rooms import RoomDevice, RoomMessage
from domain.settings.flows import FlowSettings
from domain.topics import Topic
from tests.bridges.sinks.support import (
    SENSOR,
    SPECIAL_STRINGS,
    TIMESTAMP,
    connect_sink,
    deliver_records,
    get_discard_count,
    get_sink_outage,
    make_alarm,
    make_unique_name,
    produce_records,
)
from tests.servers import find_free_port
from tests.support.notifications import build_notification
from tests.support.polling import wait_until_async
from tests.topologies.rule_engine.harness import MONDAY, RuleEngineHarness
from tests.topologies.runtime.support import read_all_records, run_in_background
from topologies.runtime.sink_runner import run_sink


def make_alert(id, alert_type="SENSOR_ANOMALY", title="센서 이상치 탐지"):
    result = NodeResult(metric_type="co2", unit="ppm", threshold=5000.0, value=70000.0)
    return AlertEvent(12, alert_type, title, [result], TIMESTAMP, id, SENSOR, "air-1", "window")


class RabbitHarness:
    def __init__(self, url, channel):
        self.name, self.channel, self.monitor = make_unique_name(), channel, HealthMonitor()
        self.settings = RabbitSettings(
            url=url,
            sensor_exchange=self.name,
            alert_exchange=self.name,
            fallback_queue=f"{self.name}.parked",
            fallback_length=3,
        )
        self.alerts = RabbitAlertSink(self.settings, self.monitor)

    async def bind_queue(self, key, **arguments):
        exchange = await self.channel.declare_exchange(self.name, "topic", durable=True)
        queue = await self.channel.declare_queue(exclusive=True, arguments=arguments)
        await queue.bind(exchange, key)
        return queue

    async def drain_fallback_queue(self):
        return await drain_queue(await self.channel.get_queue(self.settings.fallback_queue))


async def drain_queue(queue):
    messages = []
    while message := await queue.get(no_ack=True, fail=False):
        messages.append(message)
    return messages


def get_message_ids(messages):
    return [message.message_id for message in messages]


@pytest.fixture
async def rabbit(rabbitmq):
    async with await aio_pika.connect(rabbitmq.url) as connection:
        yield RabbitHarness(rabbitmq.url, await connection.channel())


async def test_sensor_message_format_and_stable_id(rabbit):
    queue, room = await rabbit.bind_queue("sensor.processed.rule"), RuleEngineHarness()
    room.send_readings(0.25, SENSOR, co2=812)
    room.send_sensor_removal(10, SENSOR)
    assert len(room.outputs.room_messages) == 2

    for _ in range(2):
        await deliver_records(RabbitSensorSink(rabbit.settings), *room.outputs.room_messages)

    first, duplicate = await drain_queue(queue)
    at = MONDAY + 0.25
    assert json.loads(first.body) == {
        "roomId": 12,
        "updatedAt": at,
        "metrics": [{"metric": "co2", "value": 812.0, "devEui": SENSOR, "updatedAt": at}],
        "device": {"deviceName": "air-1", "devEui": SENSOR, "roomId": 12, "point": "window"},
        "sensorDataList": [{"category": "ENVIRONMENT", "measurement": "co2", "value": 812.0}],
        "measuredAt": at,
    }
    assert (first.content_type, first.delivery_mode) == ("application/json", 2)
    assert first.message_id == duplicate.message_id


async def test_alert_format_and_routing_key(rabbit):
    queue = await rabbit.bind_queue("#")
    keys = [
        "alert.urgent.SENSOR_ANOMALY",
        "alert.urgent.COMFORT_LIMIT_EXCEEDED",
        "alert.digest.VENTILATION_RECOMMEND",
        "sitewatch.FACTORY_RISK",
    ]
    await deliver_records(rabbit.alerts, *(make_alert(key, key.rpartition(".")[2]) for key in keys))

    messages = await drain_queue(queue)
    assert [message.routing_key for message in messages] == get_message_ids(messages) == keys
    assert json.loads(messages[0].body) == {
        "roomId": 12,
        "alertType": "SENSOR_ANOMALY",
        "alertTitle": "센서 이상치 탐지",
        "deviceEui": SENSOR,
        "deviceName": "air-1",
        "point": "window",
        "detectedAt": TIMESTAMP,
        "nodeResults": [{"metricType": "co2", "unit": "ppm", "threshold": 5000, "value": 70000}],
        "eventId": keys[0],
    }


async def test_large_batch_keeps_order_and_special_characters(rabbit):
    queue, titles = await rabbit.bind_queue("#"), [*SPECIAL_STRINGS, "a\nb\\"] * 70

    await deliver_records(
        rabbit.alerts, *(make_alert(str(n), title=title) for n, title in enumerate(titles))
    )

    assert [
        json.loads(message.body)["alertTitle"] for message in await drain_queue(queue)
    ] == titles


async def test_unroutable_alerts_go_to_bounded_fallback_queue(rabbit):
    queue = await rabbit.bind_queue("alert.urgent.*")
    unbound = [make_alert(str(n), "VENTILATION_RECOMMEND") for n in range(5)]

    assert await deliver_records(rabbit.alerts, *unbound, make_alert("urgent")) == []

    parked = await rabbit.drain_fallback_queue()
    assert get_message_ids(await drain_queue(queue)) == ["urgent"]
    assert get_message_ids(parked) == ["2", "3", "4"]
    assert parked[0].headers["routing_key"] == "alert.digest.VENTILATION_RECOMMEND"
    assert get_discard_count(rabbit.monitor, rabbit.alerts, "parked") == 5


async def test_deleted_fallback_queue_raises_retriable_error(rabbit):
    async with connect_sink(rabbit.alerts) as sink:
        await rabbit.channel.queue_delete(rabbit.settings.fallback_queue)
        with pytest.raises(ConnectionError):
            await sink.write([sink.decode(msgspec.json.encode(make_alert("one")))])

    await deliver_records(rabbit.alerts, make_alert("one"))
    assert get_message_ids(await rabbit.drain_fallback_queue()) == ["one"]


async def test_retry_republishes_only_unconfirmed_alerts(rabbit, client):
    full_queue = await rabbit.bind_queue(
        "alert.urgent.*", **{"x-max-length": 1, "x-overflow": "reject-publish"}
    )
    other_queue = await rabbit.bind_queue("alert.digest.*")
    records = [
        make_alert("1"),
        make_alert("2"),
        make_alert("x", "X" * 300),
        make_alert("3", "VENTILATION_RECOMMEND"),
    ]
    await produce_records(client, Topic.ALERTS, *records)

    async with run_in_background(run_sink(client, rabbit.alerts)):
        assert (
            "not confirm"
            in (
                await wait_until_async(lambda: get_sink_outage(client.monitor, rabbit.alerts))
            ).error
        )
        received = await drain_queue(full_queue)
        (error,) = await wait_until_async(lambda: read_all_records(client, Topic.ERRORS))

    assert get_message_ids(received + await drain_queue(full_queue)) == ["1", "2"]
    assert get_message_ids(await drain_queue(other_queue)) == ["3"]
    assert "over 255 bytes" in json.loads(error.value)["message"]


async def test_connection_loss_at_any_step_raises_retriable_error(rabbit, rabbitmq):
    """A cancellation would end the sink, and a return would lose the alert."""
    remaining_responses = 0

    async def proxy_connection(reader, writer):
        server_reader, server_writer = await asyncio.open_connection(rabbitmq.host, rabbitmq.port)

        async def copy(source, target, counted):
            nonlocal remaining_responses
            with suppress(OSError):
                while (data := await source.read(65536)) and remaining_responses:
                    remaining_responses -= counted
                    target.write(data)
            target.close()
            writer.close()

        await asyncio.gather(copy(reader, server_writer, 0), copy(server_reader, writer, 1))

    async with await asyncio.start_server(proxy_connection, "127.0.0.1", port := find_free_port()):
        proxy_url = RabbitSettings(url=f"amqp://guest:guest@127.0.0.1:{port}/").url
        sink = RabbitAlertSink(
            rabbit.settings.model_copy(update={"url": proxy_url}), rabbit.monitor
        )
        for response_count in count(1):
            remaining_responses = response_count
            with suppress(Exception):
                await deliver_records(sink, make_alert("one"))
                break

    assert response_count > 8
    assert set(get_message_ids(await rabbit.drain_fallback_queue())) == {"one"}


async def test_redis_outage_does_not_block_sensor_messages(rabbit, client):
    queue, room = await rabbit.bind_queue("sensor.processed.rule"), RuleEngineHarness()
    redis = RedisRoomContextSink(
        RedisSettings(url=f"redis://127.0.0.1:{find_free_port()}"), FlowSettings()
    )
    room.send_readings(0, co2=812)
    await produce_records(client, Topic.ROOMS, *room.outputs.room_messages)

    async with run_in_background(run_sink(client, redis)):
        await wait_until_async(lambda: get_sink_outage(client.monitor, redis))
        async with run_in_background(run_sink(client, RabbitSensorSink(rabbit.settings))):
            (message,) = await wait_until_async(lambda: drain_queue(queue))

    assert json.loads(message.body)["sensorDataList"][0]["value"] == 812


async def test_oversized_alert_is_rejected_individually(rabbit):
    queue = await rabbit.bind_queue("#")
    records = [make_alert("1"), make_alert("huge", title="x" * (17 << 20)), make_alert("2")]
    with pytest.raises(ConnectionError):  # The sink parses the size limit from this error.
        await deliver_records(rabbit.alerts, *records)

    assert [
        rejected_record.batch_index
        for rejected_record in await deliver_records(rabbit.alerts, *records)
    ] == [1]
    assert set(get_message_ids(await drain_queue(queue))) == {"1", "2"}


async def test_alarm_sink_publishes_only_its_own_notifications(rabbit):
    queue, sink = await rabbit.bind_queue("sitewatch.alarm.#"), RabbitAlarmSink(rabbit.settings)
    alarm = make_alarm("a", state="cleared")

    await deliver_records(
        sink, build_notification(), build_notification(alarm, reason="cleared", receiver=sink.name)
    )

    (message,) = await drain_queue(queue)
    assert (message.message_id, message.routing_key, json.loads(message.body)["id"]) == (
        "a:cleared",
        "sitewatch.alarm.cleared.SENSOR_SILENT",
        "a",
    )


async def test_only_flow_failures_are_published_from_errors_topic(rabbit):
    queue = await rabbit.bind_queue("sitewatch.flow.failure")
    failed = FailureRecord(
        "rules", TIMESTAMP, "KeyError", "co2", 12, "stale-air", "Stale air", TIMESTAMP
    )

    await deliver_records(
        RabbitFlowFailureSink(rabbit.settings),
        FailureRecord("sink:x", TIMESTAMP, "Refused", "no"),
        failed,
    )

    assert [json.loads(message.body)["flowId"] for message in await drain_queue(queue)] == [
        "stale-air"
    ]


def make_sensor_messages(*names):
    return [
        RoomMessage(12, TIMESTAMP, [], RoomDevice(SENSOR, 12, device_name=name)) for name in names
    ]


async def test_sensor_messages_of_any_size_keep_order(rabbit):
    queue, names = await rabbit.bind_queue("#"), [*map(str, range(600)), "x" * 300_000, "last"]

    await deliver_records(RabbitSensorSink(rabbit.settings), *make_sensor_messages(*names))

    assert [
        json.loads(message.body)["device"]["deviceName"] for message in await drain_queue(queue)
    ] == names


async def test_nacked_sensor_messages_raise_retriable_error(rabbit):
    await rabbit.bind_queue("#", **{"x-max-length": 1, "x-overflow": "reject-publish"})
    with pytest.raises(ConnectionError, match="Nack"):
        await deliver_records(
            RabbitSensorSink(rabbit.settings), *make_sensor_messages("1", "2", "3")
        )


async def test_oversized_sensor_message_is_rejected_individually(rabbit):
    queue, sink = await rabbit.bind_queue("#"), RabbitSensorSink(rabbit.settings)
    records = make_sensor_messages("1", "x" * (17 << 20), "2")
    with pytest.raises(ConnectionError):
        await deliver_records(sink, *records)

    assert [
        rejected_record.batch_index for rejected_record in await deliver_records(sink, *records)
    ] == [1]
    assert len(set(get_message_ids(await drain_queue(queue)))) == 2
