"""Cooldowns, alarms, doors and failing flows."""

import pytest

from domain.flows.conditions import ThresholdCondition
from domain.flows.registry import NODE_TYPES
from domain.site.snapshot import BrokerConfig
from tests.domain.flows.build import (
    OR,
    build_alert,
    build_average,
    build_duration,
    build_false_flow,
    build_flow,
    build_threshold,
    build_true_flow,
)
from tests.topologies.rule_engine.harness import MONDAY, RuleEngineHarness

HIGH_CO2 = build_threshold("CO2", "GT", 1000)
DOOR_OPEN = build_duration("DOOR", "EQ", 1, 300)


def build_or_flow(first_condition, second_condition):
    return build_flow(
        "start>a start>b a>o b>o o>then",
        a=first_condition,
        b=second_condition,
        o=OR,
        then=build_alert(),
    )


def test_cooldown_ends_exactly_in_event_time():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    for timestamp in (0.25, 600.249, 600.25):
        harness.send_readings(timestamp, received_at=9000, co2=1200)
    assert harness.alert_times == [0.25, 600.25]
    assert len({alert.event_id for alert in harness.outputs.alerts}) == 2


def test_other_sensor_or_value_shares_the_cooldown():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_readings(0, "a", co2=1200)
    harness.send_readings(60, "b", co2=2000)
    assert harness.alert_times == [0]
    assert (
        harness.get_trace_step("then").outcome,
        harness.get_trace_step("then").cooldown_until,
    ) == (
        "HELD",
        MONDAY + 600,
    )


def test_second_alert_requires_a_newer_reading():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_readings(0, co2=1200)
    harness.send_readings(700, "b", humidity=40)
    assert harness.get_trace_step("then").reason == "no newer reading since the last alert"
    harness.send_readings(800, co2=1200)
    assert harness.alert_times == [0, 800]


def test_new_cause_alerts_without_opening_another_alarm():
    harness = RuleEngineHarness(build_or_flow(HIGH_CO2, build_threshold("HUMIDITY", "GT", 68)))
    for timestamp, (co2, humidity) in enumerate([(1200, 40), (1200, 70), (600, 70), (1200, 40)]):
        harness.send_readings(timestamp, co2=co2, humidity=humidity)
    assert (harness.alert_times, harness.alarm_transitions) == ([0, 1, 2], [("open", 0)])


def test_conditions_with_different_windows_are_different_causes():
    harness = RuleEngineHarness(
        build_or_flow(build_average("CO2", "GT", 1000, 10), build_average("CO2", "GT", 1000, 300))
    )
    harness.send_series("co2", [500, 1200, 1900, 900])
    assert harness.alert_times == [60, 120, 180]


def test_cooldown_survives_restart_deactivation_and_unrelated_edits():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_readings(0, co2=1200)
    harness.restart_stage()
    restyled_condition = {**HIGH_CO2, "x": 99, "unit": "PPM", "clearThreshold": 900}
    edited = build_flow(
        "start>n n>t n>m m>k k>z",
        n=restyled_condition,
        t=build_alert(),
        m=OR,
        k=HIGH_CO2,
        z=build_alert("Other"),
    )
    for timestamp, flows in ((60, ()), (120, [build_true_flow(HIGH_CO2)]), (180, [edited])):
        harness.set_flows(*flows)
        harness.send_readings(timestamp, co2=1200)
    assert [alert.alert_title for alert in harness.outputs.alerts] == ["Act", "Other"]


def test_changed_threshold_is_a_new_cause():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_readings(0, co2=1200)
    harness.set_flows(build_true_flow(build_threshold("CO2", "GT", 1100)))
    harness.send_readings(60, co2=1200)
    assert (harness.alert_times, harness.alarm_transitions) == ([0, 60], [("open", 0)])


def test_ids_are_independent_of_source_offset_and_arrival_time():
    live, replayed = (
        RuleEngineHarness(build_true_flow(HIGH_CO2)),
        RuleEngineHarness(build_true_flow(HIGH_CO2)),
    )
    live.send_readings(-60, room_id=7, co2=1)
    live.send_readings(0, received_at=44, source=3, co2=1200)
    replayed.send_readings(0, co2=1200)
    assert (live.outputs.alerts, live.outputs.alarms) == (
        replayed.outputs.alerts,
        replayed.outputs.alarms,
    )


def test_alarm_clears_after_the_hold_time_with_both_traces():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_series("co2", [1200] + [600] * 8 + [1200])
    assert harness.alarm_transitions == [("open", 0), ("cleared", 360), ("open", 540)]
    opened, cleared, reopened = harness.outputs.alarms
    assert opened.id == cleared.id != reopened.id
    assert (opened.type, opened.room_id, opened.dev_eui) == ("VENTILATION_RECOMMEND", 12, "a")
    assert [step["outcome"] for step in opened.trace] == ["TRUE", "TRUE", "FIRED"]
    assert [step["outcome"] for step in reopened.trace] == ["TRUE", "TRUE", "HELD"]
    assert cleared.trace[1]["value"] == 600


