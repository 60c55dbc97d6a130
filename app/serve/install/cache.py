"""A directory of installed programs, in which each is installed once."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from domain.errors import InputError


class InstallError(InputError):
    """A program cannot be installed on this machine. The message gives the cause."""


def install_once(
    cache_directory: Path, name: str, source: str, install: Callable[[Path], None]
) -> Path:
    """Return `cache_directory / name`, calling `install` to populate it on first use.

    `source` names the download origin in messages. Concurrent processes are serialized by a file
    lock, and an interrupted installation is restarted. Raise `InstallError` if `install` fails.
    """
    directory = cache_directory / name
    marker_file = directory / ".installed"
    if marker_file.exists():
        return directory
    try:
        cache_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(cache_directory / f"{name}.lock"):
            if not marker_file.exists():
                print(
                    f"Downloading {name} from {source} into {directory}",
                    file=sys.stderr,
                    flush=True,
                )
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                install(directory)
                os.sync()  # after a power loss, the marker must not precede the files
                marker_file.touch()
    except Exception as error:  # rattler's errors share no narrower base
        raise InstallError(f"could not install {name} from {source}: {error}") from error
    return directory


def run_installer(
    command: Sequence[str | Path], directory: Path, env: Mapping[str, str] | None = None
) -> None:
    """Run `command` in `directory`. Raise `InstallError` with its output on failure."""
    result = subprocess.run(
        command,
        cwd=directory,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode:
        raise InstallError(f"{command[0]} failed:\n{result.stdout[-2000:]}")
