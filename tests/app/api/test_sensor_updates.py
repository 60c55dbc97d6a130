"""The routes behind the console's sensor, rule, holiday and factory forms."""

import time
from datetime import UTC, datetime, timedelta

from tests.app.api.harness import DEV_EUI, build_alarm

UPDATES_PATH = "/api/site/sensor-updates"
OTHER_DEV_EUI = "zigbee/door 1"


async def test_update_creates_room_and_keeps_each_sensors_other_tags(api_on_each_database):
    api = api_on_each_database
    tagged = [{"devEui": DEV_EUI, "tags": ["air", "old"]}, {"devEui": OTHER_DEV_EUI, "name": "B"}]
    await api.send_json("PATCH", "/api/site/sensors", tagged)
    body = {
        "devEuis": [DEV_EUI, OTHER_DEV_EUI],
        "newRoom": {"name": "Cellar"},
        "addTags": ["Cold"],
        "removeTags": ["OLD"],
    }
    room_id = (await api.send_json("POST", UPDATES_PATH, body))["newRoomId"]
    sensors = await api.get_json("/api/site/sensors")
    assert [(it["roomId"], it["name"], it["tags"]) for it in sensors] == [
        (room_id, None, ["air", "cold"]),
        (room_id, "B", ["cold"]),
    ]
    assert (await api.get_json(f"/api/site/rooms/{room_id}"))["name"] == "Cellar"


async def test_rejected_update_creates_no_room(api):
    await api.send_json("PATCH", f"/api/site/sensors/{DEV_EUI}", {"tags": ["air"]})
    body = {"devEuis": [DEV_EUI], "newRoom": {"name": "Cellar"}}
    for fields, headers, expected_status in [
        ({"change": {"intervalSec": 99_999_999_999}}, {}, 400),
        ({"change": {"roomId": 3}}, {}, 400),
        ({"addTags": [f"tag{index}" for index in range(100)]}, {}, 400),
        ({"devEuis": [DEV_EUI, OTHER_DEV_EUI]}, {"Prefer": "handling=strict"}, 404),
        ({}, {"If-Match": '"stale"'}, 412),
    ]:
        response = await api.post(UPDATES_PATH, json=body | fields, headers=headers)
        assert response.status_code == expected_status, response.text
        assert await api.get_json("/api/site/rooms") == []


async def test_sensor_routes_respect_denied_rooms(start_api, core):
    core.denied_room_ids = {13}
    api = await start_api()
    await api.add_sensor(12, co2=500.0)
    await api.add_sensor(13, "a1b2c3d4e5f60002", co2=600.0)
    await api.store_alarms(build_alarm(dev_eui=DEV_EUI, at=time.time()))
    api = await start_api(core={"url": core.url})
    states = await api.get_json("/api/site/sensor-states", devEui=[DEV_EUI, "a1b2c3d4e5f60002"])
    [state] = states["sensors"]
    assert (state["devEui"], [alarm["id"] for alarm in state["alarms"]]) == (DEV_EUI, ["a"])
    for body in (
        {"devEuis": ["a1b2c3d4e5f60002"], "addTags": ["air"]},
        {"devEuis": [DEV_EUI], "change": {"roomId": 13}},
    ):
        assert (await api.post(UPDATES_PATH, json=body)).status_code == 403


async def test_upcoming_holidays_include_public_and_own_dates(api):
    assert "BY" in (await api.get_json("/api/site/settings/holiday-regions"))["DE"]
    today = datetime.now(UTC).date()
    past_date, future_date = str(today - timedelta(400)), str(today + timedelta(2))
    holidays = {"country": "DE", "dates": [past_date, future_date]}
    await api.send_json("PATCH", "/api/site/settings", {"holidays": holidays})
    dates = await api.get_json("/api/site/settings/upcoming-holidays")
    assert future_date in dates
    assert past_date not in dates
    assert any(date.endswith(("-12-25", "-10-03")) for date in dates)


async def test_factory_limit_list_has_defaults_and_usable_versions(api):
    path, limits = "/api/site/factories/kiln/limits", {"temperature": {"dangerFrom": 90}}
    await api.send_json("PUT", path, limits)
    listing = await api.get_json("/api/site/factory-limits")
    [factory] = listing["factories"]
    assert (factory["factoryId"], factory["limits"]) == ("kiln", limits)
    assert listing["defaults"]["temperature"]["highFrom"] == 32
    headers = {"If-Match": f'"{factory["version"]}"'}
    assert (await api.put(path, json={}, headers=headers)).status_code == 204
    assert (await api.put(path, json={}, headers=headers)).status_code == 412
