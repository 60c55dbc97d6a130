"""The alarms of flows: scope, severity, clearing, and changes in the middle of an incident."""

import pytest
from msgspec import json

from domain.flows.compiler import compile_flow
from domain.metrics import Range
from domain.site.snapshot import RoomConfig
from tests.domain.flows.build import (
    OR,
    build_alert,
    build_average,
    build_duration,
    build_flow,
    build_flow_spec,
    build_threshold,
    build_true_flow,
)
from tests.topologies.rule_engine.harness import MONDAY, ROOM_ID, RuleEngineHarness

HOUR = 3600
WARM = build_threshold("TEMPERATURE", "GT", -15)
WET = build_threshold("LEAK", "EQ", 1)
HIGH_CO2 = build_threshold("CO2", "GT", 1000)


def build_alert_flow(condition, **alert_fields):
    return build_flow("start>if if>then", **{"if": condition}, then=build_alert(**alert_fields))


def build_or_flow(first, second):
    return build_flow(
        "start>a start>b a>any b>any any>then", a=first, b=second, any=OR, then=build_alert()
    )


def test_each_sensor_has_its_own_alarm_and_trace():
    harness = RuleEngineHarness(build_true_flow(WARM))
    harness.send_readings(0, "a", temperature=-2)
    harness.send_readings(60, "b", temperature=-10)
    harness.send_series("temperature", [-20] * 6, start=120, dev_eui="b")
    assert harness.sensor_transitions == [
        ("a", "open", 0),
        ("b", "open", 60),
        ("b", "recovered", 420),
    ]
    steps = [alarm.trace[1] for alarm in harness.outputs.alarms]
    assert [(step["dev_eui"], step["value"], step["outcome"]) for step in steps] == [
        ("a", -2, "TRUE"),
        ("b", -10, "TRUE"),
        ("b", -20, "FALSE"),
    ]
    assert harness.alert_times == [0]


def test_alert_names_the_sensor_furthest_beyond_the_limit():
    harness = RuleEngineHarness(build_true_flow(WARM, cooldown_seconds=60))
    harness.send_readings(0, "a", temperature=-2)
    harness.send_readings(60, "b", temperature=-10)
    assert [alert.node_results[0].device_eui for alert in harness.outputs.alerts] == ["a", "a"]


@pytest.mark.parametrize(
    ("condition", "scope", "alarm_count"),
    [
        (HIGH_CO2, None, 2),
        (HIGH_CO2, "Room", 1),
        (build_average("CO2", "GT", 1000, 600), None, 1),
        (build_average("CO2", "GT", 1000, 600), "sensor", 2),
        (build_average("TVOC", "GT", 1000, 600), None, 2),
    ],
)
def test_scope_decides_the_number_of_alarms(condition, scope, alarm_count):
    harness = RuleEngineHarness(build_alert_flow(condition, scope=scope))
    for dev_eui, value in (("a", 1500), ("b", 1600), ("c", 900)):
        harness.send_readings(0, dev_eui, co2=value, tvoc=value)
    assert len({alarm.id for alarm in harness.outputs.alarms}) == alarm_count


def test_sensor_that_dies_in_alarm_is_not_cleared_by_its_neighbor():
    harness = RuleEngineHarness(build_true_flow(WARM))
    harness.send_readings(0, "a", temperature=-2)
    for timestamp in range(HOUR, 10 * 24 * HOUR, HOUR):
        harness.send_readings(timestamp, "b", temperature=-20)
        harness.send_tick(timestamp)
    harness.restart_stage()
    harness.send_sensor_removal(240 * HOUR, "a")
    assert harness.sensor_transitions == [("a", "open", 0), ("a", "removed", 240 * HOUR)]


def test_earlier_condition_turning_false_clears_a_sensor_alarm():
    occupied = build_threshold("OCCUPANCY", "EQ", 1)
    harness = RuleEngineHarness(
        build_flow("start>a a>b b>then", a=occupied, b=HIGH_CO2, then=build_alert())
    )
    harness.send_readings(0, "pir", occupancy=1)
    harness.send_readings(10, "air", co2=1500)
    harness.send_readings(60, "pir", occupancy=0)
    harness.send_ticks(120, 600)
    assert harness.sensor_transitions == [("air", "open", 10), ("air", "recovered", 360)]


def test_good_readings_clear_an_alarm_below_a_condition_without_data():
    harness = RuleEngineHarness(
        build_flow("start>a a>b b>then", a=WARM, b=HIGH_CO2, then=build_alert())
    )
    harness.send_readings(0, "dead", temperature=20)
    harness.send_series("co2", [1500] * 3 + [500] * 2, HOUR, dev_eui="air")
    assert harness.sensor_transitions == [("air", "open", 0), ("air", "recovered", 4 * HOUR)]


