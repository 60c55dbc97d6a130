"""Checks of the Compose stack that need no Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from app.settings import load_settings
from app.site_file import load_site_file
from domain.site.spec import compile_site
from tests.servers import MosquittoServer
from tests.servers.fixtures import skip_if_unavailable
from tests.servers.install.conda import install_conda_package

DOCKER_DIRECTORY = Path(__file__).parents[2] / "docker"
MINIMAL_ENV = {"PATH": os.environ["PATH"], "HOME": str(Path.home())}


def run_command(*command, env=None):
    result = subprocess.run(command, env=MINIMAL_ENV | (env or {}), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_secrets_script(directory, *arguments):
    return run_command("sh", DOCKER_DIRECTORY / "secrets.sh", directory, *arguments)


def read_secrets(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    """A copy of docker/ without the developer's .env file."""
    directory = tmp_path_factory.mktemp("clone") / "docker"
    return shutil.copytree(DOCKER_DIRECTORY, directory, ignore=shutil.ignore_patterns(".env"))


@pytest.fixture(scope="module")
def services(pytestconfig, project_directory):
    with skip_if_unavailable(pytestconfig):
        compose = install_conda_package("docker-compose") / "bin" / "docker-compose"
    options = ["--project-directory", project_directory, "--profile", "kibana"]
    return json.loads(run_command(compose, *options, "config", "--format", "json"))["services"]


@pytest.fixture
def secrets_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("secrets")
    assert run_secrets_script(directory) == ""
    return directory


def test_only_kibana_needs_a_profile(services):
    assert {name for name, service in services.items() if "profiles" not in service} == {
        *("secrets", "worker", "kafka", "mosquitto", "redis", "rabbitmq"),
        *("influxdb", "elasticsearch", "prometheus", "grafana"),
    }
    assert services["kibana"]["profiles"] == ["kibana"]


def test_every_port_is_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}


def test_every_mounted_file_exists(services):
    mounts = [mount for service in services.values() for mount in service["volumes"]]
    files = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    assert files
    assert [file for file in files if not file.exists()] == []


def test_no_secret_has_a_fixed_value(services):
    names = [name for service in services.values() for name in service.get("environment", {})]
    assert [name for name in names if re.search(r"(PASS(WORD)?|TOKEN|KEY)$", name)] == []


def test_referenced_secrets_are_generated_and_mounted(services, secrets_directory):
    for name, service in services.items():
        if referenced_secrets := set(re.findall(r"/secrets/([\w-]+)", json.dumps(service))):
            assert referenced_secrets <= read_secrets(secrets_directory).keys(), name
            assert "/secrets" in [mount["target"] for mount in service["volumes"]], name


def test_secrets_are_random_and_persist_across_restarts(secrets_directory, tmp_path):
    first_secrets = read_secrets(secrets_directory)
    assert all(re.fullmatch("[0-9a-f]{48}", value) for value in first_secrets.values())

    run_secrets_script(tmp_path)
    assert len({*first_secrets.values(), *read_secrets(tmp_path).values()}) == 2 * len(
        first_secrets
    )

    assert (
        dict(line.split() for line in run_secrets_script(secrets_directory, "show").splitlines())
        == first_secrets
    )
    assert run_secrets_script(secrets_directory, "show", "mqtt") == first_secrets["mqtt"] + "\n"


def test_the_worker_accepts_its_settings_and_site_file(
    services, secrets_directory, tmp_path, monkeypatch
):
    service_env = services["worker"]["environment"] | {
        "SECRETS": str(secrets_directory),
        "SITEWATCH_SITE": str(DOCKER_DIRECTORY / "site.yaml"),
    }
    lines = run_command("sh", DOCKER_DIRECTORY / "worker.sh", "env", env=service_env).splitlines()
    environ = dict(line.split("=", 1) for line in lines)
    monkeypatch.chdir(tmp_path)
    for name, value in environ.items():
        if name.startswith("SITEWATCH_"):
            monkeypatch.setenv(name, value)

    settings = load_settings()
    site = compile_site(load_site_file(settings.site), settings, environ)

    generated = read_secrets(secrets_directory)
    assert settings.api.token.get_secret_value() == generated["api"]
    assert settings.influxdb.token.get_secret_value() == generated["influxdb-token"]
    assert settings.elasticsearch.password.get_secret_value() == generated["elasticsearch"]
    assert generated["redis"] in settings.redis.url.get_secret_value()
    assert generated["rabbitmq"] in settings.rabbitmq.url.get_secret_value()
    (broker,) = site.brokers.values()
    assert broker.password == generated["mqtt"]


def test_the_documented_uplink_raises_the_documented_alert(tmp_path):
    page = (DOCKER_DIRECTORY.parent / "docs" / "docker.md").read_text(encoding="utf-8")
    topic, payload = re.search(r'-t (\S+) \\\s+-m (".*")', page).groups()
    message = {"topic": topic, "payload": json.loads(payload), "tst": "2027-01-03T02:00:00+0000"}
    recording = tmp_path / "uplink.jsonl"
    recording.write_text(json.dumps(message))

    sitewatch = Path(sys.executable).with_name("sitewatch")
    output = run_command(
        sitewatch, "replay", recording, "--config", DOCKER_DIRECTORY / "site.yaml", "--format=jsonl"
    )

    results = [json.loads(line) for line in output.splitlines()]
    alerts = [result["event"] for result in results if result["kind"] == "alert"]
    assert [(alert["roomId"], alert["alertTitle"]) for alert in alerts] == [(1, "Open a window")]


def test_mosquitto_accepts_its_configuration_and_requires_the_password(start_server):
    lines = (DOCKER_DIRECTORY / "mosquitto.conf").read_text().splitlines()
    config = dict(line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))
    del config["listener"], config["persistence_location"]
    config["password_file"] = "{folder}/passwords"
    broker = start_server(MosquittoServer())
    broker.stop()
    run_command(
        broker.mosquitto_passwd, "-b", "-c", broker.directory / "passwords", "sitewatch", "secret"
    )
    broker.config = config
    broker.start()

    publish = [broker.mosquitto_pub, "-h", broker.host, "-p", str(broker.port), "-t", "a", "-n"]
    run_command(*publish, "-u", "sitewatch", "-P", "secret")
    assert b"not authorised" in subprocess.run(publish, capture_output=True).stderr
