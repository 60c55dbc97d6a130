"""The ingest stage: CPU time per uplink, by payload shape and for generated traffic."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
import msgspec

from app.simulation.uplinks import build_uplink
from benchmarks.support import ingest_timer
from benchmarks.support.baseline import CURRENT_TREE, baseline_option, build_environment
from benchmarks.support.ingest_timer import Measurement, Workload
from benchmarks.support.traffic import SENSORS_PER_ROOM, build_site, generate_traffic
from domain.records.messages import SITE_CLOCK, ClockTick

_START_TIMESTAMP = 1_800_000_000
_SENSOR_COUNT = 100
_UNITS = {"temperature": "°C", "humidity": "%", "co2": "ppm", "pressure": "hPa", "battery": "%"}


def _build_payloads(index: int) -> dict[str, dict[str, Any]]:
    """Return the same five values in each shape."""
    step = index // _SENSOR_COUNT % 7
    flat = dict(zip(_UNITS, (21 + step / 10, 40 + step, 600 + step, 1000 + step, 90), strict=True))
    return {
        "flat": flat,
        "wrapped": {"decoded": {"payload": flat}},
        "value_and_unit": {key: {"value": flat[key], "unit": _UNITS[key]} for key in flat},
        "named_entries": {"messages": [{"type": key, "value": flat[key]} for key in flat]},
    }


def _build_shape_workloads(uplink_count: int) -> dict[str, Workload]:
    dev_euis = [f"{number:016x}" for number in range(_SENSOR_COUNT)]
    rooms = [{"id": room_id, "sensors": [dev_eui]} for room_id, dev_eui in enumerate(dev_euis, 1)]
    workloads: dict[str, Workload] = defaultdict(lambda: Workload({"rooms": rooms}, []))
    for index in range(uplink_count):
        timestamp = float(_START_TIMESTAMP + index * 6)
        counter, sensor_index = divmod(index, _SENSOR_COUNT)
        for shape, values in _build_payloads(index).items():
            topic, payload = build_uplink(
                dev_euis[sensor_index], timestamp, values, counter=counter
            )
            workloads[shape].records.append((topic, payload, timestamp, SITE_CLOCK))
    return workloads


def _build_generated_workload(uplink_count: int) -> Workload:
    room_count = _SENSOR_COUNT // SENSORS_PER_ROOM
    # Ingest runs no flow, and a baseline may not know every field of one.
    site = build_site(room_count) | {"flows": []}
    return Workload(
        site,
        [
            (None, b"", record.at, record.source)
            if isinstance(record, ClockTick)
            else (record.topic, record.payload, record.received_at, record.source)
            for record in generate_traffic(1, room_count, uplink_count)
        ],
    )


@contextmanager
def _start_timer(source_tree: Path) -> Iterator[Callable[[Workload], Measurement]]:
    """Yield a function that runs a workload through the stage in `source_tree`."""
    with subprocess.Popen(
        [sys.executable, ingest_timer.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=build_environment(source_tree),
    ) as process:

        def measure_stage(workload: Workload) -> Measurement:
            assert process.stdin
            assert process.stdout
            process.stdin.write(msgspec.json.encode(workload) + b"\n")
            process.stdin.flush()
            return msgspec.json.decode(process.stdout.readline(), type=Measurement)

        yield measure_stage


@click.command()
@click.option("--uplinks", default=10_000, show_default=True, help="Uplinks per run.")
@click.option("--runs", default=5, show_default=True, help="Runs per process; the fastest counts.")
@click.option("--processes", default=4, show_default=True, help="Their speed differs by about 4%.")
@baseline_option
def command(uplinks: int, runs: int, processes: int, baseline: Path | None) -> None:
    """Measure the CPU microseconds of parsing, ingest and encoding, per uplink.

    The ratio of a payload shape is to the flat one, and that of generated traffic to the baseline.
    """
    shapes, generated = _build_shape_workloads(uplinks), _build_generated_workload(uplinks)
    samples = defaultdict(list)
    for _ in range(processes):
        with ExitStack() as stack:
            measure_current = stack.enter_context(_start_timer(CURRENT_TREE))
            measure_baseline = stack.enter_context(_start_timer(baseline)) if baseline else None
            for _ in range(runs):
                for name, workload in (shapes | {"generated": generated}).items():
                    samples[name].append(measure_current(workload))
                if measure_baseline:
                    samples["baseline"].append(measure_baseline(generated))

    costs = {name: min(it.microseconds for it in samples[name]) for name in samples}
    results = {
        name: {"microseconds": round(cost, 2), "output_count": samples[name][0].output_count}
        for name, cost in costs.items()
    }
    for shape in shapes:
        results[shape]["ratio"] = round(costs[shape] / costs["flat"], 2)
    if baseline:
        results["generated"]["ratio"] = round(costs["generated"] / costs["baseline"], 2)
    click.echo(json.dumps(results))