@pytest.mark.parametrize("condition", [HIGH_CO2, build_average("CO2", "GT", 1000, 30)])
def test_or_input_that_never_has_data_does_not_keep_an_alarm_open(condition):
    harness = RuleEngineHarness(build_or_flow(condition, WARM))
    harness.send_series("co2", [1500] + [500] * 6)
    assert harness.alarm_transitions == [("open", 0), ("cleared", 360)]


def test_alarm_with_two_causes_needs_good_readings_of_both():
    harness = RuleEngineHarness(build_or_flow(HIGH_CO2, WARM))
    harness.send_readings(0, co2=1500, temperature=-20)
    harness.send_readings(60, co2=1500, temperature=0)
    harness.send_series("co2", [500] * 30, 600, start=120)
    assert harness.alarm_transitions == [("open", 0)]
    harness.send_readings(6 * HOUR, co2=500, temperature=-20)
    harness.send_readings(7 * HOUR, co2=500, temperature=-20)
    assert harness.alarm_transitions[1:] == [("cleared", 7 * HOUR)]


def test_passing_reading_restarts_the_recovery_of_a_duration_alarm():
    harness = RuleEngineHarness(build_true_flow(build_duration("CO2", "GT", 1000, 1200)))
    harness.send_series("co2", [1500, 1500, 1500, 500, 1500, 500, 500], 600)
    assert harness.alarm_transitions == [("open", 1200), ("cleared", 3600)]


@pytest.mark.parametrize(("metric", "ranges"), [("leak", {}), ("flood", {"flood": Range(0, 1)})])
def test_one_dry_report_clears_a_state_alarm_and_the_next_leak_opens_another(metric, ranges):
    condition = build_threshold(metric, "EQ", 1)
    spec = build_flow_spec("start>if if>then", **{"if": condition}, then=build_alert())
    harness = RuleEngineHarness(compile_flow("f", spec, ranges), ranges=ranges)
    harness.send_series(metric, [1, 0])
    harness.send_ticks(120, 600)
    harness.send_readings(30 * HOUR, **{metric: 1})
    assert harness.alarm_transitions == [("open", 0), ("cleared", 360), ("open", 30 * HOUR)]


@pytest.mark.parametrize("restart", [False, True])
def test_duration_completes_on_a_daily_sensor(restart):
    harness = RuleEngineHarness(build_true_flow(build_duration("CO2", "GT", 1000, 1200)))
    for hour in range(73):
        harness.send_readings(hour * HOUR, "fast", humidity=40)
        harness.send_tick(hour * HOUR)
        if hour % 24 == 0:
            harness.send_readings(hour * HOUR, co2=1500, interval_seconds=24 * HOUR)
        assert harness.snapshot["co2"] == 1500
        if restart:
            harness.restart_stage()
    assert harness.alarm_transitions == [("open", 24 * HOUR)]


def test_reading_is_current_for_three_reporting_intervals():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_readings(0, co2=500, interval_seconds=2 * HOUR)
    outcomes = []
    for timestamp in (6 * HOUR, 6 * HOUR + 1):
        harness.send_readings(timestamp, "b", humidity=40)
        outcomes.append(harness.get_trace_step().outcome)
    assert outcomes == ["FALSE", "NO_DATA"]


@pytest.mark.parametrize(
    ("condition", "alert_fields", "severity"),
    [
        (HIGH_CO2, {}, "info"),
        (HIGH_CO2, {"alertType": "COMFORT_LIMIT_EXCEEDED"}, "warning"),
        (HIGH_CO2, {"severity": "CRITICAL"}, "critical"),
        (WET, {}, "critical"),
        (WET, {"severity": "info"}, "info"),
    ],
)
def test_alarm_severity(condition, alert_fields, severity):
    harness = RuleEngineHarness(build_alert_flow(condition, **alert_fields))
    harness.send_readings(0, co2=1500, leak=1)
    assert [alarm.severity for alarm in harness.outputs.alarms] == [severity]


def test_more_severe_alert_with_the_same_title_raises_the_open_alarm():
    harness = RuleEngineHarness(
        build_flow(
            "start>a a>x start>b b>y",
            a=HIGH_CO2,
            x=build_alert(severity="warning"),
            b=build_threshold("CO2", "GT", 5000),
            y=build_alert(severity="critical"),
        )
    )
    harness.send_series("co2", [1500, 6000, 1500, 6000, 500, 500], 600)
    assert [
        (alarm.state, alarm.severity, alarm.at - MONDAY) for alarm in harness.outputs.alarms
    ] == [
        ("open", "warning", 0),
        ("open", "critical", 600),
        ("cleared", "critical", 3000),
    ]
    assert len({(alarm.id, alarm.opened_at) for alarm in harness.outputs.alarms}) == 1


