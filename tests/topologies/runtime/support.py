"""Helpers for tests that use Kafka without a worker process."""

import asyncio
import uuid
from contextlib import asynccontextmanager

from bridges.common.monitor import HealthMonitor
from bridges.common.tasks import cancel_tasks
from bridges.kafka.admin import create_missing_topics
from bridges.kafka.client import KafkaClient
from bridges.kafka.scan import scan_topic
from bridges.kafka.settings import KafkaSettings


def build_kafka_settings(url, **overrides):
    defaults = {
        "prefix": f"t{uuid.uuid4().hex[:10]}",
        "partitions": 2,
        "poll_seconds": 0.2,
        "session_seconds": 4,
        "checkpoint_seconds": 0.2,
    }
    return KafkaSettings(url=url, **defaults | overrides)


@asynccontextmanager
async def open_kafka_client(settings):
    client = KafkaClient(settings, HealthMonitor())
    try:
        await create_missing_topics(client)
        yield client
    finally:
        await client.close()


@asynccontextmanager
async def run_in_background(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        await cancel_tasks(task)


async def read_all_records(client, topic):
    positions = dict.fromkeys(range(client.partition_count), 0)
    return [
        kafka_record
        async for kafka_records in scan_topic(client, topic, positions)
        for kafka_record in kafka_records
    ]


def get_metric_value(client, name, **labels):
    return client.monitor.registry.get_sample_value(name, labels) or 0
