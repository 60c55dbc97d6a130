"""The Kafka topics of one benchmark run: creation, production and offset queries."""

import asyncio
import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import Any

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from benchmarks.support.job import PARTITION_COUNT
from benchmarks.support.traffic import TrafficRecords
from bridges.common.monitor import HealthMonitor
from bridges.kafka.admin import create_missing_topics
from bridges.kafka.client import KafkaClient
from bridges.kafka.raw_records import encode_raw_record
from bridges.kafka.settings import KafkaSettings
from domain.records.messages import ClockTick, MqttMessage
from domain.topics import Topic, get_partition

_REQUEST_TIMEOUT_SECONDS = 60


class BenchmarkTopics:
    def __init__(self, url: str) -> None:
        self.url = url
        self.prefix = f"bench-{uuid.uuid4().hex[:8]}"
        self._config: dict[str, Any] = {"bootstrap.servers": url, "log_level": 3}
        asyncio.run(
            create_missing_topics(
                KafkaClient(KafkaSettings(url=url, prefix=self.prefix), HealthMonitor())
            )
        )
        self._admin = AdminClient(self._config)
        self._producer = Producer(
            self._config
            | {"compression.type": "lz4", "enable.idempotence": True, "linger.ms": 1}
            | {"queue.buffering.max.messages": 0, "socket.nagle.disable": True}
        )

    def close(self) -> None:
        names = [name for name in self._admin.list_topics().topics if self.prefix in name]
        for deletion in self._admin.delete_topics(names).values():
            deletion.result()

    def send_record(self, record: MqttMessage | ClockTick) -> None:
        """Produce `record` to the uplinks topic, encoded as the MQTT bridge encodes it."""
        key, value, headers = encode_raw_record(record)
        topic, partition = (
            f"{self.prefix}.{Topic.UPLINKS}",
            get_partition(record.source, PARTITION_COUNT),
        )
        self._producer.produce(topic, value, key, partition, headers=list(headers))

    def send_traffic(self, traffic: TrafficRecords) -> None:
        for record in traffic:
            self.send_record(record)
        if self._producer.flush(_REQUEST_TIMEOUT_SECONDS):
            raise TimeoutError(f"producer flush timed out after {_REQUEST_TIMEOUT_SECONDS} s")

    def _fetch_end_offsets(self, topics: Collection[str]) -> dict[tuple[str, int], int]:
        request = {
            TopicPartition(f"{self.prefix}.{topic}", partition): OffsetSpec.latest()
            for topic in topics
            for partition in range(PARTITION_COUNT)
        }
        futures = self._admin.list_offsets(request)
        return {
            (entry.topic, entry.partition): end.result().offset for entry, end in futures.items()
        }

    def count_records(self, topic: Topic) -> int:
        return sum(self._fetch_end_offsets([topic]).values())

    def is_committed(self, group: str, *topics: Topic) -> bool:
        """Return True if `group` has committed the end offsets of `topics`."""
        request = [ConsumerGroupTopicPartitions(f"{self.prefix}.{group}")]
        (future,) = self._admin.list_consumer_group_offsets(request).values()
        committed_offsets = {
            (entry.topic, entry.partition): entry.offset
            for entry in future.result().topic_partitions
        }
        return all(
            committed_offsets.get(partition, 0) >= end
            for partition, end in self._fetch_end_offsets(topics).items()
        )

    @contextmanager
    def open_consumer(self, topic: Topic) -> Iterator[Consumer]:
        options = {"group.id": "unused", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        with closing(Consumer(self._config | options)) as consumer:
            name = f"{self.prefix}.{topic}"
            consumer.assign(
                [TopicPartition(name, partition, 0) for partition in range(PARTITION_COUNT)]
            )
            yield consumer

    def read_records(self, topic: Topic) -> Iterator[tuple[Any, Any]]:
        """Yield the key and value of every record."""
        with self.open_consumer(topic) as consumer:
            for _ in range(self.count_records(topic)):
                record = consumer.poll(_REQUEST_TIMEOUT_SECONDS)
                if record is None or record.error():
                    raise ConnectionError(f"could not read {topic}")
                yield record.key(), record.value()
