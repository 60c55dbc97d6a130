"""Publishing to the notification stage's input."""

from collections.abc import Iterable

import msgspec

from bridges.kafka.client import KafkaClient
from domain.records.notifications import NOTIFICATION_PARTITION, NotificationEvent
from domain.topics import Topic


async def publish_events(kafka: KafkaClient, events: Iterable[NotificationEvent]) -> None:
    """Append `events` to the stage's input, and return once Kafka has acknowledged them."""
    kafka_records = [(None, msgspec.json.encode(event), ()) for event in events]
    await kafka.publish(Topic.NOTIFICATION_EVENTS, NOTIFICATION_PARTITION, kafka_records)
