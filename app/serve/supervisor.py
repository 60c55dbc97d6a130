"""A server process that is restarted when it exits and cannot outlive this process."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from app.serve.data_directory import check_free_space
from app.serve.ports import is_listening
from bridges.common.monitor import HealthMonitor
from bridges.common.polling import wait_until
from bridges.common.retry import retry_with_backoff
from domain.errors import InputError

_STOP_TIMEOUT_SECONDS = 20
_LOG_TAIL_CHARACTERS = 1500

# Nothing is written to the pipe, so `read` returns only when the supervisor has closed it or died.
# The watchdog then signals its own process group, whose id cannot have been reused.
_WATCHDOG_SCRIPT = """
exec 3<&0 </dev/null
(read _ <&3; kill -s "$0" 0) &
exec "$@" 3<&-
"""


@dataclass(kw_only=True)
class SupervisedServer:
    """Runs `arguments` in `directory`, with its output in `server.log` there."""

    name: str
    arguments: Sequence[str | Path]
    directory: Path
    address: tuple[str, int]
    """The server is ready when it accepts a connection here."""
    orphan_signal: Literal["KILL", "TERM"]
    """The signal that the server gets if this process is killed."""
    env: Mapping[str, str] = field(default_factory=dict)
    _process: subprocess.Popen[bytes] = field(init=False)

    @property
    def _log_file(self) -> Path:
        return self.directory / "server.log"

    def start(self) -> None:
        """Start the process without waiting for it. Raise `InputError` if the disk is full."""
        check_free_space(self.directory)
        with suppress(FileNotFoundError):
            self._log_file.replace(self._log_file.with_suffix(".log.1"))
        with self._log_file.open("wb") as output:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG_SCRIPT, self.orphan_signal, *self.arguments],
                cwd=self.directory,
                env={**os.environ, **self.env},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C must stop the worker first
            )

    async def wait_until_ready(self) -> None:
        """Return once the server accepts connections. Raise `InputError` if it exits first."""
        await wait_until(lambda: self._has_exited() or is_listening(*self.address))
        if self._has_exited():
            self.stop()
            check_free_space(self.directory)
            log_tail = self._log_file.read_text(errors="replace")[-_LOG_TAIL_CHARACTERS:]
            raise InputError(f"{self._describe_exit()}, which ends:\n{log_tail}")

    async def supervise(self, monitor: HealthMonitor) -> None:
        """Restart the started server whenever it exits, until cancelled."""
        component = f"process:{self.name}"

        async def restart() -> None:
            self.start()
            await self.wait_until_ready()

        while True:
            monitor.mark_up(component)
            await wait_until(self._has_exited)
            self.stop()
            monitor.mark_down(component, self._describe_exit())
            await retry_with_backoff(monitor, component, restart)

    def stop(self) -> None:
        """Terminate the process, and kill it if it has not exited after a timeout."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_TIMEOUT_SECONDS)
        self._process.kill()
        self._process.communicate()  # closes the watchdog's pipe

    def _has_exited(self) -> bool:
        return self._process.poll() is not None

    def _describe_exit(self) -> str:
        return f"{self.name} exited with status {self._process.returncode}; see {self._log_file}"
