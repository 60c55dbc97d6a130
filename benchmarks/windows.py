"""The rule engine's cost per uplink, by window length and room count."""

import json
import time
from collections.abc import Iterator
from itertools import count, islice
from random import Random

import click

from domain.flows.compiler import CompiledFlow, compile_flow
from domain.flows.spec import FlowSpec
from domain.records.readings import DeviceMetadata, SensorReadings
from domain.site.snapshot import Site
from topologies.outputs import StageOutputs
from topologies.pipeline import RULE_ENGINE

SENSORS_PER_ROOM = 4
INTERVAL_SECONDS = 10
BATCH_SIZE = 1000
DAY_SECONDS = 86_400
START_TIMESTAMP = 1.8e9


def compile_windowed_flows(window_seconds: int) -> tuple[CompiledFlow, ...]:
    conditions = {
        "AVERAGE": {"measurementType": "CO2", "average": 1000, "windowSec": window_seconds},
        "DURATION": {"measurementType": "HUMIDITY", "threshold": 70, "durationSec": window_seconds},
        "GRADIENT": {
            "measurementType": "TEMPERATURE",
            "gradient": 0.1,
            "windowSec": window_seconds,
        },
    }
    alert = {"alertTitle": "Act", "alertType": "VENTILATION_RECOMMEND", "dedupWindowSec": 600}
    flows = []
    for node_type, condition in conditions.items():
        nodes = {
            "START": {},
            node_type: {**condition, "operator": "GT", "unit": "-"},
            "ALERT": alert,
        }
        spec = {
            "flowName": node_type,
            "nodes": [
                {"nodeId": name, "nodeName": name, "nodeType": name, "nodeConfig": config}
                for name, config in nodes.items()
            ],
            "connections": [
                {"sourceNodeId": "START", "targetNodeId": node_type},
                {"sourceNodeId": node_type, "targetNodeId": "ALERT"},
            ],
        }
        flows.append(compile_flow(node_type, FlowSpec.model_validate(spec)))
    return tuple(flows)


def generate_readings(
    room_count: int, offset: int = 0, start: float = START_TIMESTAMP
) -> Iterator[SensorReadings]:
    rng, device, sensor_count = Random(1), DeviceMetadata(name="air"), room_count * SENSORS_PER_ROOM
    for index in count():
        sensor, timestamp = index % sensor_count, start + index * INTERVAL_SECONDS / sensor_count
        values = {
            "co2": float(rng.randint(400, 1200)),
            "humidity": rng.randint(400, 720) / 10,
            "temperature": rng.randint(200, 230) / 10,
            "battery": 90.0,
        }
        dev_eui = f"{sensor % room_count:014x}{sensor // room_count:02x}"
        yield SensorReadings(
            dev_eui,
            sensor % room_count,
            device,
            timestamp,
            timestamp,
            1,
            0,
            offset + index,
            values,
            {},
        )


def measure_microseconds_per_uplink(
    room_count: int, active_count: int, window_seconds: int, uplink_count: int
) -> float:
    """Fill the windows, then time the stage while `active_count` of `room_count` rooms report."""
    site = Site(flows=dict.fromkeys(range(room_count), compile_windowed_flows(window_seconds)))
    stage = RULE_ENGINE.create_stage()

    def process_readings(source: Iterator[SensorReadings], record_count: int) -> float:
        seconds = 0.0
        for processed_count in range(0, record_count, BATCH_SIZE):
            batch, outputs = (
                list(islice(source, min(BATCH_SIZE, record_count - processed_count))),
                StageOutputs(),
            )
            started_at = time.process_time()
            for readings in batch:
                stage.process_record(readings, site, outputs)
            seconds += time.process_time() - started_at
            if outputs.failures:
                raise click.ClickException(f"a flow failed: {outputs.failures[0]}")
        return seconds

    warm_up_count = room_count * SENSORS_PER_ROOM * window_seconds // INTERVAL_SECONDS
    process_readings(generate_readings(room_count), warm_up_count)
    return round(
        process_readings(
            generate_readings(active_count, warm_up_count, START_TIMESTAMP + window_seconds),
            uplink_count,
        )
        / uplink_count
        * 1e6,
        2,
    )


@click.command()
@click.option("--uplinks", default=200_000, show_default=True, help="Uplinks timed in each case.")
def command(uplinks: int) -> None:
    """Compare windows of a minute and a day, and 100 and 10,000 rooms."""
    cases = {
        "window_1_min": (4, 4, 60),
        "window_24_h": (4, 4, DAY_SECONDS),
        "rooms_100": (100, 100, 60),
        "rooms_10000": (10_000, 10_000, 60),
        # The same work with a small working set, which isolates the effect of the CPU cache.
        "rooms_10000_with_100_active": (10_000, 100, 60),
    }
    costs = {}
    for name, (room_count, active_count, window_seconds) in cases.items():
        costs[name] = measure_microseconds_per_uplink(
            room_count, active_count, window_seconds, uplinks
        )
        click.echo(f"{name}: {costs[name]} CPU microseconds an uplink")
    ratios = {
        "window_ratio": round(costs["window_24_h"] / costs["window_1_min"], 2),
        "rooms_ratio": round(costs["rooms_10000"] / costs["rooms_100"], 2),
        "quiet_rooms_ratio": round(costs["rooms_10000_with_100_active"] / costs["rooms_100"], 2),
    }
    click.echo(json.dumps({"microseconds_per_uplink": costs, **ratios}))
