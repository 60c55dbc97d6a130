"""A site's connection to Kafka."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, MessageSizeTooLargeError

from bridges.common.monitor import HealthMonitor, describe_error
from bridges.common.retry import retry_with_backoff
from bridges.common.tls import create_tls_context
from bridges.kafka.aiokafka_adapter import enable_idle_timeout
from bridges.kafka.batch_sizes import BatchSizes
from bridges.kafka.handoff import WrittenBatch
from bridges.kafka.producer import BatchProducer, WriteResults
from bridges.kafka.producing import (
    REQUEST_TIMEOUT_SECONDS,
    OutgoingRecord,
    build_batch,
    close_client,
)
from bridges.kafka.settings import KafkaSettings
from domain.records.messages import FailureRecord
from domain.topics import Topic

TopicPartitionKey = tuple[Topic, int]
"""A topic, without its prefix, and a partition number."""

_MAX_EXCERPT_BYTES = 1000
_FETCH_WAIT_MS = 50
"""For aiokafka's own fetches, which delay the other requests on their connection."""


class LeaseExpiredError(Exception):
    """A publish was aborted because another worker may already have published newer records."""


class KafkaClient:
    """Creates consumers and producers from `settings`, and publishes. Connects on first use."""

    def __init__(self, settings: KafkaSettings, monitor: HealthMonitor) -> None:
        self.settings = settings
        self.monitor = monitor
        self.partition_count = settings.partitions
        self.batch_sizes = BatchSizes(monitor)
        self.topic_ids: dict[str, str] = {}
        """The id of each topic by its full name, as of the last `describe_topics`."""
        uses_tls = bool(settings.tls or settings.ca_file or settings.cert_file)
        self.connection_options: dict[str, Any] = {
            "bootstrap_servers": settings.url.split(","),
            "client_id": settings.prefix,
            "request_timeout_ms": int(
                max(REQUEST_TIMEOUT_SECONDS, 2 * settings.session_seconds) * 1000
            ),
            "security_protocol": ("SASL_" if settings.username else "")
            + ("SSL" if uses_tls else "PLAINTEXT"),
        }
        if uses_tls:
            self.connection_options["ssl_context"] = create_tls_context(
                settings.ca_file, settings.cert_file, settings.key_file
            )
        if settings.password:
            self.connection_options |= {
                "sasl_mechanism": settings.mechanism,
                "sasl_plain_username": settings.username,
                "sasl_plain_password": settings.password.get_secret_value(),
            }
        self.write_listeners: defaultdict[str, set[Callable[[WrittenBatch], None]]] = defaultdict(
            set
        )
        """Called with each batch that `publish_all` has written to a topic, by its full name."""
        self._producer: BatchProducer | None = None

    @property
    def producer_id(self) -> int | None:
        """The id in the batches that `publish_all` writes. It changes after a failure."""
        return self._producer.producer_id if self._producer else None

    def qualify_name(self, suffix: str) -> str:
        """Return the full name of the topic or group `suffix`, with the site's prefix."""
        return f"{self.settings.prefix}.{suffix}"

    def list_partitions(self, topic: Topic) -> list[TopicPartition]:
        """Return the `partition_count` partitions of `topic`, with its full name."""
        name = self.qualify_name(topic)
        return [TopicPartition(name, index) for index in range(self.partition_count)]

    @asynccontextmanager
    async def open_consumer(self, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
        """Yield a started consumer without auto-commit; `options` override its defaults.

        Raises `KafkaError` if Kafka is unreachable.
        """
        defaults = {
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "isolation_level": "read_committed",
            "fetch_max_wait_ms": _FETCH_WAIT_MS,
            "fetch_max_bytes": 4 << 20,
            "consumer_timeout_ms": 5000,
        }
        consumer = AIOKafkaConsumer(**self.connection_options, **defaults | options)
        enable_idle_timeout(consumer)
        try:
            await consumer.start()
            yield consumer
        finally:
            await close_client(consumer)

    async def start_producer(self, **options: Any) -> AIOKafkaProducer:
        """Return a started idempotent producer with `options`. The caller must close it."""
        producer = AIOKafkaProducer(
            **self.connection_options,
            **options,
            enable_idempotence=True,
        )
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                await producer.start()
        except BaseException:
            await close_client(producer)
            raise
        return producer

    async def publish(
        self, topic: Topic, partition: int, records: Sequence[OutgoingRecord]
    ) -> None:
        """Publish `records` to `partition` of `topic`, with the guarantees of `publish_all`."""
        await self.publish_all({(topic, partition): records})

    async def publish_all(
        self,
        records: Mapping[TopicPartitionKey, Sequence[OutgoingRecord]],
        holds_lease: Callable[[], bool] = lambda: True,
    ) -> dict[TopicPartitionKey, int]:
        """Publish `records` in order, and return once Kafka has acknowledged all of them.

        Failures are retried indefinitely, which can duplicate records. Return the first offset in
        each partition whose records were written as one batch at the first attempt.
        Raises `LeaseExpiredError` if `holds_lease` returns False before an attempt.
        """
        pending = {
            destination: kafka_records
            for destination, kafka_records in records.items()
            if kafka_records
        }

        async def send_pending() -> dict[TopicPartitionKey, int]:
            if not holds_lease():
                raise LeaseExpiredError(
                    "publish aborted: no successful group heartbeat within "
                    f"session_seconds={self.settings.session_seconds}"
                )
            return await self._send_batches(pending) if pending else {}

        try:
            offsets = await send_pending()  # the fast path avoids the retry overhead
        except LeaseExpiredError:
            raise
        except Exception:
            offsets = {}
        while pending:
            await retry_with_backoff(
                self.monitor, "kafka", send_pending, fatal_errors=(LeaseExpiredError,)
            )
        return offsets

    async def _send_batches(
        self, pending: dict[TopicPartitionKey, Sequence[OutgoingRecord]]
    ) -> dict[TopicPartitionKey, int]:
        """Send one batch per partition in one request; remove the sent records from `pending`."""
        timestamp = time.time()
        batches = {
            TopicPartition(self.qualify_name(topic), index): build_batch(
                records, self.batch_sizes.get_max_bytes(topic), timestamp
            )
            for (topic, index), records in pending.items()
        }
        byte_counts = {partition: batch.size() for partition, batch in batches.items()}
        with self.batch_sizes.link_limit.track_request(max(byte_counts.values())):
            results = await self._write_batches(batches)
        offsets, errors, oversized_records = {}, [], []
        for destination, (partition, batch) in zip(list(pending), batches.items(), strict=True):
            result, record_count = results[partition], batch.record_count()
            if not isinstance(result, KafkaError):
                records = pending[destination][:record_count]
                written = WrittenBatch(
                    partition, result, int(timestamp * 1000), byte_counts[partition], records
                )
                for listener in self.write_listeners[partition.topic]:
                    listener(written)
                if record_count == len(pending[destination]):
                    offsets[destination] = result
            elif not isinstance(result, MessageSizeTooLargeError):
                errors.append(result)
                continue
            elif record_count > 1:
                self.batch_sizes.split_rejected_batch(destination[0], batch.size())
                continue
            else:
                oversized_records.append((destination[0], pending[destination][0]))
            pending[destination] = pending[destination][record_count:]
            if not pending[destination]:
                del pending[destination]
        for topic, record in oversized_records:
            self._reject_record(topic, record, pending)
        if errors:
            raise ConnectionError(describe_error(errors[0])) from errors[0]
        self.monitor.mark_up("kafka")
        return offsets

    async def _write_batches(self, batches: Mapping[TopicPartition, Any]) -> WriteResults:
        """Write `batches` with a timeout. An exception replaces the producer's connections."""
        producer = self._producer = self._producer or BatchProducer(self.connection_options)
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                return await producer.write_batches(batches)
        except Exception:
            if self._producer is producer:
                self._producer = None
            await producer.close()
            raise

    def _reject_record(
        self,
        topic: Topic,
        record: OutgoingRecord,
        pending: dict[TopicPartitionKey, Sequence[OutgoingRecord]],
    ) -> None:
        """Add a failure record to `pending` for `record`, which is too large for `topic`."""
        value = record[1] or b""
        message = self.batch_sizes.report_rejected_record(topic, len(value))
        if topic is not Topic.ERRORS:
            excerpt = value[:_MAX_EXCERPT_BYTES].decode(errors="replace")
            failure = FailureRecord("kafka", time.time(), "TooLarge", message, record=excerpt)
            destination = (Topic.ERRORS, 0)
            pending[destination] = [
                *pending.get(destination, ()),
                (b"kafka", msgspec.json.encode(failure), ()),
            ]

    async def close(self) -> None:
        """Stop the shared producer. The next publish starts a new one."""
        producer, self._producer = self._producer, None
        if producer:
            await producer.close()
