"""Sensor, metric and room routes."""

import math

import pytest

from tests.app.api.harness import (
    DEV_EUI,
    build_alarm,
    build_broker_body,
    build_flow_body,
    build_readings,
)

PROCESSING_PATH = "/api/processing"
OTHER_DEV_EUI = "00000000000000b2"
SENSOR_PATH = f"/api/site/sensors/{DEV_EUI}"


@pytest.fixture
async def api_with_sensors(api_on_each_database, probed_brokers):
    await api_on_each_database.send_json(
        "POST", f"{PROCESSING_PATH}/mqtt", build_broker_body("tcp://broker.invalid")
    )
    await api_on_each_database.register_sensors(
        build_readings(source=1, co2=800.0, door=1.0, battery=90.0),
        build_readings(OTHER_DEV_EUI, source=1, humidity=40.0),
    )
    return api_on_each_database


async def test_sensors_are_listed_and_assigned(api_with_sensors):
    api = api_with_sensors

    async def list_dev_euis(path):
        return [
            entry["devEui"]
            for entry in await api.get_json(f"{PROCESSING_PATH}/sensors/buildings/{path}")
        ]

    async def assign_rooms(*assignments):
        body = [
            dict(zip(("devEui", "buildingId", "roomId"), assignment, strict=True))
            for assignment in assignments
        ]
        return (await api.patch(f"{PROCESSING_PATH}/sensors/rooms", json=body)).status_code

    assert await list_dev_euis("1/unassigned") == [OTHER_DEV_EUI, DEV_EUI]
    assert (
        await assign_rooms((DEV_EUI.upper(), 1, 12), (OTHER_DEV_EUI, 2, 12), ("unknown", 1, 12))
        == 204
    )
    assert await assign_rooms((OTHER_DEV_EUI, 1, 12), (DEV_EUI, None, 13)) == 400
    assert (await api.refresh_site()).room_id_by_sensor == {DEV_EUI: 12}
    assert (await list_dev_euis("1"), await list_dev_euis("1/unassigned")) == (
        [OTHER_DEV_EUI, DEV_EUI],
        [OTHER_DEV_EUI],
    )
    assert await list_dev_euis("2") == await list_dev_euis("2/rooms/12") == []
    device = {"devEui": DEV_EUI, "roomId": 12, "deviceName": "air-1"}
    assert await api.get_json(f"{PROCESSING_PATH}/sensors/buildings/1/rooms/12") == [
        device | {"buildingId": 1, "location": "lab", "point": "window"}
    ]
    for name in ("roomId", "room-id"):
        assert await api.get_json(f"{PROCESSING_PATH}/sensors", **{name: 12}) == [
            device | {"measurement": {"co2": "ppm", "door": ""}}
        ]
    assert (await api.get(f"{PROCESSING_PATH}/sensors")).json() == {"message": "roomId is required"}

    for path in ("rooms/12/sensors", "sensors/rooms/12"):
        await assign_rooms((DEV_EUI, 1, 12), (OTHER_DEV_EUI, 1, 13))
        assert (await api.delete(f"{PROCESSING_PATH}/{path}")).status_code == 204
        assert (await api.refresh_site()).room_id_by_sensor == {OTHER_DEV_EUI: 13}
    await assign_rooms((OTHER_DEV_EUI, 1, None))
    assert (await api.refresh_site()).room_id_by_sensor == {}


async def test_internal_routes_return_metrics_per_sensor(api_with_sensors):
    api = api_with_sensors.create_anonymous_client()
    catalog = {
        entry["metricCode"]: entry
        for entry in await api.get_json(f"{PROCESSING_PATH}/internal/metric-catalog")
    }
    assert "infrared" in catalog and catalog["door"]["metricKind"] == "STATE"
    assert catalog["co2"] == {
        "metricCode": "co2",
        "displayName": "Carbon dioxide",
        "metricKind": "GAUGE",
        "status": "ACTIVE",
        "description": "Carbon dioxide in parts per million",
        "ucumCode": "[ppm]",
        "unitDisplayName": "parts per million",
        "symbol": "ppm",
    }
    expected_metrics = [catalog["co2"], catalog["door"]]
    for name in ("metric_type", "metric-type"):
        assert await api.get_json(f"{PROCESSING_PATH}/{name}", devEui=DEV_EUI) == {
            DEV_EUI: expected_metrics
        }
    assert (await api.get(f"{PROCESSING_PATH}/metric_type")).status_code == 400
    request_body = {"devEuis": [DEV_EUI, DEV_EUI, DEV_EUI.upper(), "unknown"]}
    assert await api.send_json(
        "POST", f"{PROCESSING_PATH}/internal/sensors/batch", request_body
    ) == {
        DEV_EUI: expected_metrics,
        DEV_EUI.upper(): expected_metrics,
        "unknown": [],
    }


