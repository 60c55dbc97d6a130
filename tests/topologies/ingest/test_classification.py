import json
import string
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.simulation.uplinks import build_uplink
from domain.records.messages import MqttMessage
from domain.settings.stages import StageSettings
from domain.site.snapshot import Site
from domain.site.spec import SiteSpec, compile_site
from tests.topologies.ingest.harness import SENSOR_A, START_TIME, IngestHarness
from topologies.ingest.classification.classifier import get_classifier
from topologies.ingest.classification.vocabulary import NAMES
from topologies.ingest.parsing.decoding import InvalidMessageError
from topologies.ingest.parsing.uplink import parse_uplink
from topologies.outputs import StageOutputs

EMPTY_SITE = Site()


def build_site(**document):
    return compile_site(SiteSpec.model_validate(document), StageSettings(), None)


def classify(payload, site=EMPTY_SITE, profile=None, **options):
    payload = {key: float(value) if type(value) is int else value for key, value in payload.items()}
    return get_classifier(site).classify_payload(payload, Counter(), profile, START_TIME, **options)


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (
            {"AirTemp": 21, "RH%": 40, "CO₂ (ppm)": 600},
            {"temperature": 21, "humidity": 40, "co2": 600},
        ),
        ({"tempF": 68, "pressure_kPa": 100.5}, {"temperature": 20, "pressure": 1005}),
        ({"temperature_K": 293.15, "Lux": "120"}, {"temperature": 20, "illumination": 120}),
        ({"temperature": 70.7, "temp_c": 21.5, "temp_f": 70.7}, {"temperature": 21.5}),
        (
            {"temperatureSensor": {"3": 4}, "barometer": {"5": 1001}},
            {"temperature": 4, "pressure": 1001},
        ),
        ({"ch1_temperature": 3, "humidityCh2": 50}, {"temperature": 3, "humidity": 50}),
        ({"pm1_0": 1, "pm2_5": 2, "pm10_0": 3, "pm4": 4}, {"pm25": 2, "pm10": 3}),
        ({"PM1.0": 1, "PM2.5": "2 µg/m³", "PM10_ugm3": 3}, {"pm25": 2, "pm10": 3}),
        ({"co2": "0.08 %", "voc": {"values": [90], "unit": "ppb"}}, {"co2": 800, "tvoc": 90}),
        ({"battery": {"voltage": 3.1, "level": 80}}, {"battery_voltage": 3.1, "battery": 80}),
        ({"battery": 3600}, {"battery_voltage": 3.6}),
        ({"battery": "3.6V", "battery_level": "80%"}, {"battery_voltage": 3.6, "battery": 80}),
        ({"Bat_mV": 3012, "Bat_status": 3}, {"battery_voltage": 3.012}),
        ({"vdd": 3612, "motion": 4}, {"battery_voltage": 3.612}),
        ({"humidity": 104.9}, {"humidity": 100}),
        ({"WATER_LEAK_STATUS": 1, "pir": "Idle"}, {"leak": 1, "occupancy": 0}),
        ({"leakage_status": "No Leak", "doorState": "OPENED"}, {"leak": 0, "door": 1}),
        ({"state": "open", "battery_voltage": 3.0}, {"door": 1, "battery_voltage": 3}),
        (
            {"data": [{"n": "temp", "v": 20, "u": "Cel"}, {"n": "door", "vb": True}]},
            {"temperature": 20, "door": 1},
        ),
        ({"sensors": [{"temperature": 20}, {"humidity": 50}]}, {"temperature": 20, "humidity": 50}),
        ({"type": "co2", "value": 640}, {"co2": 640}),
        ({"sensor_1": {"type": "Temperature", "value": 50, "unit": "°F"}}, {"temperature": 10}),
        ({"temperature": {"value": 20, "min": 1, "max": 30}}, {"temperature": 20}),
        ({"temperature": 20, "temperature_2": 5}, {"temperature": 20}),
    ],
)
def test_payload_gives_metrics(payload, expected):
    assert classify(payload).values == expected


