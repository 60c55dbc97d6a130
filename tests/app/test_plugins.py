"""Plugins are installed with pip and found through their entry points."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from app.plugins import create_plugin_sinks
from app.simulation.uplinks import build_uplink
from domain.errors import InputError
from tests.app.worker.sites import start_subscribed_worker
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.servers import MosquittoServer
from tests.support.polling import wait_until

ROOT = Path(__file__).parents[2]
EXAMPLE_DIRECTORY = ROOT / "examples" / "plugin"
SITE_FILE = EXAMPLE_DIRECTORY / "site.yaml"


@pytest.fixture(scope="module")
def plugin_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site-packages")
    options = ["--quiet", "--no-index", "--no-build-isolation", "--target", directory]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, EXAMPLE_DIRECTORY], check=True
    )
    return directory


def build_uplinks():
    now = time.time()
    return [
        build_uplink("a1b2c3d4e5f60001", now - 2, {"temperature": 3.0}),
        build_uplink("a1b2c3d4e5f60002", now - 1, {"temperature": 9.5}),
    ]


def run_replay(plugin_directory):
    lines = [
        json.dumps({"topic": topic, "payload": payload.decode()})
        for topic, payload in build_uplinks()
    ]
    executable = Path(sys.executable).with_name("sitewatch")
    return subprocess.run(
        [executable, "replay", "-", "--config", SITE_FILE, "--format", "jsonl"],
        input="\n".join(lines),
        env=os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{plugin_directory}"},
        capture_output=True,
        text=True,
        check=False,
    )


def write_distribution(directory, group, target):
    metadata_directory = directory / "broken_plugin-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: broken-plugin\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(f"[{group}]\nBROKEN = {target}\n")


def test_replay_runs_a_plugin_node_type(plugin_directory):
    records = map(json.loads, run_replay(plugin_directory).stdout.splitlines())
    (alert,) = (record["event"] for record in records if record["kind"] == "alert")
    assert [(it["nodeType"], it["value"]) for it in alert["nodeResults"]] == [("SPREAD", 6.5)]


def test_worker_runs_a_plugin_node_type_and_sink(plugin_directory, tmp_path, start_server, kafka):
    broker = start_server(MosquittoServer())
    site = yaml.safe_load(SITE_FILE.read_bytes()) | {"brokers": [{"brokerUrl": broker.url}]}
    alarm_file = tmp_path / "alarms.jsonl"
    with WorkerStack(tmp_path, site, kafka) as stack:
        worker = start_subscribed_worker(
            stack.create_worker(source_directory=f"{ROOT}{os.pathsep}{plugin_directory}")
        )
        publish_messages(broker, build_uplinks())
        text = wait_until(
            lambda: alarm_file.exists() and alarm_file.read_text(), describe=worker.read_log
        )
    assert {"title": "Check the fans", "state": "open"}.items() <= json.loads(text).items()


@pytest.mark.parametrize(
    ("target", "expected_cause"),
    [
        ("missing_module:Node", "No module named 'missing_module'"),
        ("json:JSONDecoder", "JSONDecoder"),
    ],
)
def test_invalid_node_type_plugin_is_named_in_the_error(tmp_path, target, expected_cause):
    write_distribution(tmp_path, "sitewatch.node_types", target)
    result = run_replay(tmp_path)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert all(text in result.stderr for text in ("BROKEN", "broken-plugin", expected_cause))


def test_incomplete_sink_plugin_is_named_in_the_error(tmp_path, monkeypatch):
    write_distribution(tmp_path, "sitewatch.sinks", "json:JSONDecoder")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"BROKEN.*broken-plugin.*does not define name, topic"):
        create_plugin_sinks()