async def test_sensor_is_configurable_before_first_uplink(api):
    await api.send_json("PUT", "/api/site/rooms/12", {"name": "Lab", "buildingId": 3})
    await api.send_json("PATCH", f"/api/site/sensors/{DEV_EUI.upper()}", {"roomId": 12})
    await api.send_json("PATCH", SENSOR_PATH, {"intervalSec": 600})
    await api.send_json("PUT", f"{SENSOR_PATH}/ranges/TVOC", {"max": 5})
    for change in ({"intervalSec": 0}, {"room": 13}):
        assert (await api.patch(SENSOR_PATH, json=change)).status_code == 400
    [sensor] = await api.get_json("/api/site/sensors", buildingId=3)
    assert (sensor["roomId"], sensor["intervalSec"], sensor["registeredAt"]) == (12, 600, None)
    site = await api.refresh_site()
    assert site.sensor_ranges == {DEV_EUI: {"tvoc": (-math.inf, 5)}}
    assert site.sensor_intervals == {DEV_EUI: 600}

    await api.send_json("DELETE", f"{SENSOR_PATH}/ranges/tvoc")
    await api.send_json("PATCH", SENSOR_PATH, {"intervalSec": None})
    site = await api.refresh_site()
    assert (site.sensor_ranges, site.sensor_intervals, site.room_id_by_sensor) == (
        {},
        {},
        {DEV_EUI: 12},
    )
    await api.send_json("DELETE", SENSOR_PATH)
    assert (await api.get(SENSOR_PATH)).status_code == 404


async def test_ranges_and_aliases_update_site_snapshot(api):
    async def get_co2_range():
        [co2_range] = [
            entry for entry in await api.get_json("/api/site/ranges") if entry["metric"] == "co2"
        ]
        return co2_range["min"], co2_range["max"], co2_range["custom"]

    await api.send_json("PUT", "/api/site/ranges/co2", {"min": 250})
    await api.send_json("PUT", "/api/site/aliases/air/co2 ppm", {"metric": "CO2"})
    assert await get_co2_range() == (250, None, True)
    assert await api.get_json("/api/site/aliases") == {"air/co2 ppm": "co2"}
    site = await api.refresh_site()
    assert (site.ranges, site.aliases) == ({"co2": (250, math.inf)}, {"air/co2 ppm": "co2"})

    for owner in ("/api/site", SENSOR_PATH):
        for bounds in ({"min": 2, "max": 1}, {"minimum": 2}):
            assert (await api.put(f"{owner}/ranges/co2", json=bounds)).status_code == 400
        assert "never checked" in (await api.put(f"{owner}/ranges/battery", json={"min": 0})).text
    await api.send_json("DELETE", "/api/site/ranges/co2")
    await api.send_json("DELETE", "/api/site/aliases/air/co2 ppm")
    assert await get_co2_range() == (100, 40_000, False)
    assert not (await api.refresh_site()).aliases


async def test_metric_used_by_flow_cannot_be_removed(api):
    await api.send_json("PUT", "/api/site/aliases/dust", {"metric": "radon"})
    await api.add_flow(12, build_flow_body({"measurementType": "RADON"}))
    assert (await api.refresh_site()).flows[12][0].metrics == {"radon"}
    assert (await api.delete("/api/site/aliases/dust")).status_code == 409
    await api.send_json("PUT", "/api/site/ranges/radon", {"min": 0})
    await api.send_json("DELETE", "/api/site/aliases/dust")
    assert (await api.delete("/api/site/ranges/radon")).status_code == 409


async def test_deleting_room_keeps_its_sensors_and_flows(api_on_each_database):
    api = api_on_each_database
    room = await api.send_json("POST", "/api/site/rooms", {"name": "Lab"})
    assert room == {
        "roomId": 1,
        "name": "Lab",
        "buildingId": None,
        "tags": [],
        "parameters": {},
        "version": room["version"],
        "mutedUntil": None,
    }
    assert (
        await api.get_json("/api/site/rooms") == [await api.get_json("/api/site/rooms/1")] == [room]
    )
    await api.add_sensor(1, co2=800.0)
    await api.add_flow(1)
    await api.store_alarms(build_alarm(room_id=1))
    assert (await api.refresh_site()).flows

    await api.send_json("DELETE", "/api/site/rooms/1")
    site = await api.refresh_site()
    assert (site.rooms, site.room_id_by_sensor, site.flows) == ({}, {}, {})
    assert (await api.get("/api/site/rooms/1")).status_code == 404
    assert (await api.get_json("/api/site/flows"))[0]["roomIds"] == []
    assert len(await api.get_json("/api/site/sensors", unassigned=True)) == 1
    assert (await api.send_json("POST", "/api/site/rooms", {}))[
        "roomId"
    ] == 2  # alarms still refer to id 1
