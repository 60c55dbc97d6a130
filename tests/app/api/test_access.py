"""Authentication and authorization of every route in the OpenAPI document."""

import asyncio
import re

import pytest
from aiohttp import web

from app.api.authentication import check_bind_address
from app.api.server import serve_api
from app.api.settings import ApiSettings
from domain.errors import InputError
from tests.app.api.harness import (
    ADMIN_HEADERS,
    DEV_EUI,
    build_alarm,
    build_flow_body,
    build_schedule_body,
    build_services,
)

FLOWS_PATH = "/api/rule/rooms/12/flows"
CATALOG_PATH = "/api/processing/internal/metric-catalog"
INTERNAL_ROUTES = re.compile(r"/health|/metrics$|/api/processing/(internal/|metric[_-]type$)")
PUBLIC_ROUTES = {
    "POST /api/auth/login",
    *(f"GET /health{suffix}" for suffix in ("", "/live", "/ready", "/pipeline")),
}
HTTP_INPUT_PATH = "/api/input/uplinks"
SIGN_IN_PATHS = ("/api/auth/login", "/api/auth/setup")
ANY_ROLE_ROUTES = re.compile(
    r"GET /api/(processing/sensors|site/health$|site/factories)|\w+ /api/auth/"
    r"|GET /api/site/(overview|history|reports|rooms|alarms|mutes$|settings$)|POST .*/acknowledge$"
    r"|GET /api/site/sensor-states"
)


def list_routes(api, **ids):
    """Yield the method, path template and path of each route, with `ids` as path parameters."""
    ids = {"roomId": 12, "devEui": DEV_EUI, "alarmId": "a"} | ids
    for template, methods in api.app.openapi()["paths"].items():
        path = re.sub(r"\{(\w+)\}", lambda match: str(ids.get(match[1], 1)), template)
        for method in methods:
            yield method.upper(), template, path


async def collect_status_codes(api, routes, headers=None):
    status_codes = {
        f"{method} {template}": (await api.request(method, path, headers=headers)).status_code
        for method, template, path in routes
    }
    assert status_codes
    return status_codes


async def read_site_resources(api):
    paths = ("flows", "rooms", "sensors", "mutes", "alarms")
    return [await api.get_json(f"/api/site/{path}") for path in paths]


async def test_every_route_validates_user_headers(api):
    anonymous_client = api.create_anonymous_client()
    protected_routes = [
        route
        for route in list_routes(api)
        if not INTERNAL_ROUTES.match(route[1]) and route[1] not in (*SIGN_IN_PATHS, HTTP_INPUT_PATH)
    ]
    internal_routes = [route for route in list_routes(api) if INTERNAL_ROUTES.match(route[1])]
    assert len(protected_routes) > 60 and len(internal_routes) == 9
    assert not {401, 403} & set(
        (await collect_status_codes(anonymous_client, internal_routes)).values()
    )
    for headers, rule_route_status, other_route_status in [
        ({}, 401, 401),
        ({"X-User-Id": "7"}, 401, 400),
        ({"X-User-Id": "", "X-User-Role": "ADMIN"}, 401, 400),
        ({"X-User-Id": "x", "X-User-Role": "admin"}, 403, 400),
        ({"X-User-Id": "x", "X-User-Role": "OWNER"}, 400, 400),
    ]:
        status_codes = await collect_status_codes(anonymous_client, protected_routes, headers)
        assert status_codes == {
            name: rule_route_status if "/api/rule/" in name else other_route_status
            for name in status_codes
        }

    status_codes = await collect_status_codes(api, protected_routes, {"X-User-Role": "NORMAL"})
    assert {name for name in status_codes if status_codes[name] != 403} == set(
        filter(ANY_ROLE_ROUTES.match, status_codes)
    )
    assert not {401, 403} & set(
        (await collect_status_codes(api, protected_routes, {"X-User-Role": "OWNER"})).values()
    )
    assert (await api.get("/api/rule/rooms/lab/flows")).status_code == 400


