"""The newest value of each key in a topic."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from bridges.kafka.client import KafkaClient
from bridges.kafka.reader import KafkaRecord
from bridges.kafka.scan import scan_topic
from domain.topics import Topic

_CACHE_TTL_SECONDS = 0.5
_READ_TIMEOUT_SECONDS = 10


class LatestValueView:
    """An in-memory view of `topic` that fetches new records only when it is read.

    A record whose value is not a `value_type`, is counted and skipped.
    """

    def __init__(self, kafka: KafkaClient, topic: Topic, value_type: Any = msgspec.Raw) -> None:
        self._decoder = msgspec.json.Decoder(value_type)
        self._kafka = kafka
        self._topic = topic
        self._offsets = dict.fromkeys(range(kafka.partition_count), 0)
        self._values: dict[str, bytes] = {}
        self._read_at = float("-inf")
        self._read_lock = asyncio.Lock()

    async def read_values(self) -> Mapping[str, bytes]:
        """Return the encoded values by key. Raise `ConnectionError` if the Kafka read fails."""
        try:
            async with asyncio.timeout(_READ_TIMEOUT_SECONDS), self._read_lock:
                if time.monotonic() - self._read_at > _CACHE_TTL_SECONDS:
                    await self._read_new_records()
        except Exception as error:
            raise ConnectionError(f"cannot read {self._kafka.qualify_name(self._topic)}") from error
        return self._values

    async def _read_new_records(self) -> None:
        async for kafka_records in scan_topic(self._kafka, self._topic, self._offsets):
            settled_keys = set()
            for kafka_record in reversed(kafka_records):  # validate only the newest of each key
                if kafka_record.key not in settled_keys and self._apply_record(kafka_record):
                    settled_keys.add(kafka_record.key)
        self._read_at = time.monotonic()

    def _apply_record(self, kafka_record: KafkaRecord) -> bool:
        """Store or delete the key of `kafka_record`; return False if the record is invalid."""
        try:
            key = (kafka_record.key or b"").decode()
            if kafka_record.value is None:
                self._values.pop(key, None)
            else:
                self._decoder.decode(kafka_record.value)
                self._values[key] = kafka_record.value
        except (ValueError, RecursionError) as error:
            monitor = self._kafka.monitor
            monitor.discards.labels("api", "unreadable_record").inc()
            monitor.log_warning(
                f"unreadable {self._topic}",
                "skipped offset %d of %s: %s",
                *(kafka_record.offset, self._kafka.qualify_name(self._topic), error),
            )
            return False
        return True
