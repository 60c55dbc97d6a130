"""Buffer one broker's MQTT messages until they are written to Kafka."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from bridges.common.polling import wait_until
from bridges.kafka.client import KafkaClient, LeaseExpiredError, TopicPartitionKey
from bridges.kafka.producing import OutgoingRecord
from bridges.kafka.raw_records import encode_dead_letter, encode_raw_record
from bridges.mqtt.connection import MqttConnection
from bridges.mqtt.paho_adapter import ReceivedMessage
from domain.factory_keys import get_factory_id
from domain.records.messages import MAX_CLOCK_REGRESSION_SECONDS, ClockTick, DeadLetter, MqttMessage
from domain.site.snapshot import Site
from domain.topic_filters import compile_filters
from domain.topics import Topic, get_partition

_OVERHEAD_BYTES = 300  # Per message, so that empty payloads also fill the buffer.
_TRUNCATED_PAYLOAD_BYTES = 4096


class MessageBuffer:
    """A buffer bounded by `capacity_bytes`. Messages are acknowledged only after Kafka has them.

    Ingest detects duplicates only among the last `repeat_memory` uplinks of a source. The buffer
    therefore accepts at most that many messages, counted from the oldest one that the broker would
    redeliver.
    """

    def __init__(
        self, source: int, kafka: KafkaClient, get_site: Callable[[], Site], capacity_bytes: int
    ) -> None:
        self.component = f"broker:{source}"
        self.partition = get_partition(source, kafka.partition_count)
        self.flush_requested = asyncio.Event()
        """Set when the scheduler should flush."""
        self.has_backlog = False
        """Whether incoming messages were queued at the broker."""
        self._source = source
        self._kafka = kafka
        self._get_site = get_site
        self._capacity_bytes = capacity_bytes
        self._filter_pattern = compile_filters(())
        self._connection: MqttConnection | None = None
        self._messages: list[MqttMessage] = []
        self._qos0_messages: list[MqttMessage] = []
        """The subset of `_messages` received at QoS 0, which the broker never redelivers."""
        self._has_warned_of_qos0 = False
        self._dead_letters: list[DeadLetter] = []
        self._unacknowledged_ids: list[int] = []
        self._redeliverable_count = 0
        self._buffered_bytes = 0
        self._last_timestamp = 0.0
        self._flushed = asyncio.Event()
        self._closing_connection: MqttConnection | None = None
        self._forwarded_counter = kafka.monitor.records.labels(self.component)

    @property
    def is_full(self) -> bool:
        return self._buffered_bytes >= self._capacity_bytes

    @property
    def is_empty(self) -> bool:
        return not self._buffered_bytes

    @property
    def unacknowledged_count(self) -> int:
        return len(self._unacknowledged_ids)

    def set_filters(self, filters: Iterable[str]) -> None:
        self._filter_pattern = compile_filters(filters)

    def attach_connection(self, connection: MqttConnection) -> None:
        """Switch to `connection`, and drop the previous connection's pending acknowledgements.

        The broker redelivers those messages.
        """
        if connection is not self._connection:
            self._connection = connection
            self._unacknowledged_ids, self._redeliverable_count = [], 0
            self.has_backlog |= connection.session_present

    def add_messages(self, connection: MqttConnection, incoming: list[ReceivedMessage]) -> None:
        """Move items of `incoming` into the buffer, and pause `connection` at a limit."""
        self.attach_connection(connection)
        now = time.time()
        # Arrival times never decrease, unless the last one came from a clock that was far ahead.
        if 0 < self._last_timestamp - now <= MAX_CLOCK_REGRESSION_SECONDS:
            now = self._last_timestamp
        self._last_timestamp = now
        uplink_settings = self._get_site().settings.uplinks
        max_message_bytes = uplink_settings.max_message_bytes
        free_count = max(0, uplink_settings.repeat_memory - self._redeliverable_count)
        accepted_messages = incoming[:free_count]
        del incoming[: len(accepted_messages)]
        # A filter removed while no worker ran stays in the session, and MQTT cannot list filters.
        matches_filter = self._filter_pattern.fullmatch if connection.session_present else None
        for received in accepted_messages:
            if received.qos:
                self._unacknowledged_ids.append(received.message_id)
            topic = received.topic
            if matches_filter and not matches_filter(topic):
                self._report_unmatched_topic(topic)
                continue
            message = MqttMessage(
                topic,
                received.payload,
                now,
                self._source,
                0,
                received.retained,
                received.redelivered,
            )
            if len(received.payload) > max_message_bytes:
                message.payload = message.payload[:_TRUNCATED_PAYLOAD_BYTES]
                detail = f"{len(received.payload)} bytes; the limit is {max_message_bytes}"
                self._dead_letters.append(DeadLetter(message, "too_large", detail))
            else:
                self._messages.append(message)
                if not received.qos:
                    self._qos0_messages.append(message)
            self._buffered_bytes += len(message.payload) + len(topic) + _OVERHEAD_BYTES
        if self._unacknowledged_ids or self._redeliverable_count:
            self._redeliverable_count += len(accepted_messages)
        if incoming or self.is_full:
            connection.pause_reading()
        self.flush_requested.set()

    async def flush(self, holds_lease: Callable[[], bool]) -> None:
        """Write the buffered messages to Kafka, then acknowledge them to the broker.

        Wait while `holds_lease` returns False. Must not be called concurrently.
        """
        connection = self._connection
        flushed_bytes, redeliverable_count = self._buffered_bytes, self._redeliverable_count
        messages, dead_letters = self._messages, self._dead_letters
        message_ids = self._unacknowledged_ids
        self._messages, self._dead_letters, self._unacknowledged_ids = [], [], []
        qos0_messages, self._qos0_messages = self._qos0_messages, []
        if qos0_messages:
            self._report_qos0_messages(qos0_messages)
        while True:
            if not holds_lease():
                self.has_backlog = True
                await wait_until(holds_lease)
                # Another worker may have forwarded these, beyond ingest's deduplication window.
                if connection and connection.disconnect_reason.done():
                    messages, dead_letters = qos0_messages, []
                    if connection is self._connection:
                        self._messages = self._qos0_messages[:]
            with suppress(LeaseExpiredError):
                await self._kafka.publish_all(
                    self._route_messages(messages, dead_letters), holds_lease
                )
                break
        self._forwarded_counter.inc(len(messages))
        self._buffered_bytes -= flushed_bytes
        self._flushed.set()
        if connection and connection is self._connection:
            connection.acknowledge_messages(message_ids)
            self._redeliverable_count = (
                self._redeliverable_count - redeliverable_count if self._unacknowledged_ids else 0
            )
        if (
            self._connection
            and self._connection is not self._closing_connection
            and not self.is_full
        ):
            self._connection.resume_reading()

    async def stop_reading_and_flush(self) -> None:
        """Stop reading from the current connection, and return once the buffer is empty."""
        self._closing_connection = self._connection
        if self._connection:
            self._connection.pause_reading()
        while self._buffered_bytes:
            self._flushed.clear()
            await self._flushed.wait()

    async def publish_source_tick(self, tick_at: float, *, connected: bool) -> None:
        """Publish this source's tick for `tick_at`; `connected` is the broker's reachability."""
        self._last_timestamp = max(self._last_timestamp, tick_at)
        await publish_tick(
            self._kafka, ClockTick(tick_at, self._source, connected), [self.partition]
        )

    def count_unforwarded(self) -> None:
        """Count the buffered messages as `not_forwarded`. The broker redelivers those at QoS 1."""
        if self._messages:
            self._count_discard("not_forwarded", len(self._messages))

    def _route_messages(
        self, messages: list[MqttMessage], dead_letters: list[DeadLetter]
    ) -> dict[TopicPartitionKey, list[OutgoingRecord]]:
        site, partition_count = self._get_site(), self._kafka.partition_count
        uplinks_destination = (Topic.UPLINKS, self.partition)
        batches: dict[TopicPartitionKey, list[OutgoingRecord]] = defaultdict(list)
        for message in messages:
            message.backlog = self.has_backlog
            factory_id = get_factory_id(message.topic, site)
            destination = (
                uplinks_destination
                if factory_id is None
                else (Topic.FACTORY, get_partition(factory_id, partition_count))
            )
            batches[destination].append(encode_raw_record(message))
        for dead_letter in dead_letters:
            batches[Topic.DEAD_LETTERS, self.partition].append(encode_dead_letter(dead_letter))
            self._count_discard(dead_letter.reason)
            self._kafka.monitor.log_warning(
                f"{self.component} size",
                "%s sent an oversized message on topic %.200r: %s",
                *(self.component, dead_letter.message.topic, dead_letter.detail),
            )
        return batches

    def _report_qos0_messages(self, messages: list[MqttMessage]) -> None:
        """Count `messages` and warn once. A broker can grant QoS 1 and still deliver at QoS 0."""
        self._kafka.monitor.qos0_messages.labels(self._source).inc(len(messages))
        if not self._has_warned_of_qos0:
            self._has_warned_of_qos0 = True
            self._kafka.monitor.log_warning(
                f"{self.component} qos",
                "%s delivers topic %.200r at QoS 0, so messages that arrive while no worker is "
                "connected may be lost; publish at QoS 1 if the network server allows it",
                *(self.component, messages[0].topic),
            )

    def _report_unmatched_topic(self, topic: str) -> None:
        self._count_discard("dropped_filter")
        self._kafka.monitor.log_warning(
            f"{self.component} filter",
            "%s sent topic %.200r, which matches none of its topic filters; discarded",
            *(self.component, topic),
        )

    def _count_discard(self, reason: str, count: int = 1) -> None:
        self._kafka.monitor.discards.labels(self.component, reason).inc(count)


async def publish_tick(
    kafka: KafkaClient, tick: ClockTick, uplink_partitions: Iterable[int]
) -> None:
    """Publish `tick` to `uplink_partitions` of the uplinks topic and to every factory partition."""
    destinations = [(Topic.UPLINKS, partition) for partition in uplink_partitions]
    destinations += [(Topic.FACTORY, partition) for partition in range(kafka.partition_count)]
    await kafka.publish_all(
        {destination: [encode_raw_record(tick)] for destination in destinations}
    )
