"""Read the dead-letter topic, and republish its messages to their input topics."""

import heapq
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import NamedTuple

from aiokafka import ConsumerRecord

from bridges.kafka.client import KafkaClient
from bridges.kafka.raw_records import decode_raw_record, encode_raw_record
from bridges.kafka.scan import scan_topic
from domain.records.messages import MqttMessage
from domain.topics import Topic


class StoredDeadLetter(NamedTuple):
    id: str
    """The partition and offset in the dead-letter topic, such as `2-17`."""
    mqtt_message: MqttMessage
    reason: str
    detail: str
    origin: str

    @property
    def is_complete(self) -> bool:
        """False if the bridge truncated the payload."""
        return self.origin != "bridge"

    @property
    def payload_text(self) -> str:
        return self.mqtt_message.payload.decode(errors="backslashreplace")


async def read_dead_letters(
    kafka: KafkaClient,
    *,
    reason: str | None = None,
    ids: Collection[str] = (),
    last: int | None = None,
) -> AsyncIterator[StoredDeadLetter]:
    """Yield the dead letters that match `reason` and `ids`, where those are given.

    `last` limits the scan to that many offsets at the end of each partition.
    """
    positions = dict.fromkeys(range(kafka.partition_count), 0)
    async for kafka_records in scan_topic(kafka, Topic.DEAD_LETTERS, positions, last=last):
        for dead_letter in map(_decode_dead_letter, kafka_records):
            if reason in (None, dead_letter.reason) and (not ids or dead_letter.id in ids):
                yield dead_letter


async def read_newest_dead_letters(
    kafka: KafkaClient, limit: int, reason: str | None = None
) -> list[StoredDeadLetter]:
    """Return at most `limit` dead letters, newest first, filtered by `reason` if it is given."""
    newest: list[tuple[float, int, str, StoredDeadLetter]] = []
    async for dead_letter in read_dead_letters(
        kafka, reason=reason, last=None if reason else limit
    ):
        entry = (
            dead_letter.mqtt_message.received_at,
            dead_letter.mqtt_message.offset,
            dead_letter.id,
            dead_letter,
        )
        (heapq.heappush if len(newest) < limit else heapq.heappushpop)(newest, entry)
    return [entry[-1] for entry in sorted(newest, reverse=True)]


async def resend_dead_letter(kafka: KafkaClient, dead_letter: StoredDeadLetter) -> None:
    """Republish a complete `dead_letter` to its original partition, keeping `received_at`."""
    topic, partition, _ = dead_letter.origin.rsplit("/", 2)
    input_topic = Topic.FACTORY if topic == kafka.qualify_name(Topic.FACTORY) else Topic.UPLINKS
    await kafka.publish(input_topic, int(partition), [encode_raw_record(dead_letter.mqtt_message)])


def _decode_dead_letter(kafka_record: ConsumerRecord) -> StoredDeadLetter:
    """Decode `kafka_record`; if its headers are invalid, keep the payload but forbid a resend."""
    headers = {
        name: (value or b"").decode(errors="replace") for name, value in kafka_record.headers
    }
    mqtt_message = None
    with suppress(ValueError, TypeError, AttributeError):
        mqtt_message = decode_raw_record(kafka_record)
    if not isinstance(mqtt_message, MqttMessage):
        received_at = kafka_record.timestamp / 1000
        mqtt_message = MqttMessage("", kafka_record.value or b"", received_at)
        headers.pop("origin", None)
    return StoredDeadLetter(
        f"{kafka_record.partition}-{kafka_record.offset}",
        mqtt_message,
        headers.get("reason", ""),
        headers.get("detail", ""),
        headers.get("origin", "bridge"),
    )
