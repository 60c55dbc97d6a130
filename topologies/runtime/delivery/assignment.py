"""A consumer group member that restarts its work at each rebalance."""

import asyncio
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress

from aiokafka import TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError

from bridges.common.tasks import run_until_first_completes
from bridges.kafka.client import KafkaClient
from bridges.kafka.group import GroupConsumer
from domain.topics import Topic

IDLE_POLL_SECONDS = 60


class AssignmentConsumer(GroupConsumer):
    """Runs `process_assignment` for each assignment of `topic` in the group `name`."""

    def __init__(self, kafka: KafkaClient, name: str, topic: Topic) -> None:
        super().__init__(kafka, name, [kafka.qualify_name(topic)])
        self._revoked = asyncio.Event()

    @abstractmethod
    async def process_assignment(self, partitions: set[TopicPartition]) -> None:
        """Work on `partitions` until cancelled by a rebalance."""

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await super().on_partitions_revoked(revoked)
        self._revoked.set()

    async def consume_records(self) -> None:
        while True:
            await self.assigned.wait()
            self._revoked.clear()
            await run_until_first_completes(
                self._revoked.wait(), self.process_assignment(self.consumer.assignment())
            )

    async def commit_offsets(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Commit `offsets`. Losing a race with a rebalance only repeats some records."""
        with suppress(CommitFailedError, IllegalStateError):
            await super().commit_offsets(offsets)
