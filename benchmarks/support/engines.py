"""The engines under test, each run and measured as a process tree."""

import json
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import click
import psutil

from benchmarks.support.topics import BenchmarkTopics
from domain.topics import Topic
from tests.app.worker.process import ROOT, WorkerProcess, build_environment
from tests.servers.install.cache import install_once, run_installer
from tests.servers.process import ChildProcess, ProcessCommand
from tests.support.polling import wait_until

_TIMEOUT_SECONDS = 600
_PEERS_DIRECTORY = ROOT / "benchmarks" / "peers"
# The job's dependencies, pinned to the worker's versions. Quix Streams constrains pydantic itself.
_SHARED_PACKAGES = (
    *("msgspec", "xxhash", "aiokafka", "aiohttp", "aiocsv", "influxdb-client", "sqlalchemy"),
    *("alembic", "cachetools", "prometheus-client", "tenacity", "pyyaml", "tzdata"),
)


class BenchmarkEngine:
    """A context manager that starts an engine in `directory` and kills it on exit.

    `settings` are those of a sitewatch worker.
    """

    pid: int

    def __init__(self, directory: Path, settings: Mapping[str, Any]) -> None:
        self.directory = directory
        self.settings = settings
        self.log_path = directory / "engine.log"

    def _spawn_process(self, command: ProcessCommand) -> None:
        self._child = ChildProcess(command, self.directory, self.log_path, as_nobody=False)
        self.pid = self._child.pid

    def start(self) -> None:
        raise NotImplementedError

    def is_ready(self) -> bool:
        return self._count_log_lines("ready") > 0

    def _count_log_lines(self, line: str) -> int:
        return self.log_path.read_text().splitlines().count(line)

    def is_running(self) -> bool:
        return self._child.running

    def kill(self) -> None:
        self._child.kill()

    def wait_until_checkpointed(self, topics: BenchmarkTopics) -> None:
        """Block until the offsets in `topics` are committed, which follows saving the state."""
        self.wait_until(lambda: topics.is_committed("agents", Topic.UPLINKS, Topic.READINGS))

    def __enter__(self) -> Self:
        self.start()
        try:
            self.wait_until(self.is_ready)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def wait_until(self, condition: Callable[[], object]) -> None:
        wait_until(
            lambda: not self.is_running() or condition(), _TIMEOUT_SECONDS, self._format_log_tail
        )
        if not self.is_running():
            raise click.ClickException(f"{self._format_log_tail()}\nThe process has exited.")

    def _format_log_tail(self) -> str:
        return f"{type(self).__name__}, log tail:\n{self.log_path.read_text()[-3000:]}"

    def _list_processes(self) -> list[psutil.Process]:
        root = psutil.Process(self.pid)
        return [root, *root.children(recursive=True)]

    def get_cpu_seconds(self) -> float:
        """Return the user and system time of the process tree, including exited children."""
        return float(sum(sum(process.cpu_times()[:4]) for process in self._list_processes()))

    @contextmanager
    def measure_cpu_share(self) -> Iterator[SimpleNamespace]:
        """Yield an object whose `percent` is set on exit to the CPU usage, in percent of a core."""
        usage, cpu_before, started_at = SimpleNamespace(), self.get_cpu_seconds(), time.monotonic()
        yield usage
        usage.percent = round(
            100 * (self.get_cpu_seconds() - cpu_before) / (time.monotonic() - started_at), 1
        )

    def get_resident_mb(self) -> float:
        return float(sum(process.memory_info().rss for process in self._list_processes()) / 1e6)

    @contextmanager
    def suspend_processes(self) -> Iterator[None]:
        """Suspend the engine to build a backlog. The block must end within the session timeout."""
        for process in self._list_processes():
            process.suspend()
        yield
        for process in self._list_processes():
            process.resume()


class SitewatchEngine(BenchmarkEngine):
    """`faust -A app worker`, with default settings except for addresses and roles."""

    def start(self) -> None:
        self.worker = WorkerProcess(self.directory, self.settings).start(wait=False)
        self.pid, self.log_path = self.worker.pid, self.worker.log_path

    def is_ready(self) -> bool:
        return bool(self.worker.send_request("/health/ready")[0] == 200)

    def is_running(self) -> bool:
        return bool(self.worker.running)

    def kill(self) -> None:
        self.worker.kill()

    def wait_until_checkpointed(self, topics: BenchmarkTopics) -> None:
        super().wait_until_checkpointed(topics)
        self.wait_until(lambda: topics.is_committed("sink-sensor-registry", Topic.READINGS))
        self.wait_until(lambda: topics.is_committed("sink-alarm-history", Topic.ALARMS))


class PeerEngine(BenchmarkEngine):
    program: str
    requirement: str | None = None
    extra_environment: Mapping[str, str] = {}
    linger_ms = 100
    """The `linger.ms` setting of the engine's Kafka producer."""

    def start(self) -> None:
        env = {"PYTHONPATH": str(ROOT), "LINGER_MS": str(self.linger_ms), **self.extra_environment}
        arguments = [self._install_interpreter(), "-P", _PEERS_DIRECTORY / self.program]
        self._spawn_process(ProcessCommand(arguments, env | build_environment(self.settings)))

    def _install_interpreter(self) -> Path:
        if self.requirement is None:
            return Path(sys.executable)
        requirements = [
            self.requirement,
            "pydantic-settings",
            *(f"{package}=={version(package)}" for package in _SHARED_PACKAGES),
        ]
        digest = sha256(json.dumps([sys.version, requirements]).encode()).hexdigest()[:8]

        def install(directory: Path) -> None:
            run_installer([sys.executable, "-m", "venv", "."], directory)
            run_installer(
                [directory / "bin" / "python", "-m", "pip", "install", *requirements], directory
            )

        name = f"{self.program.removesuffix('_job.py')}-{digest}"
        return install_once(name, "PyPI", install) / "bin" / "python"


class QuixEngine(PeerEngine):
    program = "quix_job.py"
    requirement = "quixstreams==3.28.1"


class QuixDefaultLingerEngine(QuixEngine):
    linger_ms = 5


class QuixPerMessageEngine(QuixEngine):
    extra_environment = {"QUIX_SAVES": "message"}  # noqa: RUF012


class BytewaxEngine(PeerEngine):
    program = "bytewax_job.py"
    requirement = "bytewax[kafka]==0.21.1"

    def wait_until_checkpointed(self, topics: BenchmarkTopics) -> None:
        """Force a snapshot: Bytewax polls when idle, so waiting for one would add CPU time."""
        psutil.Process(self.pid).send_signal(signal.SIGUSR1)
        self.wait_until(lambda: self._count_log_lines("saved"))


class TextbookFaustEngine(PeerEngine):
    program = "textbook_job.py"

    def wait_until_checkpointed(self, topics: BenchmarkTopics) -> None:
        """Also wait for the room status timer, which is independent of the offset commits."""
        idle_count = self._count_log_lines("idle")
        super().wait_until_checkpointed(topics)
        self.wait_until(lambda: self._count_log_lines("idle") > idle_count)
