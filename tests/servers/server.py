"""Base class of the test servers: address, temporary directory and lifecycle."""

import os
import shutil
import signal
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

from tests.servers.install.cache import is_root
from tests.servers.network import LOOPBACK, find_free_port, is_listening
from tests.servers.process import NOBODY_UID, ChildProcess, ProcessCommand

START_TIMEOUT_SECONDS = 180
STOP_TIMEOUT_SECONDS = 30


class ServerStartError(Exception):
    """An installed server failed to start. The message includes the end of its log."""


class ManagedServer(ABC):
    """A real server, run as child processes on a free loopback port.

    `config` overrides the default settings, using the server's own setting names. `files` maps file
    names to text and is written to `directory`, the server's working directory. The placeholder
    `{folder}` in a setting expands to that directory.

    The port and the data persist across `stop()`, `kill()` and `start()`, until `close()`.
    """

    name: ClassVar[str]
    scheme: ClassVar[str] = "http"
    refuses_root: ClassVar[bool] = False
    stop_signal: ClassVar[signal.Signals] = signal.SIGTERM

    def __init__(
        self,
        config: Mapping[str, object] | None = None,
        *,
        files: Mapping[str, str] | None = None,
    ) -> None:
        self.host = LOOPBACK
        self.port = find_free_port()
        self.config = dict(config or {})
        self._files = dict(files or {})
        self._auxiliary_ports: dict[str, int] = {}
        self._directory: Path | None = None
        self._children: list[ChildProcess] = []
        self._owned = True

    @classmethod
    def from_address(cls, host: str, port: int) -> Self:
        """Return a handle to an external server at `host` and `port`, which cannot be stopped."""
        server = cls()
        server.host, server.port, server._owned = host, port, False
        return server

    @classmethod
    @abstractmethod
    def install(cls) -> object:
        """Download the server unless it is in the cache. Raises `ServerUnavailableError`."""

    @abstractmethod
    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        """Write the configuration and return the processes to run. Called at every start."""

    def _is_ready(self) -> bool:
        return is_listening(self.host, self.port)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}"

    @property
    def directory(self) -> Path:
        if self._directory is None:
            self._directory = Path(tempfile.mkdtemp(prefix=f"sitewatch-{self.name}-"))
        return self._directory

    @property
    def pids(self) -> list[int]:
        return [child.pid for child in self._children]

    def read_log(self) -> str:
        """Return what the server has printed since its last start."""
        return self._log_path.read_text(errors="replace")

    def start(self) -> Self:
        """Start the server and block until it accepts clients.

        Raise `ServerUnavailableError` if installation fails, or `ServerStartError` if start-up
        fails.
        """
        self._require_ownership()
        if self._children:
            return self
        self.install()
        self._log_path.write_text("")
        for name, text in self._files.items():
            self._write_file(name, text)
        try:
            for command in self._prepare_commands():
                self._children.append(self._spawn_process(command))
            self._wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        """Shut down gracefully with `stop_signal`."""
        self._require_ownership()
        while self._children:
            self._children.pop().terminate(self.stop_signal, STOP_TIMEOUT_SECONDS)

    def kill(self) -> None:
        """Send SIGKILL, so that the server cannot flush its data."""
        self._require_ownership()
        while self._children:
            self._children.pop().kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def pause(self) -> None:
        """Send SIGSTOP: connections stay open, but requests get no response."""
        self._send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._send_signal(signal.SIGCONT)

    def close(self) -> None:
        """Kill the server and delete its data."""
        self.kill()
        if self._directory is not None:
            shutil.rmtree(self._directory, ignore_errors=True)
            self._directory = None

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _log_path(self) -> Path:
        return self.directory / "server.log"

    def _get_auxiliary_port(self, purpose: str) -> int:
        """Return an additional port for `purpose`, which is stable across restarts."""
        if purpose not in self._auxiliary_ports:
            self._auxiliary_ports[purpose] = find_free_port()
        return self._auxiliary_ports[purpose]

    def _merge_settings(self, defaults: Mapping[str, object]) -> dict[str, str]:
        """Return `defaults` overridden by `config`, as strings. A None value removes the key."""
        return {
            key: str(value).lower()
            if isinstance(value, bool)
            else str(value).replace("{folder}", str(self.directory))
            for key, value in {**defaults, **self.config}.items()
            if value is not None
        }

    def _write_file(self, name: str, text: str) -> Path:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def _write_settings(self, name: str, separator: str, defaults: Mapping[str, object]) -> Path:
        lines = (
            f"{key}{separator}{value}\n" for key, value in self._merge_settings(defaults).items()
        )
        return self._write_file(name, "".join(lines))

    def _run_setup_command(self, command: ProcessCommand) -> None:
        """Run `command` to completion as the server's user. Raise `ServerStartError` on failure."""
        child = self._spawn_process(command)
        try:
            exit_code = child.wait(START_TIMEOUT_SECONDS)
        finally:
            child.kill()
        if exit_code != 0:
            raise self._build_start_error(f"setup command failed with {exit_code=}")

    def _spawn_process(self, command: ProcessCommand) -> ChildProcess:
        as_nobody = self.refuses_root and is_root()
        if as_nobody:
            for path in (self.directory, *self.directory.rglob("*")):
                os.chown(path, NOBODY_UID, NOBODY_UID, follow_symlinks=False)
        return ChildProcess(command, self.directory, self._log_path, as_nobody=as_nobody)

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not self._is_ready():
            if not all(child.running for child in self._children):
                raise self._build_start_error("exited")
            if time.monotonic() > deadline:
                raise self._build_start_error(f"was not ready in {START_TIMEOUT_SECONDS} s")
            time.sleep(0.05)

    def _build_start_error(self, reason: str) -> ServerStartError:
        return ServerStartError(f"{self.name} {reason}. Log tail:\n{self.read_log()[-4000:]}")

    def _send_signal(self, signal_number: signal.Signals) -> None:
        self._require_ownership()
        for child in self._children:
            child.signal_process_tree(signal_number)

    def _require_ownership(self) -> None:
        if not self._owned:
            raise RuntimeError(
                f"The {self.name} at {self.url} is shared. To stop or pause one, "
                f"start a dedicated instance: start_server({type(self).__name__}())"
            )