async def test_room_routes_are_authorized_by_core(start_api, core):
    api = await start_api(core={"url": core.url, "cache_seconds": 0})
    await api.add_sensor(12, co2=800.0)
    await api.store_alarms(build_alarm())
    flow_id = await api.add_flow(12)
    room_routes = [
        route
        for route in list_routes(api, flowId=flow_id)
        if re.search(r"\{(roomId|flowId|alarmId|devEui)\}", route[1])
        and not route[1].startswith("/api/processing/")
    ]
    room_routes += [("GET", name, f"/api/site/{name}?roomId=12") for name in ("alarms", "history")]
    unrestricted_api = await start_api()
    before = await read_site_resources(unrestricted_api)

    core.denied_room_ids.add(12)
    status_codes = await collect_status_codes(api, room_routes)
    assert status_codes == dict.fromkeys(status_codes, 403) and set(core.requests) == {(12, 7)}
    await core.stop()
    assert await collect_status_codes(api, room_routes) == dict.fromkeys(status_codes, 503)
    assert await read_site_resources(unrestricted_api) == before


async def test_site_wide_lists_omit_rooms_that_core_denies(start_api, core, store_url):
    api = await start_api(core={"url": core.url, "cache_seconds": 0}, store={"url": store_url})
    until = {"until": "2100-01-01T00:00:00Z"}
    for room_id, dev_eui in ((12, DEV_EUI), (987654, "a1b2c3d4e5987654")):
        await api.add_sensor(room_id, dev_eui, co2=800.0)
        await api.add_flow(room_id)
        await api.send_json("PUT", f"/api/site/mutes/rooms/{room_id}", until)
        await api.send_json("PUT", f"/api/site/mutes/sensors/{dev_eui}", until)
        await api.store_alarms(build_alarm(str(room_id), at=float(room_id), room_id=room_id))
    await api.store_alarms(build_alarm("outage", at=1.0, room_id=None))
    core.denied_room_ids.add(987654)
    for resource in (*await read_site_resources(api), await api.get_json("/api/site/overview")):
        assert resource and not re.search(r"(?<![\d.])987654(?!\d)|e5987654", str(resource))
    alarms = await api.get_json("/api/site/alarms", limit=2)
    assert [alarm["id"] for alarm in alarms] == ["12", "outage"]


async def test_flow_id_of_another_room_returns_404(api):
    flow_id = await api.add_flow(13)
    path = f"/api/rule/rooms/13/flows/{flow_id}"
    ids = await api.send_json("POST", f"{path}/schedules", build_schedule_body())
    before = await api.get_json(path), await api.get_json(f"{path}/schedules")
    routes = list_routes(api, flowId=flow_id, **ids)
    status_codes = await collect_status_codes(
        api, (route for route in routes if re.search("{roomId}.*{flowId}", route[1]))
    )
    assert status_codes == dict.fromkeys(status_codes, 404)
    assert (await api.get_json(path), await api.get_json(f"{path}/schedules")) == before


async def test_shared_flow_update_requires_access_to_all_rooms(start_api, core):
    api = await start_api(core={"url": core.url, "cache_seconds": 0})
    flow_id = await api.add_flow(12)
    rooms_path, path = f"/api/site/flows/{flow_id}/rooms", f"{FLOWS_PATH}/{flow_id}"
    await api.send_json("PUT", rooms_path, {"roomIds": [12, 13]})
    schedule_id = (await api.send_json("POST", f"{path}/schedules", build_schedule_body()))[
        "scheduleId"
    ]
    core.denied_room_ids.add(13)
    for method, target, body in [
        ("PUT", path, build_flow_body()),
        ("PATCH", f"{path}/active", {"isActive": False}),
        ("POST", f"{path}/schedules", build_schedule_body("MONDAY")),
        ("DELETE", f"{path}/schedules/{schedule_id}", None),
        ("PUT", rooms_path, {"roomIds": [12]}),
        ("PUT", f"/api/site/flows/{await api.add_flow(12)}/rooms", {"roomIds": [12, 13]}),
    ]:
        assert (await api.request(method, target, json=body)).status_code == 403
    await api.send_json("DELETE", path)
    core.denied_room_ids.clear()
    assert (await api.get_json("/api/site/flows"))[0]["roomIds"] == [13]


