"""The SQL history with a year of readings: write cost, size, charts, reports and exports."""

import asyncio
import json
import math
import os
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import msgspec
import psutil

from app.settings import AppSettings
from app.worker.sink_registry import build_history_sinks
from bridges.control_store.apply import apply_if_changed
from domain.records.readings import DeviceMetadata, SensorReadings
from domain.site.spec import SiteSpec
from tests.app.api.harness import build_flow_body, run_api
from tests.app.worker.process import build_environment

SENSORS_PER_ROOM = 4
_INTERVAL_SECONDS = 600
_BATCH_SIZE = 1000
_WRITTEN_DAYS = 5
_READINGS_PER_UPLINK = 6


def get_dev_eui(index: int) -> str:
    return f"a1b2c3d4{index:08x}"


def _encode_uplink(generator: random.Random, index: int, timestamp: float) -> bytes:
    """Return a `readings` record. One sensor of each room has a door contact in place of CO2."""
    wave = math.sin(timestamp / 13_751 + index)
    values = {
        "temperature": round(21 + 3 * wave + generator.random(), 1),
        "humidity": round(45 + 10 * wave + generator.random(), 1),
        "battery": 90.0,
    }
    if index % SENSORS_PER_ROOM:
        values["co2"] = float(round(800 + 350 * wave + 20 * generator.random()))
    else:
        values["door"] = float(generator.random() < 0.05)
    extras = {"rssi": float(round(-80 + 9 * generator.random())), "snr": 7.5}
    room_id = index // SENSORS_PER_ROOM + 1
    return msgspec.json.encode(
        SensorReadings(
            get_dev_eui(index),
            room_id,
            DeviceMetadata(),
            timestamp,
            timestamp,
            1,
            0,
            0,
            values,
            extras,
        )
    )


