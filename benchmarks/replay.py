"""Replay's speed and peak memory at one and ten times the input."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

from app.simulation.uplinks import build_uplink
from benchmarks.support.baseline import CURRENT_TREE, baseline_option, build_environment
from domain.flows.templates import load_templates
from domain.times import format_time

START_TIMESTAMP = 1_772_409_600
SENSOR_COUNT = 50
INTERVAL_SECONDS = 300


class Sample(NamedTuple):
    dev_eui: str
    timestamp: float
    values: dict[str, float]


class ResourceUsage(NamedTuple):
    cpu_seconds: float
    peak_mib: float


# The child reports its own peak memory, because ru_maxrss starts from the parent's size.
_INSTRUMENTED_MAIN = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
try:
    from app.cli.main import main
except ModuleNotFoundError:  # release 0.1.0
    from app.cli import main
main()
"""


def measure_command(source_tree: Path, *arguments: str | Path) -> ResourceUsage:
    """Run the `sitewatch` of `source_tree` in a process of its own."""
    before = os.times()
    process = subprocess.run(
        [sys.executable, "-c", _INSTRUMENTED_MAIN, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=True,
        env=build_environment(source_tree),
    )
    after = os.times()
    seconds = sum(after[2:4]) - sum(before[2:4])
    return ResourceUsage(seconds, int(process.stderr.partition("VmHWM:")[2].split()[0]) / 1024)


def generate_samples(count: int) -> Iterator[Sample]:
    """Yield `count` samples. CO2 rises from 600 to 1,190 ppm in each room every five hours."""
    for index in range(count):
        round_index, sensor = divmod(index, SENSOR_COUNT)
        values = {
            "co2": 600.0 + (round_index + sensor) % 60 * 10,
            "temperature": 21 + round_index % 30 / 10,
            "humidity": 40.0 + round_index % 11,
        }
        timestamp = START_TIMESTAMP + index * INTERVAL_SECONDS / SENSOR_COUNT
        yield Sample(f"{sensor + 1:016x}", timestamp, values)


def format_traffic(samples: Iterable[Sample]) -> Iterator[str]:
    for dev_eui, timestamp, values in samples:
        topic, payload = build_uplink(dev_eui, timestamp, values)
        tst = format_time(timestamp)
        yield f'{{"tst":"{tst}","topic":"{topic}","payload":{payload.decode()}}}\n'


def format_table(samples: Iterable[Sample]) -> Iterator[str]:
    yield "time,dev_eui,co2,temperature,humidity\n"
    for dev_eui, timestamp, values in samples:
        yield ",".join([format_time(timestamp), dev_eui, *map(str, values.values())]) + "\n"


def format_spreadsheet(samples: Iterable[Sample]) -> Iterator[str]:
    """Yield a German export of `samples` with noise, by sensor and with the newest row first."""
    rng = random.Random(1)
    yield "Time;Sensor;CO2 (ppm);Temperature (°C);Humidity (%)\r\n"
    for dev_eui, timestamp, values in sorted(samples, reverse=True):
        time_text = f"{datetime.fromtimestamp(timestamp, UTC):%d.%m.%Y %H:%M:%S}"
        cells = [f"{rng.gauss(value, value / 200):.2f}" for value in values.values()]
        yield f"{time_text};{dev_eui};{';'.join(cells).replace('.', ',')}\r\n"


class ReplayCase(NamedTuple):
    format_lines: Callable[[Iterable[Sample]], Iterator[str]]
    output_format: str


CASES = {
    "jsonl_to_text": ReplayCase(format_traffic, "text"),
    "jsonl_to_jsonl": ReplayCase(format_traffic, "jsonl"),
    "csv_to_text": ReplayCase(format_table, "text"),
    "spreadsheet_to_text": ReplayCase(format_spreadsheet, "text"),
}


def write_site(path: Path) -> None:
    rooms = list(range(1, SENSOR_COUNT + 1))
    # Without its defaults, the flow has no field that a baseline may not know.
    flow = load_templates()["ventilation"].model_dump(exclude_defaults=True)
    site = {
        "rooms": [{"id": room, "sensors": [f"{room:016x}"]} for room in rooms],
        "flows": [flow | {"rooms": rooms}],
    }
    path.write_text(json.dumps(site))


def measure_case(
    case: ReplayCase, line_count: int, source_trees: list[Path], run_count: int
) -> list[ResourceUsage]:
    """Return the usage of the fastest run in each of `source_trees`, which take turns."""
    with TemporaryDirectory() as directory:
        site_path, input_path = Path(directory, "site.json"), Path(directory, "input")
        write_site(site_path)
        with input_path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(case.format_lines(generate_samples(line_count)))
        arguments = ("replay", input_path, "-c", site_path, "--format", case.output_format)
        runs = [
            [measure_command(source_tree, *arguments) for source_tree in source_trees]
            for _ in range(run_count)
        ]
    return [min(usages) for usages in zip(*runs, strict=True)]


@click.command()
@click.option("--lines", default=50_000, show_default=True, help="Lines of the smaller input.")
@click.option("--runs", default=1, show_default=True, help="Runs of each; the fastest counts.")
@click.option(
    "--case", "labels", type=click.Choice(list(CASES)), multiple=True, help="[default: all]"
)
@baseline_option
def command(lines: int, runs: int, labels: tuple[str, ...], baseline: Path | None) -> None:
    """Replay 50 rooms with a windowed flow each, from JSON Lines and from CSV. Needs Linux."""
    source_trees = [CURRENT_TREE, baseline] if baseline else [CURRENT_TREE]
    results = {}
    for label in labels or CASES:
        [small] = measure_case(CASES[label], lines, [CURRENT_TREE], 1)
        large, *baseline_usages = measure_case(CASES[label], 10 * lines, source_trees, runs)
        results[label] = {
            "cpu_seconds": round(large.cpu_seconds, 2),
            "lines_per_cpu_second": round(10 * lines / large.cpu_seconds),
            "peak_mib_1x": round(small.peak_mib, 1),
            "peak_mib_10x": round(large.peak_mib, 1),
            "memory_ratio": round(large.peak_mib / small.peak_mib, 2),
        }
        for usage in baseline_usages:
            results[label]["baseline_cpu_seconds"] = round(usage.cpu_seconds, 2)
            results[label]["speedup"] = round(usage.cpu_seconds / large.cpu_seconds, 2)
        click.echo(f"{label}: {results[label]}")
    click.echo(json.dumps(results))
