import json
import math
import random
from pathlib import Path

import msgspec
import pytest

from app.simulation.uplinks import ENVELOPE_FORMATS, build_uplink
from benchmarks.fuzz import TARGETS, run_fuzz_round
from domain.metrics import METRICS, Range
from domain.records.messages import MqttMessage
from domain.site.snapshot import Site
from domain.times import format_time, parse_time
from tables.state import State
from tests.topologies.ingest.harness import SENSOR_A, START_TIME
from topologies.ingest.parsing.uplink import parse_uplink
from topologies.outputs import StageOutputs

CASES = [
    json.loads(line)
    for line in (Path(__file__).parents[2] / "cases/uplinks.jsonl").read_bytes().splitlines()
]
CASE_METRICS = METRICS.keys() - {"pm25", "pm10", "leak", "occupancy", "battery_voltage"}
TOPIC, PAYLOAD = build_uplink(SENSOR_A, START_TIME, {"co2": 812, "temperature": 21.5}, name="air-1")


def parse_payload(payload, topic=TOPIC, site=None, received_at=START_TIME, **flags):
    outputs = StageOutputs()
    return parse_uplink(
        MqttMessage(topic, payload, received_at, **flags), site or Site(), outputs
    ), outputs


def parse_values(values, site=None):
    uplink, _ = parse_payload(build_uplink(SENSOR_A, START_TIME, values).payload, site=site)
    return uplink.values, {
        key: value for key, value in uplink.extras.items() if key not in ("rssi", "snr")
    }


def edit_payload(old, new):
    assert old in PAYLOAD
    return PAYLOAD.replace(old, new)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
@pytest.mark.parametrize("prefix", [b"", b"\xef\xbb\xbf"], ids=["typed", "field_by_field"])
def test_recorded_case_gives_expected_outcome(case, prefix):
    payload, expected = case["payload"], case["expect"]
    text = payload if isinstance(payload, str) else json.dumps(payload)
    uplink, outputs = parse_payload(prefix + text.encode(), case["topic"])

    assert len(outputs.ignored_reasons) == ("ignored" in expected)
    assert len(outputs.dead_letters) == ("rejected" in expected)
    if "readings" not in expected:
        assert uplink is None
        return
    assert uplink.dev_eui == expected["dev_eui"]
    assert (uplink.reported_at and format_time(uplink.reported_at)) == expected["time"]
    canonical = {
        key: value for key, value in (uplink.values | uplink.extras).items() if key in CASE_METRICS
    }
    assert canonical == expected["readings"]
    assert all(type(value) is float for value in canonical.values())


@pytest.mark.parametrize("envelope", ENVELOPE_FORMATS)
@pytest.mark.parametrize("name", ["air 1", 'a,b="c"', "two\nlines", "본관 204"])
def test_all_envelope_formats_parse_to_same_uplink(envelope, name):
    topic, payload = build_uplink(
        SENSOR_A, START_TIME + 0.25, {"co2": 812}, name=name, envelope=envelope
    )
    uplink, _ = parse_payload(payload, topic)
    assert (uplink.dev_eui, uplink.reported_at, uplink.device.name) == (
        SENSOR_A,
        START_TIME + 0.25,
        name,
    )
    assert (uplink.values, uplink.extras) == ({"co2": 812.0}, {"rssi": -78.0, "snr": 8.5})


@pytest.mark.parametrize(
    "invalid_value",
    [
        *b'NaN Infinity -Infinity 1e999 null true [1] {} "NaN" "inf" "1e999" "" "1_0"'.split(),
        rb'"\ud800"',
        b'"\xff"',
        '"٢١"'.encode(),
        pytest.param(b"9" * 400, id="400 digits"),
        pytest.param(b"9" * 5000, id="5000 digits"),
    ],
)
def test_unreadable_value_is_dropped_and_other_values_are_kept(invalid_value):
    uplink, outputs = parse_payload(edit_payload(b"21.5", invalid_value))
    assert uplink.values == {"co2": 812.0}
    assert (uplink.reported_at, uplink.device.name, uplink.extras["snr"]) == (
        START_TIME,
        "air-1",
        8.5,
    )
    assert outputs.discard_counts["value_unreadable"] == 1


