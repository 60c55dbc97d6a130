"""Short rules in the rule engine: expressions, tags, parameters, references and schedules."""

from dataclasses import replace
from random import Random

import pytest

from domain.records.readings import build_reference_readings
from domain.settings.stages import StageSettings
from domain.site.checks import find_errors
from domain.site.spec import SiteSpec, compile_site
from tests.app.worker.sites import build_co2_condition, build_linear_flow
from tests.topologies.rule_engine.harness import ROOM_ID, RuleEngineHarness

OUTDOOR = {"roof": {"reference": "outdoor"}}


def build_site(**sections):
    spec = SiteSpec.model_validate(sections)
    assert list(find_errors(spec, StageSettings())) == []
    return compile_site(spec, StageSettings(), None)


def create_harness(rule=None, **sections):
    harness = RuleEngineHarness()
    harness.site = build_site(rules=[{"id": "rule", **rule}] if rule else [], **sections)
    return harness


def build_reference(harness, timestamp, **values):
    return build_reference_readings("outdoor", harness.build_readings(timestamp, "roof", **values))


def send_random_traffic(harness, seed, restart=False):
    """Send two sensors' readings with gaps and late readings, and the reference's."""
    rng, now = Random(seed), 0
    for index in range(400):
        now += rng.choice([60] * 12 + [300, 300, 4200])
        timestamp = now - rng.choice([0] * 9 + [170])
        values = {"co2": rng.choice([1200] * 7 + [1000, 700]), "temperature": rng.randint(20, 26)}
        harness.send_readings(timestamp, rng.choice("ab"), received_at=now, **values)
        if index % 7 == 0:
            harness.handle_record(
                build_reference(harness, now - 90, temperature=rng.randint(15, 23))
            )
        if restart and index % 13 == 0:
            harness.restart_stage()
    assert harness.outputs.alerts and not harness.outputs.failures


@pytest.mark.parametrize("seed", range(3))
def test_rule_equals_hand_drawn_flow_on_generated_traffic(seed):
    flow = build_linear_flow(
        "rule",
        {
            "nodeType": "THRESHOLD",
            "measurementType": "TEMPERATURE",
            "unit": "°C",
            "operator": "LT",
            "threshold": 26,
        },
        build_co2_condition("DURATION", threshold=1000, durationSec=300, clearThreshold=900),
        cooldown=600,
    )
    rule = {"for": "5m", "clearAt": 900, "cooldown": "10m", "parameters": {"limit": 500}}
    drawn = create_harness(flows=[flow | {"id": "rule", "rooms": [ROOM_ID]}])
    short = create_harness(rule | {"when": ["temperature < 26", "co2 > 2 * limit"]})
    computed = create_harness(rule | {"when": ["temperature + 0 < 26", "co2 * 1 > 2 * limit"]})
    for harness in (drawn, short, computed):
        send_random_traffic(harness, seed)
    assert short.outputs.alerts == drawn.outputs.alerts
    assert short.sensor_transitions == drawn.sensor_transitions == computed.sensor_transitions
    assert computed.alert_times == drawn.alert_times


@pytest.mark.parametrize("timing", [{}, {"for": "5m"}, {"for": "20m", "within": "40m"}])
def test_restarts_do_not_change_results(timing):
    rule = {"when": "temperature > outdoor_temperature + co2 / 1000", "cooldown": "5m", **timing}
    steady, restarted = create_harness(rule, sensors=OUTDOOR), create_harness(rule, sensors=OUTDOOR)
    send_random_traffic(steady, 1)
    send_random_traffic(restarted, 1, restart=True)
    assert restarted.outputs.alerts == steady.outputs.alerts
    assert restarted.sensor_transitions == steady.sensor_transitions


def test_batch_applies_reference_only_to_later_records():
    harness = create_harness({"when": "temperature > outdoor_temperature + 5"}, sensors=OUTDOOR)
    records = [
        build_reference(harness, 0, temperature=24),
        harness.build_readings(60, temperature=26),
        build_reference(harness, 30, temperature=18),
        build_reference(harness, 500, temperature=30),
        harness.build_readings(120, temperature=26),
    ]
    assert harness.stage.process_records(records, harness.site, harness.outputs) == []
    assert harness.alert_times == [120]
    [result] = harness.outputs.alerts[0].node_results
    assert (result.metric_type, result.value, result.threshold) == ("TEMPERATURE", 26, 23)


