"""The job on Bytewax: one worker, batch operators, and snapshots in a local recovery store.

Readings reach the rule engine in memory. SIGUSR1 ends the input, which takes a last snapshot.
"""

import asyncio
import os
import signal
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.testing import run_main

from app.settings import load_settings
from app.worker.interpreter import tune_interpreter
from benchmarks.support import job
from domain.topics import Topic
from topologies.outputs import StageOutputs

_EPOCH_INTERVAL = timedelta(seconds=job.CHECKPOINT_SECONDS)
_BATCH_RECORDS = 8000

settings = load_settings()
stores = job.StoreWriters(settings)
run_coroutine = asyncio.new_event_loop().run_until_complete
topic_names = {topic: f"{settings.kafka.prefix}.{topic}" for topic in Topic}
sources: list[Any] = []


class StoppableKafkaSource(KafkaSource):
    def build_part(self, *args: Any) -> Any:
        sources.append(super().build_part(*args))
        return sources[-1]


def end_input(*_: object) -> None:
    for source in sources:
        source._eof = True


class StageLogic(op.StatefulBatchLogic):
    """A partition of a stage. It consumes `(partition, records)` and emits `StageOutputs`."""

    def __init__(
        self, partition_class: type[job.StagePartition], snapshot: dict[str, bytes] | None
    ) -> None:
        self._partition_class = partition_class
        self._snapshot = snapshot or {}
        self._stage_partition: Any = None
        self._report_at: datetime | None = None

    def on_batch(self, values: list[tuple[int, list[Any]]]) -> tuple[list[StageOutputs], bool]:
        self._stage_partition = self._stage_partition or self._partition_class(
            stores.site, values[0][0], self._snapshot
        )
        self._report_at = self._report_at or datetime.now(UTC) + _EPOCH_INTERVAL
        outputs = StageOutputs()
        for _, records in values:
            self._stage_partition.process_batch(records, outputs)
        return [outputs], self.RETAIN

    def notify_at(self) -> datetime | None:
        return self._report_at

    def on_notify(self) -> tuple[list[StageOutputs], bool]:
        outputs, self._report_at = StageOutputs(), None
        if self._stage_partition:
            self._stage_partition.flush_outputs(outputs)
        return [outputs], self.RETAIN

    on_eof = on_notify

    def snapshot(self) -> dict[str, bytes]:
        for key, value in self._stage_partition.drain_changes() if self._stage_partition else ():
            if value is None:
                self._snapshot.pop(key, None)
            else:
                self._snapshot[key] = value
        return dict(self._snapshot)


def group_by_partition_key(pairs: Any) -> list[tuple[str, tuple[int, list[Any]]]]:
    """One item per partition, so that Bytewax routes batches and not single records."""
    return [(str(group[0]), group) for group in job.group_by_partition(pairs)]


def encode_sink_messages(item: tuple[str, StageOutputs]) -> list[KafkaSinkMessage]:
    return [
        KafkaSinkMessage(key, value, topic_names[topic], list(headers))
        for topic, key, value, headers in job.encode_outputs(item[1])
    ]


class StoreSink(DynamicSink, StatelessSinkPartition):
    def build(self, *_: object) -> "StoreSink":
        run_coroutine(stores.influxdb.connect())
        tune_interpreter()
        print("ready", flush=True)
        return self

    def write_batch(self, items: list[tuple[str, StageOutputs]]) -> None:
        for _, outputs in items:
            stores.buffer_outputs(outputs)
        run_coroutine(stores.flush())


flow, brokers = Dataflow("sitewatch"), [settings.kafka.url]
consumer_config = {"fetch.queue.backoff.ms": "10"}
producer_config = {
    "compression.type": "lz4",
    "linger.ms": os.environ["LINGER_MS"],
    "enable.idempotence": "true",
}
source = StoppableKafkaSource(
    brokers, [topic_names[Topic.UPLINKS]], add_config=consumer_config, batch_size=_BATCH_RECORDS
)
uplinks = op.flat_map_batch(
    "by_building",
    op.input("uplinks", flow, source),
    lambda messages: group_by_partition_key(
        (message.partition, job.InputRecord(message.value, message.headers, message.offset))
        for message in messages
    ),
)
ingested = op.stateful_batch("ingest", uplinks, partial(StageLogic, job.IngestPartition))
readings = op.flat_map(
    "by_room", ingested, lambda item: group_by_partition_key(job.partition_readings(item[1]))
)
evaluated = op.stateful_batch("rooms", readings, partial(StageLogic, job.RuleEnginePartition))
merged_outputs = op.merge("outputs", ingested, evaluated)
op.output(
    "kafka",
    op.flat_map("encode", merged_outputs, encode_sink_messages),
    KafkaSink(brokers, None, producer_config),
)
op.output("stores", merged_outputs, StoreSink())

recovery_directory = Path("recovery")
if not recovery_directory.exists():
    recovery_directory.mkdir()
    init_db_dir(recovery_directory, 1)
signal.signal(signal.SIGUSR1, end_input)
run_main(flow, epoch_interval=_EPOCH_INTERVAL, recovery_config=RecoveryConfig(recovery_directory))
print("saved", flush=True)
signal.pause()
