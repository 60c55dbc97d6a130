"""Missing, stale, late, duplicate and future-dated messages never make a factory look safe."""

import pytest
from pydantic import ValidationError

from app.simulation.factory import build_factory_state, build_image_snapshot
from domain.records.messages import ClockTick, RefreshRequest
from domain.settings.factory import FactorySettings
from domain.topics import get_partition
from tables.state import Shard
from tests.topologies.factory.support import (
    FACTORY_ID,
    START_TIME,
    FactoryHarness,
    build_site,
    get_payload,
)

FIRE_RISK = (49, "danger", ["ai_score_critical"])


def test_ticks_reduce_score_of_silent_factory_to_zero(harness):
    harness.send_both_states(0)
    harness.advance_to(360)
    steps = [
        (item["pipeline_status"]["status"], item["risk"]["score"]) for item in harness.history[2:]
    ]
    assert steps == [("normal", 100), ("warning", 84), *[("critical", 49)] * 3, ("critical", 0)]
    assert harness.latest["risk"]["gates"][0]["score_cap"] == 0


def test_stale_readings_are_not_safe_despite_fresh_infra_state(harness):
    harness.send_factory_state(0)
    harness.send_infra_state(59)
    assert harness.risk_summary == (100, "safe", [])
    harness.send_infra_state(61)
    assert harness.risk_summary == (84, "warning", ["factory_state_stale"])


def test_older_reading_replaces_nothing(harness):
    harness.send_infra_state(0)
    harness.send_factory_state(10, fire=1.0)
    harness.send_factory_state(5, received_second=11)
    assert harness.risk_summary == FIRE_RISK
    assert harness.outputs.factory_events[-1].processed.late_risk.score == 100


def test_older_infra_state_is_no_outage(harness):
    harness.send_both_states(0)
    harness.send_infra_state(-401, received_second=1)
    assert harness.risk_summary == (100, "safe", [])


@pytest.mark.parametrize("fire_scores", [(1.0, 0.0), (0.0, 1.0)])
def test_worse_of_two_readings_with_same_timestamp_is_kept(harness, fire_scores):
    harness.send_infra_state(0)
    for fire in fire_scores:
        harness.send_factory_state(5, fire=fire)
    assert harness.risk_summary == FIRE_RISK


def test_duplicate_with_different_published_at_is_ignored(harness):
    harness.send_custom_message("factory_state", 0)
    harness.save_checkpoint()
    harness.send_custom_message("factory_state", 0, published_at="2026-06-01T10:00:01Z")
    assert harness.outputs.ignored_reasons == ["repeat"]
    assert len(harness.outputs.factory_events) == 1
    assert not harness.table.changed_keys


def test_redelivered_in_flight_messages_are_ignored(harness):
    messages = [
        build_factory_state(FACTORY_ID, START_TIME - 9000 + 3 * index) for index in range(3000)
    ]
    for topic_and_payload in messages + messages[-1900:]:
        harness.send_message(topic_and_payload, 1)
    assert len(harness.outputs.ignored_reasons) == 1900
    assert len(harness.history) == 3000
    assert sum(key.startswith("seen/") for key in harness.table) == 32


def test_duplicate_readings_do_not_reset_staleness(harness):
    for second in range(0, 400, 20):
        harness.send_infra_state(second)
        harness.send_factory_state(0, received_second=second)
    assert harness.risk_summary == (84, "warning", ["factory_state_stale"])


def test_two_images_of_one_second_are_both_kept(harness):
    for index in (1, 2, 1, 2):
        harness.send_message(build_image_snapshot(FACTORY_ID, START_TIME, sequence_number=index), 1)
    assert len({event.raw_object.key for event in harness.outputs.factory_events}) == 2
    assert len({event.processed.object_name for event in harness.outputs.factory_events}) == 2
    assert harness.outputs.ignored_reasons == ["repeat", "repeat"]


def test_reused_id_overwrites_no_object(harness):
    for second in (0, 3):
        harness.send_custom_message("factory_state", second, message_id="always")
    assert len({event.raw_object.key for event in harness.outputs.factory_events}) == 2


def test_future_timestamp_does_not_extend_freshness(harness):
    harness.send_factory_state(0)
    harness.send_infra_state(290, received_second=0)
    assert harness.latest["pipeline_status"]["latest_infra_state_age_seconds"] == 0
    harness.advance_to(180)
    assert harness.risk_summary[:2] == (49, "danger")


def test_future_dated_normal_reading_does_not_mask_fire(harness):
    harness.send_infra_state(0)
    harness.send_factory_state(280, received_second=0)
    harness.send_factory_state(3, fire=1.0)
    assert harness.risk_summary == FIRE_RISK
    harness.send_factory_state(6)
    assert harness.risk_summary[1] == "safe"


def test_older_reading_does_not_mask_fire_under_clock_skew(harness):
    harness.send_infra_state(0)
    harness.send_factory_state(130, received_second=10, fire=1.0)
    harness.send_factory_state(125, received_second=11)
    assert harness.risk_summary == FIRE_RISK


def test_future_dated_fault_causes_no_false_outage(harness):
    harness.send_infra_state(280, received_second=0, node_count=2, down_node_count=1)
    harness.send_both_states(10, 270)
    assert harness.risk_summary == (84, "warning", ["nodes_partially_not_ready"])
    harness.send_both_states(290)
    assert harness.risk_summary[1] == "safe"


