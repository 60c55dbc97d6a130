"""Mosquitto, with persistent sessions that survive a graceful restart."""

from collections.abc import Sequence
from pathlib import Path

from app.serve.install.programs import install_mosquitto
from tests.servers.install.cache import get_cache_directory, is_root
from tests.servers.process import ProcessCommand
from tests.servers.server import ManagedServer


class MosquittoServer(ManagedServer):
    """`config` accepts the options of mosquitto.conf, which apply to its one listener."""

    name = "mosquitto"
    scheme = "mqtt"

    @classmethod
    def install(cls) -> Path:
        return install_mosquitto(get_cache_directory())

    @property
    def mosquitto_pub(self) -> Path:
        return self.install() / "bin" / "mosquitto_pub"

    @property
    def mosquitto_sub(self) -> Path:
        return self.install() / "bin" / "mosquitto_sub"

    @property
    def mosquitto_passwd(self) -> Path:
        return self.install() / "bin" / "mosquitto_passwd"

    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        config = self._write_settings(
            "mosquitto.conf",
            " ",
            {
                "user": "root" if is_root() else None,
                "listener": f"{self.port} {self.host}",
                "allow_anonymous": True,
                "persistence": True,
                "persistence_location": "{folder}/",
                "max_queued_messages": 0,
                "set_tcp_nodelay": True,
            },
        )
        return [ProcessCommand([self.install() / "sbin" / "mosquitto", "-c", config])]
