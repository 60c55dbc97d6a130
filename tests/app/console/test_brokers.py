"""TLS and WebSocket brokers that are added in the console deliver uplinks to a real worker."""

import time
from contextlib import contextmanager

import pytest
from amqtt.broker import Broker as EmbeddedBroker
from anyio.from_thread import start_blocking_portal
from playwright.sync_api import expect

from app.simulation.uplinks import build_uplink
from tests.app.console.locators import find_button, find_field, find_row, submit_dialog
from tests.app.console.site import SiteClient
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.servers import MosquittoServer, find_free_port
from tests.support.certificates import TLS_FILES
from tests.support.polling import wait_until


@pytest.fixture(scope="module")
def tls_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    for name, content in TLS_FILES.items():
        (directory / name).write_text(content)
    return directory


@pytest.fixture(scope="module")
def site(tmp_path_factory, kafka, tls_directory):
    with WorkerStack(tmp_path_factory.mktemp("worker"), {}, kafka) as stack:
        worker = stack.create_worker(mqtt_ca_file=tls_directory / "ca.pem").start()
        site = SiteClient(f"http://127.0.0.1:{worker.port}", None)
        with site.http:
            yield site


@contextmanager
def run_broker(listener):
    """Run a broker with `listener`. Yield its port, and a plain listener for publishing."""
    plain, port = MosquittoServer.from_address("127.0.0.1", find_free_port()), find_free_port()
    config = {
        "listeners": {
            "default": {"type": "tcp", "bind": f"127.0.0.1:{plain.port}"},
            "tested": listener | {"bind": f"127.0.0.1:{port}"},
        },
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    # Playwright owns this thread's event loop.
    with start_blocking_portal() as portal:
        broker = portal.call(EmbeddedBroker, config)
        portal.call(broker.start)
        try:
            yield port, plain
        finally:
            portal.call(broker.shutdown)


@pytest.mark.parametrize(("building_id", "scheme"), [(1, "mqtts"), (2, "ws")])
def test_broker_added_in_console_delivers_uplinks(page, site, tls_directory, building_id, scheme):
    listener = {"type": "ws"}
    if scheme == "mqtts":
        key_files = {"certfile": "server.pem", "keyfile": "server.key"}
        paths = {option: str(tls_directory / name) for option, name in key_files.items()}
        listener = {"type": "tcp", "ssl": True, **paths}
    dev_eui = f"{building_id:016x}"
    with run_broker(listener) as (port, plain_listener):
        page.goto("/#/setup/brokers")
        find_button(page, "Add a broker").click()
        find_field(page, "Address").fill(f"{scheme}://127.0.0.1:{port}")
        find_field(page, "Building id").fill(str(building_id))
        submit_dialog(page, "Connect")
        row = find_row(page, f"{scheme}://")
        expect(row).to_contain_text("Connected")
        publish_messages(plain_listener, [build_uplink(dev_eui, time.time(), {"co2": 640})])
        wait_until(lambda: site.http.get(f"site/sensors/{dev_eui}").is_success, 60)
        assert site.get_json(f"site/sensors/{dev_eui}")["buildingId"] == building_id
        find_button(row, "Disable").click()
        expect(row).to_contain_text("Disabled")