def test_infra_alone_is_scored(harness):
    harness.send_infra_state(0, node_count=2, down_node_count=2)
    assert harness.risk_summary == (0, "danger", ["nodes_all_not_ready", "factory_state_stale"])


def test_factory_that_never_sends_infra_is_outage(harness):
    harness.send_factory_state(0)
    harness.send_factory_state(299)
    assert harness.risk_summary == (49, "danger", ["pipeline_status_critical"])
    harness.send_factory_state(301)
    assert harness.risk_summary == (0, "danger", ["pipeline_status_outage"])


def test_events_in_same_millisecond_get_distinct_keys(harness):
    harness.send_factory_state(0, received_second=60)
    harness.send_infra_state(0, received_second=60)
    harness.process_record(RefreshRequest(START_TIME + 59))
    assert [item["updated_at"][17:] for item in harness.history] == [
        "00.000Z",
        "00.001Z",
        "00.002Z",
    ]


def test_delayed_tick_does_not_rewind_event_time(harness):
    harness.send_both_states(0)
    harness.skip_ticks_until(70)
    harness.send_factory_state(70)
    harness.process_record(ClockTick(START_TIME + 60))
    assert harness.risk_summary[1] == "warning"


def test_duplicate_tick_is_ignored(harness):
    harness.send_both_states(0)
    harness.advance_to(60)
    harness.process_record(ClockTick(START_TIME + 60))
    assert len(harness.history) == 3


def test_factory_uses_broker_ticks_until_broker_is_removed():
    harness = FactoryHarness(build_site(brokers=[1, 2]), source=1)
    harness.send_both_states(0)
    harness.process_record(ClockTick(START_TIME + 60, 2))
    harness.process_record(ClockTick(START_TIME + 60))
    assert len(harness.history) == 2
    harness.process_record(ClockTick(START_TIME + 60, 1))
    harness.site = build_site(brokers=[2])
    harness.process_record(ClockTick(START_TIME + 120))
    assert len(harness.history) == 4


def test_listed_factory_without_messages_is_scored_by_owning_shard():
    harnesses = [
        FactoryHarness(build_site((FACTORY_ID,)), shard=Shard(index, 2)) for index in (0, 1)
    ]
    for harness in harnesses:
        harness.advance_to(420)
    owner = harnesses.pop(get_partition(FACTORY_ID, 2))
    assert owner.risk_summary == (0, "danger", ["pipeline_status_outage", "factory_state_stale"])
    assert owner.alerts == [(120, "danger")]
    assert not harnesses[0].history


def test_refresh_rescores_named_factories_or_all():
    harness = FactoryHarness(build_site(("listed",)))
    harness.send_both_states(0)
    harness.process_record(RefreshRequest(START_TIME + 30, (FACTORY_ID, "unknown")))
    harness.process_record(RefreshRequest(START_TIME + 31))
    assert [item["factory_id"] for item in harness.history[2:]] == [
        FACTORY_ID,
        FACTORY_ID,
        "listed",
    ]
    assert harness.history[2]["pipeline_status"]["latest_infra_state_age_seconds"] == 30


def test_unlisted_factory_limit_does_not_reject_listed_factory():
    harness = FactoryHarness(build_site(("listed",), max_unlisted=2))
    for factory_id in ("a", "b", "c", "listed", "d"):
        harness.send_message(build_factory_state(factory_id, START_TIME), 0)
    assert [item["factory_id"] for item in harness.history] == ["a", "b", "listed"]
    assert harness.rejection_reasons == ["too_many_factories"] * 2


def test_unlisted_factory_is_removed_after_forget_days():
    harness = FactoryHarness(build_site(forget_days=0.01))
    harness.send_both_states(0)
    harness.advance_to(1200)
    assert not harness.table
    assert harness.outputs.factory_events[-1].is_removed
    assert [alarm.state for alarm in harness.outputs.alarms] == ["open", "open", "cleared"]


def test_weights_and_thresholds_are_settings():
    harness = FactoryHarness(
        build_site(weight_temperature=40, temperature_from=20, temperature_critical=28)
    )
    harness.send_both_states(0)
    assert harness.risk_summary == (80, "warning", [])
    assert harness.latest["risk"]["top_causes"][0]["severity"] == "danger"


@pytest.mark.parametrize("invalid_settings", [{"temperature_from": 38}, {"warning_cap": 85}])
def test_unordered_thresholds_are_rejected(invalid_settings):
    with pytest.raises(ValidationError, match="must be strictly increasing"):
        FactorySettings(**invalid_settings)


def test_causes_include_values_and_contributions(harness):
    harness.send_infra_state(0)
    payload = get_payload(build_factory_state(FACTORY_ID, START_TIME, temperature=35.0, fire=0.82))
    harness.send_custom_message("factory_state", 90, payload)
    risk = harness.latest["risk"]
    assert (risk["score"], risk["base_score"], risk["base_level"]) == (77.7, 77.7, "warning")
    assert [tuple(cause.values())[1:] for cause in risk["top_causes"]] == [
        ("ai_score_warning", 0.82, 15, "warning", "gate"),
        ("ai_event_rate_weighted_penalty", 0.82, 12.3, "warning", "weighted"),
        ("pipeline_status_warning", "warning", 10, "warning", "gate"),
        ("temperature_weighted_penalty", 35, 5, "warning", "weighted"),
        ("data_freshness_weighted_penalty", 90, 5, "warning", "weighted"),
    ]
