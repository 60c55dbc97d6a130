"""A worker on Kafka, DynamoDB and S3. Without an MQTT bridge, only test records advance time."""

import asyncio
import json
import uuid

from click.testing import CliRunner

from app.cli.main import main
from bridges.common.monitor import HealthMonitor
from bridges.kafka.client import KafkaClient
from bridges.kafka.raw_records import encode_raw_record
from bridges.kafka.settings import KafkaSettings
from bridges.read_models.latest_values import LatestValueView
from domain.factory_keys import format_hour_path
from domain.records.messages import ClockTick
from domain.topics import Topic
from tests.app.worker.process import WorkerProcess
from tests.support.polling import wait_until, wait_until_async
from tests.topologies.factory.support import (
    FACTORY_ID,
    FactoryHarness,
    get_aws_settings,
    get_recent_start,
    to_json_value,
)

PATH = f"/api/site/factories/{FACTORY_ID}"


class WorkerFactoryHarness(FactoryHarness):
    """Also sends each record to a worker. The local stage provides the expected output."""

    def __init__(self, kafka_client):
        super().__init__(start=get_recent_start())
        self.kafka_client, self.pending_records = kafka_client, []

    def process_record(self, record):
        super().process_record(record)
        self.pending_records.append(encode_raw_record(record))

    async def flush_records(self, worker):
        await self.kafka_client.publish(Topic.FACTORY, 0, self.pending_records)
        self.pending_records = []
        updated_at = self.latest["updated_at"]
        await wait_until_worker(
            worker, lambda: worker.send_request(PATH)[1].get("updated_at") == updated_at
        )


async def wait_until_worker(worker, condition):
    return await asyncio.to_thread(wait_until, condition, describe=worker.read_log)


async def read_alert_levels(kafka_client, alert_count):
    """Wait for `alert_count` distinct alerts and return their levels by event id."""
    levels_by_event_id = {}
    async with kafka_client.open_consumer() as consumer:
        consumer.subscribe([kafka_client.qualify_name(Topic.ALERTS)])
        while len(levels_by_event_id) < alert_count:
            alert = json.loads((await consumer.getone()).value)
            levels_by_event_id[alert["eventId"]] = alert["level"]
    return levels_by_event_id


async def test_worker_matches_stage_across_crash_backlog_and_silence(kafka, dynamodb, s3, tmp_path):
    name, bucket = f"test-{uuid.uuid4().hex}", s3.create_bucket()
    groups = {
        "kafka": {"url": kafka.url, "prefix": name, "partitions": 1, "poll_seconds": 0.2},
        "dynamodb": {"table": name, **get_aws_settings(dynamodb)},
        "objects": {"bucket": bucket, **get_aws_settings(s3)},
    }
    settings = {f"{group}_{key}": value for group in groups for key, value in groups[group].items()}
    settings |= {"roles": "agents,sinks,api", "kafka_session_seconds": 3}
    kafka_client = KafkaClient(KafkaSettings(**groups["kafka"]), HealthMonitor())
    harness = WorkerFactoryHarness(kafka_client)

    with WorkerProcess(tmp_path, settings | {"kafka_checkpoint_seconds": 1}) as worker:
        harness.send_both_states(0, 100, temperature=33)
        await harness.flush_records(worker)
        await wait_until_async(LatestValueView(kafka_client, Topic.FACTORIES_TABLE).read_values)
        harness.send_both_states(110, 130, temperature=34)
        await harness.flush_records(worker)
        worker.kill()

        harness.skip_ticks_until(480)
        for second in range(120, 480, 30):
            harness.send_factory_state(second, 480, backlog=True, temperature=34)
            harness.send_infra_state(second, 480, backlog=True)
        harness.process_record(ClockTick(harness.start + 480))
        harness.send_both_states(490, 540)
        harness.advance_to(900)
        await asyncio.to_thread(worker.start)
        await harness.flush_records(worker)

        expected_count = len(harness.history)
        await wait_until_worker(
            worker, lambda: len(worker.send_request(f"{PATH}/history")[1]) == expected_count
        )
        history = worker.send_request(f"{PATH}/history")[1]
        assert [item["risk"] for item in history] == [item["risk"] for item in harness.history]
        final_scores = [
            (item["pipeline_status"]["status"], item["risk"]["score"]) for item in history[-6:]
        ]
        assert final_scores == [
            ("normal", 100),
            ("warning", 84),
            *[("critical", 49)] * 3,
            ("critical", 0),
        ]

        assert harness.alerts == [(660, "warning"), (720, "danger")]
        assert await read_alert_levels(kafka_client, 2) == {
            alert.event_id: alert.level for alert in harness.outputs.alerts
        }

        graphs = to_json_value(list(harness.graphs.values()))
        await wait_until_worker(worker, lambda: worker.send_request(f"{PATH}/graphs")[1] == graphs)
        start, s3_client = graphs[0]["bucket_start"], s3.create_client()
        key_prefix = f"processed_agg/{FACTORY_ID}/metrics_5m/{format_hour_path(start)}"
        key = f"{key_prefix}/mm={start[14:16]}.json"
        await wait_until_worker(
            worker, lambda: s3_client.list_objects_v2(Bucket=bucket, Prefix=key)["KeyCount"]
        )
        archived = json.load(s3_client.get_object(Bucket=bucket, Key=key)["Body"])
        assert archived["sensor"] == graphs[0]["sensor"]

        assert worker.send_request(PATH)[1]["stale"]
        arguments = ["refresh", FACTORY_ID, "other", "--url", f"http://127.0.0.1:{worker.port}"]
        result = await asyncio.to_thread(CliRunner().invoke, main, arguments)
        assert json.loads(result.output) == {
            "status": "ok",
            "refreshed": [
                {"factory_id": FACTORY_ID, "pipeline_status": "critical", "risk_score": 0.0},
                {"factory_id": "other", "status": "missing"},
            ],
        }
        assert not worker.send_request(PATH)[1]["stale"]
    await kafka_client.close()
