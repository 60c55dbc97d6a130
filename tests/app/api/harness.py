"""An in-process API client, a fake Core service, and builders of request bodies."""

import copy
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx
from aiohttp import web
from aiohttp.test_utils import TestServer

from app.api.server import create_api
from app.api.services import ApiServices
from app.settings import AppSettings
from bridges.common.monitor import HealthMonitor
from bridges.control_store.alarm_sink import AlarmHistorySink
from bridges.control_store.database import open_store
from bridges.control_store.sensor_sink import SensorRegistrySink
from bridges.control_store.watcher import SiteWatcher
from domain.records.alarms import AlarmRecord
from domain.records.readings import DeviceMetadata, SensorReadings

ADMIN_HEADERS = {"X-User-Id": "7", "X-User-Role": "ADMIN"}
DEV_EUI = "a1b2c3d4e5f60001"

_FLOW_BODY = {
    "flowName": "Stale air",
    "isActive": True,
    "nodes": [
        {
            "nodeId": -1,
            "nodeName": "start",
            "nodeType": "START",
            "nodeConfig": {"nodeType": "START", "x": 15, "y": 210},
        },
        {
            "nodeId": -2,
            "nodeName": "co2 high",
            "nodeType": "THRESHOLD",
            "nodeConfig": {"nodeType": "THRESHOLD", "x": 220, "y": 45}
            | {"measurementType": "CO2", "unit": "ppm", "operator": "GT", "threshold": 1150},
        },
        {
            "nodeId": -3,
            "nodeName": "tell",
            "nodeType": "ALERT",
            "nodeConfig": {"nodeType": "ALERT", "x": 850, "y": 210, "dedupWindowSec": 1500}
            | {"alertTitle": "Open a window", "alertType": "VENTILATION_RECOMMEND"},
        },
    ],
    "connections": [
        {"sourceNodeId": -1, "targetNodeId": -2, "branchType": "TRUE"},
        {"sourceNodeId": -2, "targetNodeId": -3},
    ],
}


def build_flow_body(condition=None, **fields):
    """Return a START -> THRESHOLD -> ALERT flow.

    `condition` overrides keys of the threshold node's config, and `fields` those of the flow.
    """
    body = copy.deepcopy(_FLOW_BODY) | fields
    node = body["nodes"][1]
    node["nodeConfig"] |= condition or {}
    node["nodeType"] = node["nodeConfig"]["nodeType"]
    return body


def build_readings(
    dev_eui=DEV_EUI, source=0, at=1000.0, room_id=None, offset=0, device=None, **values
):
    device = device or DeviceMetadata(name="air-1", location="lab", point="window")
    return SensorReadings(
        dev_eui, room_id, device, at, at, source, 0, offset, values, {"rssi": -80.0}
    )


def build_alarm(id="a", at=1000.0, opened_at=None, **fields):
    """Return an open alarm record, or a cleared one if `opened_at` is set."""
    fields = {"type": "VENTILATION_RECOMMEND", "title": "Open a window", "room_id": 12} | fields
    state = "open" if opened_at is None else "cleared"
    return AlarmRecord(id=id, state=state, at=at, opened_at=opened_at or at, **fields)


def build_services(kafka=None, **settings):
    settings = AppSettings(_env_file=None, **settings)
    store, monitor = open_store(settings.store, settings.data), HealthMonitor()
    site = SiteWatcher(store, settings, monitor)
    return ApiServices(settings=settings, store=store, site=site, monitor=monitor, kafka=kafka)


class ApiClient(httpx.AsyncClient):
    """An HTTP client that calls `app` in process from the address `peer`, by default as admin."""

    def __init__(self, app, peer="127.0.0.1", headers=ADMIN_HEADERS):
        transport = httpx.ASGITransport(app, client=(peer, 50000))
        super().__init__(transport=transport, base_url="http://127.0.0.1:6066", headers=headers)
        self.app, self.services = app, app.state.services

    def create_anonymous_client(self, peer="127.0.0.1"):
        return ApiClient(self.app, peer, headers={})

    async def refresh_site(self):
        """Return the snapshot that a worker would have after its next poll."""
        await self.services.site.refresh()
        return self.services.site()

    async def register_sensors(self, *records):
        services = self.services
        await SensorRegistrySink(services.store, services.site, services.monitor).write(records)

    async def store_alarms(self, *alarms):
        await AlarmHistorySink(self.services.store).write(alarms)

    async def get_json(self, path, **params):
        response = await self.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    async def send_json(self, method, path, body=None):
        response = await self.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    async def add_sensor(self, room_id, dev_eui=DEV_EUI, **values):
        """Register `dev_eui` with the readings `values` and assign it to `room_id`."""
        await self.register_sensors(build_readings(dev_eui, **values))
        response = await self.patch(f"/api/site/sensors/{dev_eui}", json={"roomId": room_id})
        assert response.status_code == 204, response.text

    async def add_flow(self, room_id, body=None):
        response = await self.post(
            f"/api/rule/rooms/{room_id}/flows", json=body or build_flow_body()
        )
        assert response.status_code == 201, response.text
        return response.json()["flowId"]


@asynccontextmanager
async def run_api(kafka=None, **settings):
    services = build_services(kafka, **settings)
    app = create_api(services)
    try:
        async with app.router.lifespan_context(app), ApiClient(app) as api:
            yield api
    finally:
        services.store.close()


@asynccontextmanager
async def run_fake_core():
    """Run a fake Core service that denies access to the rooms in `denied_room_ids`.

    `requests` lists the (room id, user id) of each request. `override_handler`, if set, produces
    the response.
    """
    core = SimpleNamespace(denied_room_ids=set(), requests=[], override_handler=None)

    async def handle_access_request(request):
        room_id = int(request.match_info["room"])
        core.requests.append((room_id, int(request.match_info["user"])))
        if core.override_handler:
            return await core.override_handler()
        return web.json_response({"allowed": room_id not in core.denied_room_ids})

    app = web.Application()
    app.router.add_get(
        "/api/core/internal/rooms/{room}/users/{user}/management-access", handle_access_request
    )
    async with TestServer(app) as server:
        core.url, core.stop = str(server.make_url("")), server.close
        yield core


def get_status_and_code(response):
    """Return the HTTP status and the `code` field of `response`."""
    return response.status_code, response.json().get("code")


def build_schedule_body(day="FRIDAY", start="13:15:00", end="16:45:00"):
    return {"dayOfWeek": day, "startTime": start, "endTime": end}


def build_broker_body(url, **fields):
    return {"buildingId": 1, "serverName": "main", "brokerUrl": url, "topic": "a/#"} | fields
