"""`sitewatch serve` with a real Kafka and Mosquitto, from the first start to a restore."""

import json
import socket
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from app.cli.main import main
from app.serve.install import programs
from app.serve.install.cache import InstallError
from app.serve.install.maven import verify_checksums
from app.serve.mosquitto import _register_broker
from app.simulation.uplinks import build_uplink
from bridges.control_store.database import open_store
from bridges.control_store.settings import StoreSettings
from tests.app.api.harness import DEV_EUI, build_flow_body
from tests.app.backup.test_backup import run_command
from tests.app.serve.process import ServeProcess, is_alive, publish_uplink
from tests.app.worker.sites import start_subscribed_worker
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.servers import MosquittoServer, find_free_port
from tests.servers.fixtures import skip_if_unavailable
from tests.servers.install.cache import get_cache_directory
from tests.support.polling import wait_until


@pytest.fixture
def serve(pytestconfig, tmp_path):
    with skip_if_unavailable(pytestconfig):
        for install in (programs.install_java, programs.install_kafka, programs.install_mosquitto):
            install(get_cache_directory())
    with ServeProcess(tmp_path / "first machine") as process:
        yield process


def read_co2_values(serve):
    csv_text = serve.http.get("/api/site/reports/readings.csv", params={"metric": "co2"}).text
    return {value for value in range(1500, 1510) if f",{value}" in csv_text}


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def publish_co2(serve, value):
    with serve.connect_publisher() as client:
        publish_uplink(client, DEV_EUI, time.time(), co2=value).wait_for_publish(30)
    serve.wait_until(lambda: value in read_co2_values(serve))


@pytest.mark.server
@pytest.mark.timeout(600)
def test_installation_survives_crashes_and_moves_to_another_machine(
    serve, tmp_path, kafka, start_server
):
    site = {"rooms": [{"id": 12, "sensors": [DEV_EUI]}], "flows": [build_flow_body(rooms=[12])]}
    (serve.directory / "site.yaml").write_text(json.dumps(site))
    serve.start("--with-broker", "--site", "site.yaml")
    assert "/#/welcome/" in serve.read_output()
    data_directory = serve.data_directory
    assert "is in use by another" in serve.run_command("serve").stderr
    publish_co2(serve, 1500)
    alarm_ids = serve.wait_until(serve.get_open_alarm_ids)
    assert DEV_EUI in serve.run_command("tail", "readings", "--no-follow").stdout

    [mosquitto] = (process for process in serve.list_processes() if process.name() == "mosquitto")
    time.sleep(2)  # Mosquitto saves the worker's session once a second.
    mosquitto.kill()
    wait_until(lambda: not is_alive(mosquitto))
    serve.wait_until(lambda: is_listening(serve.broker_port))
    publish_co2(serve, 1501)

    backup_file = tmp_path / "backup.zip"
    assert run_command(data_directory, "backup", backup_file).exit_code == 0
    refusal = run_command(data_directory, "restore", backup_file, "--replace")
    assert "is in use by another" in refusal.output
    processes = serve.list_processes()
    serve.process.kill()
    wait_until(lambda: not any(map(is_alive, processes)))
    run_command(data_directory, "users", "add", "manager", input="correct horse\n")
    token = run_command(data_directory, "users", "token", "manager").output.strip()
    serve.http.headers["Authorization"] = f"Bearer {token}"
    serve.start("--with-broker")
    assert "/#/welcome/" not in serve.read_output()
    publish_co2(serve, 1502)
    assert serve.get_open_alarm_ids() == alarm_ids
    processes = serve.list_processes()
    serve.process.terminate()
    assert serve.process.wait(120) == 0
    wait_until(lambda: not any(map(is_alive, processes)))
    assert "Traceback" not in serve.read_output()

    # The shared Kafka stands in for that of the second machine, which saves a JVM start.
    (directory := tmp_path / "second machine").mkdir()
    assert run_command(directory / "sitewatch-data", "restore", backup_file).exit_code == 0
    broker = start_server(MosquittoServer())
    with WorkerStack(directory, {"brokers": [{"brokerUrl": broker.url}]}, kafka) as stack:
        worker = start_subscribed_worker(stack.create_worker())
        assert ",1501" in worker.send_request("/api/site/reports/readings.csv")[1]
        publish_messages(broker, [build_uplink(DEV_EUI, time.time(), {"co2": 1503})])
        wait_until(
            lambda: {it["id"] for it in worker.send_request("/api/site/alarms")[1]} > alarm_ids,
            describe=worker.read_log,
        )


def test_broker_password_survives_a_restore(tmp_path):
    url = "mqtt://127.0.0.1:1883"
    with closing(open_store(StoreSettings(), tmp_path / "source")) as store:
        password = _register_broker(store, url, None)
    run_command(tmp_path / "source", "backup", tmp_path / "backup.zip")
    run_command(tmp_path / "target", "restore", tmp_path / "backup.zip")
    with closing(open_store(StoreSettings(), tmp_path / "target")) as store:
        assert _register_broker(store, url, None) == password


def run_serve(directory, *arguments, **env):
    env = {"SITEWATCH_DATA": str(directory), "SITEWATCH_API_PORT": str(find_free_port()), **env}
    result = CliRunner().invoke(main, ["serve", *arguments], env=env)
    assert result.exit_code == 1 and isinstance(result.exception, SystemExit)
    return result.output


@pytest.fixture
def keep_log_configuration(monkeypatch):
    monkeypatch.setattr("app.serve.session.configure_logs", lambda log_format: None)


@pytest.mark.usefixtures("keep_log_configuration")
@pytest.mark.parametrize("setting", ["API_PORT", "SERVE_KAFKA_PORT", "SERVE_BROKER_PORT"])
def test_busy_port_is_reported_before_any_download(tmp_path, setting):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        env = {
            "SITEWATCH_SERVE_BROKER_PORT": str(find_free_port()),
            f"SITEWATCH_{setting}": str(port),
        }
        output = run_serve(tmp_path, "--with-broker", **env)
    assert f"port {port}: Address already in use" in output and setting in output
    assert not (tmp_path / "programs").exists()


@pytest.mark.usefixtures("keep_log_configuration")
def test_full_disk_and_failed_download_are_reported(tmp_path, monkeypatch):
    async def fail_download(*arguments):
        raise OSError("connection reset")

    monkeypatch.setattr("app.serve.install.conda._create_environment", fail_download)
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=300 * 10**6))
    assert "300 MB are free, and 800 MB are needed" in run_serve(tmp_path)
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=10**12))
    assert "from conda-forge: connection reset" in run_serve(tmp_path)


def test_modified_missing_and_unexpected_jars_are_rejected(tmp_path):
    empty_file_sha256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    for name, content in {"good.jar": "", "modified.jar": "x", "unexpected.jar": ""}.items():
        (tmp_path / name).write_text(content)
    checksums = dict.fromkeys(["good.jar", "modified.jar", "missing.jar"], empty_file_sha256)
    with pytest.raises(InstallError, match=r": missing\.jar, modified\.jar, unexpected\.jar$"):
        verify_checksums(tmp_path, checksums)
