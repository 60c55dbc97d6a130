"""Copying of tables between SQLite files and PostgreSQL."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, MetaData, delete, func, insert, select

from app.backup.archive import HISTORY_FILE
from app.settings import AppSettings
from bridges.control_store.database import ControlStore, open_store_for_command
from bridges.control_store.settings import StoreSettings
from bridges.history.database import HistoryDatabase, resolve_history_url

_BATCH_ROW_COUNT = 5000


def get_sqlite_path(url: URL) -> Path | None:
    """Return the file of `url`, or None for PostgreSQL."""
    return Path(str(url.database)) if url.drivername == "sqlite" else None


@contextmanager
def open_staged_store(directory: Path) -> Iterator[ControlStore]:
    """Open `control.db` in `directory`, creating or migrating it."""
    with open_store_for_command(StoreSettings(), directory) as store:
        yield store


@contextmanager
def open_history_database(location: URL | Path) -> Iterator[HistoryDatabase]:
    """Open the history at `location`, creating its tables if they are missing."""
    url = URL.create("sqlite", database=str(location)) if isinstance(location, Path) else location
    with closing(HistoryDatabase(url, StoreSettings().timeout_seconds)) as database:
        database.create_schema()
        yield database


@contextmanager
def open_postgresql_with_staging(
    settings: AppSettings, directory: Path
) -> Iterator[tuple[ControlStore, ControlStore, HistoryDatabase]]:
    """Yield the PostgreSQL store of `settings`, and the SQLite store and history in `directory`.

    The history tables are created in PostgreSQL if they are missing.
    """
    with (
        open_store_for_command(settings.store, settings.data) as store,
        open_history_database(resolve_history_url(settings.store, settings.data)),
        open_staged_store(directory) as staged_store,
        open_history_database(directory / HISTORY_FILE) as staged_history,
    ):
        yield store, staged_store, staged_history


def replace_tables(metadata: MetaData, source: Connection, target: Connection) -> None:
    """Replace the rows of the tables of `metadata` in `target` with those in `source`."""
    for table in reversed(metadata.sorted_tables):
        target.execute(delete(table))
    for table in metadata.sorted_tables:
        result = source.execute(select(table).execution_options(yield_per=_BATCH_ROW_COUNT))
        for rows in result.mappings().partitions():
            target.execute(insert(table), [dict(row) for row in rows])
        column = table.autoincrement_column
        if column is not None and target.dialect.name == "postgresql":
            # A sequence does not advance when a row is inserted with its id.
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            next_id = func.greatest(func.max(column), 0) + 1
            target.execute(select(func.setval(sequence, next_id, False)))
