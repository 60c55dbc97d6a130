from msgspec.structs import replace

from domain.records.readings import UnmappedKey
from tests.app.api.harness import DEV_EUI, build_readings

INPUT_TOKEN = "input-token-0123456789"
PROFILE = {"metrics": {"humidity": None, "soil_moisture": {"path": "humidity"}}}


async def test_profile_applies_live_and_stays_while_an_input_names_it(api_on_each_database):
    api, inputs = api_on_each_database, [{"topic": "soil/{sensor}", "profile": "soil"}]
    assert (await api.put("/api/site/inputs", json=inputs)).status_code == 409
    await api.send_json("PUT", "/api/site/profiles/soil", PROFILE)
    await api.send_json("PUT", "/api/site/inputs", inputs)
    assert await api.get_json("/api/site/profiles") == {"soil": PROFILE}
    assert await api.get_json("/api/site/inputs") == inputs
    assert (await api.delete("/api/site/profiles/soil")).status_code == 409

    await api.refresh_site()
    body = {"topic": "soil/bed-1", "payload": {"humidity": 35, "mode": "eco"}}
    preview = (await api.post("/api/site/inspect", json=body)).json()
    assert [(key["key"], key["metric"], key["reason"]) for key in preview["keys"]] == [
        ("humidity", "soil_moisture", "profile"),
        ("mode", None, "unknown"),
    ]


async def test_unmapped_keys_keep_their_last_raw_values(api_on_each_database):
    api = api_on_each_database
    first = replace(
        build_readings(co2=500),
        extras={"tilt": 1.0},
        unmapped={"leak": UnmappedKey("unreadable", '"?"')},
    )
    await api.register_sensors(first, replace(first, extras={"tilt": 2.0}, unmapped={}))
    keys = await api.get_json(f"/api/site/sensors/{DEV_EUI}/unmapped-keys")
    assert [(key["key"], key["rawValue"], key["reason"]) for key in keys] == [
        ("leak", '"?"', "unreadable"),
        ("tilt", "2", "unknown"),
    ]


async def test_text_sensor_id_is_addressable(api):
    await api.send_json("PATCH", "/api/site/sensors/Hall%2F100%25", {"intervalSec": 60})
    assert (await api.get_json("/api/site/sensors/Hall%2F100%25"))["devEui"] == "Hall/100%"


async def test_input_token_permits_only_the_http_input(start_api):
    api = await start_api(api={"input_token": INPUT_TOKEN})
    headers = {"Authorization": f"Bearer {INPUT_TOKEN}"}
    assert (await api.post("/api/input/uplinks", json={})).status_code == 401
    assert (await api.get("/api/site/sensors", headers=headers)).status_code == 401
    assert (await api.post("/api/input/uplinks?event=join", headers=headers)).status_code == 204
    assert (await api.post("/api/input/uplinks", json={}, headers=headers)).status_code == 503
