"""The lease that assigns each MQTT broker to one worker."""

import asyncio

from aiokafka import TopicPartition

from bridges.kafka.client import KafkaClient
from bridges.kafka.group import GroupConsumer
from domain.topics import Topic


class PartitionLease(GroupConsumer):
    """Distributes the partitions of the uplinks topic among workers, without reading them.

    The lease is Kafka group membership, so it does not depend on the control store. Start `run()`
    as a task. `held_partitions` does not change during a rebalance or an outage, so subscribers
    can stay connected; they may publish or reconnect only while `is_session_valid` is True.
    """

    def __init__(self, kafka: KafkaClient) -> None:
        super().__init__(kafka, "bridge", [kafka.qualify_name(Topic.UPLINKS)])
        self.held_partitions: frozenset[int] = frozenset()

    async def consume_records(self) -> None:
        await asyncio.Future()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        await super().on_partitions_assigned(assigned)
        self.held_partitions = frozenset(partition.partition for partition in assigned)
