"""Validation and normalization of factory messages."""

import json
import math

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.simulation.factory import (
    build_factory_message,
    build_factory_state,
    build_image_snapshot,
    build_infra_state,
)
from domain.factory_keys import get_factory_id
from domain.records.factories import FactoryEvent
from domain.site.snapshot import Site
from tests.topologies.factory.support import FACTORY_ID, START_TIME, FactoryHarness, get_payload
from topologies.factory.envelope import parse_source_timestamp

SAFE_RISK = (100, "safe", [])
NO_READINGS_RISK = (84, "warning", ["factory_state_stale"])


@pytest.fixture
def harness():
    harness = FactoryHarness()
    harness.send_both_states(0)
    return harness


@pytest.mark.parametrize(
    ("topic", "factory"),
    [("aegis/f/infra_state", "f"), ("aegis/", ""), ("application/1/up", None), ("aegis2/f", None)],
)
def test_factory_id_is_extracted_from_topic(topic, factory):
    assert get_factory_id(topic, Site()) == factory


def test_unparsable_source_timestamp_is_none():
    assert parse_source_timestamp(build_factory_state(FACTORY_ID, START_TIME)[1]) == START_TIME
    assert [parse_source_timestamp(text) for text in (b"{", b"[]", b'{"source_timestamp":1}')] == [
        None
    ] * 3


def test_missing_reading_is_null_without_penalty(harness):
    harness.send_factory_state(3, pressure=None, temperature="n/a", humidity="45.123456")
    state = harness.latest["factory_state"]
    assert (state["pressure_hpa"], state["temperature_celsius"]) == (None, None)
    assert state["humidity_percent"] == 45.1235
    assert harness.risk_summary == SAFE_RISK


def test_empty_readings_are_not_safe(harness):
    harness.send_custom_message("factory_state", 3, {})
    assert harness.risk_summary == NO_READINGS_RISK


def test_empty_infra_state_refreshes_nothing(harness):
    harness.send_custom_message("infra_state", 100, {})
    assert harness.rejection_reasons == ["empty_infra"]
    assert harness.latest["last_infra_state_at"] == "2026-06-01T10:00:00Z"


@pytest.mark.parametrize(
    ("envelope", "reason"),
    [
        pytest.param({"source_timestamp": "2026-06-02T10:00:00Z"}, "future_time", id="next-day"),
        pytest.param({"source_timestamp": "2026-06-01T10:05:04Z"}, "future_time", id="301s-ahead"),
        pytest.param({"source_timestamp": "yesterday"}, "invalid_time", id="not-a-timestamp"),
        pytest.param(
            {"source_timestamp": "2026-06-01T10:00:00"}, "invalid_time", id="no-time-zone"
        ),
        pytest.param(
            {"source_timestamp": "0001-01-01T00:00:00+09:00"}, "invalid_time", id="year-1"
        ),
        pytest.param({"factory_id": "../raw"}, "factory_mismatch", id="path-as-factory-id"),
        pytest.param({"factory_id": None}, "factory_mismatch", id="null-factory-id"),
        pytest.param({"factory_id": "factory-b"}, "factory_mismatch", id="another-factory"),
        pytest.param(
            {"message_id": "../" * 7 + "raw/x"}, "invalid_message_id", id="message-id-path"
        ),
        pytest.param({"message_id": ""}, "invalid_message_id", id="message-id-empty"),
        pytest.param({"message_id": "a\nb"}, "invalid_message_id", id="message-id-control"),
        pytest.param({"message_id": "공" * 70}, "invalid_message_id", id="message-id-long"),
        pytest.param({"source_type": []}, "unknown_source_type", id="source-type"),
        pytest.param({"payload": []}, "invalid_payload", id="payload"),
        pytest.param({"payload": {"nodes": "w1"}}, "invalid_payload", id="nodes"),
        pytest.param({"payload": {"nodes": [{}] * 2001}}, "too_large", id="entries"),
        pytest.param({"payload": {"nodes": [{}] * 2000}}, "too_large", id="normalized-size"),
        pytest.param({"schema_version": "9.9"}, "unsupported_version", id="schema-version"),
    ],
)
def test_rejected_message_is_archived_and_changes_nothing(harness, envelope, reason):
    harness.save_checkpoint()
    harness.send_custom_message("infra_state", 3, **envelope)
    assert harness.rejection_reasons == [reason]
    assert not harness.table.changed_keys
    event = harness.outputs.factory_events[-1]
    assert event.latest is None
    assert event.raw_object.body == harness.outputs.dead_letters[0].message.payload
    assert event.raw_object.key.startswith(
        "raw/factory-a/infra_state/yyyy=2026/mm=06/dd=01/rejected-"
    )


