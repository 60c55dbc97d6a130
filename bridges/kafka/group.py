"""A consumer group member that rejoins after any error."""

import asyncio
import logging
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.structs import OffsetAndMetadata

from bridges.common.polling import wait_until
from bridges.common.retry import retry_with_backoff
from bridges.common.tasks import run_until_first_completes
from bridges.kafka.aiokafka_adapter import (
    add_heartbeat_listener,
    fetch_commit,
    raise_background_errors,
)
from bridges.kafka.client import KafkaClient
from bridges.kafka.producing import REQUEST_TIMEOUT_SECONDS
from bridges.kafka.reader import BatchReader

log = logging.getLogger(__name__)

_MAX_MISSED_SESSIONS = 9
_MAX_TIMEOUT_MS = 2**31 - 1


def is_same_topic(stored_id: str, current_id: str) -> bool:
    """Return False if both topic ids are known and differ. An empty id is unknown."""
    return not stored_id or not current_id or stored_id == current_id


class GroupConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    """A member of the group `name` that subscribes to `topics`; `options` go to aiokafka.

    Subclasses wait for `assigned` and fetch with `reader`. After any exception the consumer is
    replaced and joins the group again.
    """

    consumer: AIOKafkaConsumer
    reader: BatchReader
    heartbeats_per_session = 5

    def __init__(
        self, kafka: KafkaClient, name: str, topics: Sequence[str], **options: Any
    ) -> None:
        self.kafka = kafka
        self.name = name
        self._topics = topics
        self._options = options
        self._last_heartbeat_at = float("-inf")
        self.assigned = asyncio.Event()
        """Set from the end of a rebalance until the start of the next, or the session's end."""
        self.topic_ids: Mapping[str, str] = {}
        """The ids of `topics` when this session began, to which all its offsets belong."""

    @abstractmethod
    async def consume_records(self) -> None:
        """Consume with `self.consumer` and `self.reader` until cancelled."""

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        """Called at the start of each rebalance; `revoked` is the entire assignment."""
        self.assigned.clear()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        """Keep aiokafka from fetching `assigned`, and end the previous assignment's fetches."""
        self.consumer.pause(*assigned)
        self.reader.cancel_fetches()
        self.assigned.set()

    @property
    def is_session_valid(self) -> bool:
        """True if a heartbeat sent within the last `session_seconds` has succeeded."""
        return time.monotonic() - self._last_heartbeat_at < self.kafka.settings.session_seconds

    async def wait_for_valid_session(self, is_still_needed: Callable[[], bool]) -> None:
        """Wait until `is_session_valid` is True, or until `is_still_needed` returns False.

        After a process pause another member may own the partitions, and a write from this one
        would land after that member's newer records.
        """
        await wait_until(lambda: self.is_session_valid or not is_still_needed())

    async def run(self) -> None:
        """Stay in the group and run `consume_records` until cancelled."""
        await retry_with_backoff(self.kafka.monitor, f"kafka:{self.name}", self._run_session)

    async def _run_session(self) -> None:
        self.topic_ids = self._get_current_topic_ids()
        session_ms = int(self.kafka.settings.session_seconds * 1000)
        async with self.kafka.open_consumer(
            group_id=self.kafka.qualify_name(self.name),
            session_timeout_ms=session_ms,
            rebalance_timeout_ms=session_ms * 3 // 2,
            heartbeat_interval_ms=session_ms // self.heartbeats_per_session,
            # Retrying through an outage can exceed any limit, and aiokafka would never rejoin.
            max_poll_interval_ms=_MAX_TIMEOUT_MS,
            consumer_timeout_ms=_MAX_TIMEOUT_MS,
            **self._options,
        ) as self.consumer:
            add_heartbeat_listener(self.consumer, self._on_heartbeat)
            self.reader = BatchReader(self.consumer, self.kafka)
            self.consumer.subscribe(self._topics, listener=self)
            try:
                await run_until_first_completes(self._monitor_session(), self.consume_records())
            finally:
                self._last_heartbeat_at = float("-inf")
                self.assigned.clear()
                await self.reader.close()

    def _get_current_topic_ids(self) -> dict[str, str]:
        return {topic: self.kafka.topic_ids.get(topic, "") for topic in self._topics}

    def _validate_topics(self) -> None:
        """Raise if a topic was recreated, or if this member's metadata lacks its partitions.

        A group leader assigns only the partitions in its metadata, which lags behind the creation
        of a topic, and aiokafka refreshes it only every five minutes.
        """
        for topic, topic_id in self._get_current_topic_ids().items():
            if topic_id != self.topic_ids[topic]:
                raise LookupError(f"the topic {topic} was deleted and created again")
            if self.is_session_valid and not self.consumer.partitions_for_topic(topic):
                raise LookupError(f"the topic {topic} is missing from Kafka's metadata")

    def _on_heartbeat(self, sent_at: float) -> None:
        self._last_heartbeat_at = sent_at
        self.kafka.monitor.mark_up(f"kafka:{self.name}")

    async def _monitor_session(self) -> None:
        """Raise if heartbeats stop or an aiokafka task fails, either of which idles the member."""
        session_seconds = self.kafka.settings.session_seconds
        started_at = time.monotonic()
        while True:
            await asyncio.sleep(session_seconds / 3)
            raise_background_errors(self.consumer)
            self._validate_topics()
            elapsed_seconds = time.monotonic() - max(started_at, self._last_heartbeat_at)
            if elapsed_seconds > _MAX_MISSED_SESSIONS * session_seconds:
                raise TimeoutError(f"no successful group heartbeat for {elapsed_seconds:.0f} s")
            if elapsed_seconds > 2 * session_seconds:
                self.kafka.monitor.mark_down(
                    f"kafka:{self.name}", "the group coordinator does not respond"
                )

    async def fetch_resume_offset(self, partition: TopicPartition) -> int:
        """Return the group's committed offset for `partition`, or else its first offset.

        An offset that was committed for a deleted topic of the same name is ignored.
        """
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
            commit = await fetch_commit(self.consumer, partition)
        topic_id, _, max_timestamp_ms = (commit.metadata if commit else "").partition(" ")
        if commit and is_same_topic(topic_id, self.topic_ids[partition.topic]):
            self.reader.truncation.observe_timestamp(
                partition, int(max_timestamp_ms) if max_timestamp_ms.isdecimal() else None
            )
            return int(commit.offset)
        return await self.fetch_first_offset(partition)

    async def fetch_first_offset(self, partition: TopicPartition) -> int:
        """Return the oldest retained offset of `partition`."""
        return int((await self.consumer.beginning_offsets([partition]))[partition])

    async def commit_offsets(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Commit `offsets`, each with its topic's id and its timestamp bound as metadata."""
        max_timestamps_ms = self.reader.truncation.max_timestamps_ms
        await self.consumer.commit(
            {
                partition: OffsetAndMetadata(
                    offset,
                    f"{self.topic_ids[partition.topic]} {max_timestamps_ms.get(partition, '')}",
                )
                for partition, offset in offsets.items()
            }
        )

    def report_lag(self) -> None:
        """Set the lag metric from the end offsets of the last fetch."""
        self.kafka.monitor.lag.labels(self.name).set(self.reader.lag)

    async def report_offset_gap(
        self, partition: TopicPartition, expected: int, actual: int
    ) -> None:
        """Log and count the records between offsets `expected` and `actual` that have expired.

        A gap that is only a transaction marker is not reported.
        """
        partition_name = f"{partition.topic}[{partition.partition}]"
        if actual < expected:
            log.error(
                "%s went back from offset %d to %d: the topic was truncated or recreated",
                partition_name,
                expected,
                actual,
            )
            return
        first_offset = await self.fetch_first_offset(partition)
        if lost_count := max(0, min(first_offset, actual) - expected):
            self.kafka.monitor.expired.labels(self.name).inc(lost_count)
            log.critical(
                "DATA LOST: %d records of %s expired before %s read them; raise the retention",
                *(lost_count, partition_name, self.name),
            )
