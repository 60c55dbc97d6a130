"""In-process Kafka and MQTT brokers that listen on loopback and persist nothing."""

import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from amqtt.broker import Broker
from confluent_kafka import Producer

from bridges.kafka.settings import KafkaSettings
from domain.topics import Topic


@contextmanager
def run_embedded_kafka() -> Iterator[KafkaSettings]:
    """Run librdkafka's mock cluster and yield its connection settings.

    The cluster creates a topic, with four partitions, on the first metadata request for it.
    """
    cluster = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = cluster.list_topics().brokers.values()
    settings = KafkaSettings(
        url=f"{broker.host}:{broker.port}",
        partitions=4,
        create_topics=False,
        checkpoint_seconds=1,
        poll_seconds=0.2,  # the mock cluster delays an empty fetch for the full timeout
    )
    for topic in Topic:
        cluster.list_topics(f"{settings.prefix}.{topic}")
    try:
        yield settings
    finally:
        cluster.close()


@asynccontextmanager
async def run_embedded_mqtt() -> AsyncIterator[int]:
    """Run an amqtt broker that allows anonymous clients, and yield its port."""
    for logger_name in ("amqtt", "transitions"):
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port: int = probe_socket.getsockname()[1]
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
            "plugins": {
                "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
            },
        }
    )
    await broker.start()
    try:
        yield port
    finally:
        await broker.shutdown()