@pytest.mark.parametrize("envelope", ENVELOPE_FORMATS)
@pytest.mark.parametrize("wrong_value", [7, "text", [None, 7], {"a": 7}, None, True])
def test_wrong_type_in_metadata_does_not_affect_values(envelope, wrong_value):
    topic, payload = build_uplink(
        SENSOR_A, START_TIME, {"co2": 812}, envelope=envelope, tags={"point": "door"}
    )
    body = json.loads(payload)
    id_keys = {"deviceInfo", "devEui", "devEUI", "end_device_ids", "dev_eui"}
    values = {"object", "objectJSON", "decoded_payload"}

    def corrupt_each_field(container):
        for key, value in list(
            container.items() if isinstance(container, dict) else enumerate(container)
        ):
            if key not in id_keys | values | {"uplink_message"}:
                container[key] = wrong_value
                yield json.dumps(body).encode()
                container[key] = value
            if isinstance(value, (dict, list)) and key not in values:
                yield from corrupt_each_field(value)

    uplinks = [parse_payload(corrupted, topic)[0] for corrupted in corrupt_each_field(body)]
    assert len(uplinks) > 20
    assert all(uplink.dev_eui == SENSOR_A and uplink.values == {"co2": 812.0} for uplink in uplinks)


def test_device_name_is_truncated_and_made_encodable():
    uplink, _ = parse_payload(edit_payload(b"air-1", rb"\ud800" + b"n" * 100_000))
    assert msgspec.json.decode(msgspec.json.encode(uplink.device))["name"] == "?" + "n" * 199


@pytest.mark.parametrize(
    ("raw_value", "expected"),
    [("open", 1), ("OPEN", 1), ("Close", 0), ("closed", 0), (True, 1), (0, 0), ("1", 1)]
    + [(raw_value, None) for raw_value in ("unknown", 2, None, [1])],
)
def test_door_state_is_parsed(raw_value, expected):
    assert parse_values({"magnet_status": raw_value})[0].get("door") == expected


def test_unlisted_keys_are_stored_under_their_own_names():
    values, extras = parse_values(
        {"activity": 37, "tilt": True, "volt": "3.02", "mode": "idle", "on": {"co2": 1}, "": 1}
        | {"k" * 51: 1, "infrared": 58, "illuminance": 300}
    )
    assert values == {"infrared": 58.0, "illumination": 300.0}
    assert extras == {"activity": 37.0, "tilt": 1.0, "volt": 3.02}


def test_unlisted_keys_are_limited_to_64_without_dropping_metrics():
    uplink, outputs = parse_payload(
        build_uplink(
            SENSOR_A, START_TIME, {f"k{index}": index for index in range(100)} | {"co2": 5}
        ).payload
    )
    assert len(uplink.extras) == 64 + 2
    assert uplink.values == {"co2": 5.0}
    assert outputs.discard_counts["key_dropped"] == 36


def test_radio_quality_comes_only_from_envelope():
    body = json.loads(build_uplink(SENSOR_A, START_TIME, {"rssi": -1, "snr": 1}).payload) | {
        "rxInfo": []
    }
    uplink, _ = parse_payload(json.dumps(body).encode())
    assert uplink.values == uplink.extras == {}


@pytest.mark.parametrize(
    "payload",
    [
        edit_payload(b'"snr":8.5,', b"").replace(b'"lora"', b'"fsk"'),
        edit_payload(b":8.5", b':"high"'),
    ],
    ids=["fsk", "unreadable"],
)
def test_snr_is_omitted_if_unavailable(payload):
    assert parse_payload(payload)[0].extras == {"rssi": -78.0}


