"""The event that an agent receives: consecutive records of one partition."""

import asyncio
import time
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Any, Generic, TypeVar

from aiokafka import TopicPartition

from bridges.kafka.reader import KafkaRecord
from domain.records.messages import FailureRecord
from domain.site.snapshot import Site
from topologies.outputs import StageOutputs

StageT = TypeVar("StageT")

_FLUSH_THRESHOLD_RECORDS = 64
_MAX_FAILURE_MESSAGE_LENGTH = 1000


class StageBatch(Generic[StageT]):
    """The input records of one partition, with that partition's `stage` and its `outputs`.

    An agent must process it inside `with batch:`, which resolves `completion`. Faust would
    acknowledge an event whose agent raised. Here the exception goes to the checkpoint, which
    restores the last saved state and delivers the records again.
    """

    __slots__ = (
        "_encode_outputs",
        "completion",
        "decoded_records",
        "kafka_records",
        "outputs",
        "site",
        "stage",
        "topic_partition",
    )

    def __init__(
        self,
        stage: StageT,
        site: Site,
        topic_partition: TopicPartition,
        kafka_records: Iterable[KafkaRecord],
        decoded_records: list[Any],
        encode_outputs: Callable[[StageOutputs], None],
    ) -> None:
        self._encode_outputs = encode_outputs
        self.stage = stage
        self.site = site
        """The site to process the records under. It changes only at a checkpoint."""
        self.topic_partition = topic_partition
        self.kafka_records = kafka_records
        self.decoded_records = decoded_records
        """Replaces `kafka_records` when this worker has just published the records itself."""
        self.outputs = StageOutputs()
        self.completion: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def flush_outputs(self) -> None:
        """Encode `outputs` once enough have accumulated, while they are in the CPU cache."""
        outputs = self.outputs
        if len(outputs.readings) + len(outputs.room_messages) >= _FLUSH_THRESHOLD_RECORDS:
            self._encode_outputs(outputs)

    def report_failed_record(self, kafka_record: KafkaRecord, error: Exception) -> None:
        """Report that processing `kafka_record` raised `error`; see `report_failure`."""
        self.report_failure(f"offset {kafka_record.offset}", kafka_record.value or b"", error)

    def report_failure(self, location: str, value: bytes, error: Exception) -> None:
        """Send `value` and `error` to the errors topic, since a retry would raise again.

        `location` identifies the record within the partition.
        """
        message = f"partition {self.topic_partition.partition}, {location}: {error}"
        self.outputs.discard_counts["unreadable_record"] += 1
        self.outputs.failures.append(
            FailureRecord(
                self.topic_partition.topic,
                time.time(),
                type(error).__name__,
                message[:_MAX_FAILURE_MESSAGE_LENGTH],
                record=value.decode(errors="replace"),
            )
        )

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if not self.completion.done():
            if error is None:
                self.completion.set_result(None)
            else:
                self.completion.set_exception(RuntimeError(f"an agent failed: {error!r}"))
        return isinstance(error, Exception)
