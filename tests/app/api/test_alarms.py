"""Alarm history, acknowledgement, mutes and flow explanations."""

import time

import msgspec
import pytest

from domain.times import format_time
from domain.topics import Topic
from tests.app.api.harness import (
    DEV_EUI,
    build_alarm,
    build_flow_body,
    build_readings,
    build_schedule_body,
)
from tests.topologies.runtime.support import build_kafka_settings, open_kafka_client
from topologies.notifications.muting import find_mute_end
from topologies.outputs import StageOutputs
from topologies.pipeline import RULE_ENGINE

ALARMS_PATH = "/api/site/alarms"
MUTES_PATH = "/api/site/mutes"


def is_muted(alarm, site):
    return find_mute_end(alarm, site, alarm.at) is not None


async def test_alarm_history_is_filtered_and_paginated(api_on_each_database):
    api = api_on_each_database
    await api.store_alarms(
        build_alarm("old", 100.0, trace=[{"value": 1200}]),
        build_alarm("old", 200.0, opened_at=100.0, trace=[{"value": 700}]),
        build_alarm("silent", 300.0, type="SENSOR_SILENT", dev_eui=DEV_EUI),
        build_alarm("elsewhere", 400.0, room_id=13),
    )
    for query, expected_ids in [
        ({}, ["elsewhere", "silent", "old"]),
        ({"roomId": 12}, ["silent", "old"]),
        ({"devEui": DEV_EUI.upper()}, ["silent"]),
        ({"type": "sensor_silent"}, ["silent"]),
        ({"state": "open", "roomId": 12}, ["silent"]),
        ({"state": "cleared"}, ["old"]),
        ({"since": format_time(150), "until": format_time(160)}, ["old"]),
        ({"since": format_time(350)}, ["elsewhere", "silent"]),
        ({"limit": 1, "offset": 1}, ["silent"]),
    ]:
        assert [
            alarm["id"] for alarm in await api.get_json(ALARMS_PATH, **query)
        ] == expected_ids, query
    cleared_alarm = await api.get_json(f"{ALARMS_PATH}/old")
    assert (cleared_alarm["state"], cleared_alarm["openedAt"], cleared_alarm["clearedAt"]) == (
        "cleared",
        100,
        200,
    )
    assert (cleared_alarm["trace"], cleared_alarm["clearTrace"]) == (
        [{"value": 1200}],
        [{"value": 700}],
    )
    assert (await api.get(f"{ALARMS_PATH}/none")).status_code == 404
    for query in (
        {"since": "2027-01-04T09:00"},
        {"since": format_time(2), "until": format_time(1)},
    ):
        assert (await api.get(ALARMS_PATH, params=query)).status_code == 400


async def test_first_acknowledgement_is_kept_and_alarm_stays_open(api):
    await api.store_alarms(build_alarm())
    for user in "78":
        response = await api.post(f"{ALARMS_PATH}/a/acknowledge", headers={"X-User-Id": user})
        assert response.status_code == 204
    await api.store_alarms(build_alarm())
    alarm = await api.get_json(f"{ALARMS_PATH}/a")
    assert (alarm["state"], alarm["acknowledgedBy"]) == ("open", 7) and alarm["acknowledgedAt"]
    assert (await api.post(f"{ALARMS_PATH}/none/acknowledge")).status_code == 404


@pytest.mark.parametrize(
    ("path", "subject"), [("rooms/12", {"roomId": 12}), (f"sensors/{DEV_EUI}", {"devEui": DEV_EUI})]
)
async def test_mute_applies_until_expiry_or_deletion(api, path, subject):
    await api.add_sensor(12, co2=800.0)
    until = int(time.time()) + 3600
    muted_alarm, later_alarm = (
        build_alarm(at=until - 1, dev_eui=DEV_EUI),
        build_alarm(at=until, dev_eui=DEV_EUI),
    )
    assert (
        await api.put(f"{MUTES_PATH}/{path}", json={"until": format_time(5)})
    ).status_code == 400
    await api.send_json("PUT", f"{MUTES_PATH}/{path}", {"until": format_time(until)})
    assert await api.get_json(MUTES_PATH) == [subject | {"until": until}]
    site = await api.refresh_site()
    assert is_muted(muted_alarm, site) and not is_muted(later_alarm, site)
    assert not is_muted(build_alarm(at=until - 1, room_id=13), site)

    await api.send_json("DELETE", f"{MUTES_PATH}/{path}")
    assert await api.get_json(MUTES_PATH) == [] and not is_muted(
        muted_alarm, await api.refresh_site()
    )


