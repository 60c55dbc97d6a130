"""OpenSearch, without its security plugin."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from app.serve.kafka import SMALL_JVM_OPTIONS
from tests.servers.install.conda import install_conda_package
from tests.servers.process import ProcessCommand
from tests.servers.server import ManagedServer


class OpenSearchServer(ManagedServer):
    """`config` accepts the keys of opensearch.yml."""

    name = "opensearch"
    refuses_root = True

    @classmethod
    def install(cls) -> Path:
        return install_conda_package("opensearch")

    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        prefix = self.install()
        # The server writes to its home directory, so each instance needs a copy.
        home = self.directory / "home"
        if not home.exists():
            shutil.copytree(prefix / "libexec" / "opensearch", home)
        for name in ("plugins", "tmp"):
            (home / name).mkdir(exist_ok=True)
        jvm_options = [
            "-Xms384m",
            "-Xmx384m",
            f"-Djava.io.tmpdir={home / 'tmp'}",
            f"-javaagent:{home / 'agent' / 'opensearch-agent.jar'}",
            *SMALL_JVM_OPTIONS,
        ]
        self._write_file("home/config/jvm.options", "\n".join(jvm_options))
        self._write_settings(
            "home/config/opensearch.yml",
            ": ",
            {
                "discovery.type": "single-node",
                "network.host": self.host,
                "http.port": self.port,
                "transport.port": self._get_auxiliary_port("transport"),
                "cluster.routing.allocation.disk.threshold_enabled": False,
            },
        )
        env = {"OPENSEARCH_JAVA_HOME": prefix / "lib" / "jvm", "OPENSEARCH_TMPDIR": home / "tmp"}
        return [ProcessCommand([home / "bin" / "opensearch"], env)]

    def _is_ready(self) -> bool:
        log = self.read_log()
        return "] started" in log and "] recovered [" in log
