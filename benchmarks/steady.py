"""CPU usage and alert latency at a steady rate, on sitewatch and on Quix Streams."""

import json
import threading
import time
from functools import partial

import click

from benchmarks.support import engines
from benchmarks.support.measurement import BenchmarkWorkload, create_trial, find_or_start_server
from benchmarks.support.pacing import LatencyRecorder, run_in_thread
from benchmarks.support.topics import BenchmarkTopics
from benchmarks.support.traffic import SENSORS_PER_ROOM, build_site, generate_traffic
from domain.topics import Topic
from tests.servers import KafkaServer

ENGINES = {
    "sitewatch": engines.SitewatchEngine,
    "quix": engines.QuixEngine,
    "quix_default_linger": engines.QuixDefaultLingerEngine,
}
_ROOM_COUNT = 500
_IDLE_SECONDS = 20


def _consume_alerts(
    topics: BenchmarkTopics, latency_recorder: LatencyRecorder, stop_event: threading.Event
) -> None:
    with topics.open_consumer(Topic.ALERTS) as consumer:
        while not stop_event.is_set():
            if (record := consumer.poll(0.2)) is not None:
                latency_recorder.record_alert(record.value())


def _measure_engine(
    name: str, kafka_url: str, workload: BenchmarkWorkload, rate: int
) -> dict[str, float]:
    latency_recorder = LatencyRecorder()
    with (
        create_trial(kafka_url, workload) as trial,
        ENGINES[name](trial.directory, trial.settings) as engine,
        run_in_thread(partial(_consume_alerts, trial.topics, latency_recorder)),
    ):
        trial.warm_up_engine(engine)
        engine.wait_until_checkpointed(trial.topics)
        with engine.measure_cpu_share() as idle_usage:
            time.sleep(_IDLE_SECONDS)
        with engine.measure_cpu_share() as load_usage:
            latency_recorder.send_at_rate(workload.traffic, rate, trial.topics.send_record)
        engine.wait_until(lambda: trial.has_outputs(workload.output_counts))
        engine.wait_until_checkpointed(trial.topics)
        trial.verify_outputs(engine)
    return {
        "cpu_percent": load_usage.percent,
        "idle_percent": idle_usage.percent,
        **latency_recorder.summarize_latencies(),
    }


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--rate", "rates", type=click.IntRange(10, 5000), multiple=True, default=(50, 500))
@click.option("--engine", "-e", "names", type=click.Choice(ENGINES), multiple=True, default=ENGINES)
@click.option("--seconds", type=click.IntRange(10, 600), default=40, show_default=True)
def command(seed: int, rates: tuple[int, ...], names: tuple[str, ...], seconds: int) -> None:
    """Time each alert from the uplinks topic to the alerts topic. CPU is in percent of a core."""
    site, sensor_count = (
        build_site(_ROOM_COUNT, alert_on_every_uplink=True),
        _ROOM_COUNT * SENSORS_PER_ROOM,
    )
    results = {}
    with find_or_start_server(KafkaServer) as kafka:
        for rate in rates:
            traffic = list(generate_traffic(seed, _ROOM_COUNT, sensor_count + rate * seconds))
            workload = BenchmarkWorkload(site, traffic, warm_up_count=sensor_count)
            for name in names:
                results[f"{name}_{rate}"] = result = _measure_engine(
                    name, kafka.url, workload, rate
                )
                click.echo(f"{rate:4}/s  {name:20} {result}")
    click.echo(json.dumps(results))
