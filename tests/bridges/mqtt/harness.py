"""Test harness: an MQTT bridge on real Kafka, and helpers to publish to its broker."""

import asyncio
import uuid
from contextlib import suppress

import aiomqtt

from bridges.common.monitor import HealthMonitor
from bridges.common.tasks import cancel_tasks
from bridges.kafka.admin import create_missing_topics
from bridges.kafka.client import KafkaClient
from bridges.kafka.raw_records import decode_raw_record
from bridges.kafka.scan import scan_topic
from bridges.kafka.settings import KafkaSettings
from bridges.mqtt.settings import MqttSettings
from bridges.mqtt.subscriber import BrokerSubscriber
from domain.records.messages import ClockTick, MqttMessage
from domain.settings.stages import StageSettings
from domain.site.snapshot import BrokerConfig, Site
from domain.topics import Topic
from tests.support.polling import wait_until_async


async def publish_payloads(server, topic, payloads, qos=1, **options):
    async with aiomqtt.Client(server.host, server.port) as client:
        for payload in payloads:
            await client.publish(topic, payload, qos, **options)


def make_payloads(count, start=0):
    return [b"%d" % number for number in range(start, start + count)]


async def stop_task(task):
    await cancel_tasks(task)
    with suppress(asyncio.CancelledError):
        await task


class BlockableKafkaClient(KafkaClient):
    """While `publish_allowed` is clear, `publish_all` blocks as it does in an outage."""

    def __init__(self, settings, monitor):
        super().__init__(settings, monitor)
        self.publish_allowed = asyncio.Event()
        self.publish_allowed.set()
        self.is_blocked = False

    async def publish_all(self, *arguments):
        self.is_blocked = True
        await self.publish_allowed.wait()
        self.is_blocked = False
        return await super().publish_all(*arguments)


async def create_topics(server):
    settings = KafkaSettings(
        url=server.url, prefix=f"test{uuid.uuid4().hex[:10]}", partitions=2, session_seconds=6
    )
    await create_missing_topics(KafkaClient(settings, HealthMonitor()))
    return settings


class BridgeHarness:
    """Reads only the records written after `start`, so that tests can share topics."""

    def __init__(self, kafka_settings):
        self.monitor = HealthMonitor()
        self.kafka = BlockableKafkaClient(kafka_settings, self.monitor)
        self.name = f"t{uuid.uuid4().hex[:10]}"
        self.site = Site()
        self.holds_lease = True
        self.tasks = []
        self._positions = {}
        self._records = {}

    async def start(self):
        for topic in (Topic.UPLINKS, Topic.FACTORY, Topic.DEAD_LETTERS):
            self._positions[topic], self._records[topic] = {0: 0, 1: 0}, []
            async for _ in scan_topic(self.kafka, topic, self._positions[topic], last=0):
                pass

    def build_broker(self, server, building_id=1, topics=None, **fields):
        url = fields.pop("url", None) or server.url
        return BrokerConfig(building_id, "test", url, topics or (f"{self.name}/#",), **fields)

    def set_repeat_memory(self, count):
        self.site = Site(StageSettings(uplinks={"repeat_memory": count}))

    def build_settings(self, **fields):
        return MqttSettings(client_prefix=self.name, **fields)

    def start_task(self, coroutine):
        self.tasks.append(asyncio.create_task(coroutine))
        return self.tasks[-1]

    def create_subscriber(self, broker, *, holds_lease=None, ephemeral=False, **settings):
        return BrokerSubscriber(
            broker,
            self.kafka,
            lambda: self.site,
            self.build_settings(**settings),
            holds_lease=holds_lease or (lambda: self.holds_lease),
            ephemeral=ephemeral,
        )

    def start_subscriber(self, broker, **options):
        subscriber = self.create_subscriber(broker, **options)
        return subscriber, self.start_task(subscriber.run())

    async def wait_for_broker_state(self, is_up, building_id=1):
        def get_health():
            health = self.monitor.components.get(f"broker:{building_id}")
            return health if health and health.is_up == is_up else None

        return await wait_until_async(get_health)

    def get_discard_count(self, reason):
        labels = {"component": "broker:1", "reason": reason}
        return self.monitor.registry.get_sample_value("sitewatch_discards_total", labels)

    async def read_kafka_records(self, topic):
        async for records in scan_topic(self.kafka, topic, self._positions[topic]):
            self._records[topic] += records
        return self._records[topic]

    async def read_records(self, topic=Topic.UPLINKS):
        return [decode_raw_record(record) for record in await self.read_kafka_records(topic)]

    async def wait_for_messages(self, count, topic=Topic.UPLINKS):
        """Wait for `count` distinct payloads in `topic`, and return all messages."""

        async def read_if_complete():
            matches = [
                record
                for record in await self.read_records(topic)
                if isinstance(record, MqttMessage)
            ]
            return matches if len({message.payload for message in matches}) >= count else None

        return await wait_until_async(read_if_complete)

    async def wait_for_payloads(self, count):
        return [message.payload for message in await self.wait_for_messages(count)]

    async def wait_for_ticks(self, count=1, *, connected=True, source=1, topic=Topic.UPLINKS):
        async def read_if_complete():
            matches = [
                record
                for record in await self.read_records(topic)
                if isinstance(record, ClockTick)
                and (record.connected, record.source) == (connected, source)
            ]
            return matches if len(matches) >= count else None

        return await wait_until_async(read_if_complete)

    async def close(self):
        self.kafka.publish_allowed.set()
        for task in self.tasks:
            await stop_task(task)
        await self.kafka.close()
