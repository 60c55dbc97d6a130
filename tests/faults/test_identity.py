"""A worker that is started with another control store, or with an older copy of its own."""

import json
import shutil

import pytest

from app.simulation.uplinks import build_uplink
from domain.topics import Topic
from tests.app.worker.sites import start_subscribed_worker
from tests.app.worker.stack import publish_messages
from tests.faults.installation import (
    build_co2_site,
    build_dev_eui,
    list_open_alarm_rooms,
    on_request,
    start_unless_refused,
)
from tests.servers import MosquittoServer
from tests.support.polling import wait_for_value, wait_until

CLEARING_ROOM, OPENING_ROOM, OPEN_ROOM = ROOM_IDS = range(1, 4)


@pytest.fixture(scope="module")
def broker(enter_context):
    return enter_context(MosquittoServer())


@pytest.fixture(scope="module")
def installation(create_installation, broker):
    """A stopped installation with two copies of its store.

    `without-flows` predates the flows. `backup` has the whole site, but predates the clearing in
    `CLEARING_ROOM` and the alarm in `OPENING_ROOM`.
    """

    def copy_store(name):
        assert worker.stop() == 0
        shutil.copytree(installation.directory / "sitewatch-data", installation.directory / name)

    site = build_co2_site(ROOM_IDS) | {"brokers": [{"buildingId": 1, "brokerUrl": broker.url}]}
    installation = create_installation(site | {"flows": []})
    worker = start_subscribed_worker(installation.create_worker(roles="api,bridge"))
    copy_store("without-flows")
    installation.site_file.write_text(json.dumps(site))
    worker = installation.create_worker().start()
    del installation.settings["site"]
    installation.write_co2([CLEARING_ROOM, OPEN_ROOM], 1500, [0])
    wait_for_value(lambda: list_open_alarm_rooms(worker), [CLEARING_ROOM, OPEN_ROOM])
    copy_store("backup")
    worker.start()
    installation.write_co2([CLEARING_ROOM], 500, [60, 240, 420])
    installation.write_co2([OPENING_ROOM], 1500, [420])
    wait_for_value(lambda: list_open_alarm_rooms(worker), [OPENING_ROOM, OPEN_ROOM])
    assert worker.stop() == 0
    return installation


def test_restored_store_lists_the_real_alarm_states(installation):
    with installation.create_worker(data="backup") as worker:
        wait_for_value(lambda: list_open_alarm_rooms(worker), [OPENING_ROOM, OPEN_ROOM])
        assert worker.stop() == 0


@pytest.mark.parametrize(
    ("data", "expected_cause"),
    [
        pytest.param("empty", "another control store", id="empty"),
        pytest.param("without-flows", "is an older copy", id="older", marks=on_request),
    ],
)
def test_wrong_store_clears_no_alarm(installation, data, expected_cause):
    refusal = start_unless_refused(installation.create_worker(data=data))
    if not refusal:
        installation.write_co2([OPEN_ROOM], 1500, [480])
        installation.wait_until_drained()
    clearings = installation.read_values(Topic.ALARMS, state="cleared")
    assert {alarm["room_id"] for alarm in clearings} == {CLEARING_ROOM}
    assert expected_cause in refusal and "sitewatch adopt" in refusal
    assert "Traceback" not in refusal


def test_adopted_store_keeps_the_mqtt_session(installation, broker):
    uplink = build_uplink(build_dev_eui(OPEN_ROOM), None, {"co2": 1500})
    publish_messages(broker, [uplink])
    installation.run_command("apply", installation.site_file, data="new")
    assert installation.run_command("adopt", data="new").startswith("Resolved: the topics")
    installation.create_worker(data="new", roles="api,bridge").start()
    wait_until(
        lambda: uplink.payload in {it.value for it in installation.read_records(Topic.UPLINKS)}
    )
