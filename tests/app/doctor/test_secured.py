"""Each client writes over TLS with credentials; the doctor separates TLS from login failures."""

import logging
import re
from urllib.parse import quote

import pytest

from app.settings import AppSettings
from app.worker.sink_registry import build_sinks
from bridges.common.monitor import HealthMonitor
from domain.site.snapshot import Site
from domain.topics import Topic
from tests.app.doctor.support import run_checks
from tests.bridges.sinks.support import (
    deliver_records,
    make_anomaly,
    make_readings,
    produce_records,
)
from tests.servers import (
    ElasticsearchServer,
    InfluxDBServer,
    KafkaServer,
    RabbitMQServer,
    RedisServer,
    find_free_port,
)
from tests.support.certificates import TLS_FILES
from tests.topologies.runtime.support import (
    build_kafka_settings,
    open_kafka_client,
    read_all_records,
)

VALID_PASSWORD, INVALID_PASSWORD = "right@s3cret/x", "wrong@s3cret/x"
AUTH_ERROR_PATTERN = r"(?i)auth|password|login"


@pytest.fixture
def diagnose(tmp_path, caplog):
    """Check one server. `build_settings(password)` returns its settings without `ca_file`."""
    unreachable_kafka = {"kafka": {"url": f"127.0.0.1:{find_free_port()}"}}

    async def diagnose(name, server, build_settings, credential_setting):
        async def run_check(settings):
            return (await run_checks(tmp_path, **unreachable_kafka | {name: settings}))[name]

        caplog.set_level(logging.INFO)
        ca_settings = {"ca_file": server.directory / "ca.pem"}
        accepted = await run_check(build_settings(VALID_PASSWORD) | ca_settings)
        rejected, untrusted = (
            await run_check(build_settings(INVALID_PASSWORD) | ca_settings),
            await run_check(build_settings(VALID_PASSWORD)),
        )

        assert (accepted.ok, rejected.ok, untrusted.ok) == (True, False, False), accepted.message
        error_message, _, advice = rejected.message.rpartition(" Check ")
        assert re.search(AUTH_ERROR_PATTERN, error_message) and credential_setting in advice, (
            rejected.message
        )
        assert "certificate verify failed" in untrusted.message
        assert untrusted.message.endswith(f"Check SITEWATCH_{name.upper()}_CA_FILE.")
        assert "s3cret" not in rejected.message + untrusted.message + caplog.text
        settings = AppSettings(
            _env_file=None, **{name: build_settings(VALID_PASSWORD) | ca_settings}
        )
        return {sink.name: sink for sink in build_sinks(settings, Site, HealthMonitor())}

    return diagnose


async def test_redis_over_tls_with_password(start_server, diagnose):
    port = find_free_port()
    config = {"requirepass": VALID_PASSWORD, "tls-port": port, "tls-auth-clients": "no"}
    config |= {"tls-cert-file": "server.pem", "tls-key-file": "server.key"}
    server = start_server(RedisServer(config, files=TLS_FILES))

    def build_settings(password):
        return {"url": f"rediss://:{quote(password, safe='')}@{server.host}:{port}"}

    sinks = await diagnose("redis", server, build_settings, "REDIS_URL")
    assert await deliver_records(sinks["redis"], {"roomId": 12, "metrics": []}) == []


async def test_rabbitmq_over_tls_with_password(start_server, diagnose):
    port = find_free_port()
    config = {
        "listeners.ssl.1": f"127.0.0.1:{port}",
        "ssl_options.cacertfile": "{folder}/ca.pem",
        "ssl_options.certfile": "{folder}/server.pem",
        "ssl_options.keyfile": "{folder}/server.key",
        "ssl_options.verify": "verify_none",
        "default_user": "user",
        "default_pass": VALID_PASSWORD,
    }
    server = start_server(RabbitMQServer(config, files=TLS_FILES))

    def build_settings(password):
        return {"url": f"amqps://user:{quote(password, safe='')}@{server.host}:{port}/"}

    sinks = await diagnose("rabbitmq", server, build_settings, "RABBITMQ_URL")
    assert await deliver_records(sinks["rabbitmq-alerts"], {"alertType": "X", "eventId": "1"}) == []


async def test_influxdb_over_tls_with_token(start_server, diagnose):
    server = start_server(InfluxDBServer({"http.auth-enabled": True}, files=TLS_FILES))
    server.query("", f"CREATE USER me WITH PASSWORD '{VALID_PASSWORD}' WITH ALL PRIVILEGES")
    server.token = f"me:{VALID_PASSWORD}"
    bucket = server.create_bucket()

    def build_settings(password):
        return {"url": server.tls_url, "token": f"me:{password}", "bucket": bucket}

    sinks = await diagnose("influxdb", server, build_settings, "INFLUXDB_TOKEN")
    await deliver_records(sinks["influxdb"], make_readings(co2=812.0))
    assert server.query(bucket, "SELECT value FROM sensor_telemetry")[0]["value"] == 812


async def test_elasticsearch_over_tls_with_password(start_server, diagnose):
    config = {
        "http.max_content_length": "8kb",
        "xpack.security.http.ssl.enabled": True,
        "xpack.security.http.ssl.certificate": "server.pem",
        "xpack.security.http.ssl.key": "server.key",
    }
    server = start_server(ElasticsearchServer(config, files=TLS_FILES, password=VALID_PASSWORD))

    def build_settings(password):
        url = f"https://{server.host}:{server.port}"
        return {"url": url, "username": "elastic", "password": password}

    sinks = await diagnose("elasticsearch", server, build_settings, "_PASSWORD")
    # Only this server limits request size, so this also verifies that a large batch is split.
    anomalies = [
        make_anomaly(str(index), measurement="x" * (9000 if index == 70 else 3))
        for index in range(100)
    ]
    assert [
        rejection.batch_index
        for rejection in await deliver_records(sinks["elasticsearch"], *anomalies)
    ] == [70]


async def test_kafka_over_tls_with_sasl(start_server, diagnose):
    modules = "org.apache.kafka.common.security"
    config = {
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.client.plain.sasl.jaas.config": (
            f'{modules}.plain.PlainLoginModule required user_me="{VALID_PASSWORD}";'
        ),
        "listener.name.client.scram-sha-512.sasl.jaas.config": (
            f"{modules}.scram.ScramLoginModule required;"
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "{folder}/keystore.pem",
    }
    scram = f"SCRAM-SHA-512=[name=me,password={VALID_PASSWORD}]"
    server = start_server(KafkaServer(config, files=TLS_FILES, protocol="SASL_SSL", scram=scram))

    for mechanism in ("PLAIN", "SCRAM-SHA-512"):

        def build_settings(password, mechanism=mechanism):
            credentials = {"username": "me", "password": password, "mechanism": mechanism}
            return {"url": server.url, "tls": True, **credentials}

        await diagnose("kafka", server, build_settings, "_PASSWORD")
    settings = build_kafka_settings(
        **build_settings(VALID_PASSWORD), partitions=1, ca_file=server.directory / "ca.pem"
    )
    async with open_kafka_client(settings) as client:
        await produce_records(client, Topic.ALERTS, 7)
        assert [record.value for record in await read_all_records(client, Topic.ALERTS)] == [b"7"]
