"""RabbitMQ, with an Erlang port mapper of its own so that no daemon is left behind."""

import os
from collections.abc import Sequence
from pathlib import Path

from tests.servers.install.conda import install_conda_package
from tests.servers.process import ProcessCommand
from tests.servers.server import ManagedServer

_ERLANG_ARGUMENTS = (
    "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} "
    "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none"  # idle schedulers otherwise spin
)


class RabbitMQServer(ManagedServer):
    """`config` accepts the keys of rabbitmq.conf."""

    name = "rabbitmq"

    @property
    def url(self) -> str:
        return f"amqp://guest:guest@{self.host}:{self.port}/"

    @classmethod
    def install(cls) -> Path:
        return install_conda_package("rabbitmq-server", 4)

    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        prefix = self.install()
        mapper_port = str(self._get_auxiliary_port("epmd"))
        config = self._write_settings(
            "rabbitmq.conf",
            " = ",
            {
                "listeners.tcp.1": f"{self.host}:{self.port}",
                "distribution.listener.interface": self.host,
            },
        )
        env: dict[str, str | Path] = {
            "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "ERL_EPMD_ADDRESS": self.host,
            "ERL_EPMD_PORT": mapper_port,
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(self._get_auxiliary_port("distribution")),
            "RABBITMQ_CONFIG_FILE": config,
            "RABBITMQ_MNESIA_BASE": self.directory / "data",
            "RABBITMQ_LOG_BASE": self.directory / "logs",
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self._write_file("plugins", "[]."),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": _ERLANG_ARGUMENTS,
        }
        return [
            ProcessCommand([prefix / "bin" / "epmd", "-address", self.host, "-port", mapper_port]),
            ProcessCommand([prefix / "lib" / "rabbitmq" / "sbin" / "rabbitmq-server"], env),
        ]

    def _is_ready(self) -> bool:
        return "Server startup complete" in self.read_log()