def test_metric_name_takes_precedence_over_vendor_key():
    assert parse_values({"TempC_SHT": 1, "temperature": 2})[0] == {"temperature": 2.0}
    assert parse_values({"temperature": 2, "TempC_SHT": 1})[0] == {"temperature": 2.0}


def test_site_adds_aliases_and_custom_metrics():
    site = Site(aliases={"carbon": "co2", "PM": "pm25"}, ranges={"noise": Range(0, 140)})
    values, _ = parse_values({"carbon": 700, "PM": 9, "noise": 40}, site)
    assert values == {"co2": 700.0, "pm25": 9.0, "noise": 40.0}


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (PAYLOAD[:-9], "invalid_json"),
        (b"", "invalid_json"),
        (b"\x00\xff\x13", "invalid_json"),
        (b"[" * 200_000, "invalid_json"),
        (b'{"a":' + b"[" * 9000 + b'"' + rb"\"" * 100_000, "invalid_json"),
        (b"[" * 9000 + b"]" * 9000, "not_an_object"),
        (b"null", "not_an_object"),
        (b'{"deviceInfo": 7}', "unknown_envelope"),
        (edit_payload(SENSOR_A.encode(), SENSOR_A[:14].encode()), "bad_device_id"),
        (edit_payload(SENSOR_A.encode(), SENSOR_A.encode() + rb"\n"), "bad_device_id"),
        (b'{"devEUI": "AAECAw==", "objectJSON": ""}', "bad_device_id"),
        (PAYLOAD.ljust(256 * 1024 + 1), "too_large"),
        (edit_payload(b"21.5", b"[" * 50_000 + b'"]"' + b"]" * 50_000), "too_deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_message_becomes_dead_letter_with_its_payload(payload, reason):
    uplink, outputs = parse_payload(payload)
    assert uplink is None
    assert [
        (dead_letter.reason, dead_letter.message.payload) for dead_letter in outputs.dead_letters
    ] == [(reason, payload)]


def test_message_at_size_limit_is_accepted():
    assert parse_payload(PAYLOAD.ljust(256 * 1024))[0].dev_eui == SENSOR_A


def test_invalid_object_json_gives_uplink_with_radio_quality_only():
    topic, payload = build_uplink(SENSOR_A, START_TIME, {"co2": 812}, envelope="chirpstack_v3_json")
    uplink, _ = parse_payload(payload.replace(b"812}", b"8"), topic)
    assert (uplink.values, uplink.extras["rssi"]) == ({}, -78.0)


@pytest.mark.parametrize("payload", [b"on", b"", b"[]", b'{"co2": 1}', b'{"txInfo": {}}'])
def test_non_uplink_on_custom_topic_is_ignored(payload):
    _, outputs = parse_payload(payload, "home/lamp")
    assert (outputs.ignored_reasons, outputs.dead_letters) == (["not_an_uplink"], [])


def test_empty_retained_message_is_ignored():
    assert parse_payload(b"", retained=True)[1].ignored_reasons == ["retained_empty"]


def test_missing_arrival_time_defaults_to_reported_time():
    assert parse_payload(PAYLOAD, received_at=math.nan)[0].received_at == START_TIME


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2025-03-11T10:10:04.999999999+09:00", "2025-03-11T01:10:04.999999Z"),
        ("2025-03-11t01:10:04.5z", "2025-03-11T01:10:04.500000Z"),
        ("2025-03-11T01:10:04", None),
        ("yesterday", None),
        (1741655404, None),
    ],
)
def test_parse_time_requires_zone_and_truncates_to_microseconds(text, expected):
    timestamp = parse_time(text)
    assert (timestamp and format_time(timestamp)) == expected


def test_each_fuzzed_message_is_accepted_ignored_or_rejected():
    outputs = run_fuzz_round(TARGETS["uplinks"], State(), START_TIME, random.Random(1))
    accepted = [record for record in outputs.readings if hasattr(record, "values")]
    assert accepted and outputs.ignored_reasons and outputs.dead_letters
    assert len(accepted) + len(outputs.ignored_reasons) + len(outputs.dead_letters) == 300