@pytest.mark.parametrize(
    "payload",
    [
        {"temperature_1": 20, "temperature_2": 5},
        {"temperature_1": 20, "temperature_2": None},
        {"temp": 20, "ambient_temperature": 5},
        {"data": [{"type": "temperature", "value": 1}, {"type": "temperature", "value": 2}]},
        {"data": [{"name": "soil", "type": "temperature", "value": 1}]},
        {"data": {"type": "thresholds", "temperature": 30}},
        {"thresholds": [{"type": "temperature", "value": 30}]},
        {"temperature": {"value": 20, "unit": "%"}},
        {"temperature": {"values": [20, 21], "unit": "C"}},
        {"temperature": {"min": 1, "max": 30}},
        {"temperature_status": 0, "co2_sensor_status": 1, "battery_status": 2},
        {"sensor_enable": {"temperature": 1}, "device": {"temperature": 40}},
        {"light_level": 3, "light": "on", "infrared_and_visible": 4, "press": 1, "batch1": 7},
        {"state": "on"},
        {"voc_index": 100, "pm10": 1, "pm100": 9},
        {"data": [{"time": 0, "co2": 500}, {"time": 10, "co2": 900}]},
        {"state": "open", "valve_position": 30},
        {"contact": True, "magnet": 1},
        {"motion": True, "latitude": 48.1},
        {"battery": 255, "humidity_x10": 450, "temperature_1440": 3},
        {"illuminance_lux": None, "illuminance": 20001},
        {"history": [{"temperature": 20}]},
    ],
)
def test_ambiguous_payload_gives_no_metric_and_lists_its_keys(payload):
    result = classify(payload)
    assert result.values == {}
    assert len(result.unmapped.keys() | result.extras.keys()) >= len(payload)


FOREIGN_WORDS = [
    "soil",
    "cpu",
    "mcu",
    "target",
    "setpoint",
    "set",
    "threshold",
    "limit",
    "max",
    "min",
    "avg",
    "high",
    "low",
    "alarm",
    "offset",
    "enable",
    "external",
    "outdoor",
    "water",
    "device",
    "config",
    "calibration",
    "delta",
    "interval",
    "count",
    "raw",
    "error",
    "dew",
    "color",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    name=st.sampled_from(sorted(NAMES.keys() - {"leak", "leakage"})),
    word=st.sampled_from(FOREIGN_WORDS)
    | st.text(string.ascii_lowercase, max_size=5).map("xq{}".format),
    template=st.sampled_from(
        ["{0}_{1}", "{1}_{0}", "{0}.{1}", "{1}.{0}", "air_{0}_{1}_2", "{1}{0}"]
    ),
    change_case=st.sampled_from([str, str.upper, str.title]),
    value=st.sampled_from([1.0, 21.5, 1000.0, True, "open", {"value": 50}]),
)
def test_key_with_foreign_qualifier_never_gives_built_in_metric(
    name, word, template, change_case, value
):
    key = change_case(template.format(name, word))
    nested = value
    for level in reversed(key.split(".")):
        nested = {level: nested}
    for payload in ({key: value}, nested, {"data": [{"name": key, "value": value}]}):
        assert classify(payload).values == {}


def test_normalized_payload_overrides_built_in_names():
    normalized = [{"soil": {"temperature": 9.0}, "battery": 3, "action": {"contactState": "open"}}]
    result = classify({"temperature": 9, "battery": 3}, normalized_payload=normalized)
    assert result.values == {"battery_voltage": 3, "door": 1}


def test_profile_scales_then_converts_then_offsets():
    metrics = {
        "temperature": {"path": "probes[1].t", "scale": 0.1, "unit": "°F", "offset": -0.5},
        "door": {"path": "input", "values": {0: 1, 1: 0}},
        "humidity": None,
    }
    site = build_site(profiles={"p": {"metrics": metrics}})
    payload = {"probes": [{"t": 1}, {"t": 680}], "input": 0, "temperature": 5, "humidity": 50}
    assert classify(payload, site, "p").values == {"temperature": 19.5, "door": 1}


@pytest.mark.parametrize(
    ("levels", "metrics"),
    [
        ([3.1, 3.0, 2.9], ["battery_voltage"] * 3),
        ([60, 4.5, 3.0], ["battery"] * 3),
        ([3, 4.5, 100], ["battery", "battery_voltage", "battery"]),
    ],
)
def test_battery_unit_follows_earlier_values_across_restarts(levels, metrics):
    harness = IngestHarness()
    for index, level in enumerate(levels):
        harness.send_uplink(SENSOR_A, index * 600, {"battery": level})
        harness.restart()
    assert [metric for readings in harness.readings for metric in readings.values] == metrics


