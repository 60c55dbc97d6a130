"""Faust's own commands, run as `faust -A app COMMAND` against real Kafka."""

import json
import os
import subprocess
import sys
import time

import pytest

from app.simulation.factory import build_factory_state
from domain.topics import Topic
from tests.app.worker.process import ROOT, build_environment
from tests.app.worker.sites import DEV_EUI, build_co2_condition, build_linear_flow
from tests.app.worker.stack import WorkerStack
from tests.support.polling import wait_until
from topologies.pipeline import STAGES

ROOM_IDS = (13, 14)
SITE = {
    "rooms": [{"id": ROOM_IDS[0], "sensors": [DEV_EUI]}, {"id": ROOM_IDS[1]}],
    "flows": [
        build_linear_flow("High CO2", build_co2_condition("THRESHOLD", threshold=1000))
        | {"id": "co2", "rooms": ROOM_IDS}
    ],
}


def run_faust_command(directory, settings, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "faust", "-A", "app", *arguments],
        cwd=directory,
        env={"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), **build_environment(settings)},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def send_value(stack, agent_name, value):
    result = run_faust_command(stack.directory, stack.settings, "send", f"@{agent_name}", value)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def read_values(stack, topic):
    return [json.loads(record.value) for record in stack.read_records(topic) if record.value]


def wait_for_alert(stack, room_id):
    return wait_until(
        lambda: [alert for alert in read_values(stack, Topic.ALERTS) if alert["roomId"] == room_id]
    )


@pytest.fixture(scope="module")
def stack(tmp_path_factory, kafka):
    with WorkerStack(tmp_path_factory.mktemp("worker"), SITE, kafka) as stack:
        stack.create_worker().start()
        yield stack


def test_agents_lists_each_stage_with_its_topic_and_help(tmp_path):
    result = run_faust_command(tmp_path, {}, "--json", "agents")
    rows = json.loads(result.stdout)
    assert {(row["name"], row["topic"]) for row in rows} == {
        (f"@{stage.name}", f"sitewatch.{stage.input_topic}") for stage in STAGES
    }
    assert "<N/A>" not in [row["help"] for row in rows]


def test_tables_lists_each_table_with_its_help(tmp_path):
    result = run_faust_command(tmp_path, {}, "--json", "tables")
    assert {row["name"]: row["help"] for row in json.loads(result.stdout)} == {
        stage.table.name: stage.table.description for stage in STAGES
    }


def test_uplink_sent_to_ingest_raises_an_alert(stack):
    uplink = {"deviceInfo": {"devEui": DEV_EUI}, "object": {"co2": 1400}}
    assert send_value(stack, "ingest", json.dumps(uplink))["topic"] == f"{stack.name}.uplinks"
    assert len(wait_for_alert(stack, ROOM_IDS[0])) == 1


def test_readings_sent_to_rules_raise_an_alert(stack):
    readings = {"dev_eui": "a1b2c3d4e5f60002", "room_id": ROOM_IDS[1], "values": {"co2": 1400}}
    assert send_value(stack, "rules", json.dumps(readings))["partition"] == 2
    assert len(wait_for_alert(stack, ROOM_IDS[1])) == 1


def test_message_sent_to_factory_is_scored(stack):
    _, payload = build_factory_state("factory-a", time.time())
    send_value(stack, "factory", payload.decode())
    kafka_records = wait_until(lambda: stack.read_records(Topic.FACTORY_STATES))
    assert kafka_records[0].key == b"factory-a"


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["{"], "invalid_json"),
        (
            ["--partition", "3", json.dumps({"devEUI": DEV_EUI, "object": {"co2": 1}})],
            "partition=0",
        ),
    ],
)
def test_invalid_send_exits_with_the_cause(stack, arguments, expected_error):
    result = run_faust_command(stack.directory, stack.settings, "send", "@ingest", *arguments)
    assert result.returncode == 2
    assert expected_error in result.stderr
    assert "Traceback" not in result.stderr


def test_reset_keeps_the_changelogs_and_the_control_store(tmp_path, kafka):
    def read_stored_data():
        changelogs = [
            {
                (record.key, record.value)
                for record in stack.read_records(stage.table.changelog_topic)
            }
            for stage in STAGES
        ]
        return changelogs, {
            path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
        }

    with WorkerStack(tmp_path, SITE, kafka) as stack:
        worker = stack.create_worker().start()
        send_value(stack, "ingest", json.dumps({"devEUI": DEV_EUI, "object": {"co2": 1400}}))
        wait_for_alert(stack, ROOM_IDS[0])
        assert worker.stop() == 0
        changelogs, files = read_stored_data()
        assert b"room/13" in dict(changelogs[1])

        result = run_faust_command(tmp_path, stack.settings, "reset")

        assert result.returncode == 0, result.stderr
        assert "nothing was deleted" in result.stderr
        assert read_stored_data() == (changelogs, files)
