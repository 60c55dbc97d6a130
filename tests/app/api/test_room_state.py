"""The overview and a room's state call a room live only if that is verified."""

import time

import msgspec
import pytest

from tests.app.api.harness import DEV_EUI, build_alarm, build_flow_body, build_readings
from tests.app.api.test_alarms import rule_engine  # noqa: F401
from topologies.outputs import StageOutputs
from topologies.pipeline import RULE_ENGINE

OTHER_DEV_EUI = "a1b2c3d4e5f60002"
STATE_PATH = "/api/site/rooms/12/state"


@pytest.fixture
async def engine(api, rule_engine):  # noqa: F811
    """The rule engine of room 12, which has one CO2 sensor."""
    await api.add_sensor(12, co2=500.0)
    return rule_engine


async def get_condition(api):
    [room] = (await api.get_json("/api/site/overview", limit=12))["rooms"]
    assert room["condition"] == (await api.get_json(STATE_PATH))["condition"]
    return room["condition"]


async def test_condition_follows_age_and_coverage(api, engine):
    assert await get_condition(api) == "incomplete"
    for age_seconds, expected in ((9000, "stale"), (3600, "late"), (60, "unwatched")):
        await engine.send_readings(age_seconds, co2=500.0)
        assert await get_condition(api) == expected
    await api.send_json("POST", "/api/site/rules", {"title": "Wet", "when": "leak == 1"})
    await engine.send_readings(50, co2=500.0)
    assert await get_condition(api) == "unwatched"
    await api.send_json("POST", "/api/site/rules", {"title": "Stale air", "when": "co2 > 900"})
    await engine.send_readings(40, co2=500.0)
    assert await get_condition(api) == "live"
    rules = (await api.get_json(STATE_PATH))["rules"]
    assert {it["flowName"]: it["verdict"] for it in rules} == {
        "Wet": "no_data",
        "Stale air": "quiet",
    }


async def test_out_of_range_reading_replaces_previous_value_until_valid_one(api, engine):
    await api.add_flow(12)
    await engine.send_readings(20, co2=500.0)
    readings, outputs = build_readings(at=time.time() - 10, room_id=12), StageOutputs()
    readings.out_of_range = {"co2": 65535.0}
    engine.stage.process_record(readings, api.services.site(), outputs)
    RULE_ENGINE.before_checkpoint(engine.stage, outputs)
    engine.statuses["12"] = msgspec.json.encode(outputs.room_statuses[-1])
    assert (outputs.room_messages, outputs.alerts) == ([], [])
    assert await get_condition(api) == "invalid"
    [reading] = (await api.get_json(STATE_PATH))["readings"]
    assert (reading["value"], reading["state"], reading["current"]) == (65535, "invalid", False)
    await engine.send_readings(co2=510.0)
    assert await get_condition(api) == "live"


async def test_old_battery_level_does_not_make_room_stale(api, engine):
    await engine.send_readings(9000, door=0.0, battery=80.0)
    assert await get_condition(api) == "unwatched"


async def test_values_span_all_sensors(api, engine):
    await engine.send_readings(20, co2=2400.0, door=1.0)
    await engine.send_readings(10, dev_eui=OTHER_DEV_EUI, co2=450.0, door=0.0)
    state = await api.get_json(STATE_PATH)
    spreads = [(it["metric"], it["min"], it["max"]) for it in state["values"]]
    assert spreads == [("co2", 450, 2400), ("door", 0, 1)]
    assert {it["devEui"] for it in state["readings"]} == {DEV_EUI, OTHER_DEV_EUI}


async def test_flow_with_parameter_or_expression_has_verdict(api, engine):
    await api.add_flow(12, build_flow_body({"threshold": "limit"}, parameters={"limit": 900}))
    expression_body = build_flow_body(
        {"nodeType": "EXPRESSION", "expression": "co2 > humidity * 100"}
    )
    await api.add_flow(12, expression_body)
    await api.send_json("PUT", "/api/site/rooms/12", {"parameters": {"limit": 400}})
    await engine.send_readings(co2=500.0, humidity=40.0)
    assert [it["verdict"] for it in (await api.get_json(STATE_PATH))["flows"]] == [
        "firing",
        "quiet",
    ]


async def test_page_of_overview_starts_with_worst_alarm(api):
    for room_id in range(1, 6):
        await api.send_json("PUT", f"/api/site/rooms/{room_id}", {"name": f"Lab {room_id}"})
    await api.store_alarms(
        build_alarm("danger", 1.0, room_id=None, severity="critical"),
        build_alarm("later", 2.0, room_id=None, severity="warning"),
        build_alarm("info", 3.0, room_id=2, severity="info"),
        *(build_alarm(f"a{index}", 4.0, room_id=4, severity="warning") for index in range(9)),
    )
    page = await api.get_json("/api/site/overview", limit=3)
    assert [room["roomId"] for room in page["rooms"]] == [4, 2, 1]
    assert (page["roomCount"], page["alarmCount"], page["worstAlarm"]["id"]) == (5, 12, "danger")
    assert (len(page["rooms"][0]["alarms"]), page["rooms"][0]["alarmCount"]) == (3, 9)
    assert not page["isProgressing"]
    last_page = await api.get_json("/api/site/overview", limit=3, offset=3)
    assert [room["roomId"] for room in last_page["rooms"]] == [3, 5]
    assert (await api.get_json("/api/site/overview", limit=3, search=" lAB 5"))["roomCount"] == 1
