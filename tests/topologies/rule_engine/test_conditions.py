from zoneinfo import ZoneInfo

import pytest
from msgspec import to_builtins

from tests.domain.flows.build import (
    OR,
    build_alert,
    build_average,
    build_duration,
    build_false_flow,
    build_flow,
    build_gradient,
    build_threshold,
    build_true_flow,
)
from tests.topologies.rule_engine.harness import MONDAY, RuleEngineHarness

HIGH_CO2 = build_threshold("CO2", "GT", 1150)
HIGH_HUMIDITY = build_threshold("HUMIDITY", "GT", 68)
HOUR, DAY = 3600, 86_400


@pytest.mark.parametrize(
    ("operator", "expected_values"),
    [("GT", [3]), ("GTE", [2, 3]), ("LT", [1]), ("LTE", [1, 2]), ("EQ", [2]), ("NEQ", [1, 3])],
)
def test_operator_compares_value_with_limit(operator, expected_values):
    harness = RuleEngineHarness(
        build_true_flow(build_threshold("INFRARED", operator, 2), cooldown_seconds=1)
    )
    harness.send_series("infrared", [1, 2, 3])
    assert [alert.node_results[0].value for alert in harness.outputs.alerts] == expected_values


@pytest.mark.parametrize(
    "condition",
    [
        build_threshold("HUMIDITY", "GTE", 35),
        build_average("HUMIDITY", "GTE", 35, 600),
        build_duration("HUMIDITY", "GTE", 35, 600),
        build_gradient("HUMIDITY", "GTE", 1, 600),
    ],
)
def test_no_data_takes_neither_branch(condition):
    harness = RuleEngineHarness(build_false_flow(condition))
    harness.send_readings(0, co2=500)
    assert harness.alert_times == []
    assert (harness.get_trace_step().outcome, harness.get_trace_step("then").outcome) == (
        "NO_DATA",
        "UNKNOWN",
    )
    assert harness.get_trace_step().reason


@pytest.mark.parametrize(("metric", "current_seconds"), [("co2", 65 * 60), ("door", 48 * HOUR)])
def test_reading_expires_after_current_seconds(metric, current_seconds):
    harness = RuleEngineHarness(build_true_flow(build_threshold(metric, "GT", 0)))
    harness.send_readings(0, **{metric: 1})
    harness.send_readings(current_seconds, humidity=1)
    assert harness.get_trace_step().outcome == "TRUE"
    harness.send_readings(current_seconds + 1, humidity=1)
    assert harness.get_trace_step().reason == "no current reading"


def test_or_below_an_untaken_branch_is_blocked():
    connections = "start>high high>a high>b a>or b>or or!z"
    harness = RuleEngineHarness(
        build_flow(
            connections,
            high=HIGH_CO2,
            a=HIGH_HUMIDITY,
            b=HIGH_HUMIDITY,
            z=build_alert(),
            **{"or": OR},
        )
    )
    harness.send_readings(0, co2=640, humidity=40)
    assert (harness.alert_times, harness.get_trace_step("or").outcome) == ([], "BLOCKED")
    harness.send_readings(60, co2=1200, humidity=40)
    assert [
        (result.node_type, result.branch) for result in harness.outputs.alerts[0].node_results
    ] == [
        ("THRESHOLD", "TRUE"),
        ("THRESHOLD", "FALSE"),
        ("THRESHOLD", "FALSE"),
        ("OR", "FALSE"),
    ]


def test_or_with_an_unknown_input_can_be_true_but_not_false():
    harness = RuleEngineHarness(
        build_flow(
            "start>a start>b a>if b>if if!z",
            a=HIGH_CO2,
            b=HIGH_HUMIDITY,
            z=build_alert(),
            **{"if": OR},
        )
    )
    harness.send_readings(0, co2=640)
    assert harness.get_trace_step().outcome == "UNKNOWN"
    harness.send_readings(60, co2=1200)
    assert (harness.get_trace_step().outcome, harness.alert_times) == ("TRUE", [])


def test_average_ignores_duplicates_and_other_metrics():
    harness = RuleEngineHarness(build_true_flow(build_average("TEMPERATURE", "GT", 25, 600)))
    first = harness.send_readings(0, temperature=19)
    harness.handle_record(first)
    harness.send_series("co2", [500] * 9, start=10, dev_eui="b")
    harness.send_readings(600, temperature=33)
    assert harness.outputs.alerts[0].node_results[0].value == 26


def test_tvoc_is_averaged_per_sensor():
    harness = RuleEngineHarness(build_true_flow(build_average("TVOC", "GT", 300, 600)))
    harness.send_readings(0, "level", tvoc=2)
    harness.send_readings(1, "ppb", tvoc=400)
    assert (harness.get_trace_step().value, harness.get_trace_step().dev_eui) == (400, "ppb")


def test_equality_tolerates_rounding_errors():
    harness = RuleEngineHarness(build_true_flow(build_average("TEMPERATURE", "EQ", 21.1, 600)))
    harness.send_series("temperature", [21.0, 21.2, 21.1])
    assert harness.get_trace_step().outcome == "TRUE"
    harness = RuleEngineHarness(build_true_flow(build_threshold("TEMPERATURE", "EQ", 0)))
    harness.send_readings(0, temperature=-0.0)
    assert harness.alert_times == [0]


def test_extreme_value_does_not_affect_later_averages():
    harness = RuleEngineHarness(build_true_flow(build_average("BATTERY", "LT", 0, 60)))
    harness.send_series("battery", [1.7e308, 1.7e308, 0.1, 0.1])
    assert (harness.get_trace_step().value, harness.outputs.failures) == (0.1, [])