@pytest.mark.parametrize("interval_seconds", [60, 600])
def test_value_oscillating_around_the_threshold_opens_one_alarm(interval_seconds):
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    for timestamp in range(0, 7200, 60):
        harness.send_tick(timestamp)
        if timestamp % interval_seconds == 0:
            harness.send_readings(timestamp, co2=990 if timestamp // interval_seconds % 2 else 1010)
        harness.send_readings(timestamp, "b", humidity=40)
    assert harness.alarm_transitions == [("open", 0)]


def test_clear_threshold_delays_clearing_without_changing_alerts():
    without_clear_threshold, with_clear_threshold = (
        RuleEngineHarness(build_true_flow(HIGH_CO2)),
        RuleEngineHarness(build_true_flow({**HIGH_CO2, "clearThreshold": 900})),
    )
    for harness in (without_clear_threshold, with_clear_threshold):
        harness.send_series("co2", [1200] + [950] * 10 + [1200] + [900] * 6)
    assert without_clear_threshold.outputs.alerts == with_clear_threshold.outputs.alerts
    assert len(without_clear_threshold.alarm_transitions) == 4
    assert with_clear_threshold.alarm_transitions == [("open", 0), ("cleared", 17 * 60)]


def test_clear_threshold_applies_to_the_false_branch():
    harness = RuleEngineHarness(
        build_false_flow(build_threshold("HUMIDITY", "GTE", 35, clearThreshold=40))
    )
    harness.send_series("humidity", [30] + [37] * 10 + [40] * 6)
    assert harness.alarm_transitions == [("open", 0), ("cleared", 16 * 60)]


def test_missing_data_never_clears_an_alarm():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_series("co2", [1200, 600])
    harness.send_series("humidity", [40] * 200, start=120, dev_eui="b")
    harness.send_tick(30 * 86_400)
    harness.restart_stage()
    assert harness.alarm_transitions == [("open", 0)]
    harness.send_series("co2", [600] * 6, start=31 * 86_400)
    assert harness.alarm_transitions[1:] == [("cleared", 31 * 86_400)]


def test_alarm_clears_outside_the_schedule():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2, schedules=["MONDAY 00:00 00:05"]))
    harness.send_series("co2", [1200] * 30 + [600] * 6 + [1200])
    assert (harness.alert_times, harness.alarm_transitions) == (
        [0],
        [("open", 0), ("cleared", 35 * 60)],
    )


@pytest.mark.parametrize("restart", [False, True])
def test_alarm_of_a_removed_flow_clears_once(restart):
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_readings(0, co2=1200)
    harness.set_flows()
    for timestamp in (60, 120):
        if restart:
            harness.restart_stage()
        harness.send_tick(timestamp)
    assert harness.alarm_transitions == [("open", 0), ("cleared", 60)]


def test_flows_on_a_state_metric_alert_on_ticks():
    harness = RuleEngineHarness(
        build_true_flow(DOOR_OPEN),
        build_true_flow(build_threshold("DOOR", "EQ", 1), flow_id="threshold"),
    )
    harness.send_readings(10, door=1)
    harness.send_ticks(60, 1020)
    harness.send_ticks(60, 1020)
    assert harness.alert_times == [10, 360, 660, 960]


def test_closed_door_clears_its_alarm_on_ticks():
    harness = RuleEngineHarness(build_true_flow(build_threshold("DOOR", "EQ", 1)))
    harness.send_series("door", [1, 0])
    harness.send_ticks(60, 900)
    assert harness.alarm_transitions == [("open", 0), ("cleared", 360)]


def test_room_uses_only_connected_ticks_of_its_source():
    harness = RuleEngineHarness(
        build_true_flow(DOOR_OPEN),
        brokers={n: BrokerConfig(n, "main", "tcp://localhost", ()) for n in (1, 2)},
    )
    harness.send_readings(0, source=1, door=1)
    harness.send_tick(360, source=2)
    harness.send_tick(420)
    harness.send_tick(480, source=1, connected=False)
    harness.send_tick(540, source=1)
    assert harness.alert_times == [540]


def test_room_of_a_removed_broker_uses_site_clock_ticks():
    harness = RuleEngineHarness(build_true_flow(DOOR_OPEN))
    harness.send_readings(0, source=1, door=1)
    harness.send_tick(360)
    assert harness.alert_times == [360]


def test_flow_failures_are_isolated_and_reports_are_rate_limited(monkeypatch):
    class FailingEvaluatorCondition(ThresholdCondition):
        def watch(self, windows):
            evaluator = super().watch(windows)
            return lambda now: evaluator(now) if now > MONDAY + 900 else 1 / 0

    class FailingWatchCondition(ThresholdCondition):
        def watch(self, windows):
            raise KeyError("early")

    monkeypatch.setitem(NODE_TYPES, "FAILING_EVALUATOR", FailingEvaluatorCondition)
    monkeypatch.setitem(NODE_TYPES, "FAILING_WATCH", FailingWatchCondition)
    failing_flows = [
        build_true_flow({**HIGH_CO2, "nodeType": name}, flow_id=name)
        for name in ("FAILING_EVALUATOR", "FAILING_WATCH")
    ]
    harness = RuleEngineHarness(*failing_flows, build_true_flow(HIGH_CO2))
    harness.send_series("co2", [1200] * 5)
    harness.restart_stage()
    harness.send_series("co2", [1200] * 10, start=300)
    assert harness.alert_times == [0, 600]
    assert [
        (failure.flow_id, failure.exception_type, failure.failed_at - MONDAY)
        for failure in harness.outputs.failures
    ] == [
        ("FAILING_EVALUATOR", "ZeroDivisionError", 0),
        ("FAILING_WATCH", "KeyError", 0),
        ("FAILING_EVALUATOR", "ZeroDivisionError", 600),
        ("FAILING_WATCH", "KeyError", 600),
    ]
    assert [flow.healthy for flow in harness.get_status().flows] == [False, False, True]
    harness.send_readings(960, co2=1200)
    recovered_flow = harness.get_status().flows[0]
    assert (recovered_flow.healthy, recovered_flow.last_error) == (
        True,
        "ZeroDivisionError: division by zero",
    )
