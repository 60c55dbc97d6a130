"""Detect that a partition lost its newest records and has reused their offsets.

A restore of Kafka's files or a power loss does that, and keeps the topic's id. Every record before
a reader's position is at most as new as the newest one that was read, so a newer record there was
written after a truncation. Only the records' own timestamps are compared.
"""

import time
from collections.abc import Iterable

from aiokafka import AIOKafkaConsumer, TopicPartition

_MARGIN_MS = 2000
"""Less than a restart of Kafka takes. With `LogAppendTime`, Kafka stores a later timestamp than
that of a batch that was handed off."""


class TruncationDetector:
    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer
        self.max_timestamps_ms: dict[TopicPartition, int] = {}
        """An upper bound of the timestamps before each position, which is stored with it."""
        self.unverified_partitions: set[TopicPartition] = set()
        """Those that may have been truncated since their last successful fetch."""

    def observe_timestamp(self, partition: TopicPartition, timestamp_ms: int | None) -> None:
        """Raise the bound of `partition` to `timestamp_ms`, or to the current time if None."""
        if timestamp_ms is None:
            timestamp_ms = int(time.time() * 1000)
        if timestamp_ms > self.max_timestamps_ms.get(partition, -1):
            self.max_timestamps_ms[partition] = timestamp_ms

    def reset_partitions(self, partitions: Iterable[TopicPartition]) -> None:
        """Mark exactly `partitions` as unverified. One without a bound gets the current time."""
        self.unverified_partitions = set(partitions)
        for partition in self.unverified_partitions - self.max_timestamps_ms.keys():
            self.observe_timestamp(partition, None)

    async def verify_position(self, partition: TopicPartition, position: int) -> int:
        """Return `position`, or the offset of an unread record that precedes it."""
        timestamp_ms = self.max_timestamps_ms[partition] + _MARGIN_MS
        first_unread = (await self._consumer.offsets_for_times({partition: timestamp_ms}))[
            partition
        ]
        self.unverified_partitions.discard(partition)
        return min(position, int(first_unread.offset)) if first_unread else position