def fill_history(
    settings: AppSettings, sensor_count: int, day_count: int, interval_seconds: int
) -> dict[str, float]:
    """Write through the sink, with a clock that follows the readings, so that rollups run."""
    [sink] = build_history_sinks(settings)
    asyncio.run(sink.connect())
    generator = random.Random(1)
    uplink_count = sensor_count * day_count * 86_400 // interval_seconds
    start = (time.time() // 86_400 - day_count) * 86_400
    spacing = interval_seconds / sensor_count
    cpu_seconds = 0.0
    for first in range(0, uplink_count, _BATCH_SIZE):
        numbers = range(first, min(first + _BATCH_SIZE, uplink_count))
        batch = [
            _encode_uplink(generator, number % sensor_count, start + number * spacing)
            for number in numbers
        ]
        started_at = time.process_time()
        sink.store_uplinks(list(map(sink.decode, batch)), start + numbers[-1] * spacing)
        cpu_seconds += time.process_time() - started_at
    sink.run_maintenance(time.time() + 3600, budget_seconds=600)
    asyncio.run(sink.close())
    file_bytes = (settings.data / "history.db").stat().st_size
    return {
        "sink_cpu_microseconds_per_uplink": round(cpu_seconds / uplink_count * 1e6, 1),
        "bytes_per_reading": round(file_bytes / uplink_count / _READINGS_PER_UPLINK, 1),
    }


def copy_into_past(data_directory: Path, written_days: int, day_count: int) -> dict[str, int]:
    """Repeat the written days backwards to fill `day_count` days, far faster than the sink can."""
    path, written_hours = data_directory / "history.db", written_days * 24
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("PRAGMA synchronous = OFF")
        db.execute("PRAGMA cache_size = -100000")
        for table in ("uplinks", "hours", "rollups", "daily_rollups"):
            db.execute(f"CREATE TEMP TABLE {table} AS SELECT * FROM history_{table}")
        for hours in reversed(range(written_hours, day_count * 24, written_hours)):
            db.executescript(f"""
                INSERT INTO history_uplinks SELECT hour - {hours}, stream_id,
                    measured_at_us - {hours * 3600 * 10**6}, readings FROM uplinks;
                INSERT INTO history_hours SELECT hour - {hours}, modified_at FROM hours;
                INSERT INTO history_rollups SELECT stream_id, hour - {hours}, json_set(
                    summary, '$[0]', json_extract(summary, '$[0]') - {hours * 3600 * 10**6}
                ) FROM rollups;
                INSERT INTO history_daily_rollups SELECT stream_id, day - {hours // 24}, json_set(
                    summary, '$[0]', json_extract(summary, '$[0]') - {hours * 3600 * 10**6}
                ) FROM daily_rollups;
            """)
        [uplink_count] = db.execute("SELECT count(*) FROM history_uplinks").fetchone()
    return {
        "readings": uplink_count * _READINGS_PER_UPLINK,
        "file_mib": path.stat().st_size // 2**20,
    }


async def _time_routes(data_directory: Path, sensor_count: int) -> dict[str, dict[str, float]]:
    sensors = list(map(get_dev_eui, range(sensor_count)))
    rooms = [
        {"id": number, "sensors": sensors[first : first + SENSORS_PER_ROOM]}
        for number, first in enumerate(range(0, sensor_count, SENSORS_PER_ROOM), 1)
    ]
    flow = build_flow_body() | {"rooms": [room["id"] for room in rooms]}
    site = SiteSpec.model_validate({"timezone": "Europe/Berlin", "rooms": rooms, "flows": [flow]})
    results = {}
    async with run_api(data=data_directory) as api:
        apply_if_changed(api.services.store, site, api.services.settings)
        await api.refresh_site()
        for name, path in {
            "room_day_chart": "history?roomId=1&hours=24&points=180",
            "room_year_chart": "history?roomId=1&hours=8760&points=365",
            "room_month_report": "reports/report.html?roomId=1&since=31d",
            "site_month_report": "reports/report.html?since=31d",
        }.items():
            timings = []
            for _ in range(3):
                wall_start, cpu_start = time.monotonic(), time.process_time()
                (await api.get(f"/api/site/{path}")).raise_for_status()
                timings.append((time.monotonic() - wall_start, time.process_time() - cpu_start))
            seconds, cpu_seconds = (
                round(median(column), 3) for column in zip(*timings, strict=True)
            )
            results[name] = {"seconds": seconds, "cpu_seconds": cpu_seconds}
    return results


def _measure_export(data_directory: Path, *options: str) -> dict[str, float]:
    """Run `sitewatch report --format csv`, and return its row count, time and peak memory."""
    executable = Path(sys.executable).with_name("sitewatch")
    arguments = [executable, "report", "--format", "csv", *options]
    environment = os.environ | build_environment({"data": data_directory})
    started_at = time.monotonic()
    row_count = peak_bytes = 0
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment) as export:
        process = psutil.Process(export.pid)
        while chunk := export.stdout.read(2**18):
            row_count += chunk.count(b"\n")
            peak_bytes = max(peak_bytes, process.memory_info().rss)
    if export.returncode:
        raise click.ClickException(f"the export exited with status {export.returncode}")
    seconds = round(time.monotonic() - started_at, 1)
    return {"rows": row_count - 1, "seconds": seconds, "peak_mib": round(peak_bytes / 2**20)}


@click.command()
@click.option("--sensors", "sensor_count", default=200, show_default=True)
@click.option("--days", "day_count", default=365, show_default=True)
def command(sensor_count: int, day_count: int) -> None:
    """Fill the SQL history, then time charts, reports and exports."""
    with TemporaryDirectory(prefix="sitewatch-history-") as directory:
        data_directory = Path(directory)
        settings = AppSettings(_env_file=None, data=data_directory)
        results = {
            **fill_history(settings, sensor_count, _WRITTEN_DAYS, _INTERVAL_SECONDS),
            **copy_into_past(data_directory, _WRITTEN_DAYS, day_count),
            **asyncio.run(_time_routes(data_directory, sensor_count)),
            "room_month_export": _measure_export(data_directory, "--room", "1", "--since", "31d"),
            "room_year_export": _measure_export(data_directory, "--room", "1", "--since", "365d"),
            "site_week_export": _measure_export(data_directory, "--since", "7d"),
        }
    click.echo(json.dumps(results))
