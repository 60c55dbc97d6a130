"""The agents' consumer loop. It enforces the commit order: outputs, then state, then offsets."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from bridges.kafka.aiokafka_adapter import get_group_generation
from bridges.kafka.client import KafkaClient, TopicPartitionKey
from bridges.kafka.group import GroupConsumer
from bridges.kafka.producing import REQUEST_TIMEOUT_SECONDS, OutgoingRecord
from bridges.kafka.reader import RecordRange
from domain.site.snapshot import Site
from domain.topics import Topic
from topologies.runtime.batch import StageBatch
from topologies.runtime.partition import DeclaredStage, StagePartition
from topologies.runtime.publisher import OutputPublisher

_INITIAL_BATCH_RECORDS = 250
_MAX_BATCH_RECORDS = 8000
_TARGET_BATCH_SECONDS = 0.5
_MIN_POLL_SECONDS = 0.2
_IDLE_POLL_SECONDS = 60


_PendingBatch = tuple[TopicPartition, RecordRange, list[Any]]
"""A partition, its fetched records, and the decoded records that may replace them."""


class CheckpointConsumer(GroupConsumer):
    """Fetches batches, delivers them to the agents, publishes the outputs, and saves state.

    Every failure has the same recovery: drop all state, rejoin the group, restore from the
    changelogs and resume at the offsets saved there. The group's offsets are committed last, and
    are used to measure progress.
    """

    def __init__(
        self,
        kafka: KafkaClient,
        stages: Sequence[DeclaredStage],
        get_site: Callable[[], Site],
        deliver_batch: Callable[[StageBatch[Any], int], Awaitable[None]],
        assignor: Any,
    ) -> None:
        self._stages_by_topic = {
            kafka.qualify_name(stage.definition.input_topic): stage for stage in stages
        }
        self._get_site = get_site
        self._site = Site()
        """The site under which all unsaved records were processed."""
        super().__init__(
            kafka, "agents", list(self._stages_by_topic), partition_assignment_strategy=[assignor]
        )
        self._deliver_batch = deliver_batch
        self._partitions: dict[TopicPartition, StagePartition] = {}
        self._generation = -1
        self._missed_generation = False
        self._batch_limit = _INITIAL_BATCH_RECORDS
        self._processing_lock = asyncio.Lock()
        self._outputs_confirmed = False
        """False while state may include records whose outputs Kafka has not acknowledged."""

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await self.pause_and_checkpoint()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        generation = get_group_generation(self.consumer)
        self._missed_generation |= generation != self._generation + 1
        self._generation = generation
        await super().on_partitions_assigned(assigned)

    async def pause_and_checkpoint(self) -> None:
        """Finish the current batch, save all partitions, and pause until the next assignment."""
        self.assigned.clear()
        async with self._processing_lock:
            if self._outputs_confirmed and self.is_session_valid:
                await self._save_all_partitions()

    async def _save_all_partitions(self) -> None:
        partitions = list(self._partitions.values())
        self._save_partitions(partitions)
        for partition in partitions:
            await partition.wait_for_checkpoint()

    async def _switch_site(self) -> None:
        """Save all partitions before a new site takes effect.

        Otherwise a crash would repeat earlier records under it, with other alarm ids.
        """
        if (site := self._get_site()) is not self._site:
            await self._save_all_partitions()
            for partition in self._partitions.values():
                partition.is_saving()  # raises if its checkpoint failed
            self._site = site

    async def consume_records(self) -> None:
        try:
            while True:
                await self.assigned.wait()
                generation = self._generation
                await self._restore_assignment(generation)
                while self._is_current_generation(generation):
                    fetched = await self.reader.read_records(
                        self._batch_limit, self._get_poll_seconds()
                    )
                    has_backlog = self.reader.lag > 0
                    if fetched:
                        await self._prepare_stages(generation)
                    await self.wait_for_valid_session(
                        partial(self._is_current_generation, generation)
                    )
                    async with self._processing_lock:
                        if not self._is_current_generation(generation):
                            break  # the next assignment seeks back to the records dropped here
                        await self._process_fetched(fetched)
                        await self._save_due_partitions()
                    if fetched and not has_backlog:
                        # A request costs as much as many records, so batch at low rates too.
                        await asyncio.sleep(self.kafka.settings.linger_seconds)
        finally:
            self._outputs_confirmed = False
            self.assigned.clear()
            self.kafka.monitor.remove_component("agents")
            await self._release_partitions(self._partitions)

    def _get_poll_seconds(self) -> float:
        """Return how long to wait for records before a checkpoint or an inventory is due."""
        due_times = [
            partition.checkpoint_due_at
            for partition in self._partitions.values()
            if partition.has_unsaved_changes or partition.is_inventory_outdated
        ]
        if not due_times:
            return _IDLE_POLL_SECONDS
        return max(_MIN_POLL_SECONDS, min(due_times) - time.monotonic())

    def _is_current_generation(self, generation: int) -> bool:
        return self.assigned.is_set() and generation == self._generation

    async def _restore_assignment(self, generation: int) -> None:
        monitor = self.kafka.monitor
        assigned = self.consumer.assignment()
        # In a generation that this worker missed, another worker may have advanced the state.
        retained = set() if self._missed_generation else assigned
        self._missed_generation = self._outputs_confirmed = False
        self._batch_limit = _INITIAL_BATCH_RECORDS
        await self._release_partitions(self._partitions.keys() - retained)
        if assigned - self._partitions.keys():
            monitor.remove_component("agents")
        async with asyncio.TaskGroup() as task_group:
            for topic_partition in assigned - self._partitions.keys():
                partition = StagePartition(
                    self.kafka, self._stages_by_topic[topic_partition.topic], topic_partition
                )
                self._partitions[topic_partition] = partition
                task_group.create_task(self._open_partition(partition))
        self._outputs_confirmed = True
        await self._prepare_stages(generation)
        if self._is_current_generation(generation):
            self.reader.assign(
                {
                    topic_partition: partition.position
                    for topic_partition, partition in self._partitions.items()
                }
            )
            monitor.mark_up("agents")
            monitor.mark_up("kafka")  # an abandoned publish leaves it marked down

    async def _open_partition(self, partition: StagePartition) -> None:
        await partition.open(self)
        # The previous owner may have saved this position and failed to commit it.
        await self._commit_offset(partition.topic_partition, partition.position)

    async def _prepare_stages(self, generation: int) -> None:
        """Run `before_batch` stepwise: inside a batch it could block heartbeats for a session."""
        for partition in self._partitions.values():
            before_batch = partition.definition.before_batch
            for _ in before_batch(partition.stage, self._get_site()) if before_batch else ():
                await asyncio.sleep(0)
                if not self._is_current_generation(generation):
                    return

    async def _release_partitions(self, topic_partitions: Iterable[TopicPartition]) -> None:
        await asyncio.gather(
            *[
                self._partitions.pop(topic_partition).close()
                for topic_partition in list(topic_partitions)
            ]
        )

    async def _process_fetched(self, fetched: Mapping[TopicPartition, RecordRange]) -> None:
        if not fetched:
            return
        await self._switch_site()
        self._outputs_confirmed = False
        started_at = time.thread_time()
        for topic_partition, record_range in fetched.items():
            position = self._partitions[topic_partition].position
            if record_range.start_offset != position:
                await self.report_offset_gap(topic_partition, position, record_range.start_offset)
        pending_batches: list[_PendingBatch] = [
            (topic_partition, record_range, []) for topic_partition, record_range in fetched.items()
        ]
        while pending_batches:
            published = await self._process_batches(pending_batches)
            pending_batches = []
            # Records just published at the position of a local partition skip fetch and decode.
            for (topic_partition, offset), readings in published.items():
                partition = self._partitions.get(topic_partition)
                if partition and partition.position == offset:
                    record_range = RecordRange(offset, offset + len(readings), iter(()))
                    pending_batches.append((topic_partition, record_range, readings))
                    self.reader.seek(topic_partition, record_range.end_offset)
        self._outputs_confirmed = True
        record_count = sum(record_range.record_count for record_range in fetched.values())
        self._adjust_batch_limit(record_count, time.thread_time() - started_at)

    def _adjust_batch_limit(self, record_count: int, cpu_seconds: float) -> None:
        """Aim at `_TARGET_BATCH_SECONDS`: large batches use the CPU cache but delay heartbeats."""
        if record_count == self._batch_limit or cpu_seconds > _TARGET_BATCH_SECONDS:
            target_count = int(record_count * _TARGET_BATCH_SECONDS / max(cpu_seconds, 1e-3))
            self._batch_limit = max(1, min(target_count, 4 * record_count, _MAX_BATCH_RECORDS))

    async def _process_batches(
        self, pending_batches: list[_PendingBatch]
    ) -> Mapping[tuple[TopicPartition, int], list[Any]]:
        publisher, monitor = OutputPublisher(self.kafka), self.kafka.monitor
        with monitor.track_operation("agents"):
            for topic_partition, record_range, decoded_records in pending_batches:
                partition = self._partitions[topic_partition]
                encode_outputs = partial(
                    publisher.add_outputs,
                    stage_name=partition.definition.name,
                    topic_partition=topic_partition,
                )
                batch = StageBatch(
                    partition.stage,
                    self._site,
                    topic_partition,
                    record_range.records,
                    decoded_records,
                    encode_outputs,
                )
                await self._deliver_batch(batch, record_range.end_offset - 1)
                await batch.completion
                encode_outputs(batch.outputs)
                monitor.records.labels(partition.definition.name).inc(record_range.record_count)
        published = await publisher.publish(lambda: self.is_session_valid)
        for topic_partition, record_range, _ in pending_batches:
            self._partitions[topic_partition].position = record_range.end_offset
        return published

    async def _save_due_partitions(self) -> None:
        now = time.monotonic()
        due_partitions = [
            partition
            for partition in self._partitions.values()
            if not partition.is_saving() and partition.checkpoint_due_at <= now
        ]
        if due_partitions:
            for partition in due_partitions:
                partition.schedule_next_checkpoint(now)
            self._save_partitions(due_partitions)
            await self._publish_inventories(due_partitions)
            self.report_lag()

    async def _publish_inventories(self, partitions: Iterable[StagePartition]) -> None:
        kafka_records: dict[TopicPartitionKey, list[OutgoingRecord]] = defaultdict(list)
        for partition in partitions:
            destination = Topic.OPEN_ALARMS, partition.topic_partition.partition
            kafka_records[destination] += partition.collect_due_inventory()
        await self.kafka.publish_all(kafka_records, lambda: self.is_session_valid)

    def _save_partitions(self, partitions: Iterable[StagePartition]) -> None:
        for partition in partitions:
            if partition.has_unsaved_changes:
                partition.start_checkpoint(self._commit_offset, lambda: self.is_session_valid)

    async def _commit_offset(self, topic_partition: TopicPartition, position: int) -> None:
        with suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                await self.commit_offsets({topic_partition: position})
