"""Faults whose detection or repair takes 30 s or more of waiting.

Each fixture causes one fault. All run before the first test, so that the waits overlap.
"""

import inspect
import random

import pytest

from app.simulation.uplinks import build_uplink
from bridges.kafka.admin import create_missing_topics
from domain.topics import Topic
from tests.faults.installation import (
    START_TIME,
    build_co2_site,
    build_dev_eui,
    build_message_record,
    list_open_alarm_rooms,
    on_request,
    start_unless_refused,
)
from tests.support.network_link import NetworkLink
from tests.support.polling import wait_for_value

ROOM_IDS = list(range(1, 9))
SITE = build_co2_site(ROOM_IDS)
CHANGELOGS = Topic.SENSORS_TABLE, Topic.ROOMS_TABLE, Topic.FACTORIES_TABLE
BACKLOG_COUNT = 1000


@pytest.fixture(scope="module", autouse=True)
def cause_selected_faults(request, kafka, influxdb):
    for item in (it for it in request.session.items if it.path == request.path):
        is_skipped = any(mark.args[0] for mark in item.iter_markers("skipif"))
        if not is_skipped:
            for name in inspect.signature(item.function).parameters:
                request.getfixturevalue(name)


def lose_table_state(installation, cause_loss):
    """Open an alarm in each room, call `cause_loss`, and send normal readings to a new worker.

    Return that worker, and the message with which it refused to start until `sitewatch adopt`.
    """
    worker = installation.create_worker().start()
    installation.write_co2(ROOM_IDS, 1500, [0])
    wait_for_value(lambda: list_open_alarm_rooms(worker), ROOM_IDS)
    assert worker.stop() == 0
    cause_loss()
    worker = installation.create_worker()
    if refusal := start_unless_refused(worker):
        installation.run_command("adopt")
        worker.start()
    installation.write_co2(ROOM_IDS, 500, [60, 240, 420])
    return worker, refusal


def assert_cleared_as_state_lost(worker):
    wait_for_value(lambda: list_open_alarm_rooms(worker), [])
    alarms = worker.send_request("/api/site/alarms")[1]
    assert [alarm["clearReason"] for alarm in alarms] == ["state_lost"] * len(ROOM_IDS)


@pytest.fixture(scope="module")
def slow_kafka(create_installation, enter_context, kafka):
    """A backlog of 2.2 MB behind a link of 80 kB/s, on which a fetch of 2 MiB takes 26 s."""
    installation, generator = create_installation(SITE), random.Random(1)
    installation.run_with_kafka(create_missing_topics)
    records = []
    for second in range(BACKLOG_COUNT):
        topic, payload = build_uplink(build_dev_eui(1), START_TIME + second, {"co2": 500})
        padding = b',"padding":"%s"}' % generator.randbytes(1000).hex().encode()
        records.append(build_message_record((topic, payload[:-1] + padding), second))
    installation.write_records(Topic.UPLINKS, records)
    link = enter_context(NetworkLink(kafka, 80_000))
    installation.create_worker(roles="api,agents", kafka_url=link.rewrite_url(kafka.url)).start()
    return installation


@pytest.fixture(scope="module")
def slow_influxdb(create_installation, enter_context, influxdb):
    """A backlog of 1,000 uplinks, whose points take over 30 s on a link of 4 kB/s."""
    installation = create_installation(SITE, influxdb=influxdb)
    installation.run_with_kafka(create_missing_topics)
    installation.write_co2([1], 500, range(BACKLOG_COUNT))
    with installation.create_worker(roles="api,agents") as worker:
        installation.wait_until_drained()
        assert worker.stop() == 0
    link = enter_context(NetworkLink(influxdb, 4000))
    installation.create_worker(
        roles="api,sinks", influxdb_url=link.rewrite_url(influxdb.url)
    ).start()
    return installation


@pytest.fixture(scope="module")
def deleted_changelogs(create_installation):
    installation = create_installation(SITE)
    return lose_table_state(installation, lambda: installation.delete_topics(*CHANGELOGS))


@pytest.fixture(scope="module")
def added_partitions(create_installation):
    installation = create_installation(SITE)
    return lose_table_state(installation, lambda: installation.add_partitions(2))


@pytest.fixture(scope="module")
def killed_agents(create_installation, mosquitto):
    """Return a worker with all other roles, beside which the only agents were killed."""
    broker = {"buildingId": 1, "brokerUrl": mosquitto.url, "topic": "none"}
    installation = create_installation(SITE | {"brokers": [broker]})
    worker = installation.create_worker(roles="api,bridge,sinks").start()
    with installation.create_worker(roles="api,agents"):
        installation.write_co2(ROOM_IDS, 1500, [0])
        wait_for_value(lambda: list_open_alarm_rooms(worker), ROOM_IDS)
    installation.write_co2(ROOM_IDS, 1500, [60])
    return worker


@pytest.fixture(scope="module")
def recreated_inputs(create_installation):
    """Return an installation whose input topics were recreated under its running worker."""
    installation = create_installation(SITE)
    installation.create_worker(roles="api,agents").start()
    installation.write_co2(ROOM_IDS, 500, [0, 60])
    installation.wait_until_drained()
    installation.recreate_topics(Topic.UPLINKS, Topic.FACTORY, Topic.READINGS)
    installation.write_co2(ROOM_IDS, 1500, [120, 180, 240])
    return installation


def test_health_reports_killed_agents_in_another_worker(killed_agents):
    def read_health():
        health = killed_agents.get_health()
        return health["status"], "progress:agents" in health["down"]

    wait_for_value(read_health, ("degraded", True))
    assert killed_agents.get_health()["lag"]["agents"] >= len(ROOM_IDS)
    assert killed_agents.send_request("/health/pipeline")[0] == 503


@on_request
def test_slow_kafka_link_makes_progress(slow_kafka):
    def count_readings():
        return len({it["offset"] for it in slow_kafka.read_values(Topic.READINGS)})

    wait_for_value(count_readings, BACKLOG_COUNT)


@on_request
def test_slow_influxdb_link_makes_progress(slow_influxdb):
    query = "SELECT value FROM sensor_telemetry WHERE metric = 'co2' LIMIT 100"
    wait_for_value(lambda: len(slow_influxdb.query_influxdb(query)), 100)


def test_alarms_clear_after_changelogs_are_deleted(deleted_changelogs):
    worker, refusal = deleted_changelogs
    assert_cleared_as_state_lost(worker)
    assert "table state is lost" in refusal


@on_request
def test_alarms_clear_after_partitions_are_added(added_partitions):
    worker, refusal = added_partitions
    assert_cleared_as_state_lost(worker)
    assert "the tables were written with 1" in refusal


def test_running_worker_processes_recreated_input_topics(recreated_inputs):
    def count_readings():
        return len({it["offset"] for it in recreated_inputs.read_values(Topic.READINGS)})

    wait_for_value(count_readings, 3 * len(ROOM_IDS))
