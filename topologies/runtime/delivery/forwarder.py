"""Forwards the `alarms` topic to the notification stage.

Programs of users read `alarms`, so it cannot carry the stage's ticks and other events.
"""

import asyncio
import time
from collections.abc import Sequence

import msgspec
from aiokafka import TopicPartition
from msgspec.structs import replace

from bridges.common.monitor import describe_error
from bridges.kafka.client import KafkaClient
from bridges.kafka.producing import REQUEST_TIMEOUT_SECONDS
from bridges.kafka.reader import KafkaRecord
from domain.records.alarms import AlarmRecord
from domain.records.notifications import AlarmEvent, RecipientAnnouncement, RecipientRegistration
from domain.topics import Topic
from topologies.runtime.delivery.assignment import IDLE_POLL_SECONDS, AssignmentConsumer
from topologies.runtime.delivery.events import publish_events

FORWARDER_GROUP = "sink-notification-input"

_BATCH_RECORDS = 1000
_ANNOUNCEMENT_INTERVAL_SECONDS = 3600
_decode_alarm = msgspec.json.Decoder(AlarmRecord).decode


class AlarmForwarder(AssignmentConsumer):
    """Announces `recipients`, then forwards alarm records.

    Without committed offsets it starts at the oldest record; the stage drops those it has seen.
    """

    def __init__(self, kafka: KafkaClient, recipients: Sequence[RecipientRegistration]) -> None:
        super().__init__(kafka, FORWARDER_GROUP, Topic.ALARMS)
        self._recipients = recipients
        self._created_at = time.time()
        self._announced_at: float | None = None

    async def process_assignment(self, partitions: set[TopicPartition]) -> None:
        positions = {it: await self.fetch_resume_offset(it) for it in partitions}
        self.reader.assign(positions)
        while True:
            await self._announce_recipients()
            fetched = await self.reader.read_records(_BATCH_RECORDS, IDLE_POLL_SECONDS)
            events, now = [], time.time()
            for partition, record_range in fetched.items():
                if record_range.start_offset != positions[partition]:
                    await self.report_offset_gap(
                        partition, positions[partition], record_range.start_offset
                    )
                positions[partition] = record_range.end_offset
                events += [self._build_event(it, partition, now) for it in record_range.records]
            if fetched:
                await self.wait_for_valid_session(lambda: True)
                await publish_events(self.kafka, filter(None, events))
                await self.commit_offsets({it: positions[it] for it in fetched})
            self.report_lag()

    def _build_event(
        self, kafka_record: KafkaRecord, partition: TopicPartition, now: float
    ) -> AlarmEvent | None:
        try:
            alarm = _decode_alarm(kafka_record.value)
        except (ValueError, TypeError, RecursionError) as error:
            # The alarm history reads the same record and publishes it to the errors topic.
            self.kafka.monitor.discards.labels(self.name, "unreadable_record").inc()
            self.kafka.monitor.log_warning(
                self.name, "%s skipped a record: %s", self.name, describe_error(error)
            )
            return None
        published_at = kafka_record.timestamp / 1000
        return AlarmEvent(now, alarm, partition.partition, kafka_record.offset, published_at)

    async def _announce_recipients(self) -> None:
        """Publish an announcement if one is due.

        The first has the worker's start time, so that no alarm of this run counts as history.
        """
        now = time.time()
        if self._announced_at and abs(now - self._announced_at) < _ANNOUNCEMENT_INTERVAL_SECONDS:
            return
        recipients = await asyncio.gather(*map(self._add_delivered_offsets, self._recipients))
        announced_at = now if self._announced_at else self._created_at
        end_offsets = await self.consumer.end_offsets(self.kafka.list_partitions(Topic.ALARMS))
        offsets_by_index = {it.partition: offset for it, offset in end_offsets.items()}
        announcement = RecipientAnnouncement(announced_at, recipients, offsets_by_index)
        await publish_events(self.kafka, [announcement])
        self._announced_at = now

    async def _add_delivered_offsets(
        self, recipient: RecipientRegistration
    ) -> RecipientRegistration:
        """Add the offsets that the recipient's own consumer group has committed in `alarms`."""
        kafka, offsets = self.kafka, dict(recipient.delivered_offsets)
        async with (
            asyncio.timeout(2 * REQUEST_TIMEOUT_SECONDS),
            kafka.open_consumer(group_id=kafka.qualify_name(f"sink-{recipient.name}")) as consumer,
        ):
            for partition in kafka.list_partitions(Topic.ALARMS):
                if (offset := await consumer.committed(partition)) is not None:
                    offsets[partition.partition] = offset
        return replace(recipient, delivered_offsets=offsets)
