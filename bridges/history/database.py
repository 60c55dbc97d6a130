"""The location of the SQL history, and connections to it."""

from pathlib import Path

from sqlalchemy import URL, inspect

from bridges.common.database import SqlDatabase, lock_sqlite_file
from bridges.control_store.database import resolve_store_url
from bridges.control_store.settings import StoreSettings
from bridges.history import schema


def resolve_history_url(settings: StoreSettings, data_directory: Path) -> URL:
    """Return the control store's PostgreSQL URL, or that of `history.db` beside its SQLite file.

    SQLite has one write lock per file, so a separate file keeps readings from delaying the API.
    """
    url = resolve_store_url(settings, data_directory)
    if url.drivername == "sqlite":
        return url.set(database=str(Path(str(url.database)).with_name("history.db")))
    return url


class HistoryDatabase(SqlDatabase):
    description = "the history database"
    write_lock_statement = "SELECT pg_advisory_xact_lock(hashtext('sitewatch-history'))"

    def create_schema(self) -> None:
        """Create the tables if they are missing. Safe to call from concurrent processes."""
        with lock_sqlite_file(self.engine.url, self.description):
            with self.begin_read() as db:
                if schema.metadata.tables.keys() <= set(inspect(db).get_table_names()):
                    return
            with self.begin_write() as db:
                schema.metadata.create_all(db)
