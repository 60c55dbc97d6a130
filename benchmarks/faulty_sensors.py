"""False alarm rates in a healthy room, and detection delays for injected sensor faults."""

import csv
import json
import random
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click

from domain.records.alarms import AlarmRecord
from domain.records.messages import ClockTick
from domain.site.snapshot import Site
from topologies.ingest.classification.classifier import get_classifier
from topologies.ingest.parsing.plain import build_uplink_from_row
from topologies.outputs import StageOutputs
from topologies.pipeline import INGEST
from topologies.sensor_health.sensor_alarms import DISAGREEMENT, SILENT, SPIKE, STUCK

HOUR_SECONDS = 3600.0
WEEK_SECONDS = 168 * HOUR_SECONDS
DEV_EUIS = ("00000000000000a1", "00000000000000a2", "00000000000000a3")

_METRIC_COLUMNS = ("temperature", "humidity", "illumination", "co2")
_RESOLUTION = {"temperature": 0.1, "humidity": 0.5, "illumination": 1.0, "co2": 1.0}
_BIAS_STDDEV = {"temperature": 0.5, "humidity": 2.0, "illumination": 0.0, "co2": 40.0}
"""The standard deviation of the constant bias of a healthy sensor."""


class SampleRow(NamedTuple):
    timestamp: float
    values: dict[str, float]


TimeSeries = list[SampleRow]


class SensorModel(NamedTuple):
    """How a simulated sensor samples the recording."""

    interval_minutes: int
    resolution: dict[str, float]
    trial_hours: int
    """The length of a detection trial, in which the fault starts after 4 hours."""


STANDARD = SensorModel(10, _RESOLUTION, 20)
SENSOR_MODELS = {
    "standard": STANDARD,
    "whole_number": SensorModel(10, dict.fromkeys(_RESOLUTION, 1.0), 110),
    "hourly": SensorModel(60, _RESOLUTION, 30),
}


class InjectedFault(NamedTuple):
    name: str
    alarm_type: str
    inject: Callable[[TimeSeries], TimeSeries]
    """Transforms the rows from the start of the fault onwards."""


def read_office_recording(path: Path) -> TimeSeries:
    """Read `datatraining.txt` of the Occupancy Detection data set."""
    with path.open(newline="") as file:
        return [
            SampleRow(
                datetime.fromisoformat(row[1]).replace(tzinfo=UTC).timestamp(),
                dict(zip(_METRIC_COLUMNS, map(float, row[2:6]), strict=True)),
            )
            for row in list(csv.reader(file))[1:]
        ]


def downsample_to_lorawan(
    series: TimeSeries, rng: random.Random, model: SensorModel = STANDARD
) -> TimeSeries:
    """Keep one row of `series` per interval of `model`, drop 5% of those, and round the rest."""
    resolution, step = model.resolution, model.interval_minutes
    return [
        SampleRow(
            timestamp,
            {
                metric: round(value / resolution[metric]) * resolution[metric]
                for metric, value in values.items()
            },
        )
        for timestamp, values in series[rng.randrange(step) :: step]
        if rng.random() >= 0.05
    ]


def collect_opened_alarms(series_by_sensor: Sequence[TimeSeries]) -> list[AlarmRecord]:
    """Run one series per sensor of a room through ingest, with the default settings."""
    site = Site(room_id_by_sensor=dict.fromkeys(DEV_EUIS[: len(series_by_sensor)], 1))
    ingest, outputs = INGEST.create_stage(), StageOutputs()
    rows = sorted(
        (row.timestamp, DEV_EUIS[index], row.values)
        for index, series in enumerate(series_by_sensor)
        for row in series
    )
    classify_metrics = get_classifier(site).classify_metrics
    next_tick_at = rows[0][0] // 60 * 60 + 60
    for timestamp, dev_eui, values in rows:
        while next_tick_at <= timestamp:
            ingest.process_record(ClockTick(next_tick_at), site, outputs)
            next_tick_at += 60
        ingest.process_record(
            build_uplink_from_row(dev_eui, timestamp, classify_metrics(values)), site, outputs
        )
    return [alarm for alarm in outputs.alarms if alarm.state == "open"]


def _add_offsets(series: TimeSeries, offsets: dict[str, float]) -> TimeSeries:
    return [
        SampleRow(
            timestamp,
            {metric: value + offsets.get(metric, 0.0) for metric, value in values.items()},
        )
        for timestamp, values in series
    ]


