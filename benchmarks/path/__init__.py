"""The whole path, from MQTT to every sink on real servers, beside Node-RED with the same job."""

import json
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import psutil

from benchmarks.path.node_red import NodeRedEngine
from benchmarks.path.workload import (
    SPARSE_RATE,
    STEADY_RATE,
    MqttWorkload,
    build_path_site,
    count_valid_messages,
    open_publishers,
)
from benchmarks.support.engines import BenchmarkEngine, SitewatchEngine
from benchmarks.support.measurement import find_or_start_server
from benchmarks.support.outputs import assert_same_items
from benchmarks.support.pacing import LatencyRecorder, run_in_thread
from benchmarks.support.rabbitmq import count_queued_messages, record_alert_latencies
from benchmarks.support.traffic import BUILDING_COUNT
from domain.records.messages import MqttMessage
from tests import servers
from tests.app.worker.sites import is_subscribed
from tests.app.worker.stack import WorkerStack

_SINK_SERVERS = (
    servers.InfluxDBServer,
    servers.ElasticsearchServer,
    servers.RedisServer,
    servers.RabbitMQServer,
)
_RUNS = {
    "sitewatch": (SitewatchEngine, {}),
    "node_red": (NodeRedEngine, {}),
    # Kafka as `sitewatch serve` configures it: each record is synced before it is acknowledged.
    "sitewatch_synced": (SitewatchEngine, {"log.flush.interval.messages": 1}),
}
_CHECKPOINT_WAIT_SECONDS = 6


class PathRun:
    """One engine's run through the phases of a workload."""

    def __init__(self, engine: BenchmarkEngine, stack: WorkerStack, brokers: list, kafka) -> None:
        self._engine, self._stack, self._brokers = engine, stack, brokers
        self._kafka_process = psutil.Process(kafka.pids[0])
        self._expected_message_count = 0

    def publish_messages(self, messages: list[MqttMessage]) -> None:
        with open_publishers(self._brokers) as publish:
            for message in messages:
                publish(message)

    def wait_until_delivered(self, messages: list[MqttMessage]) -> None:
        """Block until RabbitMQ has a sensor message for each valid one of `messages`."""
        self._expected_message_count += count_valid_messages(messages)
        url, queue_name = self._stack.settings["rabbitmq_url"], f"{self._stack.name}.sensors"

        def is_delivered() -> bool:
            time.sleep(0.3)
            return count_queued_messages(url, queue_name) >= self._expected_message_count

        self._engine.wait_until(is_delivered)

    def measure_backlog(self, messages: list[MqttMessage]) -> dict[str, float]:
        """Measure the CPU time until `messages` are delivered and the state is saved."""
        with self._engine.suspend_processes():
            self.publish_messages(messages)
            cpu_before, started_at = self._engine.get_cpu_seconds(), time.monotonic()
            kafka_cpu_before = self._get_kafka_cpu_seconds()
        self.wait_until_delivered(messages)
        wall_seconds = time.monotonic() - started_at
        time.sleep(_CHECKPOINT_WAIT_SECONDS)
        cpu_seconds = self._engine.get_cpu_seconds() - cpu_before
        return {
            "uplinks_per_cpu_second": round(len(messages) / cpu_seconds),
            "uplinks_per_second": round(len(messages) / wall_seconds),
            "cpu_seconds": round(cpu_seconds, 2),
            "resident_mb": round(self._engine.get_resident_mb()),
            "kafka_cpu_seconds": round(self._get_kafka_cpu_seconds() - kafka_cpu_before, 2),
            "kafka_resident_mb": round(self._kafka_process.memory_info().rss / 1e6),
        }

    def measure_rate(self, phase: str, messages: list[MqttMessage], rate: int) -> dict[str, float]:
        """Publish `messages` at `rate` per second, and return figures prefixed with `phase`."""
        recorder, settings = LatencyRecorder(), self._stack.settings
        exchange = settings["rabbitmq_alert_exchange"]
        with (
            run_in_thread(
                partial(record_alert_latencies, settings["rabbitmq_url"], exchange, recorder)
            ),
            open_publishers(self._brokers) as publish,
        ):
            time.sleep(1)
            kafka_cpu_before = self._get_kafka_cpu_seconds()
            with self._engine.measure_cpu_share() as usage:
                recorder.send_at_rate(messages, rate, publish)
            kafka_share = (self._get_kafka_cpu_seconds() - kafka_cpu_before) * rate / len(messages)
            self.wait_until_delivered(messages)
        figures = recorder.summarize_latencies() | {
            "cpu_percent": usage.percent,
            "kafka_cpu_percent": round(100 * kafka_share, 1),
        }
        return {f"{phase}_{name}": value for name, value in figures.items()}

    def read_outputs(self) -> dict[str, list]:
        """Return the alerts, and each InfluxDB series' tags with its point count and sum."""
        time.sleep(_CHECKPOINT_WAIT_SECONDS)
        series = self._stack.query_influxdb(
            "SELECT count(value), sum(value) FROM sensor_telemetry GROUP BY *"
        )
        alerts = self._stack.read_messages("urgent", "digest")
        return {
            "series": [json.dumps(it | {"sum": round(it["sum"], 3)}) for it in series],
            "alerts": [(it["roomId"], it["alertType"], it["detectedAt"]) for it in alerts],
        }

    def _get_kafka_cpu_seconds(self) -> float:
        return sum(self._kafka_process.cpu_times()[:2])


