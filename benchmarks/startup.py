"""Start-up time of each command on a minimal input, of the demo and of a worker."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from benchmarks.support.measurement import find_or_start_server
from benchmarks.support.topics import BenchmarkTopics
from tests.app.worker.process import ROOT, WorkerProcess, build_environment
from tests.servers import KafkaServer, find_free_port

_SITEWATCH = Path(sys.executable).with_name("sitewatch")
_SITE, _RECORDING = ROOT / "examples" / "site.yaml", ROOT / "examples" / "morning.jsonl"
_COMMANDS = (
    ["--help"],
    ["check", _SITE],
    ["replay", _RECORDING, "--config", _SITE],
    ["apply", "site.yaml"],
    ["export"],
    ["alarms"],
    ["doctor"],
    ["tail", "alerts", "--no-follow"],
    ["dead-letters"],
)


def _measure_median_seconds(operation: Callable[[], object]) -> float:
    def measure_once() -> float:
        started_at = time.monotonic()
        operation()
        return time.monotonic() - started_at

    return round(median(measure_once() for _ in range(3)), 2)


def _run_demo_until_alert() -> None:
    command = [_SITEWATCH, "demo", "--port", str(find_free_port()), "--duration", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        next(line for line in demo.stdout if "ALERT " in line)
        demo.terminate()
        demo.stdout.read()


@click.command()
def command() -> None:
    """Print the median of three runs, in seconds. The demo's includes its shutdown."""
    with (
        TemporaryDirectory() as directory,
        find_or_start_server(KafkaServer) as kafka,
        closing(BenchmarkTopics(kafka.url)) as topics,
    ):
        Path(directory, "site.yaml").write_text("rooms: [{id: 12}]")
        settings = {"kafka_url": kafka.url, "kafka_prefix": topics.prefix}
        run_command = partial(
            subprocess.run,
            cwd=directory,
            env=build_environment(settings),
            capture_output=True,
            check=True,
        )
        durations = {
            arguments[0]: _measure_median_seconds(partial(run_command, [_SITEWATCH, *arguments]))
            for arguments in _COMMANDS
        }
        durations["worker_ready_and_stopped"] = _measure_median_seconds(
            lambda: WorkerProcess(directory, settings).start().stop()
        )
    click.echo(
        json.dumps(durations | {"demo_first_alert": _measure_median_seconds(_run_demo_until_alert)})
    )
