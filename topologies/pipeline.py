"""The stages of the pipeline, with the input topic and the table of each.

The worker, the demo, replay and the backtest all construct their stages from these definitions.
This module must not import `faust`, `aiokafka` or `bridges`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from domain.site.snapshot import Site
from domain.topics import Topic
from tables.factories import FactoryTableValue
from tables.notifications import NotificationTableValue
from tables.rooms import RoomTableValue
from tables.sensors import SensorTableValue
from tables.state import Shard, State, TableDefinition
from topologies.factory.stage import FactoryStage
from topologies.ingest.stage import IngestStage
from topologies.notifications.stage import NotificationStage
from topologies.outputs import StageOutputs
from topologies.rule_engine.stage import RuleEngineStage

StageT = TypeVar("StageT")

_ALL_PARTITIONS = Shard()


@dataclass(frozen=True)
class StageDefinition(Generic[StageT]):
    """Binds a stage class to its input topic and its table."""

    name: str
    """The name of the stage's Faust agent, and its label in metrics."""
    input_topic: Topic
    table: TableDefinition
    stage_class: Callable[[State[Any], Shard], StageT]
    before_checkpoint: Callable[[StageT, StageOutputs, int | None], int] | None = None
    """Appends at most the given number of once-per-checkpoint outputs; returns how many remain."""
    before_batch: Callable[[StageT, Site], Iterable[None]] | None = None
    """Does long work that the next batch needs, yielding between steps. Must not change state."""

    def create_stage(
        self, state: State[Any] | None = None, shard: Shard = _ALL_PARTITIONS
    ) -> StageT:
        """Return a stage that keeps its state in `state` (default: empty) and serves `shard`."""
        return self.stage_class(State() if state is None else state, shard)


INGEST = StageDefinition(
    name="ingest",
    input_topic=Topic.UPLINKS,
    table=TableDefinition(
        "sensors",
        SensorTableValue,
        "Per sensor: fingerprints, hourly out-of-range counts, cooldowns, health.",
    ),
    stage_class=IngestStage,
)

RULE_ENGINE = StageDefinition(
    name="rules",
    input_topic=Topic.READINGS,
    table=TableDefinition(
        "rooms", RoomTableValue, "Per room: latest values, history, cooldowns, open alarms."
    ),
    stage_class=RuleEngineStage,
    before_checkpoint=RuleEngineStage.append_room_statuses,
    before_batch=RuleEngineStage.rebuild_changed_rooms,
)

FACTORY = StageDefinition(
    name="factory",
    input_topic=Topic.FACTORY,
    table=TableDefinition(
        "factories",
        FactoryTableValue,
        "Per factory: latest states, risk level, open graph buckets.",
    ),
    stage_class=FactoryStage,
)

NOTIFICATIONS = StageDefinition(
    name="notifications",
    input_topic=Topic.NOTIFICATION_EVENTS,
    table=TableDefinition(
        "notifications",
        NotificationTableValue,
        "Per alarm: who has been notified, and when. Per receiver: failures.",
    ),
    stage_class=NotificationStage,
)

STAGES: tuple[StageDefinition[Any], ...] = (INGEST, RULE_ENGINE, FACTORY, NOTIFICATIONS)