class InProcessRuleEngine:
    """Runs the rule engine stage on the API's site snapshot and replaces its status view."""

    def __init__(self, api):
        self.api, self.stage, self.statuses = api, RULE_ENGINE.create_stage(), {}

    async def read_values(self):
        return self.statuses

    async def send_readings(self, age_seconds=0, **values):
        site, outputs = await self.api.refresh_site(), StageOutputs()
        self.stage.process_record(
            build_readings(at=time.time() - age_seconds, room_id=12, **values), site, outputs
        )
        RULE_ENGINE.before_checkpoint(self.stage, outputs)
        self.statuses["12"] = msgspec.json.encode(outputs.room_statuses[-1])
        await self.api.store_alarms(*outputs.alarms)


@pytest.fixture
def rule_engine(api):
    """A rule engine whose room statuses reach the API directly instead of through Kafka."""
    api.app.state.room_statuses = rule_engine = InProcessRuleEngine(api)
    return rule_engine


async def test_explanation_reports_each_verdict(api, rule_engine):
    flow_id = await api.add_flow(12)
    flow = f"/api/rule/rooms/12/flows/{flow_id}"

    async def assert_verdict(verdict):
        response = await api.get_json(f"/api/site/rooms/12/flows/{flow_id}/why")
        assert response["verdict"] == verdict, response
        return response

    await assert_verdict("waiting")
    await rule_engine.send_readings(age_seconds=9000, co2=800.0)
    assert "no reading since" in (await assert_verdict("stale"))["summary"]
    await rule_engine.send_readings(age_seconds=30, humidity=40.0)
    await assert_verdict("no_data")
    await rule_engine.send_readings(age_seconds=20, co2=800.0)
    assert "carbon dioxide is 800 ppm, not above 1150" in (await assert_verdict("quiet"))["summary"]
    await rule_engine.send_readings(age_seconds=10, co2=1200.0)
    await rule_engine.send_readings(co2=1300.0)
    firing = await assert_verdict("firing")
    assert [step["outcome"] for step in firing["steps"]] == ["TRUE", "TRUE", "HELD"]
    assert "in cooldown" in firing["summary"]
    assert firing["cooldownUntil"] == firing["lastAlertAt"] + 1500
    [stored_alarm] = await api.get_json(ALARMS_PATH)
    assert (stored_alarm["id"], stored_alarm["flowId"]) == (firing["alarms"][0]["id"], flow_id)

    await api.send_json("PUT", flow, build_flow_body({"threshold": 2000}))
    await assert_verdict("waiting")
    await rule_engine.send_readings(co2=1300.0)
    await assert_verdict("quiet")
    in_three_days = time.strftime("%A", time.gmtime(time.time() + 3 * 86_400))
    await api.send_json("POST", f"{flow}/schedules", build_schedule_body(in_three_days))
    await rule_engine.send_readings(co2=2300.0)
    await assert_verdict("unscheduled")
    await api.send_json("PATCH", f"{flow}/active", {"isActive": False})
    await assert_verdict("inactive")


async def test_room_state_is_read_from_kafka(start_api, kafka):
    async with open_kafka_client(build_kafka_settings(kafka.url)) as client:
        api = await start_api(kafka=client)
        await api.add_sensor(12, co2=800.0, humidity=40.0)
        await api.add_flow(12)
        rule_engine = InProcessRuleEngine(api)
        await rule_engine.send_readings(age_seconds=9000, humidity=40.0)
        await rule_engine.send_readings(co2=1200.0)
        await api.store_alarms(build_alarm("broker", room_id=None, type="BROKER_UNREACHABLE"))
        await client.publish(Topic.ROOM_STATUS, 0, [(b"12", rule_engine.statuses["12"], ())])
        state = await api.get_json("/api/site/rooms/12/state")
        overview = await api.get_json("/api/site/overview")

    values = [(value["metric"], value["value"], value["current"]) for value in state["values"]]
    assert values == [("co2", 1200, True), ("humidity", 40, False)]
    assert [flow["verdict"] for flow in state["flows"]] == ["firing"]
    [room] = overview["rooms"]
    assert (room["values"], room["alarms"]) == (state["values"], state["alarms"])
    assert (room["sensorCount"], room["activeFlowCount"], len(room["alarms"])) == (1, 1, 1)
    assert [alarm["id"] for alarm in overview["otherAlarms"]] == ["broker"]


async def test_admin_closes_an_alarm_once(api_on_each_database):
    api = api_on_each_database
    await api.store_alarms(build_alarm("a", 100.0), build_alarm("a", 150.0, severity="critical"))
    path = f"{ALARMS_PATH}/a/close"
    assert (await api.post(path, headers={"X-User-Role": "NORMAL"})).status_code == 403
    assert (await api.post(f"{ALARMS_PATH}/none/close")).status_code == 404
    assert (await api.post(path)).status_code == 204
    (alarm,) = await api.get_json(ALARMS_PATH, severity="critical")
    assert (alarm["state"], alarm["clearReason"], alarm["openedAt"]) == ("cleared", "closed", 100)
    assert (await api.post(path)).status_code == 204
    assert await api.get_json(f"{ALARMS_PATH}/a") == alarm
    assert await api.get_json(ALARMS_PATH, severity="warning") == []
