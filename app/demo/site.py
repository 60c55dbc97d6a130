"""The demo's site: rooms, sensors, flows, rules, receivers and routes."""

from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import unquote, urlsplit

from app.demo.incidents import FREEZER_SENSOR, LEAK_SENSOR
from app.simulation.building import SimulatedBuilding, SimulatedRoom
from domain.flows.templates import load_templates
from domain.site.spec import BrokerSpec, SiteSpec

DEFAULT_ROOM_ID = 199
"""The room of new sensors, so that flows also evaluate messages that the user publishes."""

FACTORY_ID = "factory-a"

_TEMPLATE_NAMES = ("comfort", "door-left-open", "low-battery", "ventilation")
_DEFAULT_ROOM = {"id": DEFAULT_ROOM_ID, "name": "Your sensors", "buildingId": 1}
_INCIDENT_ROOMS = [
    {"id": 106, "name": "Lab", "tags": ["cold storage"], "sensors": [FREEZER_SENSOR]},
    {"id": 107, "name": "Boiler room", "tags": ["wet room"], "sensors": [LEAK_SENSOR]},
]
_INCIDENT_SENSORS = {
    FREEZER_SENSOR: {"name": "Vaccine freezer", "tags": ["freezer"]},
    LEAK_SENSOR: {"name": "Floor under the boiler"},
}
_RULES = [
    {
        "id": "freezer",
        "title": "Freezer is warm",
        "roomTags": ["cold storage"],
        "sensorTags": ["freezer"],
        "when": "temperature > -15",
        "for": "20m",
        "clearAt": -17,
        "severity": "critical",
    },
    {
        "id": "leak",
        "title": "Water leak",
        "roomTags": ["wet room"],
        "when": "leak == 1",
        "severity": "critical",
    },
]
_ROUTES = [
    {
        "match": {"severity": ["critical"]},
        "receivers": ["facilities"],
        "escalate": [{"after": "15m", "receivers": ["manager"]}],
    },
    {"receivers": ["facilities"]},
]


def build_listening_site(broker_url: str) -> SiteSpec:
    """Return a site that subscribes to `broker_url` and has only the room `DEFAULT_ROOM_ID`."""
    return SiteSpec.model_validate(
        {
            "brokers": [_build_broker(broker_url)],
            "rooms": [_DEFAULT_ROOM],
            "flows": _build_flows([DEFAULT_ROOM_ID]),
        }
    )


def build_simulated_site(broker_url: str, inbox_url: str, building: SimulatedBuilding) -> SiteSpec:
    """Return the site of `building`, whose receivers are webhooks under `inbox_url`."""
    rooms = [{"id": room.id, "name": room.name, "sensors": room.sensors} for room in building.rooms]
    receivers = {
        name: {"url": f"{inbox_url}/{name}", "reasons": ["reminder", "escalation", "acknowledged"]}
        for name in ("facilities", "manager")
    }
    return SiteSpec.model_validate(
        {
            "brokers": [_build_broker(broker_url)],
            "rooms": [room | {"buildingId": 1} for room in (*rooms, *_INCIDENT_ROOMS)]
            + [_DEFAULT_ROOM],
            "sensors": _INCIDENT_SENSORS,
            "flows": _build_flows([*(room.id for room in building.rooms), DEFAULT_ROOM_ID]),
            "rules": _RULES,
            "factories": [FACTORY_ID],
            "notifications": {"receivers": receivers, "routes": _ROUTES},
            "mutes": [_build_planned_mute(building.rooms[-1])],
        }
    )


def _build_broker(broker_url: str) -> BrokerSpec:
    url = urlsplit(broker_url)
    return BrokerSpec(
        broker_url=url._replace(netloc=url.netloc.rpartition("@")[2]).geturl(),
        username=unquote(url.username or "") or None,
        password=unquote(url.password or "") or None,
        topic=["#"],
    )


def _build_flows(room_ids: list[int]) -> list[dict[str, Any]]:
    templates = load_templates()
    return [
        templates[name].model_dump(by_alias=True) | {"id": name, "rooms": room_ids}
        for name in _TEMPLATE_NAMES
    ]


def _build_planned_mute(room: SimulatedRoom) -> dict[str, Any]:
    day = datetime.now(UTC).date() + timedelta(days=2)
    return {
        "rooms": [room.id],
        "from": f"{day}T08:00",
        "until": f"{day}T12:00",
        "comment": "Painting",
    }
