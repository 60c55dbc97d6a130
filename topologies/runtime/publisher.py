"""Encode stage outputs and publish them to their topics."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import msgspec
from aiokafka import TopicPartition

from bridges.kafka.client import KafkaClient, TopicPartitionKey
from bridges.kafka.producing import OutgoingRecord
from bridges.kafka.raw_records import encode_dead_letter, encode_raw_record
from domain.records.messages import SITE_CLOCK, ClockTick
from domain.records.readings import ReadingsRecord, ReferenceReadings
from domain.topics import Topic, get_partition
from topologies.outputs import StageOutputs

_encode_json = msgspec.json.Encoder().encode


class OutputPublisher:
    """Collects the outputs of one round of batches, by topic and partition.

    Readings go to their room's partition. Every other record keeps the partition number of its
    input, which preserves the order per sensor, room and factory.
    """

    def __init__(self, kafka: KafkaClient) -> None:
        self._kafka = kafka
        self.kafka_records: defaultdict[TopicPartitionKey, list[OutgoingRecord]] = defaultdict(list)
        self._readings: defaultdict[int, list[ReadingsRecord]] = defaultdict(list)

    def add_outputs(
        self, outputs: StageOutputs, stage_name: str, topic_partition: TopicPartition
    ) -> None:
        """Encode and clear `outputs`, which stage `stage_name` produced from `topic_partition`."""
        input_partition = topic_partition.partition
        if outputs.readings:
            self._add_readings(outputs, input_partition)
        if outputs.room_messages:
            self.kafka_records[Topic.ROOMS, input_partition] += [
                (b"%d" % room_message.room_id, _encode_json(room_message), ())
                for room_message in outputs.room_messages
            ]
        for status in outputs.room_statuses:
            self._add_record(Topic.ROOM_STATUS, input_partition, status.room_id, status)
        for room_id in outputs.removed_room_ids:
            tombstone = b"%d" % room_id, None, ()
            self.kafka_records[Topic.ROOM_STATUS, input_partition].append(tombstone)
        for event in outputs.factory_events:
            self._add_record(Topic.FACTORY_STATES, input_partition, event.factory_id, event)
        for anomaly in outputs.anomalies:
            self._add_record(Topic.ANOMALIES, input_partition, anomaly.dev_eui, anomaly)
        for alert in outputs.alerts:
            self._add_record(Topic.ALERTS, input_partition, alert.event_id, alert)
        for alarm in outputs.alarms:
            self._add_record(Topic.ALARMS, input_partition, alarm.id, alarm)
        for notification in outputs.notifications:
            self._add_record(
                Topic.NOTIFICATIONS, input_partition, notification.receiver, notification
            )
        for failure in outputs.failures:
            self._add_record(Topic.ERRORS, input_partition, failure.component, failure)
        for dead_letter in outputs.dead_letters:
            origin = f"{topic_partition.topic}/{input_partition}/{dead_letter.message.offset}"
            self.kafka_records[Topic.DEAD_LETTERS, input_partition].append(
                encode_dead_letter(dead_letter, origin)
            )
        for partition, notice in outputs.uplink_notices:
            self.kafka_records[Topic.UPLINKS, partition].append(encode_raw_record(notice))
        self._update_metrics(outputs, stage_name)
        outputs.clear()

    def _add_record(self, topic: Topic, partition: int, key: int | str, value: object) -> None:
        self.kafka_records[topic, partition].append((str(key).encode(), _encode_json(value), ()))

    def _add_readings(self, outputs: StageOutputs, input_partition: int) -> None:
        partition_count, readings = self._kafka.partition_count, self._readings
        encoded = [
            self.kafka_records[Topic.READINGS, partition] for partition in range(partition_count)
        ]
        for record in outputs.readings:
            if isinstance(record, (ClockTick, ReferenceReadings)):
                # A building's rooms may be in any partition; each already has a site clock tick.
                is_site_tick = isinstance(record, ClockTick) and record.source == SITE_CLOCK
                for partition in [input_partition] if is_site_tick else range(partition_count):
                    readings[partition].append(record)
                    encoded[partition].append((None, _encode_json(record), ()))
                continue
            room_id = record.room_id
            if room_id is None:
                partition, key = input_partition, None
            else:
                partition, key = get_partition(room_id, partition_count), b"%d" % room_id
            readings[partition].append(record)
            encoded[partition].append((key, _encode_json(record), ()))

    def _update_metrics(self, outputs: StageOutputs, stage_name: str) -> None:
        monitor = self._kafka.monitor
        if outputs.ignored_reasons or outputs.discard_counts:
            for reason, count in (
                Counter(outputs.ignored_reasons) + outputs.discard_counts
            ).items():
                monitor.discards.labels(stage_name, reason).inc(count)
        for source_id, count in outputs.lost_frame_counts.items():
            monitor.lost_frames.labels(source_id).inc(count)
        for alert in outputs.alerts:
            monitor.alerts.labels(alert.alert_type).inc()
        for dead_letter in outputs.dead_letters:
            monitor.discards.labels(stage_name, dead_letter.reason).inc()
            monitor.log_warning(
                f"dead letter {dead_letter.reason}",
                "rejected a message on %r (%s): %s; see `sitewatch dead-letters`",
                *(dead_letter.message.topic, dead_letter.reason, dead_letter.detail),
            )
        for failure in outputs.failures:
            if failure.flow_id:
                monitor.flow_failures.labels(failure.flow_id).inc()
            monitor.log_warning(
                f"failure {failure.component}",
                "%s failed with %s: %s",
                *(failure.flow_name or failure.component, failure.exception_type, failure.message),
            )

    async def publish(
        self, holds_lease: Callable[[], bool]
    ) -> dict[tuple[TopicPartition, int], list[Any]]:
        """Publish all records, and return once Kafka has acknowledged them.

        Return the readings that were written contiguously, by partition and first offset.
        Raises `LeaseExpiredError` if `holds_lease` returns False before an attempt.
        """
        offsets = await self._kafka.publish_all(self.kafka_records, holds_lease)
        return {
            (TopicPartition(self._kafka.qualify_name(topic), partition), offset): self._readings[
                partition
            ]
            for (topic, partition), offset in offsets.items()
            if topic is Topic.READINGS
        }
