"""Uplinks that pass through real MQTT brokers: backlogs, losses, shared brokers and edits."""

import json
import os
import time

import pytest

from app.simulation.uplinks import build_uplink
from domain.topics import Topic
from tests.app.worker.sites import is_subscribed, start_subscribed_worker
from tests.app.worker.stack import publish_messages
from tests.faults.installation import (
    PATCHED_PYTHONPATH,
    START_TIME,
    build_dev_eui,
    build_room,
    build_tick_record,
    on_request,
    read_metric,
)
from tests.servers import KafkaServer, MosquittoServer
from tests.support.polling import wait_for_value, wait_until

BUILDING_IDS = FIRST, SECOND, SMALL_QUEUE, EDITED = range(1, 5)
WITHOUT_BROKER = 5


def build_uplinks(room_id, counters, sensor_index=0):
    """Return an uplink without a time for each of `counters`."""
    dev_eui = build_dev_eui(room_id, sensor_index)
    return [build_uplink(dev_eui, None, {"co2": 500 + it}, counter=it) for it in counters]


def list_counters(installation, room_id, sensor_index=0):
    """Return the frame counters of a sensor's distinct messages in the `uplinks` topic."""
    dev_eui = build_dev_eui(room_id, sensor_index).encode()
    payloads = {it.value for it in installation.read_records(Topic.UPLINKS) if dev_eui in it.value}
    return sorted(it["fCnt"] for it in map(json.loads, payloads) if "fCnt" in it)


@pytest.fixture(scope="module")
def brokers(enter_context):
    """The broker of each building. `FIRST` and `SECOND` have the same one."""
    common_broker = enter_context(MosquittoServer())
    return {
        FIRST: common_broker,
        SECOND: common_broker,
        SMALL_QUEUE: enter_context(MosquittoServer({"max_queued_messages": 50})),
        EDITED: enter_context(MosquittoServer()),
    }


@pytest.fixture(scope="module")
def site(brokers):
    return {
        "brokers": [{"buildingId": key, "brokerUrl": it.url} for key, it in brokers.items()],
        "rooms": [build_room(it, it, 2) | {"name": "From the file"} for it in range(1, 6)],
    }


@pytest.fixture(scope="module")
def installation(create_installation, site, influxdb):
    installation = create_installation(site, partition_count=2, influxdb=influxdb)
    installation.settings["roles"] = "api,bridge,agents,sinks"
    return installation


@pytest.fixture(scope="module")
def worker(installation, brokers, site):
    """A worker that was stopped while its brokers queued uplinks and its site file changed."""

    def start_worker():
        worker.start()
        wait_until(lambda: all(is_subscribed(worker, it) for it in BUILDING_IDS))

    worker = installation.create_worker()
    start_worker()
    room = {"name": "From the console", "buildingId": FIRST}
    assert worker.send_request(f"/api/site/rooms/{FIRST}", room, "PUT")[0] in (200, 204)
    publish_messages(brokers[SMALL_QUEUE], build_uplinks(SMALL_QUEUE, [1]))
    wait_until(lambda: list_counters(installation, SMALL_QUEUE))
    assert worker.stop() == 0

    publish_messages(brokers[EDITED], build_uplinks(EDITED, range(100)))
    publish_messages(brokers[SMALL_QUEUE], build_uplinks(SMALL_QUEUE, range(2, 39)), qos=0)
    publish_messages(brokers[SMALL_QUEUE], build_uplinks(SMALL_QUEUE, range(39, 142)))
    site["rooms"][SECOND - 1]["name"] = "Renamed in the file"
    installation.site_file.write_text(json.dumps(site))
    start_worker()
    return worker


@pytest.mark.usefixtures("worker")
def test_backlog_without_times_gives_a_point_for_each_uplink(installation):
    def count_points():
        query = f"SELECT value FROM sensor_telemetry WHERE room_id = '{EDITED}' AND metric = 'co2'"
        return len({point["value"] for point in installation.query_influxdb(query)})

    wait_for_value(count_points, 100)


def test_changed_site_file_keeps_console_edits_of_other_entries(worker):
    names = [worker.send_request(f"/api/site/rooms/{it}")[1]["name"] for it in (FIRST, SECOND)]
    assert names == ["From the console", "Renamed in the file"]


def test_uplinks_lost_at_the_broker_are_counted(installation, worker, brokers):
    wait_for_value(lambda: len(list_counters(installation, SMALL_QUEUE)), 51)
    publish_messages(brokers[SMALL_QUEUE], build_uplinks(SMALL_QUEUE, [142]))
    wait_for_value(lambda: len(list_counters(installation, SMALL_QUEUE)), 52)
    tick = build_tick_record(time.time() - START_TIME, SMALL_QUEUE)  # the metric is set at ticks
    installation.write_records(Topic.UPLINKS, [tick], SMALL_QUEUE)
    wait_for_value(lambda: read_metric(worker, "sitewatch_lost_frames_total", building="3"), 90)
    dev_eui = build_dev_eui(SMALL_QUEUE)
    expected_loss = {
        "brokers": [{"buildingId": SMALL_QUEUE, "lostFrames": 90}],
        "sensors": [{"devEui": dev_eui, "brokerBuildingId": SMALL_QUEUE, "lostFrames": 90}],
    }
    wait_for_value(lambda: worker.send_request("/api/site/lost-frames")[1], expected_loss)


