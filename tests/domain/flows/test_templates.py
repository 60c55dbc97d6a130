import pytest

from domain.flows.compiler import compile_flow
from domain.flows.nodes import ValidationScope
from domain.flows.templates import load_templates
from domain.flows.validation import validate_flow
from tests.topologies.rule_engine.harness import RuleEngineHarness

TEMPLATES = load_templates()


def create_template_harness(name):
    return RuleEngineHarness(compile_flow(name, TEMPLATES[name]))


@pytest.mark.parametrize("name", TEMPLATES)
def test_template_is_valid(name):
    assert validate_flow(TEMPLATES[name], ValidationScope(forbid_unknown=True)) == []


def test_ventilation_alerts_on_a_high_average_or_a_very_high_reading():
    slow, sudden = create_template_harness("ventilation"), create_template_harness("ventilation")
    slow.send_series("co2", [600] * 11 + [1200] * 10 + [500] * 15)
    sudden.send_series("co2", [600] * 11 + [1600])
    assert (slow.alert_times, sudden.alert_times) == ([18 * 60], [11 * 60])
    assert [state for state, _ in slow.alarm_transitions] == ["open", "cleared"]


@pytest.mark.parametrize(
    ("metric", "value", "minutes", "title_suffix"),
    [("temperature", 29, 15, "hot"), ("temperature", 16, 15, "cold"), ("humidity", 75, 30, "damp")],
)
def test_comfort_alerts_after_each_duration(metric, value, minutes, title_suffix):
    harness = create_template_harness("comfort")
    harness.send_series(metric, [value] * 40)
    assert harness.alert_times == [minutes * 60]
    assert harness.outputs.alerts[0].alert_title == f"The room is too {title_suffix}"


def test_door_left_open_alerts_after_ten_minutes_and_clears():
    harness = create_template_harness("door-left-open")
    harness.send_readings(0, door=1)
    harness.send_ticks(60, 900)
    harness.send_readings(930, door=0)
    harness.send_ticks(960, 3600)
    assert harness.alert_times == [600]
    assert harness.alarm_transitions == [("open", 600), ("cleared", 1260)]


def test_low_battery_alerts_once_per_day():
    harness = create_template_harness("low-battery")
    harness.send_series("battery", [16] + [14] * 30, interval_seconds=3600)
    assert harness.alert_times == [3600, 25 * 3600]
