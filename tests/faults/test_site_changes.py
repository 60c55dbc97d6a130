"""Alarms, keys and metric labels end with their subject, and limits do not weaken deduplication."""

import itertools
import json

import pytest

from domain.topics import Topic
from tests.app.worker.sites import build_co2_condition, build_linear_flow
from tests.faults.installation import (
    HIGH_CO2_FLOW,
    build_dev_eui,
    build_room,
    build_tick_record,
    build_unused_broker,
    build_uplink_record,
    read_metric,
)
from tests.support.polling import wait_for_value, wait_until

MOVED, UNASSIGNED, DELETED, PRUNED, ANOMALY, EMPTY, REMOVED, FAILING, FALSE_BRANCH = range(1, 10)
LOW_CO2_FLOW = build_linear_flow("Low", build_co2_condition("THRESHOLD", threshold=1150))
LOW_CO2_FLOW["connections"][-1]["branchType"] = "FALSE"
MONDAY_SCHEDULE = {"dayOfWeek": "MONDAY", "startTime": "09:00:00", "endTime": "18:00:00"}
SITE = {
    "brokers": [build_unused_broker(1)],
    "rooms": [build_room(room_id) for room_id in range(1, 10)],
    "flows": [
        HIGH_CO2_FLOW | {"rooms": [MOVED, UNASSIGNED, DELETED, PRUNED]},
        HIGH_CO2_FLOW | {"id": "failing", "rooms": [FAILING], "schedules": [MONDAY_SCHEDULE]},
        LOW_CO2_FLOW | {"rooms": [FALSE_BRANCH]},
    ],
}
_minutes = itertools.count(step=60)


@pytest.fixture(scope="module")
def installation(create_installation):
    return create_installation(SITE)


@pytest.fixture(scope="module", autouse=True)
def worker(installation):
    return installation.create_worker(roles="api,agents", sensors_max_tracked=1).start()


def write_uplinks(installation, dev_eui, values, count=1):
    records = [build_uplink_record(dev_eui, next(_minutes), values) for _ in range(count)]
    installation.write_records(Topic.UPLINKS, records)
    return records


def wait_with_ticks(installation, read_value, expected):
    """Like `wait_for_value`, with a tick before each read, so that a changed site takes effect."""

    def tick_and_read():
        installation.write_records(Topic.UPLINKS, [build_tick_record(next(_minutes))])
        return read_value()

    wait_for_value(tick_and_read, expected)


def list_alarm_reasons(installation, room_id, alarm_type="COMFORT_LIMIT_EXCEEDED"):
    """Return the reason of each clearing in the room, and `open` for each opening."""
    alarms = installation.read_values(Topic.ALARMS, room_id=room_id, type=alarm_type)
    return [alarm.get("reason", alarm["state"]) for alarm in alarms]


@pytest.mark.parametrize(
    ("room_id", "method", "body", "expected_reason"),
    [
        pytest.param(MOVED, "PATCH", {"roomId": EMPTY}, "moved", id="move"),
        pytest.param(UNASSIGNED, "PATCH", {"roomId": None}, "removed", id="unassign"),
        pytest.param(DELETED, "DELETE", None, "removed", id="delete"),
    ],
)
def test_flow_alarm_clears_when_its_sensor_leaves(
    installation, worker, room_id, method, body, expected_reason
):
    dev_eui = build_dev_eui(room_id)
    write_uplinks(installation, dev_eui, {"co2": 1500})
    wait_for_value(lambda: list_alarm_reasons(installation, room_id), ["open"])
    assert worker.send_request(f"/api/site/sensors/{dev_eui}", body, method)[0] == 204
    wait_with_ticks(
        installation, lambda: list_alarm_reasons(installation, room_id), ["open", expected_reason]
    )


