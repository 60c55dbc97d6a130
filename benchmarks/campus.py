"""The cost of applying and retagging a large site, and of an expression."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import yaml

from benchmarks.windows import generate_readings
from bridges.common.monitor import HealthMonitor
from bridges.control_store.database import open_store
from bridges.control_store.rooms import upsert_rooms
from bridges.control_store.settings import StoreSettings
from bridges.control_store.watcher import SiteWatcher
from domain.settings.stages import StageSettings
from domain.site.spec import RoomSpec, SiteSpec, compile_site
from topologies.outputs import StageOutputs
from topologies.pipeline import RULE_ENGINE

RULE_COUNT = 20
REPEAT_COUNT = 3


def build_site_document(room_count: int) -> dict[str, Any]:
    return {
        "rooms": [
            {
                "id": room_id,
                "name": f"Room {room_id}",
                "tags": [f"type-{room_id % 5}"],
                "sensors": [f"a1b2{room_id:012x}"],
            }
            | ({"parameters": {"co2_limit": 1400}} if room_id % 10 == 0 else {})
            for room_id in range(1, room_count + 1)
        ],
        "rules": [
            {
                "id": f"rule-{index}",
                "roomTags": [f"type-{index % 5}"],
                "when": f"co2 > co2_limit + {index}",
                "for": "10m",
                "parameters": {"co2_limit": 1000},
            }
            for index in range(RULE_COUNT)
        ],
    }


def measure_apply(directory: Path, room_count: int) -> dict[str, float]:
    """Time `sitewatch apply` into an empty store in `directory`, with the process's start."""
    site_file = directory / "site.yaml"
    site_file.write_text(yaml.dump(build_site_document(room_count), Dumper=yaml.CSafeDumper))
    before = os.times()
    subprocess.run(
        [Path(sys.executable).with_name("sitewatch"), "apply", site_file],
        env=os.environ
        | {
            "SITEWATCH_DATA": str(directory),
            "SITEWATCH_STORE_URL": f"sqlite:///{directory}/control.db",
        },
        stdout=subprocess.DEVNULL,
        check=True,
    )
    after = os.times()
    return {
        "apply_seconds": after.elapsed - before.elapsed,
        "apply_cpu_seconds": sum(after[2:4]) - sum(before[2:4]),
    }


async def measure_retagging(directory: Path) -> dict[str, float]:
    """Time the write of a room's tags, until a worker's snapshot gives it other flows."""
    timings = []
    with closing(open_store(StoreSettings(), directory)) as store:
        watcher = SiteWatcher(store, StageSettings(), HealthMonitor())
        await watcher.refresh()
        for index in range(REPEAT_COUNT):
            started_at, cpu_started_at = time.perf_counter(), time.process_time()
            with store.begin_write() as db:
                upsert_rooms(db, [RoomSpec(id=1, tags=[f"type-{index}"])])
            await watcher.refresh()
            assert watcher().flows[1][0].id == f"rule-{index}"
            timings.append((time.perf_counter() - started_at, time.process_time() - cpu_started_at))
    seconds, cpu_seconds = sorted(timings)[REPEAT_COUNT // 2]
    return {"retag_seconds": seconds, "retag_cpu_seconds": cpu_seconds}


def measure_rule_microseconds(expression: str, uplink_count: int) -> float:
    """Return the rule engine's CPU time per uplink with `RULE_COUNT` rules of `expression`."""
    rules = [{"id": f"rule-{index}", "when": expression} for index in range(RULE_COUNT)]
    site = compile_site(SiteSpec.model_validate({"rules": rules}), StageSettings(), None)
    stage, outputs = RULE_ENGINE.create_stage(), StageOutputs()
    records = list(islice(generate_readings(10), uplink_count))
    started_at = time.process_time()
    for readings in records:
        stage.process_record(readings, site, outputs)
        outputs.room_messages.clear()
    return (time.process_time() - started_at) / uplink_count * 1e6


@click.command()
@click.option("--rooms", default=10_000, show_default=True)
@click.option("--uplinks", default=20_000, show_default=True, help="Uplinks timed in each case.")
def command(rooms: int, uplinks: int) -> None:
    """Apply and retag a site with 20 tagged rules; compare expressions with a THRESHOLD."""
    with TemporaryDirectory() as directory:
        results = measure_apply(Path(directory), rooms)
        results |= asyncio.run(measure_retagging(Path(directory)))
    expressions = ("co2 > 5000", "co2 / humidity > 5000", "temperature - dew_point < 3")
    # The rounds are interleaved, so that a change of the machine's speed affects every case.
    rounds = [
        [measure_rule_microseconds(expression, uplinks) for expression in expressions]
        for _ in range(REPEAT_COUNT)
    ]
    threshold, arithmetic, dew_point = map(min, zip(*rounds, strict=True))
    results |= {
        "threshold_microseconds": threshold,
        "arithmetic_ratio": arithmetic / threshold,
        "dew_point_ratio": dew_point / threshold,
    }
    click.echo(json.dumps({name: round(value, 3) for name, value in results.items()}))