def test_history_samples_are_emitted_once_and_only_with_plausible_times():
    history = [{"timestamp": time, "co2": 900} for time in (START_TIME - 600, START_TIME - 4e6)]
    harness = IngestHarness()
    for seconds in (0, 600):
        harness.send_uplink(SENSOR_A, seconds, {"co2": 500, "history": history})
    assert [(r.measured_at - START_TIME, r.values["co2"]) for r in harness.readings] == [
        (0, 500),
        (-600, 900),
        (600, 500),
    ]


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (json.loads('{"a":' * 17 + "1" + "}" * 17), "too_deep"),
        ({f"k{index}": 1 for index in range(1001)}, "too_many_keys"),
        ({"data": [{"a": 1}] * 1001}, "too_many_keys"),
        (
            {"history": [{"ts": START_TIME - index, "co2": 500} for index in range(501)]},
            "too_many_samples",
        ),
    ],
)
def test_payload_past_a_limit_is_rejected(payload, reason):
    with pytest.raises(InvalidMessageError, match=reason):
        classify(payload)


def test_uplinks_without_frame_differ_by_nested_values():
    harness = IngestHarness()
    for word in ("dry", "wet", "wet"):
        topic, payload = build_uplink(
            SENSOR_A, START_TIME, {"data": {"leak": word}}, envelope="chirpstack_v3"
        )
        body = json.loads(payload) | {"data": None}
        harness.process_record(MqttMessage(topic, json.dumps(body).encode(), START_TIME))
    assert [readings.values for readings in harness.readings] == [{"leak": 0}, {"leak": 1}]


def test_fingerprint_equals_the_one_that_the_first_release_stored():
    values = {"Temp": 20, "TempC_SHT": "4.5", "BatV": 3.1, "pir": True, "state": "open", "pm2_5": 3}
    values |= {"battery": 3.6, "pressure": 100310, "rssi": 1, "data": {"co2": 5}}
    publication = build_uplink(SENSOR_A, START_TIME, values, envelope="things_stack")
    uplink = parse_uplink(MqttMessage(*publication, START_TIME), EMPTY_SITE, StageOutputs())
    assert uplink.fingerprint.hex() == "484e1242be87e488"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.sampled_from(["messages", "history", "soil", "temperature"]),
    st.lists(
        st.fixed_dictionaries(
            {
                "type": st.sampled_from(["co2", "Temp", "soil_temp", "door", "float", "", 7]),
                "value": st.sampled_from([0, 21.5, "open", True, None, [3], {"a": 1}, 2**70]),
            },
            optional={"unit": st.sampled_from(["°F", "ppm", None])},
        ),
        max_size=4,
    ),
)
def test_fast_path_for_named_entries_equals_general_path(list_key, entries):
    # A nested list has the same entries, but never takes the fast path.
    result, expected = classify({list_key: entries}), classify({list_key: [entries]})
    assert (result.values, result.extras) == (expected.values, expected.extras)
    assert result.unmapped.keys() == expected.unmapped.keys()


@pytest.mark.parametrize(
    ("measurement", "expected"),
    [
        (
            {"air": {"temperature": 21.5, "relativeHumidity": 40, "pressure": 1001}},
            {"temperature": 21.5, "humidity": 40, "pressure": 1001},
        ),
        ({"air": {"co2": 600, "lightIntensity": 90}}, {"co2": 600, "illumination": 90}),
        ({"soil": {"temperature": 9, "moisture": 30, "n": 4}, "wind": {"speed": 3}}, {}),
        ({"water": {"leak": True, "temperature": {"current": 8, "max": 9}}}, {"leak": 1}),
        (
            {"action": {"motion": {"detected": True, "count": 4}, "contactState": "open"}},
            {"occupancy": 1, "door": 1},
        ),
        ({"battery": 3.6, "metering": {"water": {"total": 5}}}, {"battery_voltage": 3.6}),
    ],
)
def test_fields_of_normalized_payload_schema(measurement, expected):
    assert classify({}, normalized_payload=[measurement]).values == expected
