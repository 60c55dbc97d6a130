"""Alarms through a real worker: sample cases, closing by hand, and reconciliation."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import datetime

import pytest
from click.testing import CliRunner

from app.cli.main import main
from app.simulation.factory import build_factory_state
from app.simulation.uplinks import build_uplink
from bridges.kafka.raw_records import encode_raw_record
from domain.records.messages import ClockTick, MqttMessage
from domain.topics import Topic
from tests.app.replay.test_cases import (
    CASES_DIRECTORY,
    EPOCH,
    assert_records,
    expand_series,
)
from tests.app.worker.sites import build_co2_condition, build_linear_flow
from tests.app.worker.stack import WorkerStack
from tests.support.polling import wait_until

SAMPLE_CASES = ("second-leak", "second-freezer", "slow-battery", "fast-clock", "blind-freezer")
SENSORS = [f"a1b2c3d4e5f6000{index}" for index in range(3)]


def publish_records(stack, topic, kafka_records):
    stack.run_with_kafka(lambda kafka: kafka.publish_all({(topic, 0): kafka_records}))


def create_single_partition_stack(directory, site, kafka):
    """The worker has no `bridge` role, so the test supplies arrival times and ticks."""
    stack = WorkerStack(directory, site, kafka)
    stack.kafka_settings = stack.kafka_settings.model_copy(update={"partitions": 1})
    stack.settings |= {"kafka_partitions": 1, "roles": "agents,sinks,api"}
    return stack


def load_sample_cases():
    """Yield each case with sensor, room and flow ids of its own, so that one worker runs all."""
    lines = (CASES_DIRECTORY / "alarms.jsonl").read_text().splitlines()
    lines_by_name = {json.loads(line)["name"]: line for line in lines}
    for room_id, name in enumerate(SAMPLE_CASES, 1):
        case = json.loads(lines_by_name[name].replace("a1b2c3d4e5f6", f"a1b2c3d4e5{room_id:02d}"))
        case["site"]["rooms"][0]["id"] = room_id
        for flow in case["site"]["flows"]:
            flow |= {"id": f"{name}.{flow['id']}", "flowName": name, "rooms": [room_id]}
        for expectation in case["expected"]["records"]:
            expectation["match"]["room_id"] = room_id
            if flow_id := expectation["match"].get("flow_id"):
                expectation["match"]["flow_id"] = f"{name}.{flow_id}"
        yield case


def test_sample_cases_pass_through_a_worker(tmp_path, kafka):
    cases = list(load_sample_cases())
    site = {key: [it for case in cases for it in case["site"][key]] for key in ("rooms", "flows")}
    lines = [line for case in cases for it in case["uplinks"] for line in expand_series(**it)]
    messages = [
        MqttMessage(
            line["topic"],
            json.dumps(line["payload"]).encode(),
            datetime.fromisoformat(line["tst"]).timestamp(),
        )
        for line in lines
    ]
    end_time = max(message.received_at for message in messages)
    ticks = [ClockTick(at) for at in range(int(EPOCH.timestamp()), int(end_time) + 1, 60)]
    records = sorted(
        [*ticks, *messages], key=lambda it: it.at if isinstance(it, ClockTick) else it.received_at
    )
    with create_single_partition_stack(
        tmp_path, site | {"aliases": {"wet": "leak"}}, kafka
    ) as stack:
        worker = stack.create_worker().start()
        publish_records(stack, Topic.UPLINKS, [encode_raw_record(record) for record in records])
        wait_until(lambda: stack.is_drained(worker), describe=worker.read_log)
        alarms = [json.loads(record.value) for record in stack.read_records(Topic.ALARMS)]
    for case in cases:
        for expectation in case["expected"]["records"]:
            assert_records([alarm | {"kind": "alarm"} for alarm in alarms], **expectation)


@pytest.fixture
def stack(tmp_path, kafka, monkeypatch):
    flow = build_linear_flow("Stale air", build_co2_condition("THRESHOLD", threshold=1000))
    site = {"rooms": [{"id": 1, "sensors": SENSORS}], "flows": [flow | {"rooms": [1]}]}
    monkeypatch.setenv("SITEWATCH_DATA", str(tmp_path / "data"))
    with create_single_partition_stack(tmp_path, site, kafka) as stack:
        stack.settings["data"] = tmp_path / "data"
        yield stack


def publish_co2(stack, dev_eui, value, age_seconds=0):
    topic, payload = build_uplink(dev_eui, time.time() - age_seconds, {"co2": value})
    message = MqttMessage(topic, payload, time.time())
    publish_records(stack, Topic.UPLINKS, [encode_raw_record(message)])


def wait_for_alarms(worker, expected_states):
    """Wait until the history has the (devEui, clear reason or "open") of `expected_states`."""

    def read_alarms():
        return worker.send_request("/api/site/alarms")[1]

    def read_states():
        return sorted((it["devEui"], it["clearReason"] or "open") for it in read_alarms())

    wait_until(
        lambda: read_states() == sorted(expected_states), describe=lambda: str(read_states())
    )
    return {alarm["devEui"]: alarm for alarm in reversed(read_alarms())}


def read_clear_reasons(stack):
    alarms = [json.loads(record.value) for record in stack.read_records(Topic.ALARMS)]
    return sorted(alarm["reason"] for alarm in alarms if alarm["state"] == "cleared")


def test_closed_alarms_are_published_and_open_again(stack):
    first, second, _ = SENSORS
    worker = stack.create_worker().start()
    for dev_eui in (first, second):
        publish_co2(stack, dev_eui, 1500)
    alarms = wait_for_alarms(worker, [(first, "open"), (second, "open")])

    assert worker.send_request(f"/api/site/alarms/{alarms[first]['id']}/close", {})[0] == 204
    result = CliRunner().invoke(main, ["alarms", "close", alarms[second]["id"]])
    assert result.output.startswith("Closed: Stale air")
    alarms = wait_for_alarms(worker, [(first, "closed"), (second, "closed")])
    assert (alarms[first]["closedBy"], alarms[second]["closedBy"]) == (1, None)

    def publish_tick_and_read_reasons():
        publish_records(stack, Topic.UPLINKS, [encode_raw_record(ClockTick(time.time()))])
        return read_clear_reasons(stack)

    wait_until(lambda: publish_tick_and_read_reasons() == ["closed", "closed"])
    publish_co2(stack, first, 1600)
    wait_for_alarms(worker, [(first, "closed"), (first, "open"), (second, "closed")])


def test_sensor_health_and_factory_alarms_are_closed_and_open_again(stack):
    sensor, worker = SENSORS[0], stack.create_worker().start()

    def publish_causes():
        now = time.time()
        for index in range(3):
            publish_co2(stack, sensor, 90_000 + index)
        message = MqttMessage(*build_factory_state("factory-a", now, fire=1.0), now)
        publish_records(stack, Topic.FACTORY, [encode_raw_record(message)])

    def read_open_ids():
        alarms = worker.send_request("/api/site/alarms?state=open")[1]
        return {alarm["type"]: alarm["id"] for alarm in alarms}

    def publish_ticks_and_read_reasons():
        for topic in (Topic.UPLINKS, Topic.FACTORY):
            publish_records(stack, topic, [encode_raw_record(ClockTick(time.time()))])
        return read_clear_reasons(stack)

    publish_causes()
    wait_until(lambda: read_open_ids().keys() == {"SENSOR_ANOMALY", "FACTORY_RISK"})
    closed_ids = list(read_open_ids().values())
    header, *rows = CliRunner().invoke(main, ["alarms", "--state", "open"]).stdout.splitlines()
    assert {row[header.index(" ID ") :].split()[0] for row in rows} == set(closed_ids)

    assert CliRunner().invoke(main, ["alarms", "close", *closed_ids]).exit_code == 0
    wait_until(lambda: publish_ticks_and_read_reasons() == ["closed", "closed"])
    publish_causes()
    wait_until(lambda: len(read_open_ids()) == 2, describe=lambda: str(read_open_ids()))
    assert set(read_open_ids().values()).isdisjoint(closed_ids)


def test_history_converges_with_table_state(stack):
    """The store is restored from before an opening, and has an alarm that no stage knows."""
    first, second, _ = SENSORS
    worker = stack.create_worker().start()
    publish_co2(stack, first, 1500)
    wait_for_alarms(worker, [(first, "open")])
    assert worker.stop() == 0
    with closing(sqlite3.connect(stack.settings["data"] / "control.db")) as database, database:
        database.execute("UPDATE alarms SET id = 'orphan', dev_eui = ?", [second])

    worker = stack.create_worker().start()
    wait_for_alarms(worker, [(first, "open"), (second, "state_lost")])
    assert read_clear_reasons(stack) == ["state_lost"]
