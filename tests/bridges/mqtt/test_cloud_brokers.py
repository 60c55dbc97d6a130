"""The documented limits of The Things Stack and AWS IoT Core, on a scripted broker."""

import asyncio
import itertools
import time
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest
from amqtt.adapters import BufferReader, StreamReaderAdapter
from amqtt.mqtt import packet_class
from amqtt.mqtt.connack import ConnackPacket
from amqtt.mqtt.connect import ConnectPacket
from amqtt.mqtt.packet import MQTTFixedHeader
from amqtt.mqtt.pingreq import PingReqPacket
from amqtt.mqtt.pingresp import PingRespPacket
from amqtt.mqtt.publish import PublishPacket
from amqtt.mqtt.suback import SubackPacket
from amqtt.mqtt.subscribe import SubscribePacket

from bridges.common.tasks import cancel_tasks
from bridges.mqtt.probe import probe_broker
from bridges.mqtt.settings import MqttSettings
from domain.errors import InputError
from domain.records.messages import ClockTick, MqttMessage
from domain.site.spec import DEFAULT_TOPICS
from domain.times import format_time
from tests.bridges.mqtt.harness import make_payloads, publish_payloads
from tests.servers.network import LOOPBACK
from tests.topologies.runtime.support import get_metric_value

GRANTED, REJECTED = 1, 0x80
MQTT5_CONNACK_WITHOUT_QOS2 = bytes([0x20, 5, 0, 0, 2, 0x24, 1])
MQTT311_CONNACK_WRONG_VERSION = bytes([0x20, 2, 0, 1])


@asynccontextmanager
async def run_scripted_broker(
    client_prefix="",
    filter_prefix="",
    stored_payloads=(),
    rate=10,
    topic=b"up",
    mqtt5_reply=MQTT5_CONNACK_WITHOUT_QOS2,
):
    """Yield a broker that disconnects other client ids and SUBSCRIBEs of over 8 filters.

    It rejects filters without `filter_prefix`, and sends `stored_payloads` at `rate` a second,
    on the two-byte `topic`. Its only answer to an MQTT 5 client is `mqtt5_reply`.
    """
    tasks = []

    async def replay_payloads(writer):
        started_at = time.monotonic()
        for packet_id, payload in enumerate(stored_payloads, 1):
            packet = PublishPacket.build("up", payload, packet_id, False, 1, False).to_bytes()
            writer.write(packet.replace(b"up", topic, 1))
            await asyncio.sleep(started_at + packet_id / rate - time.monotonic())

    async def serve_client(reader, writer):
        tasks.append(asyncio.current_task())
        stream = StreamReaderAdapter(reader)
        with suppress(ConnectionError):
            while header := await MQTTFixedHeader.from_stream(stream):
                body = await reader.readexactly(header.remaining_length)
                if body.startswith(b"\0\4MQTT\5"):
                    writer.write(mqtt5_reply)
                    continue
                match packet := await packet_class(header).from_stream(BufferReader(body), header):
                    case ConnectPacket() if packet.client_id.startswith(client_prefix):
                        writer.write(ConnackPacket.build(bool(stored_payloads), 0).to_bytes())
                        tasks.append(asyncio.create_task(replay_payloads(writer)))
                    case SubscribePacket() if len(filters := packet.payload.topics) <= 8:
                        codes = [
                            GRANTED if name.startswith(filter_prefix) else REJECTED
                            for name, _ in filters
                        ]
                        packet_id = packet.variable_header.packet_id
                        writer.write(SubackPacket.build(packet_id, codes).to_bytes())
                    case PingReqPacket():
                        writer.write(PingRespPacket.build().to_bytes())
                    case ConnectPacket() | SubscribePacket():
                        break
        writer.close()

    server = await asyncio.start_server(serve_client, LOOPBACK, 0)
    try:
        yield SimpleNamespace(url=f"mqtt://{LOOPBACK}:{server.sockets[0].getsockname()[1]}")
    finally:
        server.close()
        await cancel_tasks(*tasks)


