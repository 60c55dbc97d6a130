"""The batch sizes that the link to Kafka and each topic's `max.message.bytes` allow."""

from collections.abc import Sequence

from bridges.common.batch_limit import AdaptiveBatchLimit
from bridges.common.monitor import HealthMonitor
from bridges.kafka.producing import OutgoingRecord
from domain.topics import Topic

MAX_BATCH_BYTES = 900_000  # below Kafka's default limit, for topics created externally
_MIN_BATCH_BYTES = 4096


class BatchSizes:
    """Learns limits from timeouts and from rejected batches."""

    def __init__(self, monitor: HealthMonitor) -> None:
        self._monitor = monitor
        self.link_limit = AdaptiveBatchLimit(_MIN_BATCH_BYTES, MAX_BATCH_BYTES)
        self._topic_limits: dict[Topic, int] = {}
        self._rejected_record_bytes: dict[Topic, int] = {}

    def get_max_bytes(self, topic: Topic) -> int:
        return min(self.link_limit.value, self._topic_limits.get(topic, MAX_BATCH_BYTES))

    def split_rejected_batch(self, topic: Topic, batch_bytes: int) -> None:
        """Halve the batches of `topic`, which rejected several records of `batch_bytes` in all."""
        self._topic_limits[topic] = min(self.get_max_bytes(topic), batch_bytes // 2)

    def report_rejected_record(self, topic: Topic, record_bytes: int) -> str:
        """Log and count a single record that is too large for `topic`; return the message."""
        message = (
            f"topic {topic} rejected a record of {record_bytes} bytes as too large; "
            "raise its max.message.bytes"
        )
        self._rejected_record_bytes[topic] = record_bytes
        self._monitor.log_warning(f"oversized {topic}", "%s", message)
        self._monitor.discards.labels("kafka", "record_too_large").inc()
        return message

    def remove_oversized_records(
        self, topic: Topic, records: Sequence[OutgoingRecord]
    ) -> Sequence[OutgoingRecord]:
        """Return `records` without those as large as a record that `topic` has rejected.

        For transactions, which a single rejected record would abort at every retry.
        """
        if not (limit := self._rejected_record_bytes.get(topic)):
            return records
        kept_records = [record for record in records if len(record[1] or b"") < limit]
        discards = self._monitor.discards.labels("kafka", "record_too_large")
        discards.inc(len(records) - len(kept_records))
        return kept_records