def test_sensor_anomaly_clears_when_its_sensor_moves(installation, worker):
    def list_reasons():
        return list_alarm_reasons(installation, ANOMALY, "SENSOR_ANOMALY")

    dev_eui = build_dev_eui(ANOMALY)
    write_uplinks(installation, dev_eui, {"temperature": 200}, count=3)
    wait_for_value(list_reasons, ["open"])
    assert worker.send_request(f"/api/site/sensors/{dev_eui}", {"roomId": EMPTY}, "PATCH")[0] == 204
    wait_with_ticks(installation, list_reasons, ["open", "moved"])


def test_flow_alarm_clears_when_its_sensor_is_pruned(installation):
    write_uplinks(installation, build_dev_eui(PRUNED), {"co2": 1500})
    wait_for_value(lambda: list_alarm_reasons(installation, PRUNED), ["open"])
    rooms = [it | {"sensors": []} if it["id"] == PRUNED else it for it in SITE["rooms"]]
    installation.apply_site(SITE | {"rooms": rooms}, "--prune")
    wait_with_ticks(
        installation, lambda: list_alarm_reasons(installation, PRUNED), ["open", "removed"]
    )


def test_status_key_of_a_deleted_room_is_removed(installation, worker):
    def has_status_key():
        return str(REMOVED) in installation.read_latest_values(Topic.ROOM_STATUS)

    write_uplinks(installation, build_dev_eui(REMOVED), {"co2": 500})
    wait_until(has_status_key)
    assert worker.send_request(f"/api/site/rooms/{REMOVED}", method="DELETE")[0] == 204
    wait_with_ticks(installation, has_status_key, False)


def test_tick_key_of_a_removed_broker_is_removed(installation):
    def list_tick_keys():
        keys = installation.read_latest_values(Topic.ROOMS_TABLE)
        return sorted(keys.keys() & {"ticks/0", "ticks/2"})

    installation.write_records(Topic.UPLINKS, [build_tick_record(0, building_id=2)])
    wait_for_value(list_tick_keys, ["ticks/2"])
    installation.write_records(Topic.UPLINKS, [build_tick_record(3600, building_id=0)])
    wait_for_value(list_tick_keys, ["ticks/0"])


def test_duplicates_of_an_untracked_sensor_are_dropped(installation, worker):
    dev_eui = build_dev_eui(0)
    write_uplinks(installation, build_dev_eui(EMPTY), {"co2": 500})  # reaches max_tracked
    installation.write_records(Topic.UPLINKS, write_uplinks(installation, dev_eui, {"co2": 500}, 5))
    installation.wait_until_drained()
    assert read_metric(worker, "sitewatch_discards_total", reason="sensor_untracked")
    assert len(installation.read_values(Topic.READINGS, dev_eui=dev_eui)) == 5


def test_alert_on_a_false_branch_has_the_complementary_operator(installation):
    write_uplinks(installation, build_dev_eui(FALSE_BRANCH), {"co2": 640})
    (alert,) = wait_until(lambda: installation.read_values(Topic.ALERTS, roomId=FALSE_BRANCH))
    (result,) = alert["nodeResults"]
    assert (result["value"], result["operator"], result["threshold"]) == (640, "<=", 1150)


def test_failure_label_of_a_deleted_flow_is_removed(installation, worker):
    def count_failures():
        return read_metric(worker, "sitewatch_flow_failures_total", flow="failing")

    dev_eui = build_dev_eui(FAILING)
    write_uplinks(installation, dev_eui, {"co2": 1500})
    (readings,) = wait_until(lambda: installation.read_values(Topic.READINGS, dev_eui=dev_eui))
    # A schedule raises for a time that has no calendar date.
    readings |= {"measured_at": 1e15, "received_at": 1e15, "partition": 1}
    installation.write_records(Topic.READINGS, [(None, json.dumps(readings).encode(), ())])
    wait_for_value(count_failures, 1)
    flows = worker.send_request("/api/site/flows")[1]
    (flow_id,) = [flow["flowId"] for flow in flows if flow["flowKey"] == "failing"]
    assert worker.send_request(f"/api/site/flows/{flow_id}", method="DELETE")[0] == 204
    wait_for_value(count_failures, None)
