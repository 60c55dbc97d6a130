"""Prometheus, for the tests of the pipeline's dashboard and alert rules."""

import json
from collections.abc import Sequence
from pathlib import Path

from tests.servers.install.conda import install_conda_package
from tests.servers.process import ProcessCommand
from tests.servers.server import ManagedServer


class PrometheusServer(ManagedServer):
    """`config` is the content of prometheus.yml."""

    name = "prometheus"

    @classmethod
    def install(cls) -> Path:
        return install_conda_package("prometheus")

    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        self._write_file("prometheus.yml", json.dumps(self.config))
        address = f"--web.listen-address={self.host}:{self.port}"
        return [ProcessCommand([self.install() / "bin" / "prometheus", address])]

    def _is_ready(self) -> bool:
        return "Server is ready" in self.read_log()
