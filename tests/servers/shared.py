"""The address file, in which test runs look up servers that are already running."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from tests.servers.network import is_listening
from tests.servers.server import ManagedServer

ADDRESS_FILE_VARIABLE = "SITEWATCH_TEST_SERVERS"

ServerT = TypeVar("ServerT", bound=ManagedServer)


def find_shared_server(server_class: type[ServerT]) -> ServerT | None:
    """Return the `server_class` instance in the address file, or None if none is listening."""
    path = os.environ.get(ADDRESS_FILE_VARIABLE)
    entry = _read_entries(Path(path)).get(server_class.name) if path else None
    if entry is None or not is_listening(entry["host"], entry["port"]):
        return None
    return server_class.from_address(entry["host"], entry["port"])


@contextmanager
def register_server(server: ManagedServer, path: Path) -> Iterator[None]:
    """List `server` in the address file at `path` during the block, preserving other entries."""
    entry = {"host": server.host, "port": server.port, "url": server.url}
    with _edit_entries(path) as entries:
        entries[server.name] = entry
    try:
        yield
    finally:
        with _edit_entries(path) as entries:
            if entries.get(server.name) == entry:
                del entries[server.name]


def _read_entries(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {}


@contextmanager
def _edit_entries(path: Path) -> Iterator[dict[str, Any]]:
    with FileLock(f"{path}.lock"):
        entries = _read_entries(path)
        yield entries
        temporary_path = Path(f"{path}.new")
        temporary_path.write_text(json.dumps(entries, indent=2) + "\n")
        temporary_path.replace(path)  # atomic, because readers do not lock
