"""A site document that uses every section, and helpers to apply and export documents."""

from bridges.control_store.apply import apply_site
from bridges.control_store.entries import export_site
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec
from tests.app.api.harness import DEV_EUI, build_flow_body, build_schedule_body

NUMERIC_EUI = "0000000000000012"


def build_full_site():
    return {
        "timezone": "Asia/Seoul",
        "brokers": [
            {"brokerUrl": "tcp://one.invalid", "username": "me", "password": "${TEST_PASSWORD}"},
            {"buildingId": 2, "brokerUrl": "ssl://two.invalid", "topic": "a/#", "enabled": False},
        ],
        "rooms": [
            {"id": 12, "name": "실험실: #1", "buildingId": 1, "sensors": [DEV_EUI, NUMERIC_EUI]},
            {"id": 13, "name": "null"},
        ],
        "ranges": {"co2": {"min": 0, "max": 1e22}, "pm25": {}},
        "sensors": {NUMERIC_EUI: {"intervalSec": 600, "ranges": {"tvoc": {"max": 1e-05}}}},
        "aliases": {"carbon_dioxide": "co2", "no": "radon", "<<": "co2"},
        "factories": ["factory-a"],
        "flows": [
            build_flow_body(
                id="stale-air", rooms=[12, 13], schedules=[build_schedule_body(end="24:00:00")]
            ),
            build_flow_body({"measurementType": "RADON"}, id="dust", rooms=[13], isActive=False),
        ],
        "templates": [build_flow_body(id="mine", description="Two\nlines")],
    }


def apply_document(store, site, settings=None, **options):
    return apply_site(store, SiteSpec.model_validate(site), settings or StageSettings(), **options)


def export_document(store):
    with store.begin_read() as db:
        return export_site(db)
