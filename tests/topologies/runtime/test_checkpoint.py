"""Fault injection for the checkpoint on real Kafka, with a stage that counts records."""

import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from bridges.common.monitor import HealthMonitor
from bridges.kafka.admin import create_missing_topics
from bridges.kafka.client import KafkaClient
from bridges.kafka.producing import build_batch, close_client, send_batch
from bridges.kafka.truncation import TruncationDetector
from domain.records.readings import AnomalyDocument
from domain.site.snapshot import Site
from domain.topics import Topic
from tables.changelog import declare_table
from tables.state import TableDefinition
from tests.support.polling import wait_until_async
from tests.topologies.runtime.support import (
    get_metric_value,
    read_all_records,
    run_in_background,
)
from topologies.pipeline import StageDefinition
from topologies.runtime.faust_app import CheckpointedApp
from topologies.runtime.partition import DeclaredStage, StagePartition

SITE = Site()
COUNTING_STAGE = StageDefinition(
    "count",
    Topic.UPLINKS,
    TableDefinition("sensors", int),
    lambda state, shard: SimpleNamespace(counts=state, iter_open_alarms=tuple),
)


@asynccontextmanager
async def run_counting_worker(settings, on_record=None, get_site=lambda: SITE):
    """Run a worker that counts records per key, and publishes each record's count."""
    app = CheckpointedApp(KafkaClient(settings, HealthMonitor()))

    @app.declare_stage(COUNTING_STAGE)
    async def count_records(stream):
        async for batch in stream:
            with batch:
                for record in batch.kafka_records:
                    key = record.key.decode()
                    counts = batch.stage.counts
                    counts.put(key, counts.get(key, 0) + 1)
                    if on_record:
                        on_record(record)
                    anomaly = AnomalyDocument(
                        record.value.decode(), "", counts[key], key, "SPIKE", 0
                    )
                    batch.outputs.anomalies.append(anomaly)

    await create_missing_topics(app.kafka)
    await app.start()
    try:
        async with run_in_background(app.run_agents(get_site)):
            yield app
    finally:
        await app.stop()
        await app.kafka.close()


async def publish_sequence(client, first, last):
    """Publish the values `first` to `last` per key, so that each value equals its count."""
    for partition in range(client.partition_count):
        records = [(b"k%d" % partition, b"%d" % value, ()) for value in range(first, last + 1)]
        await client.publish(Topic.UPLINKS, partition, records)


async def wait_for_exact_counts(client, last):
    """Wait for the outputs of value `last`; assert that all counts, duplicates too, are exact."""

    async def read_complete_outputs():
        anomalies = [
            json.loads(record.value) for record in await read_all_records(client, Topic.ANOMALIES)
        ]
        return (
            sum(anomaly["id"] == str(last) for anomaly in anomalies) >= client.partition_count
            and anomalies
        )

    anomalies = await wait_until_async(read_complete_outputs)
    assert [anomaly for anomaly in anomalies if anomaly["value"] != int(anomaly["id"])] == []
    assert {(anomaly["devEui"], int(anomaly["id"])) for anomaly in anomalies} == {
        (f"k{partition}", value)
        for partition in range(client.partition_count)
        for value in range(1, last + 1)
    }
    return anomalies


async def test_graceful_restart_publishes_no_duplicates(client):
    await publish_sequence(client, 1, 500)
    async with run_counting_worker(client.settings) as app:
        await wait_for_exact_counts(client, 500)
        assert dict(app.tables["sensors"]) == {"k0": 500, "k1": 500}
    await publish_sequence(client, 501, 600)
    async with run_counting_worker(client.settings):
        assert len(await wait_for_exact_counts(client, 600)) == 1200


async def test_batch_is_redelivered_on_restored_state_after_an_agent_error(client):
    failures = [RuntimeError("once")]

    def fail_once(record):
        if record.value == b"150" and failures:
            raise failures.pop()

    await publish_sequence(client, 1, 100)
    async with run_counting_worker(client.settings, fail_once):
        await wait_for_exact_counts(client, 100)
        await publish_sequence(client, 101, 200)
        await wait_for_exact_counts(client, 200)
    assert not failures


async def test_state_is_not_saved_before_outputs_are_acknowledged(client, monkeypatch):
    await publish_sequence(client, 1, 50)
    publish_started = asyncio.Event()

    async def block_forever(*_):
        publish_started.set()
        await asyncio.Future()

    monkeypatch.setattr("topologies.runtime.faust_app._FINAL_CHECKPOINT_TIMEOUT_SECONDS", 1)
    async with run_counting_worker(client.settings) as app:
        app.kafka.publish_all = block_forever
        await publish_started.wait()
    assert await read_all_records(client, Topic.SENSORS_TABLE) == []
    async with run_counting_worker(client.settings):
        await wait_for_exact_counts(client, 50)


