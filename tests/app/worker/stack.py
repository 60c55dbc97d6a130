"""A worker's real servers, with uniquely named resources and methods to read its outputs."""

import asyncio
import json
import urllib.request
import uuid
from collections import defaultdict

import aio_pika
import paho.mqtt.client as paho
import redis as redis_client
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from bridges.common.monitor import HealthMonitor
from bridges.kafka.client import KafkaClient
from bridges.kafka.settings import KafkaSettings
from domain.topics import Topic
from tests.app.worker.process import WORKER_SOURCE, WorkerProcess
from tests.support.polling import wait_until, wait_until_async
from tests.topologies.runtime.support import read_all_records

QUEUES = {
    "sensors": ("sensors", "sensor.processed.rule"),
    "urgent": ("alerts", "alert.urgent.*"),
    "digest": ("alerts", "alert.digest.*"),
    "sitewatch": ("alerts", "sitewatch.*"),
    "alarms": ("alerts", "sitewatch.alarm.#"),
}
SINK_TOPICS = {
    **dict.fromkeys(("redis", "rabbitmq-sensors"), Topic.ROOMS),
    **dict.fromkeys(("influxdb", "history", "sensor-registry"), Topic.READINGS),
    **dict.fromkeys(("influxdb-anomalies", "elasticsearch"), Topic.ANOMALIES),
    **dict.fromkeys(("notification-input", "alarm-history"), Topic.ALARMS),
    **dict.fromkeys(("rabbitmq-alarms", "delivery-history"), Topic.NOTIFICATIONS),
    **{f"factory-{name}": Topic.FACTORY_STATES for name in ("influxdb", "objects", "read-model")},
    "rabbitmq-alerts": Topic.ALERTS,
    "rabbitmq-flow-failures": Topic.ERRORS,
}


class MqttPublisher:
    """Publishes in order, by default at QoS 1, and reconnects when the broker restarts."""

    def __init__(self, broker):
        self._client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self._client.reconnect_delay_set(1, 1)
        self._client.on_publish = self._on_publish
        self.sent_count = self._confirmed_count = 0
        self._client.connect(broker.host, broker.port)
        self._client.loop_start()
        wait_until(self._client.is_connected)

    def _on_publish(self, *_):
        self._confirmed_count += 1

    def publish(self, topic, payload, qos=1, **options):
        self.sent_count += 1
        self._client.publish(topic, payload, qos=qos, **options)

    def close(self):
        wait_until(lambda: self._confirmed_count >= self.sent_count)
        self._client.disconnect()
        self._client.loop_stop()


def publish_messages(broker, messages, qos=1):
    publisher = MqttPublisher(broker)
    for topic, payload in messages:
        publisher.publish(topic, payload, qos)
    publisher.close()