@pytest.mark.parametrize("condition", [HIGH_CO2, build_average("CO2", "GT", 1000, 600)])
@pytest.mark.parametrize(("room_ids", "reason"), [({"a": 13}, "moved"), ({}, "removed")])
def test_alarm_clears_when_its_sensor_leaves_the_room(condition, room_ids, reason):
    harness = RuleEngineHarness(build_true_flow(condition), room_id_by_sensor=room_ids)
    harness.send_readings(0, "b", co2=900)
    harness.send_readings(10, "a", co2=1500)
    harness.send_sensor_removal(60, "a")
    assert harness.sensor_transitions == [("a", "open", 10), ("a", reason, 60)]


def test_room_alarm_outlives_a_sensor_while_another_shows_its_cause():
    harness = RuleEngineHarness(build_alert_flow(HIGH_CO2, scope="room"))
    for dev_eui in "ab":
        harness.send_readings(0, dev_eui, co2=1500)
    harness.send_sensor_removal(60, "a")
    harness.send_sensor_removal(120, "b")
    assert harness.alarm_transitions == [("open", 0), ("cleared", 120)]


def test_reopened_alarm_has_a_new_id_after_a_late_reading():
    flow = build_true_flow(HIGH_CO2)
    harness = RuleEngineHarness()
    for index in range(3):
        harness.set_flows(flow)
        harness.send_readings(-index, received_at=60 * index, co2=1500)
        harness.set_flows()
        harness.send_tick(60 * index + 30)
        harness.restart_stage()
    assert [alarm.reason for alarm in harness.outputs.alarms] == [None, "removed"] * 3
    assert len({alarm.id for alarm in harness.outputs.alarms}) == 3


def test_edit_keeps_an_alarm_unless_no_reading_could_clear_it():
    harness = RuleEngineHarness(
        build_alert_flow(HIGH_CO2, scope="room"), rooms={ROOM_ID: RoomConfig(ROOM_ID, "Lab")}
    )
    harness.send_readings(0, co2=1500)
    for timestamp, condition in ((60, build_threshold("CO2", "GT", 1200)), (120, WARM)):
        harness.set_flows(build_alert_flow(condition))
        harness.send_readings(timestamp, co2=1500)
    assert harness.sensor_transitions == [("a", "open", 0), ("a", "removed", 120)]
    assert "flow" in harness.outputs.alarms[-1].trace[0]["reason"]


def test_closed_alarm_opens_again_with_the_next_reading_of_its_cause():
    harness = RuleEngineHarness(build_true_flow(HIGH_CO2))
    harness.send_readings(0, co2=1500)
    harness.close_alarms(*harness.outputs.alarms)
    harness.send_tick(60)
    harness.restart_stage()
    harness.send_readings(90, "b", humidity=40)
    harness.send_readings(120, co2=1500)
    assert harness.sensor_transitions == [("a", "open", 0), ("a", "closed", 60), ("a", "open", 120)]
    assert [alarm.id for alarm in harness.stage.iter_open_alarms()] == [
        harness.outputs.alarms[2].id
    ]
    assert harness.outputs.alarms[0].id != harness.outputs.alarms[2].id


def test_closed_state_alarm_opens_again_on_a_tick():
    harness = RuleEngineHarness(build_true_flow(WET))
    harness.send_readings(0, leak=1)
    harness.close_alarms(*harness.outputs.alarms)
    harness.send_ticks(60, 180)
    assert harness.alarm_transitions == [("open", 0), ("cleared", 60), ("open", 60)]


@pytest.mark.parametrize(
    ("dev_eui", "expected_transitions"),
    [
        ("a", [("b", "open", 60), ("a", "recovered", 420)]),
        (
            "gone",
            [
                ("gone", "removed", 60),
                ("a", "open", 60),
                ("b", "open", 60),
                ("a", "recovered", 420),
            ],
        ),
    ],
)
def test_alarm_stored_per_room_becomes_the_alarm_of_its_sensor(dev_eui, expected_transitions):
    harness = RuleEngineHarness()
    harness.send_readings(0, "a", co2=1500)
    harness.write_checkpoint()
    alarm = {"id": "old", "type": "VENTILATION_RECOMMEND", "title": "Act", "opened_at": MONDAY}
    alarms = {"VENTILATION_RECOMMEND Act": alarm | {"dev_eui": dev_eui}}
    harness.changelog["room/12/flow/f"] = json.encode(
        {"type": "flow.1", "room_id": ROOM_ID, "flow_id": "f", "alarms": alarms}
    )
    harness.recover_state()
    harness.set_flows(build_true_flow(HIGH_CO2))
    harness.send_readings(60, "b", co2=1500)
    harness.send_series("co2", [500, 500], 300, start=120)
    assert harness.sensor_transitions == expected_transitions
    assert [alarm.state for alarm in harness.outputs.alarms if alarm.id == "old"] == ["cleared"]


def test_state_alarm_on_an_average_clears_after_one_good_reading():
    harness = RuleEngineHarness(build_true_flow(build_average("DOOR", "GT", 0.4, 120)))
    harness.send_series("door", [1, 0], 10)
    harness.send_ticks(60, 900)
    assert [state for state, _ in harness.alarm_transitions] == ["open", "cleared"]
