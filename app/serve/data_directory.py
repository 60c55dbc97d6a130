"""The lock and the free space of the data directory."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bridges.common.monitor import HealthMonitor
from domain.errors import InputError

MIN_FREE_MEGABYTES = 100
_LOW_FREE_MEGABYTES = 500
_CHECK_INTERVAL_SECONDS = 30


@contextmanager
def lock_data_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and lock it until the block or the process ends.

    Raise `InputError` if another process holds the lock or `directory` is not writable.
    """
    lock = FileLock(directory / "serve.lock", timeout=0)
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"the data directory {directory} is in use by another `sitewatch serve` or "
            "`sitewatch restore`; stop it, or choose another directory with --data"
        ) from None
    except OSError as error:
        raise InputError(f"cannot use the data directory {directory}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def find_space_shortage(directory: Path, required_megabytes: int) -> str | None:
    """Return an error message if the disk of `directory` lacks `required_megabytes`."""
    free_megabytes = shutil.disk_usage(directory).free // 10**6
    if free_megabytes >= required_megabytes:
        return None
    return (
        f"the disk of {directory} is full or nearly full: {free_megabytes} MB are free, "
        f"and {required_megabytes} MB are needed"
    )


def check_free_space(directory: Path, required_megabytes: int = MIN_FREE_MEGABYTES) -> None:
    """Raise `InputError` if the disk of `directory` lacks `required_megabytes`."""
    if message := find_space_shortage(directory, required_megabytes):
        raise InputError(message)


async def monitor_free_space(directory: Path, monitor: HealthMonitor) -> None:
    """Mark the component `disk` down in `monitor` before the disk of `directory` is full."""
    while True:
        if message := find_space_shortage(directory, _LOW_FREE_MEGABYTES):
            monitor.mark_down("disk", message)
        else:
            monitor.mark_up("disk")
        await asyncio.sleep(_CHECK_INTERVAL_SECONDS)
