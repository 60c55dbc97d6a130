"""The Docker backend: runs the servers from their official images through testcontainers."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import cast

from docker.errors import DockerException
from testcontainers.core.container import DockerContainer

from app.serve.install.programs import KAFKA_VERSION
from tests.servers import InfluxDBServer, ServerStartError, ServerUnavailableError, s3
from tests.servers.elasticsearch import VERSION as ELASTICSEARCH_VERSION
from tests.servers.kafka import SETTINGS as KAFKA_SETTINGS
from tests.servers.network import LOOPBACK, find_free_port, get_http_status
from tests.servers.server import START_TIMEOUT_SECONDS
from tests.servers.shared import ServerT


@dataclass(frozen=True)
class ContainerSpec:
    image: str
    port: int
    ready_text: str = ""
    """Text that appears in the log when the server is ready."""
    ready_path: str = ""
    """An HTTP path that returns 200 when the server is ready."""
    env: Mapping[str, object] = field(default_factory=dict)
    shell_command: str = ""
    """Replaces the image's entry point."""


class InfluxDB2Server(InfluxDBServer):
    """InfluxDB 2, whose virtual DBRP mappings let InfluxQL address a bucket by name."""

    def _create_bucket(self, name: str) -> None:
        (org,) = self._send_request(f"/api/v2/orgs?org={self.org}", None, "application/json")[
            "orgs"
        ]
        bucket = json.dumps({"orgID": org["id"], "name": name}).encode()
        self._send_request("/api/v2/buckets", bucket, "application/json")


def _build_kafka_env(host_port: int) -> dict[str, object]:
    properties = {
        **KAFKA_SETTINGS,
        "log.dirs": "/tmp/kafka",
        "listeners": "CLIENT://:9092,INTERNAL://:9093,CONTROLLER://:9094",
        "advertised.listeners": f"CLIENT://{LOOPBACK}:{host_port},INTERNAL://localhost:9093",
        "controller.quorum.voters": "1@localhost:9094",
        "listener.security.protocol.map": (
            "CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
        ),
    }
    return {f"KAFKA_{key.upper().replace('.', '_')}": value for key, value in properties.items()}


def build_container_specs(host_port: int) -> dict[str, ContainerSpec]:
    """Return each server's spec by name. Kafka advertises `host_port` to its clients."""
    return {
        "kafka": ContainerSpec(
            f"apache/kafka:{KAFKA_VERSION}",
            9092,
            "Kafka Server started",
            env=_build_kafka_env(host_port),
        ),
        "mosquitto": ContainerSpec(
            "eclipse-mosquitto:2.0",
            1883,
            " running",
            shell_command="printf 'listener 1883\\nallow_anonymous true\\nmax_queued_messages 0\\n'"
            " > /tmp/test.conf && exec mosquitto -c /tmp/test.conf",
        ),
        "redis": ContainerSpec("redis:8", 6379, "Ready to accept connections"),
        "rabbitmq": ContainerSpec("rabbitmq:4", 5672, "Server startup complete"),
        "influxdb": ContainerSpec(
            "influxdb:2.7",
            8086,
            ready_path="/health",
            env={
                "DOCKER_INFLUXDB_INIT_MODE": "setup",
                "DOCKER_INFLUXDB_INIT_USERNAME": "test",
                "DOCKER_INFLUXDB_INIT_PASSWORD": "test-password",
                "DOCKER_INFLUXDB_INIT_ORG": InfluxDBServer.org,
                "DOCKER_INFLUXDB_INIT_BUCKET": "first",
                "DOCKER_INFLUXDB_INIT_ADMIN_TOKEN": InfluxDBServer.token,
                "INFLUXD_REPORTING_DISABLED": "true",
            },
        ),
        "elasticsearch": ContainerSpec(
            f"elasticsearch:{ELASTICSEARCH_VERSION}",
            9200,
            ready_path="/_cluster/health?wait_for_status=yellow&timeout=1s",
            env={
                "discovery.type": "single-node",
                "xpack.security.enabled": "false",
                "cluster.routing.allocation.disk.threshold_enabled": "false",
                "ES_JAVA_OPTS": "-Xms512m -Xmx512m",
            },
        ),
        "postgres": ContainerSpec(
            # The image first runs a set-up server, which is "ready" too but listens on no port.
            "postgres:17",
            5432,
            "listening on IPv4 address",
            env={"POSTGRES_HOST_AUTH_METHOD": "trust"},
        ),
        "s3": ContainerSpec(
            "chrislusf/seaweedfs:4.18",
            8333,
            ready_path="/status",
            env={"IDENTITIES": s3.IDENTITIES},
            shell_command='echo "$IDENTITIES" > /tmp/s3.json && exec weed server -dir=/data'
            " -ip.bind=0.0.0.0 -master.telemetry=false -master.volumeSizeLimitMB=64"
            " -volume.max=5000 -s3 -s3.config=/tmp/s3.json",
        ),
        "dynamodb": ContainerSpec("motoserver/moto:latest", 5000, "Running on"),
    }


@contextmanager
def run_in_container(server_class: type[ServerT]) -> Iterator[ServerT]:
    """Run `server_class` on the local Docker engine, published on loopback only."""
    port = find_free_port()
    spec = build_container_specs(port)[server_class.name]
    with ExitStack() as stack:
        try:
            container = stack.enter_context(_create_container(spec, port))
        except DockerException as error:
            raise ServerUnavailableError(f"Docker could not run {spec.image}: {error}") from error
        _wait_until_ready(container, spec, port)
        yield cast(
            ServerT,
            (InfluxDB2Server if server_class is InfluxDBServer else server_class).from_address(
                LOOPBACK, port
            ),
        )


def _create_container(spec: ContainerSpec, port: int) -> DockerContainer:
    container = DockerContainer(spec.image)
    # with_bind_ports() publishes on every interface; the Docker SDK takes an address too.
    container.ports[f"{spec.port}/tcp"] = (LOOPBACK, port)
    for name, value in spec.env.items():
        container.with_env(name, str(value).lower() if isinstance(value, bool) else str(value))
    if spec.shell_command:
        container.with_kwargs(entrypoint=["sh", "-c", spec.shell_command])
    return container


def _wait_until_ready(container: DockerContainer, spec: ContainerSpec, port: int) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while True:
        log = b"".join(container.get_logs()).decode(errors="replace")
        is_responding = (
            not spec.ready_path or get_http_status(LOOPBACK, port, spec.ready_path) == 200
        )
        if is_responding and spec.ready_text in log:
            return
        if time.monotonic() > deadline:
            raise ServerStartError(f"{spec.image} failed to start. Log tail:\n{log[-4000:]}")
        time.sleep(0.5)
