"""`sitewatch serve` from a wheel: start-up time, memory, kill -9 under load, and sync order."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from hatchling.builders.wheel import WheelBuilder

from tests.app.api.harness import build_flow_body
from tests.app.serve.process import ServeProcess, publish_uplink
from tests.app.worker.process import ROOT
from tests.servers import MosquittoServer
from tests.servers.process import NOBODY_UID
from tests.support.polling import wait_until

_SENSORS_PER_ROOM = 10
_ALARM_SENSOR_COUNT = 20
_UPLINKS_PER_SECOND = 400
_TRACED_UPLINK_COUNT = 50
_SYNC_CALL = re.compile(r"([\d.]+) f(?:data)?sync\(\d+<.*\.uplinks-\d+/\d+\.log>\) += 0 <([\d.]+)>")
# A PUBACK packet has 4 bytes and starts with 0x40, which is "@". One write may contain several.
_PUBACK_CALL = r'([\d.]+) (?:sendto|write)\(\d+<TCP:\S*:{port}\]>, "@.* = (\d+) <'


def _install_wheel(directory: Path, python: str) -> Path:
    """Build the wheel, install it in a new environment, and return its `sitewatch`."""
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(directory), versions=["standard"])
    environment = directory / "environment"
    subprocess.run([python, "-m", "venv", "--without-pip", environment], check=True)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin" / "python", "install"]
    subprocess.run(
        [*pip, "--quiet", "--constraint", ROOT / "constraints.txt", wheel],
        env=os.environ | {"PYTHONPATH": ""},
        check=True,
    )
    return environment / "bin" / "sitewatch"


@contextmanager
def _create_installation(python: str) -> Iterator[ServeProcess]:
    with TemporaryDirectory(prefix="sitewatch-serve-") as name:
        directory, user_options = Path(name), {}
        executable = _install_wheel(directory, python)
        if os.geteuid() == 0:
            os.chown(directory, NOBODY_UID, NOBODY_UID)
            user_options = {"user": NOBODY_UID, "group": NOBODY_UID, "extra_groups": []}
        with ServeProcess(directory, executable, **user_options) as serve:
            yield serve


def _measure_start_seconds(serve: ServeProcess, *arguments: str) -> float:
    """Return the time until the console has loaded its page and its first data."""
    started_at = time.monotonic()
    serve.start(*arguments)
    serve.http.get("/").raise_for_status()
    serve.get_json("/api/site/overview")
    return round(time.monotonic() - started_at, 1)


def _configure_site(serve: ServeProcess, dev_euis: list[str], broker_url: str) -> None:
    rooms = [
        {"id": room_id, "sensors": dev_euis[start : start + _SENSORS_PER_ROOM]}
        for room_id, start in enumerate(range(0, len(dev_euis), _SENSORS_PER_ROOM), 1)
    ]
    flow = build_flow_body(id="stale-air", rooms=[room["id"] for room in rooms])
    site = {"brokers": [{"brokerUrl": broker_url}], "rooms": rooms, "flows": [flow]}
    (serve.directory / "site.json").write_text(json.dumps(site))
    result = serve.run_command("apply", "site.json")
    assert result.returncode == 0, result.stderr
    serve.wait_until(
        lambda: any(
            component["name"] == "broker:1" and component["up"]
            for component in serve.get_json("/api/site/health")["components"]
        )
    )


def _publish_load(client, dev_euis: list[str], serial_numbers: range) -> None:
    """Publish one uplink per serial number, which is also its `sequence` reading."""
    started_at = time.monotonic()
    for index, serial_number in enumerate(serial_numbers):
        time.sleep(max(0.0, started_at + index / _UPLINKS_PER_SECOND - time.monotonic()))
        sensor_index = serial_number % len(dev_euis)
        co2 = (1500 if sensor_index < _ALARM_SENSOR_COUNT else 500) + serial_number % 37
        readings = {"co2": co2, "temperature": 21 + serial_number % 7 / 10, "humidity": 40}
        message = publish_uplink(
            client, dev_euis[sensor_index], time.time(), sequence=serial_number, **readings
        )
    message.wait_for_publish(60)


def _count_missing_readings(serve: ServeProcess, expected_count: int) -> int:
    """Wait up to two minutes for the history to have the serial numbers below `expected_count`."""
    deadline = time.monotonic() + 120
    while True:
        response = serve.http.get("/api/site/reports/readings.csv", params={"metric": "sequence"})
        rows = csv.DictReader(response.text.lstrip("\ufeff").splitlines())
        missing = set(range(expected_count)) - {int(float(row["value"])) for row in rows}
        if not missing or time.monotonic() > deadline:
            return len(missing)
        time.sleep(3)


def _count_synced_acknowledgements(serve: ServeProcess, client, broker_port: int) -> int:
    """Return how many single uplinks had a finished segment sync between publish and PUBACK."""
    trace_directory = serve.directory / "trace"
    trace_directory.mkdir()
    command = ["strace", "-ff", "-ttt", "-T", "-yy", "-e", "trace=fsync,fdatasync,sendto,write"]
    process_ids = f"{serve.process.pid},{serve.find_kafka_process().pid}"
    publish_times = []
    with subprocess.Popen(
        [*command, "-qq", "-o", trace_directory / "thread", "-p", process_ids]
    ) as strace:
        wait_until(lambda: any(trace_directory.iterdir()))
        time.sleep(2)
        for index in range(_TRACED_UPLINK_COUNT):
            publish_times.append(time.time())
            publish_uplink(client, "f" * 16, time.time(), co2=500 + index).wait_for_publish(60)
            time.sleep(0.4)
        time.sleep(2)
        strace.terminate()
    trace = "".join(path.read_text() for path in trace_directory.iterdir())
    syncs = [
        (float(start), float(start) + float(took)) for start, took in _SYNC_CALL.findall(trace)
    ]
    puback_times = sorted(
        float(start)
        for start, byte_count in re.findall(_PUBACK_CALL.format(port=broker_port), trace)
        for _ in range(int(byte_count) // 4)
    )
    assert len(puback_times) == len(publish_times), f"{len(puback_times)} PUBACK writes"
    return sum(
        any(published_at < start and end < acknowledged_at for start, end in syncs)
        for published_at, acknowledged_at in zip(publish_times, puback_times, strict=True)
    )


@click.command()
@click.option("--sensors", "sensor_count", default=2000, show_default=True)
@click.option("--kills", "kill_count", default=3, show_default=True)
@click.option(
    "--python",
    default=shutil.which("python3", path=os.defpath) or sys.executable,
    help="The interpreter of the installation. Under root, the user nobody must be able to run it.",
)
def command(sensor_count: int, kill_count: int, python: str) -> None:
    """Install the wheel outside the checkout and run it as an ordinary user. Needs strace."""
    dev_euis = [f"a1b2c3d4{index:08x}" for index in range(sensor_count)]
    with _create_installation(python) as serve, MosquittoServer() as broker:
        results = {"first_start_seconds": _measure_start_seconds(serve)}
        serve.process.terminate()
        serve.process.wait()
        results["later_start_seconds"] = _measure_start_seconds(serve)
        _configure_site(serve, dev_euis, broker.url)
        with serve.connect_publisher(broker.port) as client:
            uplink_count = 10 * sensor_count
            _publish_load(client, dev_euis, range(uplink_count))
            processes = {"worker": serve.list_processes()[0], "kafka": serve.find_kafka_process()}
            results["resident_megabytes"] = {
                name: process.memory_info().rss // 10**6 for name, process in processes.items()
            }
            results["missing_before_kills"] = _count_missing_readings(serve, uplink_count)
            alarm_ids = serve.get_open_alarm_ids()
            results["start_seconds_after_kill"] = []
            for _ in range(kill_count):
                serial_numbers = range(uplink_count, uplink_count + 8 * _UPLINKS_PER_SECOND)
                with ThreadPoolExecutor(1) as executor:
                    load = executor.submit(_publish_load, client, dev_euis, serial_numbers)
                    time.sleep(4)
                    serve.kill_all_processes()
                    results["start_seconds_after_kill"].append(_measure_start_seconds(serve))
                    load.result()
                uplink_count = serial_numbers.stop
                missing_count = _count_missing_readings(serve, uplink_count)
                results |= {"uplinks": uplink_count, "missing_after_kills": missing_count}
            results["open_alarms"] = len(alarm_ids)
            results["open_alarms_with_same_id"] = len(alarm_ids & serve.get_open_alarm_ids())
            results["new_open_alarms"] = len(serve.get_open_alarm_ids() - alarm_ids)
            click.echo(results, err=True)
            results["traced_acknowledgements"] = _TRACED_UPLINK_COUNT
            results["synced_first"] = _count_synced_acknowledgements(serve, client, broker.port)
    click.echo(json.dumps(results))
