"""METRIC_STALE, silence without an interval, and the severity of the flows that they blind."""

from dataclasses import replace

import pytest

from domain.records.readings import SensorRemoval
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec, compile_site
from tests.app.worker.sites import build_linear_flow
from tests.topologies.ingest.harness import DAY, HOUR, MINUTE, SENSOR_A, SENSOR_B, IngestHarness

STALE, SILENT, ANOMALY = "METRIC_STALE", "SENSOR_SILENT", "SENSOR_ANOMALY"


def build_site(metric="temperature", severity="critical", sensors=(SENSOR_A,), room_id=12):
    condition = {
        "nodeType": "THRESHOLD",
        "measurementType": metric.upper(),
        "operator": "GT",
        "threshold": 50,
        "unit": "°C",
    }
    flow = build_linear_flow("Too high", condition) | {"rooms": [12, 13]}
    flow["nodes"][-1]["nodeConfig"]["severity"] = severity
    spec = {"rooms": [{"id": room_id, "sensors": list(sensors)}], "flows": [flow]}
    return compile_site(SiteSpec.model_validate(spec), StageSettings(), None)


def send_uplinks(harness, start_minute, end_minute, step_minutes=10, **values):
    for minute in range(start_minute, end_minute, step_minutes):
        harness.tick_until(minute * MINUTE)
        ripple = minute // step_minutes % 3 / 10
        harness.send_uplink(
            SENSOR_A, minute * MINUTE, {key: value + ripple for key, value in values.items()}
        )


@pytest.fixture
def harness():
    """A sensor whose probe has failed at minute 120, with its alarm open since minute 180."""
    harness = IngestHarness(build_site())
    send_uplinks(harness, 0, 120, temperature=-20, battery=90)
    send_uplinks(harness, 120, 200, battery=90)
    harness.restart()
    assert harness.alarms == [(STALE, "open", SENSOR_A, 180)]
    return harness


def test_stale_metric_has_severity_of_flow_and_clears_with_next_reading(harness):
    send_uplinks(harness, 200, 220, temperature=-20, battery=90)
    opened, cleared = harness.outputs.alarms
    assert (opened.severity, opened.metric, opened.flow_id) == ("critical", "temperature", None)
    assert (cleared.reason, harness.alarms[1][-1]) == ("recovered", 200)


def test_stale_metric_clears_when_no_flow_needs_it(harness):
    harness.site = build_site("co2")
    send_uplinks(harness, 200, 400, battery=90)
    assert [alarm.reason for alarm in harness.outputs.alarms] == [None, "removed"]


def test_moved_sensor_reopens_alarm_in_new_room(harness):
    harness.site = build_site(room_id=13)
    send_uplinks(harness, 200, 220, battery=90)
    alarms = harness.outputs.alarms
    assert [(it.room_id, it.reason) for it in alarms] == [(12, None), (12, "moved"), (13, None)]
    assert alarms[2].id != alarms[0].id
    (removal,) = [it for it in harness.outputs.readings if isinstance(it, SensorRemoval)]
    assert (removal.reason, removal.removed_at) == ("moved", alarms[1].at)


def test_closed_alarms_reopen_with_new_ids(harness):
    harness.tick_until(5 * HOUR)
    open_ids = frozenset(alarm.id for alarm in harness.stage.iter_open_alarms())
    harness.site = replace(harness.site, closed_alarm_ids=open_ids)
    harness.tick_until(6 * HOUR)
    send_uplinks(harness, 370, 400, battery=90)
    assert [(it.type, it.reason) for it in harness.outputs.alarms[2:]] == [
        (STALE, "closed"),
        (SILENT, "closed"),
        (SILENT, None),
        (SILENT, "recovered"),
        (STALE, None),
    ]
    assert len({alarm.id for alarm in harness.outputs.alarms}) == 4


def test_metric_with_slower_interval_is_not_stale():
    harness = IngestHarness(build_site("battery"))
    for minute in range(0, 3 * 1440, 360):
        send_uplinks(harness, minute, minute + 1, temperature=20, battery=40)
        send_uplinks(harness, minute + 30, minute + 360, 30, temperature=20)
    assert not harness.alarms
    last_readings = [it for it in harness.readings if "battery" in it.values][-1]
    assert last_readings.get_interval("battery") == 6 * HOUR
    assert last_readings.get_interval("temperature") == 30 * MINUTE


def test_sensor_that_sends_each_metric_separately_has_no_false_alarm():
    harness = IngestHarness(build_site())
    for minute in [*range(0, 200, 10), *range(500, 600, 10)]:
        harness.tick_until(minute * MINUTE)
        for index, metric in enumerate(["co2", "tvoc", "humidity", "illumination", "temperature"]):
            value = (500 if metric == "co2" else 20) + minute % 7 / 10
            harness.send_uplink(SENSOR_A, minute * MINUTE + index / 10, {metric: value})
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 221), (SILENT, "cleared", SENSOR_A, 500)]


def test_out_of_range_metric_has_one_alarm_with_severity_of_flow():
    harness = IngestHarness(build_site())
    send_uplinks(harness, 0, 60, temperature=-20, battery=90)
    send_uplinks(harness, 60, 400, temperature=-127, battery=90)
    assert [(it.type, it.severity) for it in harness.outputs.alarms] == [(ANOMALY, "critical")]


