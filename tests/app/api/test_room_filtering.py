"""With Core set, no response describes a room that Core denies the caller."""

import re
import time

import pytest

from app.api.visibility import DeniedSubjects
from tests.app.api.harness import DEV_EUI, build_alarm, build_flow_body, build_readings
from tests.app.backup.test_backup import write_history

DENIED_ROOM, DENIED_SENSOR = 987654, "a1b2c3d4e5987654"
DENIED_TEXT = re.compile(r"(?<![\d.])987654(?![\d])|e5987654|restricted", re.IGNORECASE)
PLANNED_MUTES = "/api/site/mutes/planned"
UNTIL = {"until": "2100-01-01T00:00:00Z"}
DOCUMENTS = ("report.html", "report.json", "readings.csv", "alarms.csv")
QUERIES = ("", "?tag=lab", f"?roomId={DENIED_ROOM}", f"?devEui={DENIED_SENSOR}")
SERVICE_ROUTES = {
    "/api/processing/metric_type",
    "/api/processing/metric-type",
    "/api/processing/sensors",
    "/api/processing/sensors/buildings/{buildingId}/rooms/{roomId}",
}
"""Other services call these for one room or sensor, after their own authorization."""


async def add_room(api, room_id, dev_eui, name):
    """Create `room_id` with one of everything that can refer to a room. Return its flow's id."""
    await api.send_json(
        "PUT", f"/api/site/rooms/{room_id}", {"name": name, "buildingId": 1, "tags": ["lab"]}
    )
    await api.add_sensor(room_id, dev_eui, co2=800.0)
    readings = build_readings(dev_eui, at=time.time() - 60, room_id=room_id, offset=1, co2=900.0)
    readings.lost_frame_count = 3
    await api.register_sensors(readings)
    await write_history(api, readings)
    await api.send_json("PUT", f"/api/site/mutes/rooms/{room_id}", UNTIL)
    await api.send_json("PUT", f"/api/site/mutes/sensors/{dev_eui}", UNTIL)
    await api.store_alarms(build_alarm(name, time.time() - 60, room_id=room_id, dev_eui=dev_eui))
    await api.send_json("POST", f"/api/site/alarms/{name}/acknowledge")
    await api.send_json(
        "POST", "/api/site/rules", {"id": name, "rooms": room_id, "when": "pm25 > 9"}
    )
    return await api.add_flow(room_id, build_flow_body(flowName=name))


@pytest.fixture
async def api(start_api, core):
    """An API with room 12 and `DENIED_ROOM`. Core still grants both."""
    api = await start_api(core={"url": core.url, "cache_seconds": 0})
    await add_room(api, 12, DEV_EUI, "granted")
    api.denied_flow_id = await add_room(api, DENIED_ROOM, DENIED_SENSOR, "restricted")
    both_rooms = [12, DENIED_ROOM]
    await api.send_json(
        "POST", "/api/site/rules", {"rooms": both_rooms, "when": "co2 > 1", "id": "x"}
    )
    mutes = [{"rooms": 12}, {"rooms": DENIED_ROOM}, {"sensors": DENIED_SENSOR}]
    await api.send_json("PUT", PLANNED_MUTES, [mute | UNTIL for mute in mutes])
    receiver = {"url": "http://127.0.0.1/unused"}
    await api.send_json("PUT", "/api/site/notifications/receivers/facilities", receiver)
    routes = [{"match": {"rooms": room_id}, "receivers": "facilities"} for room_id in both_rooms]
    await api.send_json("PUT", "/api/site/notifications/routes", routes)
    await api.refresh_site()
    return api


def list_get_requests(api):
    """Yield the template and URL of every GET route, with the denied room's ids as parameters."""
    ids = {"roomId": DENIED_ROOM, "devEui": DENIED_SENSOR, "flowId": api.denied_flow_id}
    ids |= {"alarmId": "restricted", "ruleId": "restricted"}
    for template, methods in api.app.openapi()["paths"].items():
        if "get" not in methods or template in SERVICE_ROUTES:
            continue
        for document in DOCUMENTS if "{document}" in template else [""]:
            values = ids | {"document": document}
            path = re.sub(r"\{(\w+)\}", lambda match, v=values: str(v.get(match[1], 1)), template)
            has_query = any(it["in"] == "query" for it in methods["get"].get("parameters", ()))
            for query in QUERIES if has_query else [""]:
                yield template, path + query


async def find_disclosures(api):
    """Return the URLs whose successful response describes the denied room."""
    return {
        url
        for _, url in list_get_requests(api)
        if (response := await api.get(url)).is_success and DENIED_TEXT.search(response.text)
    }


async def test_no_get_route_describes_a_denied_room(api, core):
    site_wide_paths = [
        f"/api/site/{name}"
        for name in (
            *("rooms", "sensors", "flows", "rules", "sheet", "audit", "alarms", "lost-frames"),
            *("mutes", "mutes/planned", "notifications", "overview", "coverage"),
            *(f"reports/{document}{query}" for document in DOCUMENTS for query in QUERIES[:2]),
        )
    ]
    assert await find_disclosures(api) >= set(site_wide_paths)

    core.denied_room_ids.add(DENIED_ROOM)
    assert await find_disclosures(api) == set()
    for path in site_wide_paths:
        response = await api.get(path)
        assert response.status_code == 200, path
        assert re.search(rf"granted|{DEV_EUI}|\b12\b", response.text), path


async def test_audit_log_pages_over_visible_entries(api, core):
    core.denied_room_ids.add(DENIED_ROOM)
    entries = await api.get_json("/api/site/audit")
    assert [entry["target"] for entry in entries[:2]] == [
        "POST /api/rule/rooms/12/flows",
        "POST /api/site/alarms/granted/acknowledge",
    ]
    assert await api.get_json("/api/site/audit", offset=1, limit=2) == entries[1:3]


async def test_saving_a_filtered_list_keeps_hidden_items(api, core):
    core.denied_room_ids.add(DENIED_ROOM)
    await api.send_json("PUT", PLANNED_MUTES, [])
    for method, path, body in [
        ("PUT", PLANNED_MUTES, [{"sensors": DENIED_SENSOR} | UNTIL]),
        ("PUT", "/api/site/notifications/routes", []),
        ("PUT", "/api/site/rules/x", await api.get_json("/api/site/rules/x")),
        ("PATCH", f"/api/site/sensors/{DENIED_SENSOR}", {"roomId": 12}),
        ("PATCH", f"/api/site/sensors/{DEV_EUI}", {"roomId": DENIED_ROOM}),
    ]:
        assert (await api.request(method, path, json=body)).status_code == 403, path
    core.denied_room_ids.clear()
    assert len(await api.get_json(PLANNED_MUTES)) == 2


def test_dead_letter_is_attributed_by_topic_or_payload():
    denied = DeniedSubjects(frozenset([DENIED_ROOM]), frozenset([DENIED_SENSOR]))
    assert denied.is_named_in_message(f"application/1/device/{DENIED_SENSOR}/event/up", "{")
    assert denied.is_named_in_message("up", f'{{"devEui": "{DENIED_SENSOR.upper()}"')
    assert not denied.is_named_in_message(f"device/{DEV_EUI}", f'{{"devEui": "{DEV_EUI}"}}')
