"""Elasticsearch's integration-test distribution: the real server with almost no modules."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from app.serve.kafka import SMALL_JVM_OPTIONS
from tests.servers.install.conda import install_jdk
from tests.servers.install.maven import install_maven_archive
from tests.servers.process import ProcessCommand
from tests.servers.server import ManagedServer

VERSION = "8.19.21"


class ElasticsearchServer(ManagedServer):
    """`config` accepts the keys of elasticsearch.yml. `password` is for the user `elastic`."""

    name = "elasticsearch"
    refuses_root = True

    def __init__(
        self,
        config: Mapping[str, object] | None = None,
        *,
        files: Mapping[str, str] | None = None,
        password: str | None = None,
    ) -> None:
        super().__init__(config, files=files)
        self.password = password

    @classmethod
    def install(cls) -> Path:
        install_jdk()
        name = f"elasticsearch-{VERSION}"
        artifact = f"org.elasticsearch.distribution.integ-test-zip:elasticsearch:{VERSION}:zip"
        return install_maven_archive(name, artifact) / name

    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        # The server writes to its home directory, so each instance needs a copy.
        home = self.directory / "home"
        if not home.exists():
            shutil.copytree(self.install(), home)
            for script in (home / "bin").iterdir():
                script.chmod(0o755)  # unpacking does not preserve file modes
        for name, text in self._files.items():  # certificates must be in config/
            self._write_file(f"home/config/{name}", text)
        temporary_directory = self.directory / "tmp"
        temporary_directory.mkdir(exist_ok=True)
        jvm_options = [
            "-Xms384m",
            "-Xmx384m",
            f"-Djava.io.tmpdir={temporary_directory}",
            *SMALL_JVM_OPTIONS,
        ]
        self._write_file("home/config/jvm.options", "\n".join(jvm_options))
        self._write_settings(
            "home/config/elasticsearch.yml",
            ": ",
            {
                "discovery.type": "single-node",
                "network.host": self.host,
                "http.port": self.port,
                "transport.port": self._get_auxiliary_port("transport"),
                "cluster.routing.allocation.disk.threshold_enabled": False,
                "xpack.security.enabled": self.password is not None,
                "xpack.security.autoconfiguration.enabled": False,
            },
        )
        env = {"ES_JAVA_HOME": install_jdk(), "ES_TMPDIR": temporary_directory}
        if self.password is not None:
            keystore = home / "bin" / "elasticsearch-keystore"
            script = 'echo "$1" | "$0" add --force --stdin bootstrap.password'
            self._run_setup_command(
                ProcessCommand(["sh", "-c", script, keystore, self.password], env)
            )
        return [ProcessCommand([home / "bin" / "elasticsearch"], env)]

    def _is_ready(self) -> bool:
        log = self.read_log()
        return "] started {" in log and "] recovered [" in log