async def test_one_granted_default_filter_is_success(harness):
    async with run_scripted_broker(filter_prefix="v3/") as server:
        broker = harness.build_broker(server, topics=DEFAULT_TOPICS)
        await probe_broker(broker, MqttSettings())
        harness.start_subscriber(broker)
        await harness.wait_for_broker_state(is_up=True)
    async with run_scripted_broker(filter_prefix="other/") as server:
        with pytest.raises(InputError, match="refused the subscription"):
            await probe_broker(harness.build_broker(server, topics=DEFAULT_TOPICS), MqttSettings())


async def test_probe_and_subscriber_obey_client_id_and_filter_limits(harness):
    async with run_scripted_broker(client_prefix=f"{harness.name}-") as server:
        broker = harness.build_broker(server, topics=tuple(f"up/{index}" for index in range(20)))
        await probe_broker(broker, harness.build_settings())
        harness.start_subscriber(broker)
        await harness.wait_for_broker_state(is_up=True)


@pytest.mark.usefixtures("short_minutes")
@pytest.mark.parametrize("suffix", [b"", b" 2020-01-01T00:00:00Z expires 2999-01-01T00:00:00Z"])
async def test_paced_replay_is_flagged_as_backlog_and_precedes_ticks(harness, suffix, monkeypatch):
    # The scripted broker shares this process, so a pause of it must not end the replay.
    monkeypatch.setattr("bridges.mqtt.paced_replay._MAX_GAP_SECONDS", 2)
    payloads = [number + suffix for number in make_payloads(40)]
    async with run_scripted_broker(stored_payloads=payloads) as server:
        harness.start_subscriber(harness.build_broker(server, topics=("up",)))
        await harness.wait_for_messages(40)
        await harness.wait_for_ticks()
    records = await harness.read_records()
    assert all(isinstance(record, MqttMessage) and record.backlog for record in records[:40])


@pytest.mark.usefixtures("short_minutes")
@pytest.mark.parametrize(("rate", "has_timestamp"), [(10, True), (14, True), (5, False)])
async def test_steady_live_traffic_does_not_delay_ticks(harness, rate, has_timestamp):
    payloads = (
        f"{number} {format_time(time.time()) if has_timestamp else ''}".encode()
        for number in itertools.count()
    )
    async with run_scripted_broker(stored_payloads=payloads, rate=rate) as server:
        harness.start_subscriber(harness.build_broker(server, topics=("up",)))
        await harness.wait_for_ticks()
        await harness.wait_for_messages(len(await harness.read_records()))
    records = await harness.read_records()
    first_tick_index = [type(record) for record in records].index(ClockTick)
    assert first_tick_index < 10 * rate
    assert not any(getattr(record, "backlog", False) for record in records[first_tick_index:])


@pytest.mark.parametrize("reply", [MQTT5_CONNACK_WITHOUT_QOS2, MQTT311_CONNACK_WRONG_VERSION, b""])
async def test_session_is_resumed_with_mqtt311_without_full_mqtt5_support(harness, reply):
    async with run_scripted_broker(stored_payloads=make_payloads(2), mqtt5_reply=reply) as server:
        harness.start_subscriber(harness.build_broker(server, topics=("up",)))
        assert await harness.wait_for_payloads(2) == make_payloads(2)


async def test_invalid_utf8_in_topic_is_replaced(harness):
    async with run_scripted_broker(stored_payloads=[b"0"], topic=b"a\xff") as server:
        harness.start_subscriber(harness.build_broker(server, topics=("#",)))
        (message,) = await harness.wait_for_messages(1)
    assert message.topic == "a\N{REPLACEMENT CHARACTER}"


async def test_qos0_deliveries_are_counted_and_logged_once(harness, mosquitto, caplog):
    harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)
    await publish_payloads(mosquitto, f"{harness.name}/up", make_payloads(5))
    await publish_payloads(mosquitto, f"{harness.name}/up", make_payloads(3, start=5), qos=0)
    await harness.wait_for_messages(8)
    assert get_metric_value(harness.kafka, "sitewatch_qos0_messages_total", broker="1") == 3
    assert caplog.text.count("at QoS 0") == 1
