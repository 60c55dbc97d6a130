"""Blocking connections and transactions, on SQLite and PostgreSQL."""

import fcntl
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from sqlalchemy import URL, Connection, create_engine, event, exc

from bridges.common.monitor import describe_error
from domain.errors import InputError

_POSTGRESQL_BEGIN_READ = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"


class StoreUnavailableError(ConnectionError):
    """The database is unreachable, or a lock was not acquired within `timeout_seconds`."""


class SqlDatabase:
    """Connection pool for the database at `url`.

    Write transactions are serialized, so data read inside one stays valid until it commits.
    """

    description: ClassVar[str]
    """Names the database in error messages."""
    write_lock_statement: ClassVar[str]
    """Serializes write transactions on PostgreSQL."""

    def __init__(self, url: URL, timeout_seconds: int) -> None:
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._dialect = url.get_backend_name()
        self._timeout_seconds = timeout = timeout_seconds
        self.engine = create_engine(
            url,
            hide_parameters=True,
            pool_timeout=timeout,
            connect_args={"timeout": timeout, "isolation_level": None}
            if self._dialect == "sqlite"
            else {"connect_timeout": timeout, "keepalives_idle": timeout},
        )
        event.listen(self.engine, "connect", self._configure_connection)

    def _configure_connection(self, connection: Any, _record: object) -> None:
        if self._dialect == "sqlite":
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA foreign_keys = ON")
        else:
            connection.execute(f"SET lock_timeout = '{self._timeout_seconds}s'")
            # A stalled writer must not hold the write lock indefinitely.
            connection.execute("SET idle_in_transaction_session_timeout = '60s'")
            connection.commit()

    @contextmanager
    def begin_read(self) -> Iterator[Connection]:
        """Open a read transaction on a consistent snapshot. Raise `StoreUnavailableError`."""
        with self._begin_transaction("BEGIN", _POSTGRESQL_BEGIN_READ) as db:
            yield db

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Open an exclusive write transaction, which commits unless the block raises.

        Raise `StoreUnavailableError`, or `InputError` for a value that the database cannot store.
        """
        with self._begin_transaction("BEGIN IMMEDIATE", self.write_lock_statement) as db:
            yield db

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _begin_transaction(
        self, sqlite_statement: str, postgresql_statement: str
    ) -> Iterator[Connection]:
        statement = sqlite_statement if self._dialect == "sqlite" else postgresql_statement
        try:
            with self.engine.begin() as db:
                with self._enforce_socket_timeout(db):
                    db.exec_driver_sql(statement)
                yield db
        except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
            cause = describe_error(str(getattr(error, "orig", error)))
            raise StoreUnavailableError(f"{self.description} is unavailable: {cause}") from None
        except exc.DataError as error:
            cause = describe_error(str(error.orig))
            raise InputError(f"{self.description} cannot store a value: {cause}") from None

    @contextmanager
    def _enforce_socket_timeout(self, db: Connection) -> Iterator[None]:
        """Shut down the socket of `db` if the block exceeds `timeout_seconds`.

        libpq blocks indefinitely on an unresponsive server that keeps the connection open.
        """
        if self._dialect == "sqlite":
            yield
            return
        driver_connection: Any = db.connection.driver_connection
        with socket.socket(fileno=os.dup(driver_connection.fileno())) as server_socket:

            def shut_down_socket() -> None:
                with suppress(OSError):
                    server_socket.shutdown(socket.SHUT_RDWR)

            timer = threading.Timer(self._timeout_seconds + 1, shut_down_socket)
            timer.start()
            try:
                yield
            finally:
                timer.cancel()


@contextmanager
def lock_sqlite_file(url: URL, description: str) -> Iterator[None]:
    """Create the SQLite file at `url` and hold an exclusive lock on its directory.

    The file has mode 0600 because it may contain passwords. The lock is needed because SQLite
    ignores the busy timeout when two processes switch a new file to write-ahead logging.
    """
    if url.drivername != "sqlite":
        yield
        return
    path = Path(str(url.database))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        directory_fd = os.open(path.parent, os.O_RDONLY)
    except OSError as error:
        raise InputError(
            f"cannot open {description} {path}: {error.strerror}; "
            "see SITEWATCH_DATA and SITEWATCH_STORE_URL"
        ) from None
    try:
        fcntl.flock(directory_fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(directory_fd)
