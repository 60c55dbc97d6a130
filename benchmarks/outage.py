"""Alert delivery, memory use and catch-up time during an InfluxDB outage of several minutes."""

import json
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import psutil

from benchmarks.chaos.scenario import BUILDING_IDS
from benchmarks.chaos.traffic import TrafficGenerator, build_site
from benchmarks.support.measurement import find_or_start_server
from domain.topics import Topic
from tests import servers
from tests.app.worker.sites import start_subscribed_worker
from tests.app.worker.stack import WorkerStack
from tests.support.polling import wait_until


@click.command()
@click.option("--minutes", type=click.IntRange(1, 60), default=10, show_default=True)
@click.option("--rate", type=click.IntRange(10, 2000), default=200, show_default=True)
def command(minutes: int, rate: int) -> None:
    """Print memory, lag and the alerts that reached RabbitMQ, each minute of an outage."""
    with ExitStack() as exit_stack:
        directory = Path(exit_stack.enter_context(TemporaryDirectory(prefix="sitewatch-outage-")))
        kafka, rabbitmq, influxdb = map(
            exit_stack.enter_context,
            (
                find_or_start_server(servers.KafkaServer),
                find_or_start_server(servers.RabbitMQServer),
                servers.InfluxDBServer(),
            ),
        )
        brokers = {key: exit_stack.enter_context(servers.MosquittoServer()) for key in BUILDING_IDS}
        traffic = TrafficGenerator(brokers, rate)
        site = build_site({key: broker.url for key, broker in brokers.items()}) | {"factories": []}
        stack = WorkerStack(directory, site, kafka, influxdb, rabbitmq=rabbitmq)
        worker = start_subscribed_worker(exit_stack.enter_context(stack).create_worker())
        traffic.start()
        time.sleep(30)
        influxdb.stop()
        samples = []
        for _ in range(minutes):
            alert_count = len(stack.read_messages("urgent", "digest"))
            time.sleep(60)
            samples.append(
                {
                    "resident_mb": round(psutil.Process(worker.pid).memory_info().rss / 1e6),
                    "lag": worker.get_health()["lag"]["sink-influxdb"],
                    "alerts": len(stack.read_messages("urgent", "digest")) - alert_count,
                }
            )
            click.echo(samples[-1])
        traffic.stop()
        influxdb.start()
        started_at = time.monotonic()
        wait_until(lambda: stack.is_drained(worker), 600, worker.get_health)
        result = {"catch_up_seconds": round(time.monotonic() - started_at)}
        readings = (json.loads(record.value) for record in stack.read_records(Topic.READINGS))
        expected_count = sum(
            len(record.get("values", ())) + len(record.get("extras", ())) for record in readings
        )
        (stored,) = stack.query_influxdb("SELECT count(value) FROM sensor_telemetry")
    click.echo(
        json.dumps(
            result
            | {"points": stored["count"], "lost": expected_count - stored["count"]}
            | {"resident_mb": [sample["resident_mb"] for sample in samples]}
            | {"fewest_alerts_a_minute": min(sample["alerts"] for sample in samples)}
        )
    )
