"""TLS, authentication, WebSockets and the errors for rejected requests."""

import asyncio
import socket
import subprocess
from urllib.parse import urlsplit

import aiomqtt
import pytest
from amqtt.broker import Broker as EmbeddedBroker

from bridges.common.tls import create_tls_context
from bridges.mqtt.probe import probe_broker
from bridges.mqtt.settings import MqttSettings
from domain.errors import InputError
from domain.site.snapshot import BrokerConfig
from tests.bridges.mqtt.harness import make_payloads, publish_payloads
from tests.servers import MosquittoServer, find_free_port
from tests.support.certificates import TLS_FILES

PASSWORD = "p@ss:w/rd"


def build_broker_config(url, password=PASSWORD):
    return BrokerConfig(1, "test", url, ("a/#",), "user", password)


@pytest.fixture
def secured_broker(start_server, mosquitto, tmp_path):
    passwords = tmp_path / "passwords"
    subprocess.run(
        [mosquitto.mosquitto_passwd, "-c", "-b", passwords, "user", PASSWORD], check=True
    )
    config = {
        "allow_anonymous": False,
        "password_file": "{folder}/passwords",
        "cafile": "{folder}/ca.pem",
        "certfile": "{folder}/server.pem",
        "keyfile": "{folder}/server.key",
        "require_certificate": True,
    }
    server = start_server(
        MosquittoServer(config, files={**TLS_FILES, "passwords": passwords.read_text()})
    )
    tls_files = {
        "ca_file": server.directory / "ca.pem",
        "cert_file": server.directory / "client.pem",
    }
    return f"ssl://{server.host}:{server.port}", tls_files


async def test_tls_with_client_certificate_and_password(harness, secured_broker):
    url, tls_files = secured_broker
    harness.start_subscriber(build_broker_config(url), **tls_files)
    await harness.wait_for_broker_state(is_up=True)
    payloads = [number.ljust(40_000 if number == b"3" else 900) for number in make_payloads(60)]

    async with aiomqtt.Client(
        "127.0.0.1",
        urlsplit(url).port,
        username="user",
        password=PASSWORD,
        tls_context=create_tls_context(**tls_files),
    ) as sender:
        for payload in payloads:
            await sender.publish("a/up", payload, 1)

    assert await harness.wait_for_payloads(60) == payloads


async def test_probe_distinguishes_wrong_password_from_unknown_ca(secured_broker):
    url, tls_files = secured_broker
    await probe_broker(build_broker_config(url), MqttSettings(**tls_files))

    with pytest.raises(InputError, match="refused the login") as error_info:
        await probe_broker(build_broker_config(url, "wrong-secret"), MqttSettings(**tls_files))
    assert "wrong-secret" not in str(error_info.value)
    with pytest.raises(InputError, match="certificate verify failed"):
        await probe_broker(build_broker_config(url), MqttSettings())


async def test_probe_error_names_closed_port_without_credentials():
    port = find_free_port()
    with pytest.raises(InputError, match=f"cannot connect to 127.0.0.1:{port}") as error_info:
        await probe_broker(build_broker_config(f"tcp://me:hidden@127.0.0.1:{port}"), MqttSettings())
    assert "hidden" not in str(error_info.value)


async def test_probe_times_out_on_unresponsive_server():
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_socket:
        url = f"tcp://127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        with pytest.raises(InputError, match="no answer"):
            await probe_broker(build_broker_config(url), MqttSettings(timeout_seconds=0.2))


@pytest.fixture
async def amqtt_broker():
    """An amqtt broker, which supports WebSockets and can reject a subscription."""
    tcp, websocket = MosquittoServer.from_address("127.0.0.1", find_free_port()), find_free_port()
    broker = EmbeddedBroker(
        {
            "listeners": {
                "default": {"type": "tcp", "bind": f"127.0.0.1:{tcp.port}"},
                "web": {"type": "ws", "bind": f"127.0.0.1:{websocket}"},
            },
            "plugins": {
                "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True},
                "amqtt.plugins.topic_checking.TopicTabooPlugin": {},
            },
        }
    )
    await broker.start()
    yield tcp, f"ws://127.0.0.1:{websocket}/mqtt"
    await asyncio.wait_for(broker.shutdown(), 20)


async def test_messages_are_received_over_websockets(harness, amqtt_broker):
    tcp, url = amqtt_broker
    harness.start_subscriber(harness.build_broker(tcp, url=url), ephemeral=True)
    await harness.wait_for_broker_state(is_up=True)
    payloads = [b"x" * 100_000, *make_payloads(20)]

    await publish_payloads(tcp, f"{harness.name}/up", payloads)

    assert await harness.wait_for_payloads(21) == payloads


async def test_rejected_filter_is_reported_and_other_filters_work(harness, amqtt_broker):
    tcp, _ = amqtt_broker
    broker = harness.build_broker(tcp, topics=("prohibited", "allowed"))
    with pytest.raises(InputError, match=r"refused the subscription to prohibited$"):
        await probe_broker(broker, MqttSettings())

    harness.start_subscriber(broker, ephemeral=True)

    assert (await harness.wait_for_broker_state(is_up=False)).error.endswith(
        "refused the subscription to prohibited"
    )
    await publish_payloads(tcp, "allowed", [b"fine"])
    assert await harness.wait_for_payloads(1) == [b"fine"]
