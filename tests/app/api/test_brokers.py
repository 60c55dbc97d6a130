"""Broker routes, including compatibility with clients of the replaced processing service."""

import asyncio
import logging
import socket
import subprocess

import pytest

from bridges.control_store.apply import apply_site
from bridges.control_store.entries import export_site
from domain.site.spec import SiteSpec
from tests.app.api.harness import DEV_EUI, build_broker_body, build_flow_body, build_readings
from tests.servers import MosquittoServer

MQTT_PATH = "/api/processing/mqtt"
BROKER_PATH = f"{MQTT_PATH}/building/1"
BROKER_URL = "tcp://broker.invalid:1883"
SECRET = "hunter2-s3cret"


@pytest.fixture
def closed_url():
    """The URL of a port that this test has bound but does not listen on."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"


async def test_broker_is_saved_only_if_probe_succeeds(api_on_each_database, mosquitto, closed_url):
    api = api_on_each_database
    assert (await api.post(MQTT_PATH, json=build_broker_body(closed_url))).status_code == 400
    empty_response = await api.get(BROKER_PATH)
    assert (empty_response.status_code, empty_response.content) == (200, b"")
    assert (await api.put(BROKER_PATH, json=build_broker_body(mosquitto.url))).status_code == 404

    response = await api.post(MQTT_PATH, json=build_broker_body(mosquitto.url))
    broker = build_broker_body(mosquitto.url, id=response.json()["id"], username=None)
    assert (response.status_code, response.json()) == (201, broker)
    assert (await api.put(BROKER_PATH, json=build_broker_body(closed_url))).status_code == 400
    assert await api.get_json(BROKER_PATH) == broker
    change = {"serverName": "new", "brokerUrl": mosquitto.url, "topic": "b/#"}
    assert await api.send_json("PUT", BROKER_PATH, change) == broker | change
    assert (await api.refresh_site()).brokers[1].topics == ("b/#",)

    for _ in range(2):
        assert (await api.delete(f"{MQTT_PATH}/{broker['id']}")).status_code == 204
        assert (await api.delete(BROKER_PATH)).status_code == 204
    assert not (await api.refresh_site()).brokers


async def test_secrets_are_absent_from_responses_logs_and_exports(
    start_api, start_server, tmp_path, caplog
):
    password_file = tmp_path / "users"
    passwd_command = MosquittoServer().mosquitto_passwd
    await asyncio.to_thread(
        subprocess.run, [passwd_command, "-b", "-c", password_file, "me", SECRET], check=True
    )
    server = start_server(
        MosquittoServer({"allow_anonymous": False, "password_file": password_file})
    )
    caplog.set_level(logging.DEBUG)
    api = await start_api(api={"token": f"{SECRET}-token"})
    api.headers["Authorization"] = f"Bearer {SECRET}-token"
    valid_body = build_broker_body(server.url, username="me", password=SECRET)

    error_responses = [
        await api.post(MQTT_PATH, json=body)
        for body in (
            valid_body | {"password": f"{SECRET}-wrong"},
            valid_body | {"password": [SECRET]},
            valid_body | {"password": SECRET * 1000},
            valid_body | {"topic": " "},
            valid_body | {"brokerUrl": server.url.replace("//", f"//me:{SECRET}@")},
            [valid_body],
        )
    ]
    truncated_json = f'{{"password": "{SECRET}'
    error_responses.append(
        await api.post(
            MQTT_PATH, content=truncated_json, headers={"Content-Type": "application/json"}
        )
    )
    assert {response.status_code for response in error_responses} == {400}
    success_responses = [await api.post(MQTT_PATH, json=valid_body)]
    success_responses.append(
        await api.put(BROKER_PATH, json=success_responses[0].json())
    )  # the stored password logs in
    for path in (BROKER_PATH, "/api/site/brokers", "/api/site/health", "/metrics", "/openapi.json"):
        success_responses.append(await api.get(path))
    assert all(response.is_success for response in success_responses)

    site = await api.refresh_site()
    assert site.brokers[1].password == SECRET
    with api.services.store.begin_read() as db:
        export = export_site(db)
    assert export["brokers"][0]["password"] == "${BROKER_1_PASSWORD}"
    exposed_values = [
        caplog.text,
        export,
        site,
        api.services.settings,
        *(response.text for response in error_responses + success_responses),
    ]
    assert SECRET not in repr(exposed_values)


async def test_stored_password_is_not_sent_to_a_new_url(api, probed_brokers, monkeypatch):
    monkeypatch.setenv("SOME_SECRET", SECRET)
    for field in ("password", "username", "brokerUrl"):
        body = build_broker_body(BROKER_URL) | {field: "${SOME_SECRET}"}
        assert "only by a site file" in (await api.post(MQTT_PATH, json=body)).json()["message"]
    assert not probed_brokers

    body_with_username = build_broker_body(BROKER_URL, username="me")
    spec = SiteSpec(brokers=[body_with_username | {"password": "${SOME_SECRET}"}])
    apply_site(api.services.store, spec, api.services.settings)
    await api.send_json("PUT", BROKER_PATH, body_with_username)
    body_with_new_url = body_with_username | {"brokerUrl": "tcp://other.invalid"}
    assert (
        await api.put(BROKER_PATH, json=body_with_new_url | {"password": "${SOME_SECRET}"})
    ).status_code == 400
    await api.send_json("PUT", BROKER_PATH, body_with_new_url)
    assert [broker.password for broker in probed_brokers] == [SECRET, None]


async def test_variables_resolve_from_environment_then_env_file(
    api, probed_brokers, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("TEST_USER=file\nTEST_PASSWORD='a b#c'\n", "utf-8-sig")
    monkeypatch.setenv("TEST_USER", "environment")
    monkeypatch.setenv("TEST_PASSWORD", "")
    brokers = [
        build_broker_body(BROKER_URL, username="${TEST_USER}", password="${TEST_PASSWORD}"),
        build_broker_body(BROKER_URL, buildingId=2, password="${TEST_UNSET}"),
    ]
    apply_site(api.services.store, SiteSpec(brokers=brokers), api.services.settings)
    broker = (await api.refresh_site()).brokers[1]
    assert (broker.username, broker.password) == ("environment", "a b#c")
    await api.send_json("PUT", BROKER_PATH, await api.get_json(BROKER_PATH))
    assert probed_brokers == [broker]
    unresolved_broker = (await api.get_json("/api/site/brokers"))[1]
    assert unresolved_broker["state"] == "down" and "TEST_UNSET" in unresolved_broker["error"]


async def test_invalid_or_duplicate_broker_returns_4xx(api, probed_brokers):
    for field in ("buildingId", "serverName", "brokerUrl", "topic"):
        for value in (None, " "):
            response = await api.post(
                MQTT_PATH, json=build_broker_body(BROKER_URL) | {field: value}
            )
            assert response.status_code == 400 and field in response.json()["message"]
    responses = await asyncio.gather(
        *(api.post(MQTT_PATH, json=build_broker_body(BROKER_URL)) for _ in range(4))
    )
    assert sorted(response.status_code for response in responses) == [201, 409, 409, 409]
    duplicate_response = await api.post(MQTT_PATH, json=build_broker_body(BROKER_URL))
    assert duplicate_response.json() == {"message": "building 1 already has a broker"}


async def test_disabled_broker_keeps_settings_and_sensors(api, probed_brokers):
    await api.send_json("POST", MQTT_PATH, build_broker_body(BROKER_URL, topic=["a/#", "b/+"]))
    await api.register_sensors(build_readings(source=1, co2=800.0))
    await api.send_json("PATCH", "/api/site/brokers/1", {"enabled": False})
    await api.send_json("PUT", BROKER_PATH, await api.get_json(BROKER_PATH))
    assert not (await api.refresh_site()).brokers
    assert (await api.get_json("/api/site/brokers"))[0]["state"] == "disabled"
    await api.send_json("PATCH", "/api/site/brokers/1", {"enabled": True})
    assert (await api.refresh_site()).brokers[1].topics == ("a/#", "b/+")
    assert len(await api.get_json("/api/processing/sensors/buildings/1")) == 1


async def test_deleting_broker_deletes_only_its_sensors(api, probed_brokers):
    for building_id, dev_eui in ((1, DEV_EUI), (2, "00000000000000b2")):
        body = build_broker_body(f"tcp://building-{building_id}.invalid", buildingId=building_id)
        await api.send_json("POST", MQTT_PATH, body)
        await api.add_sensor(12, dev_eui, source=building_id, co2=800.0)
    await api.send_json("PUT", f"/api/site/sensors/{DEV_EUI}/ranges/radon", {"min": 0})
    flow_id = await api.add_flow(13, build_flow_body({"measurementType": "RADON"}))
    assert (await api.delete(BROKER_PATH)).status_code == 409  # the flow uses its metric
    await api.send_json("DELETE", f"/api/site/flows/{flow_id}")

    await api.send_json("DELETE", BROKER_PATH)
    await api.register_sensors(build_readings(source=1, co2=800.0))  # an in-flight uplink
    assert (await api.refresh_site()).room_id_by_sensor == {"00000000000000b2": 12}
    assert await api.get_json("/api/processing/metric_type", devEui=DEV_EUI) == {DEV_EUI: []}
