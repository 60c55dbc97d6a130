"""The job on Quix Streams: RocksDB state with changelogs, and a topic where the key changes.

Quix's `State` serialises at every `get` and `set`. So each partition's stage stays in memory, and
its changed keys are set from a sink's `flush`, which a checkpoint calls before it saves state.
With QUIX_SAVES=message they are set after every message, as Quix's documentation does it.
"""

import asyncio
import os
from typing import Any

import msgspec
from quixstreams import Application, State, message_context
from quixstreams.models import Serializer
from quixstreams.sinks import BaseSink

from app.settings import load_settings
from app.worker.interpreter import tune_interpreter
from benchmarks.support import job
from domain.records.readings import decode_readings_record
from domain.topics import Topic
from topologies.outputs import StageOutputs

_KEY_INDEX = "@keys"  # a State cannot list its keys
_SAVES_EACH_MESSAGE = os.environ.get("QUIX_SAVES") == "message"

settings = load_settings()
stores = job.StoreWriters(settings)
run_coroutine = asyncio.new_event_loop().run_until_complete
app = Application(
    settings.kafka.url,
    consumer_group=f"{settings.kafka.prefix}.agents",
    auto_offset_reset="earliest",
    commit_interval=job.CHECKPOINT_SECONDS,
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
    producer_extra_config={"compression.type": "lz4", "linger.ms": os.environ["LINGER_MS"]},
    loglevel="WARNING",
)


class _OutputValueSerializer(Serializer):
    def __call__(self, value: job.OutputRecord, ctx: Any) -> Any:
        return value[2]


topics = {
    topic: app.topic(
        f"{settings.kafka.prefix}.{topic}",
        value_deserializer="bytes",
        value_serializer=_OutputValueSerializer(),
    )
    for topic in (Topic.UPLINKS, Topic.READINGS, *job.OUTPUT_TOPICS)
}


class PersistentPartition:
    """A stage partition, and the `State` of the last checkpoint in which it processed a record."""

    def __init__(
        self, partition_class: type[job.StagePartition], partition: int, state: State
    ) -> None:
        self._keys = set(state.get(_KEY_INDEX, ()))
        self.stage_partition = partition_class(
            stores.site, partition, {key: state.get_bytes(key) for key in self._keys}
        )
        self.state: State | None = None

    def process_record(self, record: Any, state: State) -> StageOutputs:
        outputs = StageOutputs()
        self.stage_partition.process_record(record, outputs)
        self.state = state
        if _SAVES_EACH_MESSAGE:
            self.save_changes(state)
        if stores.buffer_outputs(outputs):
            run_coroutine(stores.flush())
        return outputs

    def save_changes(self, state: State) -> None:
        for key, value in self.stage_partition.drain_changes():
            if value is None:
                state.delete(key)
            else:
                state.set_bytes(key, value)

    def finish_checkpoint(self, outputs: StageOutputs) -> None:
        if self.state is not None:
            self.stage_partition.flush_outputs(outputs)
            self.save_changes(self.state)
            if self._keys != self.stage_partition.state.keys():
                self._keys = set(self.stage_partition.state)
                self.state.set_bytes(_KEY_INDEX, msgspec.json.encode(self._keys))
            self.state = None


partitions: dict[int | bytes, PersistentPartition] = {}


def process_uplink(
    value: bytes, key: None, timestamp: int, headers: Any, state: State
) -> list[job.OutputRecord]:
    context = message_context()
    if context.partition not in partitions:
        partitions[context.partition] = PersistentPartition(
            job.IngestPartition, context.partition, state
        )
    outputs = partitions[context.partition].process_record(
        job.InputRecord(value, headers, context.offset), state
    )
    return job.encode_outputs(outputs) + [
        (Topic.READINGS, b"%d" % partition, job.encode_json(record), ())
        for partition, record in job.partition_readings(outputs)
    ]


def process_readings(
    value: bytes, key: bytes, timestamp: int, headers: Any, state: State
) -> list[job.OutputRecord]:
    if key not in partitions:
        partitions[key] = PersistentPartition(job.RuleEnginePartition, int(key), state)
    return job.encode_outputs(partitions[key].process_record(decode_readings_record(value), state))


class CheckpointSink(BaseSink):
    def setup(self) -> None:
        run_coroutine(stores.influxdb.connect())
        self._producer = app.get_producer()
        tune_interpreter()
        print("ready", flush=True)

    def add(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing: the stages buffer their records in `stores` directly."""

    def flush(self) -> None:
        outputs = StageOutputs()
        for partition in partitions.values():
            partition.finish_checkpoint(outputs)
        for topic, key, value, _ in job.encode_outputs(outputs):
            self._producer.produce(topics[topic].name, value, key)
        run_coroutine(stores.flush())
        self._producer.flush()


for source, process_function in (
    (Topic.UPLINKS, process_uplink),
    (Topic.READINGS, process_readings),
):
    outputs = (
        app.dataframe(topics[source])
        .apply(process_function, stateful=True, expand=True, metadata=True)
        .set_headers(lambda output, *_: output[3])
        .to_topic(lambda output, *_: topics[output[0]], key=lambda output: output[1])
    )
outputs.sink(CheckpointSink())
app.run()
