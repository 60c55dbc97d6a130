"""A Faust app whose consumer, commits and table recovery are replaced by the checkpoint.

Faust 0.15.3 commits offsets before Kafka has their outputs and changelog records, acknowledges
events whose agent raised, and drops queued events during recovery. Its overhead per event is also
about ten times a stage's work. Faust's worker, topics, agents, streams and assignor remain in use.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, cast

import faust
from faust.app.base import BootStrategy
from faust.types import TP, AgentT, AppT, Message, ServiceT

from bridges.common.tasks import cancel_tasks
from bridges.kafka.client import KafkaClient
from domain.site.snapshot import Site
from tables.changelog import StageTable, declare_table
from topologies.pipeline import StageDefinition
from topologies.runtime.batch import StageBatch
from topologies.runtime.delivery.ticks import TickingCheckpointConsumer
from topologies.runtime.faust_adapter import ConsumerlessApp
from topologies.runtime.partition import DeclaredStage

_FINAL_CHECKPOINT_TIMEOUT_SECONDS = 8

AgentDecorator = Callable[[Callable[..., Any]], AgentT[Any]]
"""The result of `app.agent(topic, name=...)`."""


class _BatchSchema(faust.Schema):  # type: ignore[type-arg]
    def loads_value(self, app: AppT, message: Message, **options: Any) -> Any:
        return message.value


class _AgentsOnlyBootStrategy(BootStrategy):
    def server(self) -> Iterable[ServiceT]:
        """Start only the agents. Faust's web server would expose table values to anyone."""
        return [self.app.agents]


class CheckpointedApp(ConsumerlessApp):
    """Delivers `StageBatch` events to its agents, and checkpoints their tables through `kafka`."""

    BootStrategy = _AgentsOnlyBootStrategy

    def __init__(self, kafka: KafkaClient, **options: Any) -> None:
        super().__init__(
            kafka.settings.prefix,
            broker=[f"kafka://{server}" for server in kafka.settings.url.split(",")],
            Table=StageTable,
            table_standby_replicas=0,
            web_enabled=False,
            **options,
        )
        self.kafka = kafka
        self._stages: list[DeclaredStage] = []

    def declare_stage(self, definition: StageDefinition[Any]) -> AgentDecorator:
        """Declare the table and input topic of `definition`; return the decorator for its agent."""
        self._stages.append(DeclaredStage(definition, declare_table(self, definition.table)))
        topic_name = self.kafka.qualify_name(definition.input_topic)
        topic = self.topic(topic_name, schema=_BatchSchema(), acks=False)
        return self.agent(topic, name=definition.name)

    async def run_agents(self, get_site: Callable[[], Site]) -> None:
        """Deliver batches to the agents until cancelled, then write a final checkpoint.

        `get_site` returns the current snapshot, which batches carry and `before_batch` receives.
        """
        await self.agents.wait_until_agents_started()
        topics = [self.kafka.qualify_name(stage.definition.input_topic) for stage in self._stages]
        await self.topics.on_partitions_assigned(
            {
                TP(topic, partition)
                for topic in topics
                for partition in range(self.kafka.partition_count)
            }
        )
        self.flow_control.resume()
        checkpoint = TickingCheckpointConsumer(
            self.kafka, self._stages, get_site, self._deliver_batch, self.assignor
        )
        consumer_task = asyncio.create_task(checkpoint.run())
        try:
            await asyncio.shield(consumer_task)
        finally:
            with suppress(Exception):
                await asyncio.wait_for(
                    checkpoint.pause_and_checkpoint(), _FINAL_CHECKPOINT_TIMEOUT_SECONDS
                )
            await cancel_tasks(consumer_task)

    async def _deliver_batch(self, batch: StageBatch[Any], offset: int) -> None:
        message = Message(
            batch.topic_partition.topic,
            batch.topic_partition.partition,
            offset,
            timestamp=0,
            timestamp_type=0,
            headers=None,
            key=None,
            value=cast(bytes, batch),
            checksum=None,
            serialized_key_size=0,
            serialized_value_size=0,
            generation_id=self.consumer_generation_id,
        )
        await self.topics.on_message(message)

    async def on_start(self) -> None:
        self.finalize()

    async def on_stop(self) -> None:
        """Do nothing; Faust stops its consumer and flushes its producer here."""