@pytest.mark.parametrize("topic", ["aegis/../x", "aegis/f/../../x", "aegis/f", "aegis//x"])
def test_invalid_topic_segments_are_excluded_from_object_key(harness, topic):
    harness.send_message((topic, b"{}"), 3)
    assert harness.rejection_reasons == ["invalid_topic"]
    levels = harness.outputs.factory_events[-1].raw_object.key.split("/")
    assert len(levels) == 7
    assert not {"", ".", ".."} & set(levels)


@pytest.mark.parametrize("body", [b"", b"\xff", b"[]", b"[" * 100_000, b'{"a":"\\ud800"}'])
def test_payload_other_than_json_object_is_rejected(harness, body):
    harness.send_message(("aegis/f/factory_state", body), 3)
    assert harness.rejection_reasons == ["invalid_json"]


def test_oversized_message_is_rejected_and_not_archived(harness):
    harness.send_custom_message("factory_state", 3, padding="x" * 256 * 1024)
    assert harness.rejection_reasons == ["too_large"]
    assert len(harness.outputs.factory_events) == 2


def test_timestamp_offset_is_converted_to_utc(harness):
    harness.send_custom_message("factory_state", 3, source_timestamp="2026-06-01T19:00:03+09:00")
    assert harness.latest["last_factory_state_at"] == "2026-06-01T10:00:03Z"


def test_invalid_field_types_do_not_affect_fire_score(harness):
    ai = {"fire_score": "1.0", "sample_count": None}
    harness.send_custom_message("factory_state", 3, {"sensor": None, "ai_result": ai})
    assert harness.risk_summary == (49, "danger", ["ai_score_critical", "factory_state_stale"])


@pytest.mark.parametrize("temperature", ["NaN", math.nan, math.inf, True, [1]])
def test_non_numeric_reading_is_null(harness, temperature):
    topic, body = build_factory_state(FACTORY_ID, START_TIME + 3, fire=1.0)
    message = json.loads(body)
    message["payload"]["sensor"]["temperature_celsius_avg"] = temperature
    harness.send_message((topic, json.dumps(message).encode("utf-8-sig")), 3)
    assert harness.latest["factory_state"]["temperature_celsius"] is None
    assert harness.risk_summary == (49, "danger", ["ai_score_critical"])


def test_null_sound_is_not_abnormal(harness):
    harness.send_factory_state(3, fire=0.6, sound=None)
    assert harness.risk_summary == (91, "safe", [])


def test_string_false_is_parsed_as_not_ready(harness):
    harness.send_custom_message("infra_state", 3, {"nodes": [{"node_id": "w1", "ready": "false"}]})
    assert harness.risk_summary == (0, "danger", ["nodes_all_not_ready"])


def test_impossible_readings_are_null(harness):
    harness.send_factory_state(3, temperature=-300, humidity=-20, pressure=0, fire=-3)
    assert harness.latest["factory_state"]["fire_score"] is None
    assert harness.risk_summary == NO_READINGS_RISK


def test_excessive_readings_get_maximum_penalty(harness):
    harness.send_factory_state(3, temperature=1e308, humidity=150, pressure=10**400, fire=7)
    assert harness.latest["risk"]["base_score"] == 65
    assert harness.risk_summary[:2] == (49, "danger")


@pytest.mark.parametrize(
    ("summary", "ready", "counts"),
    [
        ({"total": 1, "ready": 1}, [False], (0, 1)),
        ({"total": 3, "ready": 1}, [True, True, True], (1, 3)),
        ({"total": 2, "ready": 2, "not_ready": 1}, [], (1, 2)),
        ({"total": 1, "ready": 1}, [True, False], (1, 2)),
        ({"total": 0, "ready": 0}, [False], (0, 1)),
        ({"total": 3, "ready": 9}, [True], (3, 3)),
    ],
)
def test_lower_ready_ratio_of_summary_and_list_is_used(harness, summary, ready, counts):
    nodes = [{"ready": flag} for flag in ready]
    harness.send_custom_message("infra_state", 3, {"node_summary": summary, "nodes": nodes})
    infra = harness.latest["infra_state"]
    assert (infra["nodes_ready"], infra["nodes_total"]) == counts


