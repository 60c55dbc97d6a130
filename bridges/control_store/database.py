"""Opening and migrating the store. Every function in this package blocks unless it is `async`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, exc, inspect, make_url

from bridges.common.database import SqlDatabase, lock_sqlite_file
from bridges.common.database import StoreUnavailableError as StoreUnavailableError
from bridges.common.monitor import describe_error
from bridges.control_store.settings import StoreSettings
from domain.errors import InputError

SCHEMA_VERSION = "0009"
"""The latest migration. A constant, so that opening a current store does not import Alembic."""

_MIGRATION_LOCK_STATEMENT = "SELECT pg_advisory_xact_lock(hashtext('sitewatch'))"


class ConflictError(InputError):
    """A change conflicts with the stored configuration."""


class ControlStore(SqlDatabase):
    """The database of the site configuration, at `url`."""

    description = "the control store"
    write_lock_statement = "SELECT id FROM site FOR UPDATE"

    def __init__(self, url: URL, settings: StoreSettings) -> None:
        super().__init__(url, settings.timeout_seconds)
        self.settings = settings

    def migrate_schema(self) -> None:
        """Migrate the schema to `SCHEMA_VERSION`. Safe to call from concurrent processes."""
        with self.begin_read() as db:
            if read_schema_version(db) == SCHEMA_VERSION:
                return
        from bridges.control_store.migrations import upgrade_schema

        with self._begin_transaction("BEGIN IMMEDIATE", _MIGRATION_LOCK_STATEMENT) as db:
            upgrade_schema(db, read_schema_version(db))


def read_schema_version(db: Connection) -> str | None:
    """Return the Alembic revision of `db`, or None if it has no schema."""
    if not inspect(db).has_table("alembic_version"):
        return None
    return db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def open_store(settings: StoreSettings, data_directory: Path) -> ControlStore:
    """Open the store at `settings.url` or in `data_directory`, creating or migrating it.

    Raise `InputError` for an unusable URL, file or schema version, and `StoreUnavailableError`
    during an outage.
    """
    url = resolve_store_url(settings, data_directory)
    try:
        store = ControlStore(url, settings)
    except ImportError:
        raise InputError(
            "SITEWATCH_STORE_URL: PostgreSQL needs `pip install 'sitewatch[postgres]'`"
        ) from None
    try:
        with lock_sqlite_file(url, store.description):
            store.migrate_schema()
    except exc.DatabaseError as error:
        raise InputError(f"cannot use {store.name}: {describe_error(str(error.orig))}") from None
    return store


@contextmanager
def open_store_for_command(
    settings: StoreSettings, data_directory: Path, create: bool = True
) -> Iterator[ControlStore]:
    """Open the store for a CLI command: an outage raises `InputError` and is not retried.

    If `create` is False, a missing SQLite file also raises `InputError`, so that a wrong
    `data_directory` is not mistaken for an empty site.
    """
    url = resolve_store_url(settings, data_directory)
    if not create and url.drivername == "sqlite" and not Path(str(url.database)).exists():
        raise InputError(
            f"there is no control store at {url.database}; run this where the worker runs, "
            "or set SITEWATCH_DATA or SITEWATCH_STORE_URL"
        )
    gc.set_threshold(50_000)  # otherwise garbage collection dominates on a large site
    try:
        store = open_store(settings, data_directory)
        try:
            yield store
        finally:
            store.close()
    except StoreUnavailableError as error:
        raise InputError(str(error)) from None


def resolve_store_url(settings: StoreSettings, data_directory: Path) -> URL:
    """Return `settings.url`, or by default the URL of the SQLite file in `data_directory`.

    Raise `InputError` if `settings.url` is neither a PostgreSQL URL nor an SQLite file URL.
    """
    if settings.url is None:
        return URL.create("sqlite", database=str(data_directory.resolve() / "control.db"))
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(settings.url.get_secret_value())
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    raise InputError(
        "SITEWATCH_STORE_URL: expected postgresql://user:password@host/database or sqlite:///path"
    )
