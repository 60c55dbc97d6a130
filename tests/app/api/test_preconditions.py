"""Versioned writes, idempotent creation, and requests that must create nothing as a side effect."""

import asyncio

import pytest

from tests.app.api.harness import DEV_EUI, build_broker_body, build_flow_body, get_status_and_code

STRICT_HEADERS = {"Prefer": "handling=strict"}
BROKER_PATH = "/api/processing/mqtt/building/1"
RULE = {"title": "Stale air", "when": "co2 > 900"}
RECEIVER_PATH = "/api/site/notifications/receivers/manager"
RECEIVER_URL = "http://127.0.0.1:9/hook"


async def create_resources(api):
    """Return (method, path, new body, read path, version keys) of each editable resource."""
    await api.add_sensor(12, co2=500)
    flow_id = await api.add_flow(12)
    await api.send_json("POST", "/api/processing/mqtt", build_broker_body("mqtt://127.0.0.1:9"))
    rule_id = (await api.send_json("POST", "/api/site/rules", RULE))["id"]
    await api.send_json("PUT", RECEIVER_PATH, {"url": RECEIVER_URL})
    await api.send_json("PUT", "/api/site/factories/a/limits", {})
    flow_path, sensor_path = f"/api/rule/rooms/12/flows/{flow_id}", f"/api/site/sensors/{DEV_EUI}"
    notifications_path = "/api/site/notifications"
    mute = {"rooms": [12], "from": "2031-01-01T00:00:00Z", "until": "2031-01-02T00:00:00Z"}
    return [
        ("PUT", "/api/site/rooms/12", {"name": "Lab"}, None, ["version"]),
        ("PUT", flow_path, build_flow_body({"threshold": 500}), None, None),
        (
            "PUT",
            f"/api/site/flows/{flow_id}/rooms",
            {"roomIds": [12, 13]},
            "/api/site/flows",
            [0, "roomsVersion"],
        ),
        (
            "PUT",
            BROKER_PATH,
            build_broker_body("mqtt://127.0.0.1:10"),
            "/api/site/brokers",
            [0, "version"],
        ),
        ("PUT", "/api/site/ranges/temperature", {"max": 40}, "/api/site/ranges", [0, "version"]),
        ("PATCH", sensor_path, {"name": "Window"}, None, ["version"]),
        ("PUT", f"{sensor_path}/ranges/co2", {"max": 5000}, sensor_path, ["version"]),
        ("PUT", f"/api/site/rules/{rule_id}", RULE | {"when": "co2 > 1"}, None, ["version"]),
        ("PATCH", "/api/site/settings", {"timezone": "Europe/Berlin"}, None, None),
        ("PUT", "/api/site/factories/a/limits", {"interval": 60}, None, None),
        ("PUT", "/api/site/profiles/plain", {}, "/api/site/profiles", None),
        ("PUT", "/api/site/mutes/planned", [mute], None, None),
        (
            "PUT",
            RECEIVER_PATH,
            {"url": RECEIVER_URL, "perMinute": 3},
            notifications_path,
            ["receivers", 0, "version"],
        ),
        (
            "PUT",
            f"{notifications_path}/routes",
            [{"receivers": ["manager"]}],
            notifications_path,
            ["routesVersion"],
        ),
    ]


async def read_version(api, path, keys):
    response = await api.get(path)
    if keys is None:
        return response.headers["ETag"]
    value = response.json()
    for key in keys:
        value = value[key]
    return f'"{value}"'


async def test_stale_write_is_refused_and_unversioned_write_is_accepted(api, probed_brokers):
    for method, path, body, read_path, keys in await create_resources(api):
        headers = {"If-Match": await read_version(api, read_path or path, keys)}
        first = await api.request(method, path, json=body, headers=headers)
        assert first.is_success, (path, first.text)
        stale = await api.request(method, path, json=body, headers=headers)
        assert stale.status_code == 412, path
        assert stale.json()["code"] == "VERSION_CONFLICT"
        for headers in ({}, {"If-Match": "*"}):
            assert (await api.request(method, path, json=body, headers=headers)).is_success


async def test_one_of_concurrent_writes_with_equal_versions_succeeds(api_on_each_database):
    api = api_on_each_database
    room = await api.send_json("PUT", "/api/site/rooms/1", {"name": "Lab"})
    headers = {"If-Match": f'"{room["version"]}"'}
    responses = await asyncio.gather(
        *(api.put("/api/site/rooms/1", json={"name": name}, headers=headers) for name in "abc")
    )
    assert sorted(response.status_code for response in responses) == [200, 412, 412]


