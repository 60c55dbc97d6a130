"""Batching, retries and offset commits for every sink."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError

from bridges.common.batch_limit import AdaptiveBatchLimit
from bridges.common.retry import retry_with_backoff
from bridges.kafka.client import KafkaClient
from bridges.kafka.group import GroupConsumer
from bridges.kafka.reader import RecordRange
from bridges.kafka.settings import KafkaSettings
from bridges.sinks.base import BulkSink, RejectedRecord, Sink, SnapshotSink
from domain.records.messages import FailureRecord
from domain.topics import Topic
from topologies.runtime.sink_batch import decode_batch

MAX_BATCH_RECORDS = 1000
WRITE_TIMEOUT_SECONDS = 60
"""A write that exceeds this timeout is retried as a failure."""

_PROMPT_COMMIT_SECONDS = 1
_CLOSE_TIMEOUT_SECONDS = 2
_LAG_TIMEOUT_SECONDS = 3
_IDLE_POLL_SECONDS = 60


async def run_sink(kafka: KafkaClient, sink: Sink[Any]) -> None:
    """Write the records of `sink.topic` to `sink` until cancelled.

    An offset is committed only after the destination has accepted or rejected its record.
    """
    runner = SinkRunner(kafka, sink)
    try:
        await runner.run()
    finally:
        await runner.disconnect_sink()


def _get_commit_interval(sink: Sink[Any], settings: KafkaSettings) -> float:
    """Return the seconds between commits, whose records are written again after a crash.

    People may receive the records of a sink that does not linger, so it commits more often.
    """
    if sink.linger_seconds:
        return settings.checkpoint_seconds
    return min(settings.checkpoint_seconds, _PROMPT_COMMIT_SECONDS)


class SinkRunner(GroupConsumer):
    """The member of the consumer group `sink-NAME` that writes to `sink`."""

    heartbeats_per_session = 3  # the minimum that Kafka recommends: a worker has many sinks

    def __init__(self, kafka: KafkaClient, sink: Sink[Any]) -> None:
        super().__init__(kafka, f"sink-{sink.name}", [kafka.qualify_name(sink.topic)])
        self._sink = sink
        self._batch_limit = (
            sink.max_batch_records if isinstance(sink, BulkSink) else MAX_BATCH_RECORDS
        )
        self._write_limit = AdaptiveBatchLimit(1, self._batch_limit)
        self._component = f"sink:{sink.name}"
        self._connected = False
        self._rebalance_count = 0
        self._positions: dict[TopicPartition, int] = {}
        """The first offset of each partition that has not been written to the sink."""
        self._uncommitted_offsets: dict[TopicPartition, int] = {}
        self._committed_at = 0.0
        self._commit_interval_seconds = _get_commit_interval(sink, kafka.settings)
        self._keeps_last_per_key = isinstance(sink, SnapshotSink) and sink.keeps_last_per_key

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await super().on_partitions_revoked(revoked)
        self._rebalance_count += 1
        await self._commit_offsets()

    async def consume_records(self) -> None:
        try:
            while True:
                await self.assigned.wait()
                rebalance_count = self._rebalance_count
                positions = {
                    partition: await self.fetch_resume_offset(partition)
                    for partition in self.consumer.assignment()
                }
                self._positions, self._uncommitted_offsets = positions, {}
                self.reader.assign(positions)
                connect = partial(self._write_batch, (), rebalance_count)
                await retry_with_backoff(self.kafka.monitor, self._component, connect)
                while rebalance_count == self._rebalance_count:
                    await self._process_next_batch(rebalance_count)
        finally:
            with suppress(Exception):
                await asyncio.wait_for(self._commit_offsets(), _CLOSE_TIMEOUT_SECONDS)

    async def _process_next_batch(self, rebalance_count: int) -> None:
        commit_due_at = self._committed_at + self._commit_interval_seconds
        fetched = await self.reader.read_records(
            self._batch_limit,
            commit_due_at - time.monotonic() if self._uncommitted_offsets else _IDLE_POLL_SECONDS,
        )
        has_backlog = self.reader.lag > 0
        if fetched:
            await self._deliver_records(fetched, rebalance_count)
        self.report_lag()
        if time.monotonic() >= commit_due_at:
            await self._commit_offsets()
        if fetched and self._sink.linger_seconds and not has_backlog:
            await asyncio.sleep(self._sink.linger_seconds)

    async def _deliver_records(
        self, fetched: Mapping[TopicPartition, RecordRange], rebalance_count: int
    ) -> None:
        for partition, record_range in fetched.items():
            if record_range.start_offset != self._positions[partition]:
                await self.report_offset_gap(
                    partition, self._positions[partition], record_range.start_offset
                )

        records, encoded_values, rejected = decode_batch(
            self._sink,
            chain.from_iterable(record_range.records for record_range in fetched.values()),
            keep_last_per_key=self._keeps_last_per_key,
        )
        written_count = 0
        while written_count < len(records):
            write = partial(self._write_batch, records[written_count:], rebalance_count)
            record_count, rejections = await retry_with_backoff(
                self.kafka.monitor, self._component, write
            )
            rejected += [
                (encoded_values[written_count + index], reason) for index, reason in rejections
            ]
            written_count += record_count
        if rebalance_count != self._rebalance_count:
            return  # the partition's next owner resumes at the last commit
        if rejected:
            await self._report_rejected_records(rejected)
        self.kafka.monitor.records.labels(self._component).inc(len(records))
        for partition, record_range in fetched.items():
            self._positions[partition] = self._uncommitted_offsets[partition] = (
                record_range.end_offset
            )

    async def _write_batch(
        self, records: Sequence[Any], rebalance_count: int
    ) -> tuple[int, Sequence[RejectedRecord]]:
        """Write as many leading `records` as the link allows; return their count and rejections."""
        try:
            await self._connect_sink()
            await self.wait_for_valid_session(lambda: rebalance_count == self._rebalance_count)
            if not records or rebalance_count != self._rebalance_count:
                return len(records), ()  # the new owner may have written newer records by now
            records = records[: self._write_limit.value]
            with (
                self.kafka.monitor.track_operation(self._component),
                self._write_limit.track_request(len(records)),
            ):
                async with asyncio.timeout(WRITE_TIMEOUT_SECONDS):
                    return len(records), list(await self._sink.write(records))
        except Exception:
            await self.disconnect_sink()
            await self._measure_lag()
            raise

    async def _measure_lag(self) -> None:
        """Update the lag metric during an outage, when no fetch reports the end offsets."""
        with suppress(Exception):
            async with asyncio.timeout(_LAG_TIMEOUT_SECONDS):
                end_offsets = await self.consumer.end_offsets(list(self._positions))
            lag = sum(
                end_offset - self._positions[partition]
                for partition, end_offset in end_offsets.items()
            )
            self.kafka.monitor.lag.labels(self.name).set(lag)

    async def _connect_sink(self) -> None:
        if not self._connected:
            try:
                async with asyncio.timeout(WRITE_TIMEOUT_SECONDS):
                    await self._sink.connect()
            except Exception:
                await self.disconnect_sink()
                raise
            self._connected = True

    async def disconnect_sink(self) -> None:
        self._connected = False
        with suppress(Exception):
            await asyncio.wait_for(self._sink.close(), _CLOSE_TIMEOUT_SECONDS)

    async def _report_rejected_records(self, rejected: list[tuple[bytes, str]]) -> None:
        monitor, component = self.kafka.monitor, self._component
        monitor.discards.labels(component, "refused").inc(len(rejected))
        monitor.log_warning(
            f"{component} refusal", "%s refused a record: %s", component, rejected[0][1]
        )
        if self._sink.topic is Topic.ERRORS:
            return  # otherwise this sink would consume its own failure records
        failures = (
            FailureRecord(
                component, time.time(), "Refused", reason, record=value.decode(errors="replace")
            )
            for value, reason in rejected
        )
        records = [(component.encode(), msgspec.json.encode(failure), ()) for failure in failures]
        await self.kafka.publish(Topic.ERRORS, 0, records)

    async def _commit_offsets(self) -> None:
        offsets, self._uncommitted_offsets = self._uncommitted_offsets, {}
        self._committed_at = time.monotonic()
        if offsets:
            # Losing a race with a rebalance only means that the records are written again.
            with suppress(CommitFailedError, IllegalStateError):
                await self.commit_offsets(offsets)
