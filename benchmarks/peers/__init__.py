"""The same job on sitewatch and on other engines: uplinks per CPU-second on a backlog."""

import json
from collections import defaultdict
from statistics import median

import click

from benchmarks.support import engines
from benchmarks.support.measurement import BenchmarkWorkload, create_trial, find_or_start_server
from benchmarks.support.traffic import SENSORS_PER_ROOM, build_site, generate_traffic
from tests.servers import KafkaServer

ENGINES: dict[str, type[engines.BenchmarkEngine]] = {
    "sitewatch": engines.SitewatchEngine,
    "quix": engines.QuixEngine,
    "bytewax": engines.BytewaxEngine,
    "textbook_faust": engines.TextbookFaustEngine,
    "quix_per_message": engines.QuixPerMessageEngine,
}
_DEFAULT_ENGINES = ("sitewatch", "quix", "bytewax", "textbook_faust", "no_io")
_TEXTBOOK_DIVISOR = 20


def _measure_cpu_seconds(name: str, kafka_url: str, workload: BenchmarkWorkload) -> float:
    if name == "no_io":
        return workload.run_without_io()
    with (
        create_trial(kafka_url, workload) as trial,
        ENGINES[name](trial.directory, trial.settings) as engine,
    ):
        trial.warm_up_engine(engine)
        cost = trial.measure_backlog(engine)
        trial.verify_outputs(engine)
    return cost.cpu_seconds


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option(
    *("--engine", "-e", "names"),
    type=click.Choice([*ENGINES, "no_io"]),
    multiple=True,
    default=_DEFAULT_ENGINES,
    show_default=True,
)
@click.option("--uplinks", type=click.IntRange(1000), default=60_000, show_default=True)
@click.option("--rooms", type=click.IntRange(50, 10_000), default=500, show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def command(seed: int, names: tuple[str, ...], uplinks: int, rooms: int, rounds: int) -> None:
    """Process one backlog on each engine, and print the median rates over the rounds.

    A run is valid only if its outputs equal those of the job without I/O. Tutorial-style Faust gets
    a twentieth of the traffic.
    """
    site, sensor_count = build_site(rooms), rooms * SENSORS_PER_ROOM

    def build_workload(divisor: int) -> BenchmarkWorkload:
        traffic = list(generate_traffic(seed, rooms, (sensor_count + uplinks) // divisor))
        return BenchmarkWorkload(site, traffic, warm_up_count=sensor_count // divisor)

    full_workload, small_workload = build_workload(1), build_workload(_TEXTBOOK_DIVISOR)
    counts = (f"{count:,} {name}" for name, count in full_workload.output_counts.items())
    click.echo(f"outputs: {', '.join(counts)}")
    rates = defaultdict(list)
    with find_or_start_server(KafkaServer) as kafka:
        for round_index in range(rounds):
            first_index = round_index % len(names)
            for name in names[first_index:] + names[:first_index]:
                workload = small_workload if name == "textbook_faust" else full_workload
                rates[name].append(
                    rate := workload.uplink_count / _measure_cpu_seconds(name, kafka.url, workload)
                )
                click.echo(
                    f"round {round_index + 1}  {name:16} {rate:8,.0f} uplinks per CPU-second"
                )
    medians = {name: round(median(rates[name])) for name in names}
    if "sitewatch" in medians:
        for name in sorted(medians.keys() - {"sitewatch"}):
            click.echo(f"sitewatch / {name:16} {medians['sitewatch'] / medians[name]:6.2f}")
    click.echo(json.dumps(medians))