@pytest.mark.parametrize(
    ("metric", "flow_severity", "expected"),
    [
        ("temperature", "critical", "critical"),
        ("temperature", "info", "warning"),
        ("co2", "critical", "warning"),
    ],
)
def test_silence_has_severity_of_flows_that_use_sensor(metric, flow_severity, expected):
    harness = IngestHarness(build_site(metric, flow_severity))
    send_uplinks(harness, 0, 60, temperature=20)
    harness.tick_until(3 * HOUR)
    assert [alarm.severity for alarm in harness.outputs.alarms] == [expected]


def test_new_flow_raises_severity_of_open_alarm():
    harness = IngestHarness(build_site("co2"))
    send_uplinks(harness, 0, 60, temperature=20)
    harness.tick_until(3 * HOUR)
    harness.site = build_site()
    harness.tick_until(4 * HOUR)
    opened, raised = harness.outputs.alarms
    assert (raised.id, raised.state, raised.severity) == (opened.id, "open", "critical")


def test_unheard_sensor_and_sensor_without_interval_are_silent_after_48_hours():
    harness = IngestHarness(build_site(sensors=(SENSOR_A, SENSOR_B)))
    send_uplinks(harness, 0, 20, temperature=20)
    harness.tick_until(3 * DAY)
    assert harness.alarms == [(SILENT, "open", SENSOR_B, 2882), (SILENT, "open", SENSOR_A, 2891)]
    assert {alarm.severity for alarm in harness.outputs.alarms} == {"critical"}


def test_daily_restart_delays_but_does_not_hide_silence():
    harness = IngestHarness(build_site())
    send_uplinks(harness, 0, 10, temperature=20)
    for day in range(3):
        harness.tick_until(day * DAY + 12 * HOUR)
        harness.next_tick_at += 9 * MINUTE
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 2881 + 2 * 10)]


def build_rule_site(expression, room_sensors=(), reference=None):
    spec = {
        "rooms": [{"id": 12, "sensors": list(room_sensors)}] if room_sensors else [],
        "sensors": {SENSOR_A: {"reference": reference}} if reference else {},
        "rules": [{"id": "rule", "when": expression, "severity": "critical"}],
    }
    return compile_site(SiteSpec.model_validate(spec), StageSettings(), None)


@pytest.mark.parametrize(
    ("site", "is_needed"),
    [
        (build_rule_site("humidity > 70", [SENSOR_A]), True),
        (build_rule_site("temperature - dew_point < 3", [SENSOR_A]), True),
        (build_rule_site(["humidity * 2 > 70", "temperature > 3"], [SENSOR_A]), True),
        (build_rule_site("temperature * 2 > 70", [SENSOR_A]), False),
        (build_rule_site("humidity > outdoor_humidity", reference="outdoor"), True),
        (build_rule_site("temperature < outdoor_dew_point", [SENSOR_B], "outdoor"), True),
        (build_rule_site("humidity > outdoor_temperature", reference="outdoor"), False),
    ],
)
def test_stale_metric_covers_inputs_of_expressions(site, is_needed):
    harness = IngestHarness(site)
    send_uplinks(harness, 0, 120, temperature=20, humidity=50)
    send_uplinks(harness, 120, 200, temperature=20)
    alarms = [(it.type, it.metric, it.severity) for it in harness.outputs.alarms]
    assert alarms == [(STALE, "humidity", "critical")] * is_needed


@pytest.mark.parametrize("uplink_count", [0, 1, 6])
def test_silent_reference_sensor_has_severity_of_rules_that_read_it(uplink_count):
    harness = IngestHarness(build_rule_site("outdoor_temperature < 0", reference="outdoor"))
    harness.send_uplink(SENSOR_B, 0, {"co2": 500})  # Registers the source.
    send_uplinks(harness, 0, 10 * uplink_count, temperature=20)
    harness.tick_until(49 * HOUR)
    assert [(it.type, it.severity) for it in harness.outputs.alarms] == [(SILENT, "critical")]


def test_alarm_of_unheard_reference_sensor_clears_when_reference_is_removed():
    harness = IngestHarness(build_rule_site("outdoor_temperature < 0", reference="outdoor"))
    harness.send_uplink(SENSOR_B, 0, {"co2": 500})  # Registers the source.
    harness.tick_until(49 * HOUR)
    harness.site = build_rule_site("temperature < 0")
    harness.tick_until(50 * HOUR)
    assert [it.reason for it in harness.outputs.alarms] == [None, "removed"]


def test_metric_turns_stale_after_its_estimate_was_merged_again():
    harness = IngestHarness(build_site())
    send_uplinks(harness, 0, 60, temperature=-20, battery=90)
    send_uplinks(harness, 60, 70, battery=90)
    assert harness.state[SENSOR_A].metric_reports.keys() == {"temperature", "battery"}

    send_uplinks(harness, 70, 120, temperature=-20, battery=90)
    assert not harness.state[SENSOR_A].metric_reports

    send_uplinks(harness, 120, 200, battery=90)
    assert harness.alarms == [(STALE, "open", SENSOR_A, 180)]