def test_single_reading_does_not_satisfy_a_duration():
    harness = RuleEngineHarness(build_true_flow(build_duration("HUMIDITY", "GTE", 68, 900)))
    harness.send_readings(0, humidity=72)
    harness.send_readings(1000, "b", co2=500)
    assert (harness.alert_times, harness.get_trace_step().reason) == (
        [],
        "passing for only 0 of 900 s",
    )


@pytest.mark.parametrize("seconds", [HOUR, DAY])
def test_long_duration_is_satisfied_across_a_restart(seconds):
    harness = RuleEngineHarness(build_true_flow(build_duration("HUMIDITY", "GTE", 68, seconds)))
    harness.send_series("humidity", [70] * (seconds // 60))
    harness.restart_stage()
    harness.send_readings(seconds, humidity=70)
    assert harness.alert_times == [seconds]


def test_gap_longer_than_current_seconds_ends_a_run():
    harness = RuleEngineHarness(build_true_flow(build_duration("HUMIDITY", "GTE", 68, 900)))
    for timestamp in (0, 3901, 3901 + 3900):
        harness.send_readings(timestamp, humidity=70)
    assert harness.alert_times == [3901 + 3900]


def test_sensors_are_evaluated_independently():
    harness = RuleEngineHarness(
        build_true_flow(build_duration("HUMIDITY", "GTE", 68, 900)),
        build_true_flow(HIGH_HUMIDITY, flow_id="now"),
    )
    for timestamp in range(0, 960, 60):
        harness.send_readings(timestamp, "wet", humidity=75)
        harness.send_readings(timestamp + 30, "dry", humidity=44)
        assert harness.get_trace_step().outcome == "TRUE"
    (duration_alert,) = (alert for alert in harness.outputs.alerts if alert.flow_id == "f")
    assert (duration_alert.detected_at - MONDAY, duration_alert.node_results[0].device_eui) == (
        900,
        "wet",
    )


def test_gradient_requires_half_its_window_and_reports_an_unrounded_rate():
    harness = RuleEngineHarness(
        build_true_flow(build_gradient("TEMPERATURE", "GT", 0.002, 480, unit="°C"))
    )
    harness.send_readings(0, temperature=24.2)
    harness.send_readings(2, temperature=24.4)
    assert harness.get_trace_step().outcome == "NO_DATA"
    harness.send_readings(240, temperature=25.16)
    (result,) = harness.outputs.alerts[0].node_results
    assert (result.value, result.unit) == (pytest.approx(0.004), "°C/s")


def test_alert_on_the_false_branch_reports_that_branch():
    harness = RuleEngineHarness(build_false_flow({**HIGH_CO2, "unit": "ppm"}))
    harness.send_readings(0, co2=640)
    event = to_builtins(harness.outputs.alerts[0])
    assert len(event.pop("eventId")) == 36
    assert event == {
        "roomId": 12,
        "alertType": "VENTILATION_RECOMMEND",
        "alertTitle": "Act",
        "detectedAt": MONDAY,
        "flowId": "f",
        "nodeResults": [
            {
                "nodeType": "THRESHOLD",
                "metricType": "CO2",
                "operator": "<=",
                "unit": "ppm",
                "threshold": 1150,
                "value": 640,
                "branch": "FALSE",
                "deviceEui": "a",
            }
        ],
    }


def test_late_reading_enters_its_window_and_flows_run_at_event_time():
    harness = RuleEngineHarness(build_true_flow(build_average("CO2", "GT", 1000, 600)))
    harness.send_readings(1000, co2=900)
    harness.send_readings(399, received_at=1001, co2=5000)
    assert harness.alert_times == []
    harness.send_readings(400, received_at=1002, co2=1300)
    assert (harness.alert_times, harness.get_trace_step().value) == ([1000], 1100)


def test_small_clock_skew_does_not_expire_history():
    harness = RuleEngineHarness(build_true_flow(build_average("CO2", "GT", 1000, HOUR)))
    harness.send_series("co2", [600, 600, 600])
    harness.send_readings(420, "fast", received_at=130, co2=1000)
    assert harness.get_trace_step().value == 700


@pytest.mark.parametrize(
    ("schedule", "inside", "outside"),
    [
        ("MONDAY 13:15 16:45", [13.25 * HOUR, 16.75 * HOUR - 1], [13 * HOUR, 16.75 * HOUR]),
        ("MONDAY 00:00 24:00", [0, DAY - 0.5], [-1, DAY]),
        ("SUNDAY 22:00 06:00", [-2 * HOUR, 6 * HOUR - 1], [-20 * HOUR, 6 * HOUR]),
    ],
)
def test_schedule_uses_event_time_in_the_site_timezone(schedule, inside, outside):
    harness = RuleEngineHarness(
        build_true_flow(HIGH_CO2, cooldown_seconds=1, schedules=[schedule]),
        timezone=ZoneInfo("Asia/Seoul"),
    )
    for timestamp in sorted(inside + outside):
        harness.send_readings(timestamp - 9 * HOUR, received_at=2 * DAY, co2=1200)
    assert harness.alert_times == [timestamp - 9 * HOUR for timestamp in inside]


def test_windows_fill_outside_the_schedule():
    harness = RuleEngineHarness(
        build_true_flow(build_duration("CO2", "GT", 1000, 600), schedules=["MONDAY 01:00 02:00"])
    )
    harness.send_series("co2", [1200] * 61)
    assert harness.alert_times == [HOUR]


def test_new_flow_is_backfilled_with_one_hour_of_history():
    harness = RuleEngineHarness()
    harness.send_series("co2", [1200] * 200)
    harness.set_flows(build_true_flow(build_duration("CO2", "GT", 1000, HOUR)))
    harness.send_readings(200 * 60, co2=1200)
    assert harness.alert_times == [200 * 60]
