"""The interface that built-in and plugin sinks implement.

`Sink` and `BulkSink` are structural protocols, so a sink need not inherit from them.
`topologies.runtime.sink_runner` consumes, batches, retries and commits on the sink's behalf.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar, runtime_checkable

from domain.topics import Topic

RecordT = TypeVar("RecordT")


class RejectedRecord(NamedTuple):
    """A record that the destination rejects permanently.

    It is not retried. It is counted as the discard `refused` and published to the errors topic,
    unless that is the topic that the sink consumes.
    """

    batch_index: int
    """The record's index in the `records` argument of `Sink.write`."""
    reason: str
    """Logged and published with the record, so it must contain no credentials."""


class Sink(Protocol[RecordT]):
    """Writes the records of one Kafka topic to a destination, at least once.

    Records arrive in order within a partition. Each worker has its own instance, which gets the
    partitions assigned to that worker. All methods run on the worker's event loop and must not
    block it; `connect` and `write` are never called concurrently. A new sink starts at the oldest
    retained record.
    """

    name: str
    """Unique among sinks. It names the consumer group `sink-NAME`, so a change resets offsets."""
    topic: Topic
    """The topic to consume."""
    linger_seconds: float
    """The delay after a batch when there is no backlog, to form larger batches. 0 for alerts."""

    def decode(self, value: bytes) -> RecordT | None:
        """Convert the Kafka record `value` to an item for `write`, or return None to skip it.

        Any exception rejects the record permanently (see `RejectedRecord`), so do no I/O here.
        """

    async def connect(self) -> None:
        """Connect to the destination and verify the credentials.

        Called before the first `write`, and again after a failed `connect` or `write`. On an
        exception or after 60 s, `close` is called and `connect` is retried with backoff.
        """

    async def write(self, records: Sequence[RecordT]) -> Sequence[RejectedRecord]:
        """Write `records`, and return those that are rejected permanently: `[]` if none, not None.

        `records` holds the results of `decode`: 1 to 1,000, unless the sink is a `BulkSink`.
        Return only after the destination has confirmed every record that is not rejected, because
        their offsets may be committed next.

        On an exception or after 60 s, the runner calls `close` and `connect` and retries the same
        batch with backoff, without limit. After a crash or a rebalance, uncommitted records are
        delivered again, possibly in different batches. Writes should therefore be idempotent.
        """

    async def close(self) -> None:
        """Release connections. May be called repeatedly, and before or after a failed `connect`.

        Exceptions are ignored, and the call is cancelled after 2 s.
        """


@runtime_checkable
class BulkSink(Protocol):
    """A `Sink` whose cost per record falls in larger batches, which form during a backlog."""

    max_batch_records: int
    """The maximum number of records per `write`."""


@runtime_checkable
class SnapshotSink(Protocol):
    """A `Sink` of records that each replace the previous record with the same Kafka key."""

    keeps_last_per_key: bool
    """If True, a record is skipped when a later one in its batch replaces it."""