async def test_repeated_creation_returns_first_response(api_on_each_database):
    api, headers = api_on_each_database, {"Idempotency-Key": "first"}
    for path, body in (("site/rooms", {"name": "Lab"}), ("rule/rooms/1/flows", build_flow_body())):
        first, second = [await api.post(f"/api/{path}", json=body, headers=headers) for _ in "ab"]
        assert (first.status_code, second.status_code) == (201, 201)
        assert first.json() == second.json()
    assert len(await api.get_json("/api/site/flows")) == 1
    await api.post("/api/site/rooms", json={"name": "Lab"}, headers={"Idempotency-Key": "second"})
    assert len(await api.get_json("/api/site/rooms")) == 2


async def test_rejected_request_releases_its_idempotency_key(api):
    request = {"json": build_flow_body(), "headers": {"Idempotency-Key": "k"} | STRICT_HEADERS}
    assert (await api.post("/api/rule/rooms/1/flows", **request)).status_code == 404
    await api.send_json("PUT", "/api/site/rooms/1", {})
    assert (await api.post("/api/rule/rooms/1/flows", **request)).status_code == 201


async def test_id_of_deleted_room_is_not_reused(api):
    room_id = (await api.send_json("POST", "/api/site/rooms", {"name": "Old"}))["roomId"]
    for deleted_id in (room_id, 999):
        await api.send_json("DELETE", f"/api/site/rooms/{deleted_id}")
    assert (await api.send_json("POST", "/api/site/rooms", {}))["roomId"] == room_id + 1


async def test_strict_request_creates_no_room_or_sensor(api):
    await api.add_sensor(12, co2=500)
    flow_id = await api.add_flow(12)
    requests = [
        ("PUT", "site/rooms/70", {"name": "Lab"}),
        ("POST", "rule/rooms/71/flows", build_flow_body()),
        ("PUT", f"site/flows/{flow_id}/rooms", {"roomIds": [12, 72]}),
        ("PUT", "site/mutes/rooms/73", {"until": 4e9}),
        ("PATCH", f"site/sensors/{DEV_EUI}", {"roomId": 74}),
        ("PATCH", "site/sensors", [{"devEui": "00000000000000aa", "roomId": 12}]),
        ("PUT", "site/sensors/00000000000000ab/ranges/co2", {"max": 900}),
    ]
    for method, path, body in requests:
        response = await api.request(method, f"/api/{path}", json=body, headers=STRICT_HEADERS)
        assert response.status_code == 404, (path, response.text)
    assert len(await api.get_json("/api/site/rooms")) == 1
    assert len(await api.get_json("/api/site/sensors")) == 1
    for method, path, body in requests:
        await api.send_json(method, f"/api/{path}", body)
    assert len(await api.get_json("/api/site/rooms")) == 6


@pytest.mark.parametrize(("is_enabled", "headers"), [(False, {}), (True, STRICT_HEADERS)])
async def test_new_broker_address_does_not_erase_password(api, probed_brokers, is_enabled, headers):
    body = build_broker_body("mqtt://127.0.0.1:9", username="site", enabled=is_enabled)
    await api.send_json("POST", "/api/processing/mqtt", body | {"password": "secret"})
    body |= {"brokerUrl": "mqtt://127.0.0.1:10"}
    assert (await api.put(BROKER_PATH, json=body, headers=headers)).status_code == 400
    assert (await api.get_json("/api/site/brokers"))[0]["hasPassword"]


@pytest.mark.parametrize(
    ("port", "headers", "expected_room_ids"),
    [(9, {}, [12]), (10, STRICT_HEADERS, [12]), (10, {}, [])],
)
async def test_deleting_second_broker_keeps_assignments(
    api, probed_brokers, port, headers, expected_room_ids
):
    for building_id, url in ((1, "mqtt://127.0.0.1:9"), (2, f"mqtt://127.0.0.1:{port}")):
        await api.send_json(
            "POST", "/api/processing/mqtt", build_broker_body(url, buildingId=building_id)
        )
    await api.add_sensor(12, source=2, co2=500)
    await api.delete("/api/processing/mqtt/building/2", headers=headers)
    assert [it["roomId"] for it in await api.get_json("/api/site/sensors")] == expected_room_ids


async def test_flow_that_can_never_be_judged_or_true_is_rejected(api):
    await api.add_sensor(12, door=1)
    await api.add_sensor(13, "00000000000000aa", co2=500)
    door_condition = {"measurementType": "DOOR", "unit": "-"}
    response = await api.post("/api/rule/rooms/12/flows", json=build_flow_body(door_condition))
    assert response.json()["message"] == "door > 1150 can never be true: door is 0 or 1"

    flow_id = await api.add_flow(12, build_flow_body(door_condition | {"threshold": 0}))
    response = await api.put(f"/api/site/flows/{flow_id}/rooms", json={"roomIds": [12, 13]})
    assert get_status_and_code(response) == (400, "FLOW_VALIDATION_FAILED")
    assert response.json()["message"] == "no sensor in 'Room 13' reports door"
