"""A child process that cannot outlive its parent."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

NOBODY_UID = 65534

# Nothing is ever written to the watchdog's input, so `read` returns only when the parent is gone,
# however it died. Unlike PR_SET_PDEATHSIG, this reaches grandchildren and works on macOS.
_WATCHDOG_SCRIPT = 'read _; kill -KILL "-$1"; sleep 1; rm -rf "$2"'


@dataclass(frozen=True)
class ProcessCommand:
    arguments: Sequence[str | Path]
    env: Mapping[str, str | Path] = field(default_factory=dict)


class ChildProcess:
    """Runs `command` in its own process group, with `directory` as the working directory.

    Output is appended to `log_path`. If the parent dies first, the group is killed and `directory`
    is removed.
    """

    def __init__(
        self, command: ProcessCommand, directory: Path, log_path: Path, *, as_nobody: bool
    ) -> None:
        with log_path.open("ab") as output:
            self._process = subprocess.Popen(
                command.arguments,
                cwd=directory,
                env={**os.environ, "HOME": directory, **command.env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                user=NOBODY_UID if as_nobody else None,
                group=NOBODY_UID if as_nobody else None,
                extra_groups=[] if as_nobody else None,
            )
        self.pid = self._process.pid
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "watchdog", str(self.pid), directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def signal_process_tree(self, signal_number: signal.Signals) -> list[psutil.Process]:
        """Send `signal_number` to the process and its descendants, and return the descendants."""
        # The group is not enough: each PostgreSQL connection has a session of its own.
        descendants = psutil.Process(self.pid).children(recursive=True) if self.running else []
        # macOS raises PermissionError for a group that contains only zombies.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal_number)
        for descendant in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                descendant.send_signal(signal_number)
        return descendants

    def wait(self, timeout_seconds: float | None = None) -> int | None:
        """Return the exit code, or None if the process is still running after `timeout_seconds`."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_seconds)
        return self._process.returncode

    def terminate(self, signal_number: signal.Signals, timeout_seconds: float) -> None:
        """Send `signal_number`, then SIGKILL if the process has not exited in `timeout_seconds`."""
        self.signal_process_tree(signal.SIGCONT)
        self._process.send_signal(signal_number)
        self.wait(timeout_seconds)
        self.kill()

    def kill(self) -> None:
        descendants = self.signal_process_tree(signal.SIGKILL)
        self._process.wait()
        psutil.wait_procs(descendants, timeout=2)  # they may hold the port or a lock on the data
        self._watchdog.kill()
        self._watchdog.communicate()