class WorkerStack:
    """Creates workers for `site` in `directory`. A sink is disabled if its server is None."""

    def __init__(
        self, directory, site, kafka, influxdb=None, elasticsearch=None, redis=None, rabbitmq=None
    ):
        self.directory, self.name = directory, f"t{uuid.uuid4().hex[:10]}"
        self._influxdb, self._elasticsearch = influxdb, elasticsearch
        self._redis, self._rabbitmq = redis, rabbitmq
        self._workers = []
        self._received = defaultdict(list)
        self.site_file = directory / "site.json"
        self.site_file.write_text(json.dumps(site))
        self.kafka_settings = KafkaSettings(url=kafka.url, prefix=self.name)
        self.settings = {
            "site": self.site_file,
            "kafka_url": kafka.url,
            "kafka_prefix": self.name,
            "kafka_session_seconds": 6,
            "kafka_poll_seconds": 0.5,
            "kafka_checkpoint_seconds": 1,
        }
        if influxdb:
            self.settings |= {
                "influxdb_url": influxdb.url,
                "influxdb_token": influxdb.token,
                "influxdb_bucket": influxdb.create_bucket(self.name),
            }
        if elasticsearch:
            self.settings |= {
                "elasticsearch_url": elasticsearch.url,
                "elasticsearch_index": self.name,
            }
        if redis:
            self.settings |= {
                "redis_url": redis.url,
                "redis_context_prefix": f"{self.name}:context:",
            }
        if rabbitmq:
            self.settings |= {
                "rabbitmq_url": rabbitmq.url,
                "rabbitmq_sensor_exchange": f"{self.name}.sensors",
                "rabbitmq_alert_exchange": f"{self.name}.alerts",
                "rabbitmq_fallback_queue": f"{self.name}.parked",
            }
            asyncio.run(self._bind_queues())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._workers:
            worker.kill()

    def create_worker(self, app="app", source_directory=WORKER_SOURCE, **settings):
        """Return an unstarted `WorkerProcess` whose `settings` override those of the stack."""
        worker = WorkerProcess(self.directory, self.settings | settings, app, source_directory)
        self._workers.append(worker)
        return worker

    def run_with_kafka(self, operation):
        async def run():
            client = KafkaClient(self.kafka_settings, HealthMonitor())
            try:
                return await operation(client)
            finally:
                await client.close()

        return asyncio.run(run())

    def read_records(self, topic):
        return self.run_with_kafka(lambda client: read_all_records(client, topic))

    def is_drained(self, worker):
        """Return True if the agents and all sinks of `worker` have committed their end offsets."""
        sinks = {
            component["name"].split(":")[-1].removeprefix("sink-")
            for component in worker.get_health()["components"]
        }
        sinks &= SINK_TOPICS.keys()
        return bool(sinks) and self.run_with_kafka(lambda client: _is_drained(client, sinks))

    def are_agents_drained(self):
        """Return True if the agents have committed the end offsets of uplinks and readings."""
        return self.run_with_kafka(lambda client: _is_drained(client, set()))

    def query_influxdb(self, influxql):
        return self._influxdb.query(self.name, influxql, epoch="ms")

    def read_documents(self):
        """Return the Elasticsearch documents by id."""
        documents, search_after = {}, None
        self._post_to_index("_refresh?ignore_unavailable=true")
        while True:
            query = {
                "size": 5000,
                "sort": ["_doc"],
                **({"search_after": search_after} if search_after else {}),
            }
            hits = self._post_to_index("_search?ignore_unavailable=true", query)["hits"]["hits"]
            if not hits:
                return documents
            documents |= {hit["_id"]: hit["_source"] for hit in hits}
            search_after = hits[-1]["sort"]

    def _post_to_index(self, action, body=None):
        request = urllib.request.Request(
            f"{self._elasticsearch.url}/{self.name}/{action}",
            body and json.dumps(body).encode(),
            {"Content-Type": "application/json"},
            method="POST",
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)

    def read_room_context(self, room_id):
        with redis_client.from_url(self._redis.url, decode_responses=True) as client:
            fields = client.hgetall(f"{self.name}:context:{room_id}")
        return {metric: json.loads(entry) for metric, entry in fields.items()}

    def read_messages(self, *queues):
        """Return all messages received so far by `queues` (keys of `QUEUES`), with duplicates."""
        asyncio.run(self._consume_queues(queues))
        return [message for queue in queues for message in self._received[queue]]

    async def _bind_queues(self):
        async with await aio_pika.connect(self._rabbitmq.url) as connection:
            channel = await connection.channel()
            for name, (exchange, routing_key) in QUEUES.items():
                source = await channel.declare_exchange(
                    f"{self.name}.{exchange}", "topic", durable=True
                )
                queue = await channel.declare_queue(f"{self.name}.{name}", durable=True)
                await queue.bind(source, routing_key)

    async def _consume_queues(self, queues):
        async with await aio_pika.connect(self._rabbitmq.url) as connection:
            channel = await (await connection.channel()).get_underlay_channel()
            for name in queues:
                await _consume_queue(channel, f"{self.name}.{name}", self._received[name])


async def _consume_queue(channel, queue_name, messages):
    """Append the queued messages to `messages`. aiormq is several times faster than aio-pika."""
    declaration = await channel.queue_declare(queue_name, passive=True)
    expected_count = len(messages) + declaration.message_count
    consumer = await channel.basic_consume(
        queue_name, lambda message: messages.append(json.loads(message.body)), no_ack=True
    )
    await wait_until_async(lambda: len(messages) >= expected_count, timeout_seconds=900)
    await channel.basic_cancel(consumer.consumer_tag)


async def _is_drained(client, sinks):
    """End offsets are read after the commits, so they include all outputs of committed inputs."""
    inputs = {"agents": (Topic.UPLINKS, Topic.FACTORY, Topic.READINGS)}
    inputs |= {f"sink-{sink}": (SINK_TOPICS[sink],) for sink in sinks}
    if "notification-input" in sinks:
        inputs["agents"] += (Topic.NOTIFICATION_EVENTS,)
    elif "rabbitmq-alarms" in sinks:  # a worker of the release, which has no notification stage
        inputs["sink-rabbitmq-alarms"] = (Topic.ALARMS,)
    admin = AIOKafkaAdminClient(**client.connection_options)
    await admin.start()
    try:
        commits = [
            await admin.list_consumer_group_offsets(client.qualify_name(group)) for group in inputs
        ]
    finally:
        await admin.close()
    async with client.open_consumer() as consumer:
        for committed, topics in zip(commits, inputs.values(), strict=True):
            partition_indexes = range(client.partition_count)
            partitions = [
                TopicPartition(client.qualify_name(topic), index)
                for topic in topics
                for index in partition_indexes
            ]
            end_offsets = await consumer.end_offsets(partitions)
            if any(
                end_offset > (committed[partition].offset if partition in committed else 0)
                for partition, end_offset in end_offsets.items()
            ):
                return False
    return True