async def test_each_record_is_counted_once_across_rebalances(client):
    async with run_counting_worker(client.settings) as first:
        await publish_sequence(client, 1, 100)
        await wait_for_exact_counts(client, 100)
        async with run_counting_worker(client.settings) as second:
            await publish_sequence(client, 101, 200)
            await wait_until_async(
                lambda: len(first.tables["sensors"]) == len(second.tables["sensors"]) == 1
            )
            await publish_sequence(client, 201, 300)
        await publish_sequence(client, 301, 400)
        await wait_for_exact_counts(client, 400)


async def test_uncommitted_checkpoint_is_not_restored(client):
    await publish_sequence(client, 1, 10)
    async with run_counting_worker(client.settings):
        await wait_for_exact_counts(client, 10)
    changelog = client.qualify_name(Topic.SENSORS_TABLE)
    killed_producer = await client.start_producer(transactional_id=f"{changelog}-0")
    await killed_producer.begin_transaction()
    batch = build_batch([(b"k0", b"20", ())], 1000, transactional=True)
    await send_batch(killed_producer, batch, changelog, 0)

    await publish_sequence(client, 11, 20)
    async with run_counting_worker(client.settings):
        await wait_for_exact_counts(client, 20)
    await close_client(killed_producer)


async def test_previous_owner_is_fenced_from_the_changelog(client):
    async def return_zero(*_):
        return 0

    def create_owner():
        stage = DeclaredStage(
            COUNTING_STAGE, declare_table(CheckpointedApp(client), COUNTING_STAGE.table)
        )
        return StagePartition(client, stage, TopicPartition(client.qualify_name(Topic.UPLINKS), 0))

    paused, successor = create_owner(), create_owner()
    group = SimpleNamespace(
        topic_ids=client.topic_ids,
        fetch_resume_offset=return_zero,
        reader=SimpleNamespace(truncation=TruncationDetector(consumer=None)),
    )
    await paused.open(group)
    await successor.open(group)
    for partition, count in ((successor, 9), (paused, 1)):
        partition.stage.counts.put("k0", count)
        partition.start_checkpoint(return_zero, holds_lease=lambda: True)
        await partition.wait_for_checkpoint()

    assert not successor.is_saving()
    with pytest.raises(Exception, match=r"(?i)fenced|epoch"):
        paused.is_saving()
    changelog_values = {
        record.key: record.value for record in await read_all_records(client, Topic.SENSORS_TABLE)
    }
    assert changelog_values[b"k0"] == b"9"
    await asyncio.gather(paused.close(), successor.close())


async def test_expired_input_records_are_reported(client, caplog):
    await publish_sequence(client, 1, 10)
    async with run_counting_worker(client.settings):
        await wait_for_exact_counts(client, 10)
    await publish_sequence(client, 11, 20)
    admin = AIOKafkaAdminClient(**client.connection_options)
    await admin.start()
    await admin.delete_records(
        {TopicPartition(client.qualify_name(Topic.UPLINKS), 0): RecordsToDelete(17)}
    )
    await admin.close()

    async with run_counting_worker(client.settings) as app:
        await wait_until_async(
            lambda: get_metric_value(app.kafka, "sitewatch_expired_records_total", group="agents")
        )
        assert get_metric_value(app.kafka, "sitewatch_expired_records_total", group="agents") == 7
    assert "DATA LOST: 7 records" in caplog.text


async def test_records_before_a_site_change_are_not_repeated_after_a_crash(client):
    settings = client.settings.model_copy(update={"checkpoint_seconds": 1e6})
    sites = [SITE]
    await publish_sequence(client, 1, 5)
    async with run_counting_worker(settings, get_site=lambda: sites[-1]):
        await wait_for_exact_counts(client, 5)
        sites.append(Site())
        await publish_sequence(client, 6, 10)
        await wait_for_exact_counts(client, 10)
        crash_patch = pytest.MonkeyPatch()
        crash_patch.setattr(StagePartition, "start_checkpoint", lambda *arguments: None)
    crash_patch.undo()
    await publish_sequence(client, 11, 11)
    async with run_counting_worker(settings, get_site=lambda: sites[-1]):
        anomalies = await wait_for_exact_counts(client, 11)
    values = [anomaly["value"] for anomaly in anomalies]
    assert (values.count(5), values.count(6)) == (2, 4)  # in each of two partitions