def _generate_faults() -> Iterator[InjectedFault]:
    def inject_stuck_value(metric: str) -> Callable[[TimeSeries], TimeSeries]:
        return lambda series: [
            SampleRow(timestamp, values | {metric: series[0].values[metric]})
            for timestamp, values in series
        ]

    def inject_spike(metric: str, size: float) -> Callable[[TimeSeries], TimeSeries]:
        return lambda series: _add_offsets(series[:1], {metric: size}) + series[1:]

    def inject_offset(metric: str, size: float) -> Callable[[TimeSeries], TimeSeries]:
        return lambda series: _add_offsets(series, {metric: size})

    yield InjectedFault("dead", SILENT, lambda _: [])
    for metric, small, large in (("temperature", 3, 8), ("humidity", 10, 30), ("co2", 400, 1500)):
        yield InjectedFault(f"{metric} stuck", STUCK, inject_stuck_value(metric))
        for size in (small, large):
            yield InjectedFault(f"{metric} spike +{size}", SPIKE, inject_spike(metric, size))
            yield InjectedFault(
                f"{metric} offset +{size}", DISAGREEMENT, inject_offset(metric, size)
            )


def _simulate_healthy_sensor(
    series: TimeSeries, rng: random.Random, model: SensorModel
) -> TimeSeries:
    biases = {metric: rng.gauss(0, stddev) for metric, stddev in _BIAS_STDDEV.items()}
    return downsample_to_lorawan(_add_offsets(series, biases), rng, model)


def _measure_detection_delay(
    fault: InjectedFault, office: TimeSeries, rng: random.Random, model: SensorModel
) -> float | None:
    """Inject `fault` into one of three sensors of `model` at a random time.

    Return the seconds until its alarm opens, or None if it does not open within the trial.
    """
    row_count = model.trial_hours * 60
    start_index = rng.randrange(len(office) - row_count)
    faulty_sensor, *peers = (
        _simulate_healthy_sensor(office[start_index : start_index + row_count], rng, model)
        for _ in DEV_EUIS
    )
    healthy_count = 240 // model.interval_minutes
    healthy, faulty = faulty_sensor[:healthy_count], faulty_sensor[healthy_count:]
    start = faulty[0].timestamp
    for alarm in collect_opened_alarms([healthy + fault.inject(faulty), *peers]):
        if (alarm.type, alarm.dev_eui) == (fault.alarm_type, DEV_EUIS[0]) and alarm.at >= start:
            return alarm.at - start
    return None


def _measure_false_alarms(
    office: TimeSeries, rng: random.Random, model: SensorModel, trials: int
) -> dict[str, float]:
    """Return the alarms per healthy sensor of `model` and week, alone and three in a room."""
    sensor_weeks = trials * _count_weeks(office)
    single_count = sum(
        len(collect_opened_alarms([downsample_to_lorawan(office, rng, model)]))
        for _ in range(trials)
    )
    room_count = sum(
        len(collect_opened_alarms([_simulate_healthy_sensor(office, rng, model) for _ in DEV_EUIS]))
        for _ in range(trials)
    )
    return {
        "thinned": round(single_count / sensor_weeks, 2),
        "thinned_three_in_a_room": round(room_count / sensor_weeks / len(DEV_EUIS), 2),
    }


def _count_weeks(series: TimeSeries) -> float:
    return (series[-1].timestamp - series[0].timestamp) / WEEK_SECONDS


@click.command(help=__doc__)
@click.option(
    "--data",
    envvar="SITEWATCH_TEST_DATA",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The directory that contains datatraining.txt.",
)
@click.option("--trials", default=50, type=click.IntRange(min=1), help="Runs of each kind.")
@click.option("--seed", default=1)
def command(data: Path, trials: int, seed: int) -> None:
    office = read_office_recording(data / "datatraining.txt")
    false_alarms = {
        "as_recorded": round(len(collect_opened_alarms([office])) / _count_weeks(office), 2)
    }
    detection = {}
    for model_name, model in SENSOR_MODELS.items():
        rng, prefix = random.Random(seed), "" if model is STANDARD else f"{model_name} "
        for name, rate in _measure_false_alarms(office, rng, model, trials).items():
            false_alarms[prefix + name] = rate
        for fault in _generate_faults():
            delays = [
                delay
                for _ in range(trials)
                if (delay := _measure_detection_delay(fault, office, rng, model)) is not None
            ]
            minutes = round(median(delays) / 60) if delays else None
            name, rate = prefix + fault.name, len(delays) / trials
            detection[name] = {"rate": rate, "median_delay_minutes": minutes}
            delay_text = "" if minutes is None else f", after a median of {minutes} min"
            click.echo(f"{name:38} {rate:5.0%} found{delay_text}")
    for name, rate in false_alarms.items():
        click.echo(f"{name:38} {rate:5.2f} false alarms per sensor and week")
    click.echo(json.dumps({"false_alarms_per_week": false_alarms, "detection": detection}))