async def test_only_valid_core_response_is_accepted_and_cached(start_api, core):
    api = await start_api(core={"url": core.url, "cache_seconds": 600})
    for status, text in ((500, '{"allowed": true}'), (200, "<html>"), (200, '{"allowed": "yes"}')):
        core.override_handler = lambda s=status, t=text: asyncio.sleep(
            0, web.Response(status=s, text=t)
        )
        assert (await api.get(FLOWS_PATH)).status_code == 503
    assert not api.services.monitor.components["core"].is_up
    core.override_handler, core.requests = None, []
    for user in "778":
        assert (await api.get(FLOWS_PATH, headers={"X-User-Id": user})).status_code == 200
    assert core.requests == [(12, 7), (12, 8)]

    short_timeout_api = await start_api(core={"url": core.url, "timeout_seconds": 0.05})
    core.override_handler = asyncio.Event().wait
    assert (await short_timeout_api.get(FLOWS_PATH)).status_code == 503


async def test_foreign_host_and_origin_are_rejected(start_api):
    api = await start_api(api={"allowed_hosts": "Watch.example"})
    for name, value, status in [
        ("Host", "localhost:6066", 200),
        ("Host", "[::1]:6066", 200),
        ("Host", "watch.example", 200),
        ("Host", "other.example", 400),
        ("Host", "localhost.other.example", 400),
        ("Host", "[", 400),
        ("Origin", "http://127.0.0.1:6066", 200),
        ("Origin", "https://watch.example", 200),
        ("Origin", "http://127.0.0.1:8000", 403),
        ("Origin", "null", 403),
    ]:
        assert (await api.get(CATALOG_PATH, headers={name: value})).status_code == status, value


async def test_host_is_checked_by_default(api):
    assert (await api.get(CATALOG_PATH, headers={"Host": "other.example"})).status_code == 400


async def test_token_is_required_on_all_routes_except_health(start_api):
    api = await start_api(api={"token": "right"})
    status_codes = await collect_status_codes(
        api, [*list_routes(api), ("GET", "/openapi.json", "/openapi.json")]
    )
    assert {name for name in status_codes if status_codes[name] != 401} == PUBLIC_ROUTES
    for authorization in (b"Bearer wrong", b"Bearer", b"Basic right", b"right", b"Bearer \xff"):
        response = await api.get(CATALOG_PATH, headers={"Authorization": authorization})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    token = {"Authorization": "bearer right"}
    assert (await api.get(FLOWS_PATH, headers=token)).status_code == 200
    assert (await api.create_anonymous_client().get(FLOWS_PATH, headers=token)).status_code == 401


@pytest.mark.parametrize(("token", "rejection_status"), [(None, 403), ("right", 401)])
async def test_gateway_is_identified_by_peer_address_only(start_api, token, rejection_status):
    api = await start_api(api={"gateways": "192.0.2.0/28, 2001:db8::1", "token": token})
    spoofed_headers = ADMIN_HEADERS | {"X-Forwarded-For": "192.0.2.1"}
    for peer, status in [
        ("192.0.2.9", 200),
        ("::ffff:192.0.2.9", 200),
        ("2001:db8::1", 200),
        ("192.0.2.16", rejection_status),
        ("127.0.0.1", rejection_status),
    ]:
        assert (
            await api.create_anonymous_client(peer).get(FLOWS_PATH, headers=spoofed_headers)
        ).status_code == status


async def test_non_loopback_host_requires_token_or_gateways(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "app.api.server._open_listener", lambda _: pytest.fail("the listener must not be opened")
    )
    for host in ("0.0.0.0", "::", "", "watch.example"):
        services = build_services(data=tmp_path, api={"host": host})
        with pytest.raises(InputError, match="set SITEWATCH_API_TOKEN or SITEWATCH_API_GATEWAYS"):
            await serve_api(services)
        services.store.close()
        check_bind_address(ApiSettings(host=host, token="t"))
        check_bind_address(ApiSettings(host=host, gateways="192.0.2.1"))