def _run_engine(name: str, workload: MqttWorkload, sink_servers: dict) -> tuple[dict, dict]:
    """Return the figures and the outputs of the run called `name`."""
    engine_class, kafka_config = _RUNS[name]
    with ExitStack() as exit_stack:
        enter = exit_stack.enter_context
        directory = Path(enter(TemporaryDirectory(prefix="sitewatch-bench-")))
        kafka = enter(servers.KafkaServer(kafka_config))
        brokers = [enter(servers.MosquittoServer()) for _ in range(BUILDING_COUNT)]
        stack = WorkerStack(directory, build_path_site(brokers), kafka, **sink_servers)
        # Use the default intervals instead of the tests' shortened ones.
        settings = {key: value for key, value in stack.settings.items() if "_seconds" not in key}
        engine = enter(engine_class(directory, settings))
        if isinstance(engine, SitewatchEngine):
            buildings = range(1, BUILDING_COUNT + 1)
            engine.wait_until(lambda: all(is_subscribed(engine.worker, it) for it in buildings))
        run = PathRun(engine, stack, brokers, kafka)
        run.publish_messages(workload.warm_up)
        run.wait_until_delivered(workload.warm_up)
        figures = run.measure_backlog(workload.backlog)
        figures |= run.measure_rate("steady", workload.steady, STEADY_RATE)
        figures |= run.measure_rate("sparse", workload.sparse, SPARSE_RATE)
        if engine_class is NodeRedEngine:
            figures = {key: value for key, value in figures.items() if "kafka" not in key}
        return figures, run.read_outputs()


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--uplinks", type=click.IntRange(1000, 60_000), default=40_000, show_default=True)
@click.option("--seconds", type=click.IntRange(5), default=30, help="Of each paced phase.")
@click.option(
    "--run", "names", type=click.Choice(_RUNS), multiple=True, default=("sitewatch", "node_red")
)
def command(seed: int, uplinks: int, seconds: int, names: tuple[str, ...]) -> None:
    """Drain a backlog from four brokers, then time alerts at 200 and at 5 uplinks a second.

    A run counts only if every engine gives the same points and alerts.
    """
    workload, results, expected_outputs = MqttWorkload(seed, uplinks, seconds), {}, None
    with ExitStack() as stack:
        sinks = {it.name: stack.enter_context(find_or_start_server(it)) for it in _SINK_SERVERS}
        for name in names:
            results[name], outputs = _run_engine(name, workload, sinks)
            click.echo(f"{name:16} {results[name]}")
            expected_outputs = expected_outputs or outputs
            for kind, items in outputs.items():
                assert_same_items(f"{name}'s {kind}", expected_outputs[kind], items)
    click.echo(json.dumps(results))
