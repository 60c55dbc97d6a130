import math

import pytest

from domain.errors import InputError
from domain.metrics import Range
from domain.settings.stages import StageSettings
from domain.site.snapshot import BrokerConfig, RoomConfig
from domain.site.spec import SiteSpec, compile_site
from tests.app.replay.support import AIR_EUI, build_flow


def build_site(environ=None, flow_cache=None, **sections):
    return compile_site(SiteSpec.model_validate(sections), StageSettings(), environ, flow_cache)


def test_compiled_site_matches_spec():
    site = build_site(
        timezone="Asia/Seoul",
        rooms=[{"id": 12, "buildingId": 2, "sensors": [AIR_EUI.upper()]}],
        ranges={"CO2": {"min": 250}},
        sensors={AIR_EUI: {"ranges": {"tvoc": {"max": 5}}, "intervalSec": 600}},
        aliases={"dB": "Noise"},
        factories=["a", "a"],
        flows=[
            build_flow(measurementType="noise", rooms=[12, 13, 12]),
            build_flow() | {"isActive": False},
        ],
    )
    assert str(site.timezone) == "Asia/Seoul"
    assert (site.rooms, site.room_id_by_sensor) == (
        {12: RoomConfig(12, "Room 12", 2)},
        {AIR_EUI: 12},
    )
    assert site.ranges == {"co2": Range(250, math.inf)}
    assert site.sensor_ranges == {AIR_EUI: {"tvoc": Range(-math.inf, 5)}}
    assert (site.sensor_intervals, site.factories) == ({AIR_EUI: 600}, ("a",))
    assert site.flows[12] == site.flows[13]
    assert [flow.metrics for flow in site.flows[12]] == [{"Noise"}]


def test_variables_are_resolved_once_and_only_for_enabled_brokers():
    brokers = [
        {"brokerUrl": "ssl://${HOST}:8883", "username": "u", "password": "${A}-$B", "topic": "#"},
        {"buildingId": 2, "brokerUrl": "tcp://b", "password": "${UNSET}", "enabled": False},
    ]
    site = build_site({"HOST": "mqtt", "A": "${HOST}"}, brokers=brokers)
    assert site.brokers == {
        1: BrokerConfig(1, "main", "ssl://mqtt:8883", ("#",), "u", "${HOST}-$B")
    }
    assert build_site(None, brokers=brokers).brokers == {}
    with pytest.raises(InputError, match="building 1 needs the environment variable HOST, A"):
        build_site({}, brokers=brokers)
    with pytest.raises(InputError, match="must hold no credentials"):
        build_site({"HOST": "u:p@mqtt", "A": ""}, brokers=brokers)


def test_flow_without_id_gets_unique_id_from_name():
    flows = [
        build_flow("Stale  air!"),
        build_flow("환기"),
        build_flow("환기"),
        build_flow("x") | {"id": "환기-2"},
    ]
    ids = [flow.id for flow in SiteSpec.model_validate({"flows": flows}).flows]
    assert ids == ["stale-air", "환기", "환기-3", "환기-2"]


def test_only_changed_flows_are_recompiled():
    flow_cache = {}
    before = build_site(
        flow_cache=flow_cache, flows=[build_flow("a"), build_flow("b"), build_flow("c")]
    ).flows[12]
    after = build_site(
        flow_cache=flow_cache, flows=[build_flow("a"), build_flow("b", threshold=900)]
    ).flows[12]
    assert after[0] is before[0]
    assert after[1].conditions[0].limit == 900
    assert flow_cache.keys() == {"a", "b"}
