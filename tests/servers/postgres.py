"""PostgreSQL, trusting every connection from loopback."""

import signal
import uuid
from collections.abc import Sequence
from pathlib import Path

from tests.servers.install.conda import install_conda_package
from tests.servers.process import ProcessCommand
from tests.servers.server import ManagedServer


class PostgresServer(ManagedServer):
    """`config` accepts the parameters of postgresql.conf."""

    name = "postgres"
    refuses_root = True
    stop_signal = signal.SIGINT  # on SIGTERM it waits for its clients to disconnect

    @property
    def url(self) -> str:
        return self._build_database_url("postgres")

    @classmethod
    def install(cls) -> Path:
        return install_conda_package("postgresql") / "bin"

    def create_database(self) -> str:
        """Create an empty database and return its URL."""
        import psycopg  # an optional dependency that only this server needs

        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._build_database_url(name)

    def _build_database_url(self, database: str) -> str:
        return f"postgresql://postgres@{self.host}:{self.port}/{database}"

    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        bin_directory, data_directory = self.install(), self.directory / "data"
        if not data_directory.exists():
            options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale"]
            self._run_setup_command(
                ProcessCommand([bin_directory / "initdb", *options, "--no-sync", data_directory])
            )
        settings = self._merge_settings(
            {
                "listen_addresses": self.host,
                "port": self.port,
                "unix_socket_directories": "",
                "fsync": "off",
                "shared_buffers": "32MB",
            }
        )
        options = [f"--{key}={value}" for key, value in settings.items()]
        return [ProcessCommand([bin_directory / "postgres", "-D", data_directory, *options])]

    def _is_ready(self) -> bool:
        return "ready to accept connections" in self.read_log()
