"""Pass the records that this process has just written to its own readers, without a fetch."""

import time
from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import Any

import msgspec
from aiokafka import TopicPartition

from bridges.kafka.producing import OutgoingRecord

WINDOW_SECONDS = 1.0
"""The longest delay of the first record from another writer."""

_MAX_WINDOW_BYTES = 16 << 20
_OTHER_WRITER_MEMORY_SECONDS = 300


class _WrittenRecord(msgspec.Struct, gc=False):
    offset: int
    timestamp: int
    key: Any
    value: Any
    headers: Any


class WrittenBatch(msgspec.Struct, gc=False):
    """Records that all in-sync replicas of `partition` have stored from `start_offset` on."""

    partition: TopicPartition
    start_offset: int
    timestamp_ms: int
    byte_count: int
    records: Sequence[OutgoingRecord]

    @property
    def end_offset(self) -> int:
        return self.start_offset + len(self.records)

    def iter_records(self) -> Iterator[_WrittenRecord]:
        """Yield `records` as a fetch would return them."""
        timestamp_ms = self.timestamp_ms
        for offset, (key, value, headers) in enumerate(self.records, self.start_offset):
            yield _WrittenRecord(offset, timestamp_ms, key, value, headers)


class HandoffWindow:
    """Decides when a reader takes written batches instead of fetching.

    A fetch that returns only this process's records opens the window for `WINDOW_SECONDS`. A record
    from another writer keeps it closed for minutes, so that such records are fetched at once.

    `get_next_offset` returns the first offset of a partition that the reader has not buffered.
    """

    def __init__(self, get_next_offset: Callable[[TopicPartition], int]) -> None:
        self._get_next_offset = get_next_offset
        self._closes_at = 0.0
        self._blocked_until = 0.0
        self._free_bytes = 0
        self._missed_end_offsets: dict[TopicPartition, float] = {}

    def observe_fetched_batch(self, *, is_local: bool) -> None:
        """Open or close the window; `is_local` is True if this process wrote the batch."""
        now = time.monotonic()
        if not is_local:
            self._closes_at, self._blocked_until = 0.0, now + _OTHER_WRITER_MEMORY_SECONDS
        elif now >= self._blocked_until:
            self._closes_at, self._free_bytes = now + WINDOW_SECONDS, _MAX_WINDOW_BYTES

    def accept_batch(self, batch: WrittenBatch) -> bool:
        """Return True if the reader may append `batch` to its buffer, instead of fetching it."""
        self._free_bytes -= batch.byte_count
        if self.get_fetch_delay() and batch.start_offset == self._get_next_offset(batch.partition):
            return True
        is_offset_known = batch.start_offset >= 0
        self._missed_end_offsets[batch.partition] = batch.end_offset if is_offset_known else inf
        return False

    def get_fetch_delay(self) -> float:
        """Return the seconds until the window closes, or 0 while a written batch is missing.

        A reader fetches only when its buffer is empty, so further hand-offs would delay that batch.
        """
        for partition, end_offset in list(self._missed_end_offsets.items()):
            if self._get_next_offset(partition) < end_offset:
                return 0.0
            del self._missed_end_offsets[partition]
        return max(0.0, self._closes_at - time.monotonic()) if self._free_bytes >= 0 else 0.0
