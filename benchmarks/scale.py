"""Ten times the sensors and rooms, the time to recover, and how two workers share the load."""

import json
import time

import click

from benchmarks.support.engines import SitewatchEngine
from benchmarks.support.measurement import BenchmarkWorkload, create_trial, find_or_start_server
from benchmarks.support.traffic import SENSORS_PER_ROOM, build_site, generate_traffic
from tests.servers import KafkaServer

_UPLINKS_PER_SENSOR = 10


def _build_workload(seed: int, room_count: int, uplink_count: int) -> BenchmarkWorkload:
    sensor_count = room_count * SENSORS_PER_ROOM
    return BenchmarkWorkload(
        build_site(room_count),
        list(generate_traffic(seed, room_count, sensor_count + uplink_count)),
        sensor_count,
    )


def _measure_single_worker(kafka_url: str, workload: BenchmarkWorkload) -> dict[str, float]:
    with create_trial(kafka_url, workload) as trial:
        with SitewatchEngine(trial.directory, trial.settings) as engine:
            trial.warm_up_engine(engine)
            cost = trial.measure_backlog(engine)
            trial.verify_outputs(engine)
            engine.worker.stop()
        started_at = time.monotonic()
        with SitewatchEngine(trial.directory, trial.settings):
            restart_seconds = time.monotonic() - started_at
    return {
        "microseconds_per_uplink": round(cost.cpu_seconds / workload.uplink_count * 1e6, 1),
        "resident_mb": round(cost.resident_mb),
        "restart_seconds": round(restart_seconds, 1),
    }


def _measure_cpu_shares(kafka_url: str, workload: BenchmarkWorkload) -> list[float]:
    with (
        create_trial(kafka_url, workload) as trial,
        SitewatchEngine(trial.directory, trial.settings) as first,
        SitewatchEngine(trial.directory, trial.settings) as second,
    ):
        trial.warm_up_engine(first)
        time.sleep(10)  # the sinks' groups rebalance too
        cpu_before = [first.get_cpu_seconds(), second.get_cpu_seconds()]
        trial.measure_backlog(first)
        cpu_seconds = [
            first.get_cpu_seconds() - cpu_before[0],
            second.get_cpu_seconds() - cpu_before[1],
        ]
    return [round(seconds / sum(cpu_seconds), 2) for seconds in cpu_seconds]


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--rooms", type=click.IntRange(50, 1000), default=500, show_default=True)
def command(seed: int, rooms: int) -> None:
    """Drain the same number of uplinks on a site, and on one ten times its size."""
    uplinks = _UPLINKS_PER_SENSOR * 10 * rooms * SENSORS_PER_ROOM
    with find_or_start_server(KafkaServer) as kafka:
        workload = _build_workload(seed, rooms, uplinks)
        result = {"two_workers_cpu_shares": _measure_cpu_shares(kafka.url, workload)}
        small = result["small"] = _measure_single_worker(kafka.url, workload)
        large = result["large"] = _measure_single_worker(
            kafka.url, _build_workload(seed, 10 * rooms, uplinks)
        )
    key = "microseconds_per_uplink"
    click.echo(json.dumps(result | {"cost_ratio": round(large[key] / small[key], 2)}))
