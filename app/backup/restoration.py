"""Restoration of a backup while the workers are stopped."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

from sqlalchemy import delete

from app.backup.archive import CONTROL_FILE, HISTORY_FILE, extract_archive, sync_path
from app.backup.databases import (
    get_sqlite_path,
    open_postgresql_with_staging,
    open_staged_store,
    replace_tables,
)
from app.serve.data_directory import lock_data_directory
from app.settings import AppSettings
from bridges.control_store import schema as control_schema
from bridges.control_store.audit_log import record_command
from bridges.control_store.database import resolve_store_url
from bridges.control_store.installation import request_adoption
from bridges.history import schema as history_schema
from domain.errors import InputError
from domain.times import format_time


class RestoreResult(NamedTuple):
    backup_created_at: float
    replaced_directory: Path | None
    """Where the previous SQLite files were moved, if there were any."""


def restore_backup(settings: AppSettings, path: Path, replace: bool) -> RestoreResult:
    """Restore the backup at `path` into the databases of `settings`.

    The backup is extracted, checked and migrated before the target is modified. Raise `InputError`
    if it is invalid, if `sitewatch serve` is running, or if the target has data and not `replace`.
    """
    store_file = get_sqlite_path(resolve_store_url(settings.store, settings.data))
    parent_directory = (store_file.parent if store_file else settings.data).resolve()
    try:
        with (
            lock_data_directory(settings.data),
            TemporaryDirectory(dir=parent_directory, prefix=".restore-") as name,
        ):
            directory = Path(name)
            manifest = extract_archive(path, directory)
            _prepare_staged_store(directory, manifest.created_at)
            if store_file:
                replaced_directory = _install_sqlite_files(directory, store_file, replace)
                return RestoreResult(manifest.created_at, replaced_directory)
            _load_into_postgresql(directory, settings, replace)
            return RestoreResult(manifest.created_at, None)
    except OSError as error:
        raise InputError(f"cannot restore {path}: {error}") from None


def _prepare_staged_store(directory: Path, backup_created_at: float) -> None:
    credentials = control_schema.credentials
    with open_staged_store(directory) as store:
        request_adoption(store)
        with store.begin_write() as db:
            # A session may have been ended since the backup.
            db.execute(delete(credentials).where(credentials.c.kind != "token"))
            record_command(db, "restore", {"backupCreatedAt": format_time(backup_created_at)})


def _build_conflict_error(target: object) -> InputError:
    return InputError(f"{target} already has data; add --replace to restore over it")


def _install_sqlite_files(directory: Path, store_file: Path, replace: bool) -> Path | None:
    """Move the staged files into place. Existing ones, which may be corrupt, are moved aside."""
    # The control store is last: without it, an interrupted restore is not mistaken for a site.
    targets = {HISTORY_FILE: store_file.with_name(HISTORY_FILE), CONTROL_FILE: store_file}
    existing_files = [
        path
        for target in targets.values()
        for suffix in ("", "-wal", "-shm")
        if (path := target.with_name(target.name + suffix)).exists()
    ]
    replaced_directory = None
    if existing_files:
        if not replace:
            raise _build_conflict_error(store_file.parent)
        prefix = time.strftime("replaced-%Y%m%d-")
        replaced_directory = Path(mkdtemp(dir=store_file.parent, prefix=prefix))
        for path in existing_files:
            path.rename(replaced_directory / path.name)
    for file_name, target in targets.items():
        if (directory / file_name).exists():
            sync_path(directory / file_name)
            (directory / file_name).rename(target)
    sync_path(store_file.parent)
    return replaced_directory


def _load_into_postgresql(directory: Path, settings: AppSettings, replace: bool) -> None:
    """Replace the control store and the history in one transaction."""
    with (
        open_postgresql_with_staging(settings, directory) as (store, staged_store, staged_history),
        store.begin_write() as target,
    ):
        schema = control_schema
        tables = schema.accounts, schema.alarms, schema.brokers, schema.rooms, schema.sensors
        if not replace and any(target.execute(table.select().limit(1)).first() for table in tables):
            raise _build_conflict_error(store.name)
        with staged_store.begin_read() as source:
            replace_tables(control_schema.metadata, source, target)
        with staged_history.begin_read() as source:
            replace_tables(history_schema.metadata, source, target)
