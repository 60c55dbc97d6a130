"""Valkey, which implements the Redis protocol, and Redis itself."""

from collections.abc import Sequence
from pathlib import Path

from tests.servers.install.conda import install_conda_package
from tests.servers.process import ProcessCommand
from tests.servers.server import ManagedServer


class RedisServer(ManagedServer):
    """`config` accepts the directives of redis.conf."""

    name = "redis"
    scheme = "redis"
    program = "valkey-server"

    @classmethod
    def install(cls) -> Path:
        return install_conda_package(cls.program)

    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        config = self._write_settings(
            "redis.conf",
            " ",
            {"bind": self.host, "port": self.port, "save": '""', "appendonly": "yes"},
        )
        return [ProcessCommand([self.install() / "bin" / self.program, config])]

    def _is_ready(self) -> bool:
        return "Ready to accept connections" in self.read_log()


class UpstreamRedisServer(RedisServer):
    """Redis itself, from which Valkey was forked."""

    program = "redis-server"
