"""Alarms per measured cause, null measurements, closing by hand and clock recovery."""

from dataclasses import replace

import msgspec
import pytest

from app.simulation.factory import build_factory_state
from domain.ids import derive_id
from domain.records.messages import ClockTick
from domain.times import parse_time
from tests.topologies.factory.support import FACTORY_ID, START_TIME, get_payload


def send_modified_states(harness, first_second, last_second, section, **fields):
    payload = get_payload(build_factory_state(FACTORY_ID, START_TIME))
    payload[section] |= fields
    for second in range(first_second, last_second + 1, 10):
        harness.send_infra_state(second)
        harness.send_custom_message("factory_state", second, payload)


@pytest.mark.parametrize(
    ("name", "severity"), [("fire", "critical"), ("fall", "critical"), ("bend", "warning")]
)
def test_detection_during_warning_opens_and_clears_its_own_alarm(harness, name, severity):
    harness.send_both_states(0, 90, temperature=39)
    harness.send_both_states(100, 120, temperature=39, **{name: 0.85})
    harness.send_both_states(130, 300, temperature=39)
    assert harness.alerts == [(0, "warning"), (100, "warning")]
    assert harness.outputs.alerts[1].new_causes == [name]
    assert harness.alarms[1:] == [(100, 1, "open", severity), (190, 1, "cleared", severity)]
    assert name in harness.outputs.alarms[1].title


def test_simultaneous_causes_share_one_alert_and_sound_is_named(harness):
    fields = {"fire_score": 0.7, "fall_score": 0.9, "abnormal_sound": "bang"}
    send_modified_states(harness, 0, 100, "ai_result", **fields)
    (alert,) = harness.outputs.alerts
    assert alert.causes == ["fire", "fall", "sound"]
    assert harness.alarms == [(0, 0, "open", "critical"), (0, 1, "open", "critical")]
    assert "sound" in harness.outputs.alarms[0].title


def test_extreme_temperature_raises_severity_of_one_alarm(harness):
    harness.send_both_states(0, 90, temperature=59.9)
    harness.send_both_states(100, temperature=60)
    assert harness.risk_summary == (49, "danger", ["temperature_extreme", "temperature_critical"])
    harness.save_checkpoint()
    harness.restore_checkpoint()
    harness.send_both_states(110, 300)
    assert harness.alarms == [
        (0, 0, "open", "warning"),
        (100, 0, "open", "critical"),
        (170, 0, "cleared", "critical"),
    ]


def test_alarm_stays_open_while_level_outlasts_its_cause(harness):
    harness.send_both_states(0, fire=0.85)
    harness.send_both_states(10)
    for second in range(20, 200, 10):
        harness.send_infra_state(second)
    assert [alarm.state for alarm in harness.outputs.alarms] == ["open", "cleared", "open"]
    assert "no current readings" in harness.outputs.alarms[-1].title


def test_null_measurement_clears_no_cause_and_is_stale_after_5_minutes(harness):
    harness.send_both_states(0, temperature=39)
    send_modified_states(harness, 10, 400, "sensor", temperature_celsius_avg=None)
    harness.send_both_states(410, 500)
    assert [(it.at - START_TIME, it.type, it.state) for it in harness.outputs.alarms] == [
        (0, "FACTORY_RISK", "open"),
        (310, "METRIC_STALE", "open"),
        (410, "METRIC_STALE", "cleared"),
        (470, "FACTORY_RISK", "cleared"),
    ]


def test_measurement_that_was_never_reported_is_not_stale(harness):
    send_modified_states(harness, 0, 600, "sensor", pressure_hpa_avg=None)
    assert not harness.alarms


def test_closed_alarm_reopens_with_new_id(harness):
    harness.send_both_states(0, fire=1.0)
    closed_ids = frozenset(alarm.id for alarm in harness.stage.iter_open_alarms())
    harness.site = replace(harness.site, closed_alarm_ids=closed_ids)
    harness.send_both_states(10, 50, fire=1.0)
    assert harness.alarms[1:] == [(10, 0, "cleared", "critical"), (10, 1, "open", "critical")]
    assert harness.outputs.alarms[1].reason == "closed"


def test_alarms_in_format_of_first_release_clear_under_their_ids(harness):
    harness.send_both_states(0, fire=1.0)
    harness.save_checkpoint()
    key = f"factory/{FACTORY_ID}"
    announced = {"level": "danger", "alarm_id": "old", "opened_at": 1.0, "worsened_at": 2.0}
    stored_factory = msgspec.json.decode(harness.changelog[key]) | {"announced": announced}
    harness.changelog[key] = msgspec.json.encode(stored_factory)
    harness.restore_checkpoint()
    harness.outputs.clear()
    harness.send_both_states(10, 50, fire=1.0)
    harness.send_both_states(60, 200)
    assert harness.alerts == [(120, "safe")]
    assert [(alarm.id, alarm.state) for alarm in harness.outputs.alarms] == [
        (derive_id("alarm", "old", 2.0), "cleared"),
        ("old", "cleared"),
    ]


def test_factory_recovers_after_host_clock_is_set_back(harness):
    harness.send_both_states(0, 50)
    harness.process_record(ClockTick(START_TIME + 3060))
    harness.next_tick_second = 3120
    harness.send_both_states(3065)
    harness.next_tick_second = 120
    harness.send_both_states(120, 200)
    harness.send_both_states(210, fire=1.0)
    assert harness.alerts == [(210, "danger")]
    assert parse_time(harness.latest["risk"]["calculated_at"]) == START_TIME + 210
    updated_times = [item["updated_at"] for item in harness.history]
    assert updated_times == sorted(set(updated_times))