def test_stale_input_and_division_by_zero_are_no_data():
    harness = create_harness({"when": "outdoor_co2 / co2 > 0"}, sensors=OUTDOOR)
    harness.handle_record(build_reference(harness, 0, co2=400))
    harness.send_readings(60, co2=0)
    assert "division by zero" in harness.get_trace_step(2).reason
    harness.send_readings(66 * 60, co2=500)
    assert harness.get_trace_step(2).reason == "no current value of outdoor_co2"
    assert not harness.outputs.alerts and not harness.outputs.failures


@pytest.mark.parametrize("timing", [{}, {"for": "1m"}])
def test_inputs_from_different_sensors_give_one_alarm_that_survives_edits(timing):
    rule = {"when": "temperature - dew_point < 3", **timing}
    harness = create_harness(rule)
    harness.send_readings(0, "b", humidity=90)
    harness.send_series("temperature", [20] * 3, start=10)
    harness.site = create_harness(rule | {"cooldown": "2h"}).site
    harness.send_series("humidity", [90, *[50] * 7], start=200, dev_eui="b")
    assert [reason for _, reason, _ in harness.sensor_transitions] == ["open", "recovered"]


def test_sensor_tags_apply_live():
    rule = {"when": "temperature > -15", "sensorTags": "Freezer"}
    harness = create_harness(rule, sensors={"a": {"tags": ["freezer"]}})
    harness.send_readings(0, "a", temperature=-5)
    harness.send_readings(60, "b", temperature=21)
    harness.site = create_harness(rule, sensors={"b": {"tags": ["freezer"]}}).site
    harness.send_readings(120, "a", temperature=-5)
    assert harness.sensor_transitions == [
        ("a", "open", 0),
        ("a", "removed", 120),
        ("b", "open", 120),
    ]


@pytest.mark.parametrize("sensor_tags", [[], ["freezer"]])
def test_alarm_of_replaced_sensor_clears_as_replaced(sensor_tags):
    rule = {"when": "temperature > -15", "sensorTags": sensor_tags}
    harness = create_harness(rule, sensors={"a": {"tags": ["freezer"]}})
    harness.send_readings(0, "a", temperature=-5)
    harness.site = replace(create_harness(rule).site, replaced_sensors=frozenset("a"))
    harness.send_sensor_removal(60, "a", "removed")
    assert harness.sensor_transitions == [("a", "open", 0), ("a", "replaced", 60)]


def test_flow_takes_room_tags_and_a_parameter_as_threshold():
    flow = build_linear_flow("air", build_co2_condition("THRESHOLD", threshold="co2_limit"))
    harness = create_harness(
        flows=[flow | {"roomTags": ["lab"], "parameters": {"co2_limit": 1000}}],
        rooms=[
            {"id": 1, "tags": "lab"},
            {"id": 2, "tags": "lab", "parameters": {"co2_limit": 1400}},
        ],
    )
    for room_id in (1, 2, 3):
        harness.send_readings(0, room_id=room_id, co2=1200)
    assert [alert.room_id for alert in harness.outputs.alerts] == [1]


@pytest.mark.parametrize(
    ("day", "expected_hours"),
    [
        ("WEEKDAYS", [23, 25]),
        ("HOLIDAY", [47, 49]),
        ("TUESDAY", [47, 49]),
        ("WEEKEND", [1, 143, 145]),
    ],
)
def test_night_range_belongs_to_its_first_day(day, expected_hours):
    schedules = [{"dayOfWeek": day, "startTime": "22:00", "endTime": "02:00"}]
    harness = create_harness(
        {"when": "co2 > 1", "schedules": schedules}, holidays={"dates": ["2027-01-05"]}
    )
    for hour in (1, 23, 25, 47, 49, 143, 145):
        harness.send_readings(hour * 3600, co2=500)
    assert harness.alert_times == [hour * 3600 for hour in expected_hours]
