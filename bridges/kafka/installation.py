"""Kafka's record of the installation that its topics belong to."""

from collections.abc import Iterable

import msgspec
from aiokafka import TopicPartition

from bridges.kafka.admin import TopicMetadata
from bridges.kafka.client import KafkaClient
from bridges.kafka.scan import scan_topic
from domain.topics import Topic

_KEY = b"installation"


class InstallationRecord(msgspec.Struct, frozen=True):
    id: str
    predates_id: bool
    """True if the installation began without an id, so that its MQTT client ids contain none."""
    partition_count: int
    """The partition count under which the tables were written."""
    changelog_ids: dict[str, str]
    """The topic id of each changelog, by its name without the prefix."""
    revision: int = 0
    """The newest revision of the control store that a worker has used."""


async def read_installation(kafka: KafkaClient) -> InstallationRecord | None:
    """Return the newest valid record of the installation topic, which must exist."""
    installation = None
    async for kafka_records in scan_topic(kafka, Topic.INSTALLATION, {0: 0}):
        for kafka_record in kafka_records:
            try:
                installation = msgspec.json.decode(
                    kafka_record.value or b"", type=InstallationRecord
                )
            except (ValueError, RecursionError) as error:
                kafka.monitor.log_warning(
                    "installation record",
                    "skipped offset %d of %s: %s",
                    *(kafka_record.offset, kafka_record.topic, error),
                )
    return installation


async def write_installation(kafka: KafkaClient, installation: InstallationRecord) -> None:
    await kafka.publish(Topic.INSTALLATION, 0, [(_KEY, msgspec.json.encode(installation), ())])


async def has_records(kafka: KafkaClient, topics: Iterable[tuple[Topic, TopicMetadata]]) -> bool:
    """Return True if a record has ever been written to one of `topics`."""
    partitions = [
        TopicPartition(kafka.qualify_name(topic), index)
        for topic, metadata in topics
        for index in range(metadata.partition_count)
    ]
    if not partitions:
        return False
    async with kafka.open_consumer() as consumer:
        return any((await consumer.end_offsets(partitions)).values())