def test_running_status_applies_only_without_ready_flag(harness):
    workloads = [{"status": "Running", "ready": False}, {"status": "Running"}]
    harness.send_custom_message("infra_state", 3, {"workloads": workloads})
    assert harness.latest["infra_state"]["pods_ready"] == 1
    assert harness.risk_summary == (84, "warning", ["pods_partially_unready"])


def test_telemetry_is_never_command(harness):
    fire = get_payload(build_factory_state(FACTORY_ID, START_TIME, fire=1.0))
    harness.send_custom_message(
        "factory_state", 3, fire, action="refresh_pipeline_status", factories=[FACTORY_ID]
    )
    assert harness.risk_summary[1] == "danger"


def test_field_may_be_cause_twice(harness):
    harness.send_factory_state(3, temperature=39, humidity=90, fire=0.8)
    fields = [cause["field"] for cause in harness.latest["risk"]["top_causes"]]
    assert fields == ["ai_event_rate", "ai_event_rate", "temperature", "temperature", "humidity"]


def test_infra_state_gets_its_defaults(harness):
    devices = {"camera": {"status": "unavailable"}}
    harness.send_custom_message(
        "infra_state", 3, {"nodes": [{"name": "n", "status": "Ready"}], "devices": devices}
    )
    infra = harness.latest["infra_state"]
    assert infra["agent_status"] == "unknown"
    assert infra["workload_summary"] == {"total": 0, "running": 0, "not_running": 0}
    assert infra["devices"]["camera"] == {
        "available": None,
        "last_seen_at": None,
        "status": "unavailable",
    }
    assert infra["nodes"] == [
        {
            "node_id": "n",
            "role": "",
            "ready": True,
            "status": "Ready",
            "cpu_usage_percent": None,
            "memory_usage_percent": None,
            "disk_usage_percent": None,
            "network_reachability": "unknown",
        }
    ]


def test_image_snapshot_is_recorded_without_rescoring(harness):
    before = harness.latest
    harness.send_message(build_image_snapshot(FACTORY_ID, START_TIME + 5), 6.25)
    assert harness.latest["risk"] == before["risk"]
    assert harness.latest["last_image_snapshot_at"] == "2026-06-01T10:00:05Z"
    assert harness.latest["latest_image_snapshot"]["processed_at"] == "2026-06-01T10:00:06.250Z"


def iterate_json_entries(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from iterate_json_entries(value[key])


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.sampled_from([build_factory_state, build_infra_state, build_image_snapshot]),
    st.lists(st.tuples(st.integers(0, 999), ANY_JSON), min_size=1, max_size=4),
)
def test_arbitrary_field_values_produce_one_serializable_event(build_message, changes):
    topic, body = build_message(FACTORY_ID, START_TIME)
    message = json.loads(body)
    for entry_index, value in changes:
        entries = list(iterate_json_entries(message))
        parent, key = entries[entry_index % len(entries)]
        parent[key] = value
    harness = FactoryHarness()
    harness.send_message((topic, json.dumps(message).encode()), 0)
    (event,) = harness.outputs.factory_events
    assert msgspec.json.decode(msgspec.json.encode(event), type=FactoryEvent) == event
    assert bool(event.latest) != bool(harness.rejection_reasons)
    harness.save_checkpoint()
    harness.restore_checkpoint()
    harness.advance_to(300)
    assert harness.rejection_reasons or harness.risk_summary[0] <= 49


def test_largest_messages_fit_kafka_and_checkpoint(harness):
    for second in (1, 2, 3):
        nodes = [
            {
                "node_id": f"{second}-{node_index}" + "\x01" * 60,
                "role": "r" * 255,
                "network_reachability": "x" * 100,
                **dict.fromkeys(["cpu_usage_percent", "disk_usage_percent"], 12.3456),
            }
            for node_index in range(210)
        ]
        topic_and_payload = build_factory_message(
            FACTORY_ID, "infra_state", START_TIME + second, {"nodes": nodes}, pad=""
        )
        padding = b'"pad":"' + b"x" * (256 * 1024 - len(topic_and_payload[1]))
        harness.send_message(
            (topic_and_payload[0], topic_and_payload[1].replace(b'"pad":"', padding)), second
        )
    harness.save_checkpoint()
    assert not harness.rejection_reasons
    assert (
        max(len(msgspec.json.encode(event)) for event in harness.outputs.factory_events) < 900_000
    )
    assert max(map(len, harness.changelog.values())) < 400_000
