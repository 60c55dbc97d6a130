"""The configuration of the local Kafka: one node on loopback that syncs every write."""

import base64
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from app.serve.install.cache import run_installer
from app.serve.install.programs import install_java, install_kafka
from app.serve.ports import LOOPBACK, check_port_is_free, find_free_port
from app.serve.settings import KAFKA_ADDRESS_FILE, ServeSettings
from app.serve.supervisor import SupervisedServer

SMALL_JVM_OPTIONS = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:MetaspaceSize=128m",  # below this, loading classes starts no full collection
)

SINGLE_NODE_PROPERTIES = {
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": False,
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 2,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    # The defaults reserve 128 MB of heap for the cleaner and 20 MB of index for each partition.
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
    "log.index.size.max.bytes": 2**20,
}

_PROPERTIES = SINGLE_NODE_PROPERTIES | {
    "process.roles": "broker,controller",
    "log.dirs": "data",
    # There is no replica, so a write is synced before it is acknowledged. As a broker setting,
    # this also covers the offset and transaction logs.
    "log.flush.interval.messages": 1,
    # Offsets must survive a shutdown of any length, or the next start repeats old records.
    "offsets.retention.minutes": 10 * 366 * 24 * 60,
    "metadata.max.idle.interval.ms": 0,  # otherwise an idle node syncs twice a second
    # After a crash, the node cannot register until its previous session has expired.
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
}


def prepare_kafka(
    settings: ServeSettings, data_directory: Path, programs_directory: Path
) -> SupervisedServer:
    """Install Kafka, configure and format it in `data_directory`, and return it unstarted."""
    address_file = data_directory / KAFKA_ADDRESS_FILE
    directory = address_file.parent
    if settings.kafka_port:
        check_port_is_free(LOOPBACK, settings.kafka_port, "Kafka", "SITEWATCH_SERVE_KAFKA_PORT")
    java_command = [
        str(install_java(programs_directory) / "bin" / "java"),
        *SMALL_JVM_OPTIONS,
        "-Xms32m",
        f"-Xmx{settings.kafka_heap_megabytes}m",
        "-XX:+ExitOnOutOfMemoryError",
        "-Djava.io.tmpdir=tmp",
        "-Djava.net.preferIPv4Stack=true",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-Dorg.slf4j.simpleLogger.showDateTime=true",
        "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ssXXX",
        *("-cp", install_kafka(programs_directory)),
    ]
    shutil.rmtree(directory / "tmp", ignore_errors=True)  # a killed JVM leaves libraries here
    (directory / "tmp").mkdir(parents=True)
    port = settings.kafka_port or find_free_port(_read_previous_port(address_file))
    _write_properties(directory / "server.properties", port)
    address_file.write_text(f"{LOOPBACK}:{port}")
    if not (directory / "data" / "meta.properties").exists():
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        options = [f"--cluster-id={cluster_id}", "--config=server.properties"]
        run_installer([*java_command, "kafka.tools.StorageTool", "format", *options], directory)
    return SupervisedServer(
        name="kafka",
        arguments=[*java_command, "kafka.Kafka", "server.properties"],
        directory=directory,
        address=(LOOPBACK, port),
        orphan_signal="KILL",  # all acknowledged data is synced, and the port is free at once
        env={"MALLOC_ARENA_MAX": "2"},
    )


def _read_previous_port(address_file: Path) -> int | None:
    with suppress(FileNotFoundError, ValueError):
        return int(address_file.read_text().rpartition(":")[2])
    return None


def _write_properties(path: Path, port: int) -> None:
    controller_address = f"{LOOPBACK}:{find_free_port()}"
    listeners = f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{controller_address}"
    properties = _PROPERTIES | {
        "listeners": listeners,
        "advertised.listeners": listeners,
        "controller.quorum.voters": f"1@{controller_address}",
    }
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
