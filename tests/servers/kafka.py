"""Apache Kafka: one node that is both broker and controller."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from app.serve.install.programs import install_kafka
from app.serve.kafka import SINGLE_NODE_PROPERTIES, SMALL_JVM_OPTIONS
from tests.servers.install.cache import get_cache_directory
from tests.servers.install.conda import install_jdk
from tests.servers.process import ProcessCommand
from tests.servers.server import ManagedServer

_CLUSTER_ID = "c2l0ZXdhdGNoLXRlc3RzLg"

SETTINGS = SINGLE_NODE_PROPERTIES | {
    "inter.broker.listener.name": "INTERNAL",
    "log.dirs": "{folder}/data",
}


class KafkaServer(ManagedServer):
    """A Kafka node. `config` accepts broker properties.

    `protocol` is the security protocol of the CLIENT listener. `scram` is a user to create, as
    `SCRAM-SHA-512=[name=me,password=secret]`. With `controller_node`, this broker joins that node's
    cluster, and `config` must set `node.id`.
    """

    name = "kafka"

    def __init__(
        self,
        config: Mapping[str, object] | None = None,
        *,
        files: Mapping[str, str] | None = None,
        protocol: str = "PLAINTEXT",
        scram: str | None = None,
        controller_node: "KafkaServer | None" = None,
    ) -> None:
        super().__init__(config, files=files)
        self.advertised_port = self.port
        """The port that clients are told to use, such as a proxy's. Read at each start."""
        self._protocol = protocol
        self._controller_node = controller_node
        self._scram_arguments = ["--add-scram", scram] if scram else []

    @property
    def url(self) -> str:
        return f"{self.host}:{self.port}"

    @classmethod
    def install(cls) -> list[str]:
        return [
            str(install_jdk() / "bin" / "java"),
            "-Xmx768m",
            *SMALL_JVM_OPTIONS,
            "-cp",
            install_kafka(get_cache_directory()),
        ]

    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        java = self.install()
        controller = (
            f"{self.host}:{(self._controller_node or self)._get_auxiliary_port('controller')}"
        )
        internal = f"{self.host}:{self._get_auxiliary_port('internal')}"
        listeners = f"CLIENT://{self.url},INTERNAL://{internal}"
        listeners += "" if self._controller_node else f",CONTROLLER://{controller}"
        properties = self._write_settings(
            "server.properties",
            "=",
            {
                **SETTINGS,
                "process.roles": "broker" if self._controller_node else "broker,controller",
                "listeners": listeners,
                "advertised.listeners": listeners.replace(
                    self.url, f"{self.host}:{self.advertised_port}"
                ),
                "controller.quorum.voters": f"1@{controller}",
                "listener.security.protocol.map": (
                    f"CLIENT:{self._protocol},INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
                ),
            },
        )
        if not (self.directory / "data").exists():
            storage_tool = [*java, "kafka.tools.StorageTool", "format", *self._scram_arguments]
            self._run_setup_command(
                ProcessCommand([*storage_tool, "-t", _CLUSTER_ID, "-c", properties])
            )
        return [ProcessCommand([*java, "kafka.Kafka", properties])]

    def _is_ready(self) -> bool:
        return "Kafka Server started" in self.read_log()


@contextmanager
def start_kafka_cluster(node_count: int) -> Iterator[list[KafkaServer]]:
    """Yield `node_count` nodes that replicate the internal topics. The first is the controller."""
    config = {
        "offsets.topic.replication.factor": node_count,
        "transaction.state.log.replication.factor": node_count,
        "transaction.state.log.min.isr": max(1, node_count - 1),
    }
    with ExitStack() as exit_stack:
        nodes = [exit_stack.enter_context(KafkaServer(config))]
        for node_id in range(2, node_count + 1):
            nodes.append(
                exit_stack.enter_context(
                    KafkaServer(config | {"node.id": node_id}, controller_node=nodes[0])
                )
            )
        yield nodes
