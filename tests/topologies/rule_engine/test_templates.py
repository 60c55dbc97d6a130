"""The alerts of the built-in templates for a freezer, a leak, condensation and a door."""

from domain.flows.templates import load_templates
from tests.topologies.rule_engine.harness import ROOM_ID
from tests.topologies.rule_engine.test_rules import create_harness

MINUTE, HOUR, DAY = 60, 3600, 86_400


def create_template_harness(key, **sections):
    flow = load_templates()[key].model_dump(mode="json", exclude_defaults=True)
    return create_harness(flows=[flow | {"id": key, "rooms": [ROOM_ID]}], **sections)


def test_freezer_alerts_after_20_warm_minutes_in_total_and_ignores_untagged_sensors():
    harness = create_template_harness("freezer", sensors={"a": {"tags": ["freezer"]}})
    for minute, temperature in enumerate([-12] * 15 + [-20] * 5 + [-12] * 10):
        harness.send_readings(minute * MINUTE, "a", temperature=temperature)
        harness.send_readings(minute * MINUTE, "wall", temperature=21)
    assert harness.sensor_transitions == [("a", "open", 25 * MINUTE)]
    assert harness.outputs.alarms[0].severity == "critical"


def test_leak_alerts_at_the_first_wet_reading():
    harness = create_template_harness("leak")
    harness.send_series("leak", [0, 0, 1])
    assert harness.alert_times == [2 * MINUTE]
    assert harness.outputs.alarms[0].severity == "critical"


def test_condensation_alerts_after_30_minutes_near_the_dew_point():
    harness = create_template_harness("condensation")
    for minute in range(0, 120, 10):
        harness.send_readings(minute * MINUTE, temperature=20, humidity=60 if minute < 60 else 90)
    assert harness.alert_times == [90 * MINUTE]


def test_open_door_alerts_only_after_hours():
    harness = create_template_harness("door-open-after-hours")
    for opened_at in (12 * HOUR, 20 * HOUR, 5 * DAY + 12 * HOUR):
        harness.send_readings(opened_at, door=1)
        harness.send_ticks(opened_at + MINUTE, opened_at + 15 * MINUTE)
        harness.send_readings(opened_at + 16 * MINUTE, door=0)
    assert harness.alert_times == [20 * HOUR + 10 * MINUTE, 5 * DAY + 12 * HOUR + 10 * MINUTE]
