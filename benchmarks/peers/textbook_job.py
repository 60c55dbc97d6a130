"""The job on stock Faust, written in the style of its tutorial.

There is an agent and a topic per stage, an event per record, a `send` per output and a write to a
stock table per change.
"""

import sys
from typing import Any

import faust

from app.settings import load_settings
from benchmarks.support import job
from domain.records.readings import decode_readings_record
from domain.topics import Topic
from topologies.outputs import StageOutputs

settings = load_settings()
stores = job.StoreWriters(settings)
app = faust.App(
    f"{settings.kafka.prefix}.agents",
    broker=f"kafka://{settings.kafka.url}",
    key_serializer="raw",
    value_serializer="raw",
    topic_partitions=job.PARTITION_COUNT,
    topic_allow_declare=False,
    topic_disable_leader=True,
    web_enabled=False,
)
topics = {topic: app.topic(f"{settings.kafka.prefix}.{topic}") for topic in Topic}
tables = {
    partition_class: app.Table(topic.value, changelog_topic=topics[topic], value_type=bytes)
    for partition_class in (job.IngestPartition, job.RuleEnginePartition)
    for topic in [partition_class.definition.table.changelog_topic]
}
partitions: dict[tuple[type, int], job.StagePartition] = {}


async def process_record(partition_class: Any, partition: int, record: Any) -> None:
    table, prefix = tables[partition_class], f"{partition}:"
    if (partition_class, partition) not in partitions:
        snapshot = {key.removeprefix(prefix): table[key] for key in table if key.startswith(prefix)}
        partitions[partition_class, partition] = partition_class(stores.site, partition, snapshot)
    stage_partition, outputs = partitions[partition_class, partition], StageOutputs()
    stage_partition.process_record(record, outputs)
    for key, value in stage_partition.drain_changes():
        if value is None:
            table.pop(prefix + key, None)
        else:
            table[prefix + key] = value
    for room_partition, readings in job.partition_readings(outputs):
        await topics[Topic.READINGS].send(value=job.encode_json(readings), partition=room_partition)
    await publish_outputs(outputs)


async def publish_outputs(outputs: StageOutputs) -> None:
    stores.buffer_outputs(outputs)
    for topic, key, value, headers in job.encode_outputs(outputs):
        await topics[topic].send(key=key, value=value, headers=list(headers))


@app.agent(topics[Topic.UPLINKS])
async def ingest(stream: Any) -> None:
    async for event in stream.events():
        message = event.message
        kafka_record = job.InputRecord(event.value, message.headers, message.offset)
        await process_record(job.IngestPartition, message.partition, kafka_record)


@app.agent(topics[Topic.READINGS])
async def rooms(stream: Any) -> None:
    async for event in stream.events():
        await process_record(
            job.RuleEnginePartition, event.message.partition, decode_readings_record(event.value)
        )


@app.timer(job.CHECKPOINT_SECONDS)
async def publish_room_statuses() -> None:
    outputs = StageOutputs()
    for stage_partition in partitions.values():
        stage_partition.flush_outputs(outputs)
    await publish_outputs(outputs)
    print("busy" if outputs.room_statuses else "idle", file=sys.__stdout__, flush=True)


@app.task
async def write_stores() -> None:
    await stores.influxdb.connect()
    await app.tables.wait_until_recovery_completed()
    print("ready", file=sys.__stdout__, flush=True)
    while not app.should_stop:
        await app.sleep(1)
        await stores.flush()


if __name__ == "__main__":
    sys.argv.append("worker")
    app.main()
