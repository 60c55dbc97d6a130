"""Restore and checkpoint the state of one stage in one partition."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import MessageSizeTooLargeError

from bridges.kafka.client import KafkaClient
from bridges.kafka.group import GroupConsumer, is_same_topic
from bridges.kafka.producing import (
    REQUEST_TIMEOUT_SECONDS,
    OutgoingRecord,
    build_batch,
    close_client,
    send_batch,
)
from bridges.kafka.scan import scan_topic
from tables.changelog import RecordHeaders, StageTable
from tables.state import Shard
from topologies.outputs import StageOutputs
from topologies.pipeline import StageDefinition
from topologies.runtime.alarm_inventory import encode_inventory
from topologies.runtime.publisher import OutputPublisher

_INVENTORY_INTERVAL_SECONDS = 15.0
_MIN_STEP_OUTPUTS = 16
_OUTPUT_STEP_COUNT = 16

log = logging.getLogger(__name__)

_TRANSACTION_TIMEOUT_MS = 900_000
"""Kafka's default maximum, so that a large checkpoint can complete on a slow link."""


class DeclaredStage(NamedTuple):
    """A stage definition, with the table that a Faust app has declared for it."""

    definition: StageDefinition[Any]
    table: StageTable


class StagePartition:
    """Saves a partition's state and input offset in one Kafka transaction, so they always agree.

    The transactional id belongs to the partition, not to the worker. Starting its producer aborts
    the open transaction of a killed owner, and fences a paused one.
    """

    stage: Any

    def __init__(
        self, kafka: KafkaClient, declared_stage: DeclaredStage, topic_partition: TopicPartition
    ) -> None:
        self.definition, self._table = declared_stage
        self._changelog_topic = self.definition.table.changelog_topic
        self.topic_partition = topic_partition
        self.position = 0
        """The next input offset. Kafka has acknowledged the outputs of all earlier offsets."""
        self._kafka = kafka
        self._topic_id = ""
        self._max_timestamps_ms: Mapping[TopicPartition, int] = {}
        self._saved_position = 0
        self._inventory_position: int | None = None
        self._inventory_due_at = 0.0
        self._producer: AIOKafkaProducer | None = None
        self._save_task: asyncio.Task[None] | None = None
        # The jitter keeps partitions from saving together, which would be one long pause.
        self.checkpoint_due_at = (
            time.monotonic() + random.random() * kafka.settings.checkpoint_seconds
        )

    async def open(self, group: GroupConsumer) -> None:
        """Fence the previous owner, then restore `stage` and `position` from the changelog.

        The offset committed by `group` is used if the changelog has none: the site is new, or its
        tables were deleted. If the input topic was recreated, it is read from its start.
        """
        kafka, partition = self._kafka, self.topic_partition.partition
        self._producer = await kafka.start_producer(
            transactional_id=f"{kafka.qualify_name(self._changelog_topic)}-{partition}",
            transaction_timeout_ms=_TRANSACTION_TIMEOUT_MS,
        )
        latest_records: dict[bytes, tuple[bytes, RecordHeaders]] = {}
        async for kafka_records in scan_topic(kafka, self._changelog_topic, {partition: 0}):
            for kafka_record in kafka_records:
                if kafka_record.value is None:
                    latest_records.pop(kafka_record.key, None)
                elif kafka_record.key is not None:
                    latest_records[kafka_record.key] = kafka_record.value, kafka_record.headers
        state, stored = self._table.restore_partition(partition, latest_records)
        self.stage = self.definition.create_stage(state, Shard(partition, kafka.partition_count))
        self._topic_id = group.topic_ids[self.topic_partition.topic]
        self._max_timestamps_ms = group.reader.truncation.max_timestamps_ms
        if stored is None:
            self.position = await group.fetch_resume_offset(self.topic_partition)
        elif is_same_topic(stored.topic_id, self._topic_id):
            self.position = stored.offset
            group.reader.truncation.observe_timestamp(self.topic_partition, stored.max_timestamp_ms)
        else:
            self.position = await group.fetch_first_offset(self.topic_partition)
            log.error(
                "%s[%d] was deleted and created again: reading it from its start; "
                "any records after offset %d of the deleted topic are lost",
                *(*self.topic_partition, stored.offset),
            )
        self._saved_position = self.position

    @property
    def is_inventory_outdated(self) -> bool:
        return self._inventory_position != self.position

    def collect_due_inventory(self) -> list[OutgoingRecord]:
        """Return the stage's records for the `open-alarms` topic, or none if they are not due."""
        now = time.monotonic()
        if not self.is_inventory_outdated or now < self._inventory_due_at:
            return []
        self._inventory_position = self.position
        self._inventory_due_at = now + _INVENTORY_INTERVAL_SECONDS
        return encode_inventory(
            self.definition.name,
            self.topic_partition.partition,
            self.position,
            self.stage.iter_open_alarms(),
        )

    @property
    def has_unsaved_changes(self) -> bool:
        return self.position != self._saved_position

    def schedule_next_checkpoint(self, now: float) -> None:
        """Advance `checkpoint_due_at` past `now` by whole intervals, which keeps its jitter."""
        interval_seconds = self._kafka.settings.checkpoint_seconds
        overdue_seconds = (now - self.checkpoint_due_at) % interval_seconds
        self.checkpoint_due_at = now - overdue_seconds + interval_seconds

    def start_checkpoint(
        self,
        commit_offset: Callable[[TopicPartition, int], Awaitable[None]],
        holds_lease: Callable[[], bool],
    ) -> None:
        """Snapshot the changed keys, and write them in the background while the stage continues.

        `commit_offset` is called with the saved position once the transaction has committed.
        The checkpoint fails if `holds_lease` returns False before a publish.
        """
        kafka_records = self._table.collect_changes(
            self.topic_partition.partition,
            self.position,
            self._topic_id,
            self._max_timestamps_ms.get(self.topic_partition),
        )
        position = self._saved_position = self.position
        previous_task = self._save_task

        async def write_checkpoint() -> None:
            if previous_task:
                await previous_task  # re-raises: after a failed save the changelog lacks keys
            await self._publish_checkpoint_outputs(holds_lease)
            await self._write_changelog(kafka_records)
            await commit_offset(self.topic_partition, position)

        self._save_task = asyncio.create_task(write_checkpoint())

    async def _publish_checkpoint_outputs(self, holds_lease: Callable[[], bool]) -> None:
        """Publish the outputs of `before_checkpoint` in steps, between which batches proceed."""
        if not (append_outputs := self.definition.before_checkpoint):
            return
        outputs = StageOutputs()
        output_count = append_outputs(self.stage, outputs, 0)
        step_size = max(_MIN_STEP_OUTPUTS, output_count // _OUTPUT_STEP_COUNT)
        for _ in range(0, output_count, step_size):
            append_outputs(self.stage, outputs, step_size)
            publisher = OutputPublisher(self._kafka)
            publisher.add_outputs(outputs, self.definition.name, self.topic_partition)
            await publisher.publish(holds_lease)

    async def _write_changelog(self, kafka_records: Sequence[OutgoingRecord]) -> None:
        producer = self._producer
        assert producer is not None
        topic, sizes = self._changelog_topic, self._kafka.batch_sizes
        topic_name, partition = self._kafka.qualify_name(topic), self.topic_partition.partition
        kafka_records = sizes.remove_oversized_records(topic, kafka_records)
        await producer.begin_transaction()
        while kafka_records:
            batch = build_batch(kafka_records, sizes.get_max_bytes(topic), transactional=True)
            try:
                with sizes.link_limit.track_request(batch.size()):
                    await send_batch(producer, batch, topic_name, partition)
            except MessageSizeTooLargeError:
                if batch.record_count() > 1:
                    sizes.split_rejected_batch(topic, batch.size())
                else:
                    sizes.report_rejected_record(topic, len(kafka_records[0][1] or b""))
                raise  # the transaction has failed; the next one uses the learned limit
            kafka_records = kafka_records[batch.record_count() :]
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
            await producer.commit_transaction()

    def is_saving(self) -> bool:
        """Return True while a checkpoint is being written.

        Raises the error of a failed checkpoint, after which this object must be closed.
        """
        if self._save_task and self._save_task.done():
            self._save_task.result()
            self._save_task = None
        return self._save_task is not None

    async def wait_for_checkpoint(self) -> None:
        """Wait until the last checkpoint has completed or failed. Does not raise its error."""
        if self._save_task:
            await asyncio.wait([self._save_task])

    async def close(self) -> None:
        """Drop the state, cancel a checkpoint in progress, and stop the producer."""
        self._table.release_partition(self.topic_partition.partition)
        if self._save_task:
            self._save_task.cancel()
            await asyncio.gather(self._save_task, return_exceptions=True)
        if self._producer:
            await close_client(self._producer)
