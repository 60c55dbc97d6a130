"""Fetch a consumer's assigned partitions as whole record batches."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from typing import Any, Protocol

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CorruptRecordException, KafkaError, OffsetOutOfRangeError, for_code
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords

from bridges.kafka.aiokafka_adapter import (
    close_fetch_connection,
    get_network_client,
    send_fetch_request,
)
from bridges.kafka.client import KafkaClient
from bridges.kafka.handoff import HandoffWindow, WrittenBatch
from bridges.kafka.truncation import TruncationDetector

_MAX_PARTITION_BYTES = 2 << 20
_MAX_FETCH_BYTES = 8 << 20
_RETRY_DELAY_SECONDS = 0.2
_UNASSIGNED_DELAY_SECONDS = 1

_PartitionResponse = tuple[TopicPartition, int, int, int, bytes]
"""Partition, requested offset, error code, end offset, and record batches."""


class KafkaRecord(Protocol):
    """A record as Kafka stores it."""

    offset: int
    timestamp: int
    key: Any
    value: Any
    headers: Any


@dataclass(slots=True)
class RecordRange:
    """The records from `start_offset` up to, not including, `end_offset`; iterable once."""

    start_offset: int
    end_offset: int
    records: Iterator[KafkaRecord]

    @property
    def record_count(self) -> int:
        return self.end_offset - self.start_offset


class BatchReader:
    """Replaces `getmany` of `consumer`, whose partitions must be paused.

    `getmany` builds a Python object per record and prefetches as soon as it has data, so low rates
    never form batches. This class fetches on demand and decompresses lazily. It does not skip
    aborted records, so it must not read topics that are written in transactions.

    Records that `kafka` itself writes arrive without a fetch while the `HandoffWindow` is open.
    """

    def __init__(self, consumer: AIOKafkaConsumer, kafka: KafkaClient) -> None:
        self._kafka = kafka
        self._monitor = kafka.monitor
        self._consumer = consumer
        self._client = get_network_client(consumer)
        self._poll_ms = int(kafka.settings.poll_seconds * 1000)
        self._fetch_tasks: dict[int, asyncio.Task[list[_PartitionResponse]]] = {}
        self._batches: dict[TopicPartition, deque[RecordRange]] = {}
        self._handoff = HandoffWindow(self._get_buffer_end)
        self._is_fetch_delayed = False
        self._wakeup = asyncio.Event()
        self.truncation = TruncationDetector(consumer)
        self.positions: dict[TopicPartition, int] = {}
        """The next offset that `read_records` returns, unless it has expired."""
        self.end_offsets: dict[TopicPartition, int] = {}
        """The end offset of each partition at the last fetch or hand-off."""

    def assign(self, positions: Mapping[TopicPartition, int]) -> None:
        """Read from `positions` (partition to offset), discarding buffered records."""
        self.cancel_fetches()
        self.positions = dict(positions)
        self.end_offsets, self._batches = {}, {}
        self._handoff = HandoffWindow(self._get_buffer_end)
        self.truncation.reset_partitions(positions)
        for partition in positions:
            self._kafka.write_listeners[partition.topic].add(self._receive_written_batch)

    def cancel_fetches(self) -> None:
        """Abandon the fetches in progress, so that a waiting `read_records` returns."""
        self._wakeup.set()
        while self._fetch_tasks:
            node_id, fetch_task = self._fetch_tasks.popitem()
            if fetch_task.cancel():
                close_fetch_connection(self._client, node_id)

    def seek(self, partition: TopicPartition, position: int) -> None:
        """Continue `partition` at `position`, past records that this process has just written."""
        self.truncation.observe_timestamp(partition, None)
        self.positions[partition] = position
        self._batches.pop(partition, None)

    @property
    def lag(self) -> int:
        return sum(
            max(0, end_offset - self.positions[topic_partition])
            for topic_partition, end_offset in self.end_offsets.items()
        )

    async def read_records(
        self, limit: int, timeout_seconds: float
    ) -> dict[TopicPartition, RecordRange]:
        """Return up to `limit` records; none after about `timeout_seconds`, or during an outage.

        The caller must exhaust each range before the next call, or else call `assign`.
        """
        if self._batches:
            await asyncio.sleep(0)
        else:
            await self._fetch_batches(timeout_seconds)
        record_ranges = {}
        for partition in list(self._batches):
            record_ranges[partition] = record_range = self._take_records(partition, limit)
            if (limit := limit - record_range.record_count) <= 0:
                break
        return record_ranges

    async def close(self) -> None:
        for listeners in self._kafka.write_listeners.values():
            listeners.discard(self._receive_written_batch)
        for fetch_task in self._fetch_tasks.values():
            fetch_task.cancel()
        await asyncio.gather(*self._fetch_tasks.values(), return_exceptions=True)

    def _receive_written_batch(self, batch: WrittenBatch) -> None:
        partition = batch.partition
        if partition not in self.positions:
            return
        if self._handoff.accept_batch(batch):
            self._batches.setdefault(partition, deque()).append(
                RecordRange(batch.start_offset, batch.end_offset, batch.iter_records())
            )
            self.end_offsets[partition] = batch.end_offset
            self.truncation.observe_timestamp(partition, batch.timestamp_ms)
        if self._batches or self._is_fetch_delayed:
            self._wakeup.set()

    def _get_buffer_end(self, partition: TopicPartition) -> int:
        batches = self._batches.get(partition)
        return batches[-1].end_offset if batches else self.positions[partition]

    def _take_records(self, partition: TopicPartition, limit: int) -> RecordRange:
        batches = self._batches.pop(partition)
        start_offset = end_offset = batches[0].start_offset
        iterators: list[Iterator[KafkaRecord]] = []
        while batches and batches[0].end_offset <= start_offset + limit:
            end_offset = batches[0].end_offset
            iterators.append(batches.popleft().records)
        if batches:
            if (batch := batches[0]).start_offset < start_offset + limit:
                iterators.append(islice(batch.records, start_offset + limit - batch.start_offset))
                batch.start_offset = end_offset = start_offset + limit
            self._batches[partition] = batches  # reinserted last, for round-robin order
        self.positions[partition] = end_offset
        return RecordRange(start_offset, end_offset, chain.from_iterable(iterators))

    def _parse_batches(
        self, partition: TopicPartition, position: int, batch_bytes: bytes
    ) -> Iterator[RecordRange]:
        for batch in iter(MemoryRecords(batch_bytes).next_batch, None):
            if not batch.validate_crc():
                raise CorruptRecordException(f"a batch of {partition} failed its CRC check")
            self._handoff.observe_fetched_batch(
                is_local=batch.producer_id == self._kafka.producer_id
            )
            self.truncation.observe_timestamp(partition, batch.max_timestamp)
            records = self._unpack_batch(partition, batch)
            if batch.base_offset < position:
                records = dropwhile(lambda record: record.offset < position, records)
            if batch.next_offset > position:
                yield RecordRange(max(position, batch.base_offset), batch.next_offset, records)

    def _unpack_batch(self, partition: TopicPartition, batch: Any) -> Iterator[KafkaRecord]:
        try:
            yield from () if batch.is_control_batch else batch
        except UnicodeDecodeError:  # aiokafka cannot resume the batch after this error
            self._monitor.discards.labels("kafka", "unreadable_batch").inc()
            self._monitor.log_warning(
                "unreadable batch",
                "a header name in %s is not UTF-8: skipping the rest of the batch, up to offset %d",
                *(partition, batch.next_offset),
            )

    async def _fetch_batches(self, timeout_seconds: float) -> None:
        delay_seconds = self._handoff.get_fetch_delay()
        self._is_fetch_delayed = delay_seconds > 0 and not self.lag
        if self._is_fetch_delayed:
            timeout_seconds = min(timeout_seconds, delay_seconds)
        elif not self._start_fetches():
            timeout_seconds = min(timeout_seconds, _RETRY_DELAY_SECONDS)
        elif not self._fetch_tasks:
            timeout_seconds = min(timeout_seconds, _UNASSIGNED_DELAY_SECONDS)
        if not any(fetch_task.done() for fetch_task in self._fetch_tasks.values()):
            self._wakeup.clear()
            timer = asyncio.get_running_loop().call_later(timeout_seconds, self._wakeup.set)
            try:
                await self._wakeup.wait()
            finally:
                timer.cancel()
        for fetch_task in [
            self._fetch_tasks.pop(node_id)
            for node_id, fetch_task in list(self._fetch_tasks.items())
            if fetch_task.done()
        ]:
            for response in fetch_task.result():
                await self._handle_response(*response)
        # Kafka fills the response in request order, so partitions that got data move last.
        for partition in self._batches:
            self.positions[partition] = self.positions.pop(partition)

    def _start_fetches(self) -> bool:
        """Request records from each leader that has no request; return False if one is unknown."""
        positions_by_leader: dict[int | None, dict[TopicPartition, int]] = defaultdict(dict)
        for partition, position in self.positions.items():
            positions_by_leader[self._client.cluster.leader_for_partition(partition)][partition] = (
                position
            )
        are_leaders_known = True
        for node_id, positions in positions_by_leader.items():
            if node_id is None or node_id < 0:
                self._client.force_metadata_update()
                are_leaders_known = False
            elif node_id not in self._fetch_tasks:
                fetch_task = asyncio.create_task(self._send_fetch_request(node_id, positions))
                fetch_task.add_done_callback(self._wake_after_fetch)
                self._fetch_tasks[node_id] = fetch_task
        return are_leaders_known

    def _wake_after_fetch(self, fetch_task: asyncio.Task[list[_PartitionResponse]]) -> None:
        if not fetch_task.cancelled():
            self._wakeup.set()

    async def _send_fetch_request(
        self, node_id: int, positions: dict[TopicPartition, int]
    ) -> list[_PartitionResponse]:
        topics = defaultdict(list)
        for key, position in positions.items():
            topics[key.topic].append((key.partition, position, _MAX_PARTITION_BYTES))
        request = FetchRequest(self._poll_ms, 1, _MAX_FETCH_BYTES, 0, list(topics.items()))
        try:
            response = await send_fetch_request(self._client, node_id, request)
        except KafkaError as error:
            await self._handle_fetch_error(error)
            return []
        return [
            (
                topic_partition := TopicPartition(topic, partition),
                positions[topic_partition],
                error_code,
                end_offset,
                rest[-1],
            )
            for topic, partitions in response.topics
            for partition, error_code, end_offset, *rest in partitions
        ]

    async def _handle_response(
        self,
        partition: TopicPartition,
        requested_offset: int,
        error_code: int,
        end_offset: int,
        batch_bytes: bytes,
    ) -> None:
        if self.positions.get(partition) != requested_offset or partition in self._batches:
            return
        if not error_code:
            # Verified after the fetch, so that no record can be written between the two.
            if partition in self.truncation.unverified_partitions:
                position = await self.truncation.verify_position(partition, requested_offset)
                if self.positions.get(partition) != requested_offset or partition in self._batches:
                    return
                if position != requested_offset:
                    self.positions[partition] = position
                    return
            self.end_offsets[partition] = end_offset
            if batch_bytes and (
                batches := deque(self._parse_batches(partition, requested_offset, batch_bytes))
            ):
                self._batches[partition] = batches
        elif for_code(error_code) is OffsetOutOfRangeError:
            await self._reset_position(partition, requested_offset)
        else:
            await self._handle_fetch_error(for_code(error_code)(f"reading {partition.topic}"))

    async def _reset_position(self, partition: TopicPartition, requested_offset: int) -> None:
        """Handle an out-of-range error. Refresh metadata first: a former leader also returns it."""
        await self._client.force_metadata_update()
        start_offset = (await self._consumer.beginning_offsets([partition]))[partition]
        end_offset = (await self._consumer.end_offsets([partition]))[partition]
        if requested_offset < start_offset:
            self.positions[partition] = start_offset
        elif requested_offset > end_offset:
            # The log was truncated. The next fetch verifies this estimate, which also finds new
            # records whose timestamps are not newer, without rereading the retention period.
            self.truncation.unverified_partitions.add(partition)
            self.positions[partition] = max(
                start_offset, end_offset - (requested_offset - end_offset)
            )
        else:
            await asyncio.sleep(_RETRY_DELAY_SECONDS)

    async def _handle_fetch_error(self, error: KafkaError) -> None:
        if not error.retriable:
            raise error
        self.truncation.reset_partitions(self.positions)
        self._client.force_metadata_update()
        await asyncio.sleep(_RETRY_DELAY_SECONDS)