def test_deliveries_at_qos_0_are_counted(installation, worker, brokers):
    publish_messages(brokers[SMALL_QUEUE], build_uplinks(SMALL_QUEUE, range(3), 1), qos=0)
    wait_for_value(lambda: list_counters(installation, SMALL_QUEUE, 1), [0, 1, 2])
    assert read_metric(worker, "sitewatch_qos0_messages_total", broker="3") == 3


@pytest.mark.usefixtures("worker")
def test_broker_of_two_buildings_gives_one_sensor_message_per_uplink(installation, brokers):
    def count_records(topic):
        dev_eui = build_dev_eui(SECOND).encode()
        return sum(
            dev_eui in it.value and b"co2" in it.value for it in installation.read_records(topic)
        )

    publish_messages(brokers[SECOND], build_uplinks(SECOND, range(10)))
    wait_for_value(lambda: count_records(Topic.UPLINKS), 20)
    installation.wait_until_drained()
    assert count_records(Topic.ROOMS) == 10


def test_sensor_is_listed_in_the_building_of_its_room(installation, worker, brokers):
    def list_buildings():
        path = "/api/processing/sensors/buildings/"
        responses = {it: worker.send_request(f"{path}{it}")[1] for it in (EDITED, WITHOUT_BROKER)}
        return [it for it, sensors in responses.items() if dev_eui in json.dumps(sensors)]

    dev_eui = build_dev_eui(WITHOUT_BROKER)
    publish_messages(brokers[EDITED], build_uplinks(WITHOUT_BROKER, [0]))
    wait_until(lambda: installation.read_values(Topic.READINGS, dev_eui=dev_eui))
    wait_until(lambda: installation.is_drained(worker), describe=worker.get_health)
    assert list_buildings() == [WITHOUT_BROKER]


def test_unset_variable_in_a_running_broker_loses_no_message(installation, worker, brokers, site):
    edited_broker = site["brokers"][-1]
    installation.apply_site({"brokers": [edited_broker | {"username": "${UNSET_USER}"}]})
    wait_until(lambda: "UNSET_USER" in json.dumps(worker.get_health()), describe=worker.get_health)
    publish_messages(brokers[EDITED], build_uplinks(EDITED, range(5), 1))
    installation.apply_site({"brokers": [edited_broker]})
    wait_until(lambda: "UNSET_USER" not in json.dumps(worker.get_health()))
    wait_until(lambda: is_subscribed(worker, EDITED))
    publish_messages(brokers[EDITED], build_uplinks(EDITED, [5], 1))
    wait_for_value(lambda: list_counters(installation, EDITED, 1), list(range(6)))


def test_two_installations_with_one_prefix_each_get_all_uplinks(
    create_installation, installation, worker, brokers, site, start_server
):
    other = create_installation(site, kafka=start_server(KafkaServer()))
    other.settings["kafka_prefix"] = installation.name
    other.kafka_settings = other.kafka_settings.model_copy(update={"prefix": installation.name})
    other_worker = other.create_worker(roles="api,bridge")
    other_worker.start()
    wait_until(lambda: is_subscribed(other_worker, EDITED))
    publish_messages(brokers[EDITED], build_uplinks(FIRST, range(120)))
    wait_for_value(
        lambda: [len(list_counters(it, FIRST)) for it in (installation, other)], [120, 120]
    )
    other_worker.kill()


@on_request
def test_ticks_resume_after_the_host_clock_is_set_back(create_installation, brokers):
    """The clock stands at second 59.9, so that the worker reads it again every 0.1 s."""

    def set_clock(minute):
        os.utime(clock_file, (0, START_TIME + minute * 60 + 59.9))

    def list_tick_minutes():
        ticks = installation.read_values(Topic.UPLINKS, kind="tick", source=1)
        return sorted({(tick["at"] - START_TIME) / 60 for tick in ticks})

    site = {"brokers": [{"buildingId": 1, "brokerUrl": brokers[FIRST].url, "topic": "none"}]}
    installation = create_installation(site)
    clock_file = installation.directory / "clock"
    clock_file.touch()
    set_clock(0)
    worker = installation.create_worker(roles="api,bridge")
    worker.environment = {"PYTHONPATH": PATCHED_PYTHONPATH, "TEST_CLOCK_FILE": clock_file}
    start_subscribed_worker(worker)
    set_clock(50)
    wait_for_value(list_tick_minutes, [50])
    set_clock(1)
    wait_for_value(list_tick_minutes, [1, 50])
