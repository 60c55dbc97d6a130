"""Creation of a backup while workers are running."""

import sqlite3
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from app.backup.archive import CONTROL_FILE, HISTORY_FILE, Manifest, is_backup_file, write_archive
from app.backup.databases import (
    get_sqlite_path,
    open_postgresql_with_staging,
    replace_tables,
)
from app.settings import AppSettings
from bridges.control_store import schema as control_schema
from bridges.control_store.database import resolve_store_url
from bridges.history import schema as history_schema
from domain.errors import InputError


def create_backup(settings: AppSettings, path: Path) -> None:
    """Write a snapshot of each database of `settings` to `path`, without blocking writers.

    Raise `InputError` if there is no store, or if `path` exists and is not an earlier backup.
    """
    if path.exists() and path.stat().st_size and not is_backup_file(path):
        raise InputError(f"{path} exists and is not a sitewatch backup; choose another name")
    store_file = get_sqlite_path(resolve_store_url(settings.store, settings.data))
    manifest = Manifest(time.time(), version("sitewatch"))
    try:
        # Beside `path`, because the system's temporary directory may be small or in memory.
        with TemporaryDirectory(dir=path.parent, prefix=".sitewatch-backup-") as name:
            directory = Path(name).resolve()
            if store_file:
                _snapshot_sqlite(store_file, directory)
            else:
                _snapshot_postgresql(settings, directory)
            write_archive(path, manifest, sorted(directory.glob("*.db")))
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"cannot write the backup {path}: {error}") from None


def _snapshot_sqlite(store_file: Path, directory: Path) -> None:
    """Copy the files without migrating them, so that a backup can precede an upgrade."""
    if not store_file.exists():
        raise InputError(
            f"there is no control store at {store_file}; run this where the worker runs, "
            "or set --data or SITEWATCH_STORE_URL"
        )
    sources = {CONTROL_FILE: store_file, HISTORY_FILE: store_file.with_name(HISTORY_FILE)}
    for file_name, source in sources.items():
        if source.exists():
            with closing(sqlite3.connect(source)) as connection:
                connection.execute("VACUUM INTO ?", [str(directory / file_name)])


def _snapshot_postgresql(settings: AppSettings, directory: Path) -> None:
    with (
        open_postgresql_with_staging(settings, directory) as (store, staged_store, staged_history),
        store.begin_read() as source,
    ):
        with staged_store.begin_write() as target:
            replace_tables(control_schema.metadata, source, target)
        with staged_history.begin_write() as target:
            replace_tables(history_schema.metadata, source, target)
