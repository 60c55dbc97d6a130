from domain.records.messages import ClockTick, RefreshRequest
from tests.topologies.factory.support import FACTORY_ID, START_TIME, to_json_value


def test_worse_level_alerts_immediately_and_better_level_after_hold_period(harness):
    harness.send_both_states(0, 90)
    harness.send_both_states(100, temperature=39)
    harness.send_both_states(110, fire=1.0)
    harness.send_both_states(120, 300)
    assert harness.alerts == [(100, "warning"), (110, "danger"), (180, "safe")]
    alert = to_json_value(harness.outputs.alerts[1])
    assert (alert["alertType"], alert["factoryId"]) == ("FACTORY_RISK", FACTORY_ID)
    assert (alert["previousLevel"], alert["score"]) == ("warning", 49)
    assert alert["topCauses"][0]["reason"] == "ai_score_critical"
    assert len({alert.event_id for alert in harness.outputs.alerts}) == 3

    assert (alert["causes"], alert["newCauses"]) == (["fire"], ["fire"])
    assert "fire detected" in alert["alertTitle"]
    assert harness.alarms == [
        (100, 0, "open", "warning"),
        (110, 0, "open", "critical"),
        (110, 1, "open", "critical"),
        (170, 0, "cleared", "critical"),
        (180, 1, "cleared", "critical"),
    ]


def test_value_oscillating_at_threshold_opens_one_alarm(harness):
    for second in range(0, 1200, 10):
        harness.send_both_states(second, temperature=38 if second % 50 == 0 else 37.9)
    assert harness.alerts == [(0, "warning")]
    assert len(harness.outputs.alarms) == 1


def test_oscillation_between_better_levels_ends_danger(harness):
    harness.send_both_states(0, fire=1.0)
    for second in range(10, 200, 10):
        harness.send_both_states(second, temperature=38 if second % 20 else 24)
    assert harness.alerts == [(0, "danger"), (10, "danger"), (70, "warning")]
    assert harness.outputs.alerts[1].new_causes == ["temperature"]


def test_missing_data_does_not_clear_alarm(harness):
    harness.send_both_states(0, fire=1.0)
    harness.advance_to(3600)
    assert harness.alerts == [(0, "danger")]


def test_missing_data_does_not_alert_during_initial_grace_period(harness):
    harness.send_factory_state(0)
    harness.send_factory_state(59)
    assert harness.risk_summary[1] == "danger"
    assert not harness.alerts
    harness.advance_to(60)
    assert harness.alerts == [(60, "danger")]


def test_received_data_alerts_during_initial_grace_period(harness):
    harness.send_factory_state(0, temperature=39)
    assert harness.alerts == [(0, "warning")]
    assert harness.outputs.alerts[0].previous_level is None


def test_broker_backlog_raises_no_outage(harness):
    harness.send_both_states(0, 100)
    harness.skip_ticks_until(3600)
    harness.process_record(RefreshRequest(START_TIME + 3599))
    for second in range(110, 3600, 10):
        harness.send_factory_state(second, received_second=3600 + second / 1000, backlog=True)
        harness.send_infra_state(second, received_second=3600 + second / 1000, backlog=True)
    harness.process_record(ClockTick(START_TIME + 3600))
    harness.send_both_states(3610, 3900)
    assert not harness.alerts
    assert harness.graphs["10:30"]["quality"]["source_count"] == 30


def test_fire_in_backlog_alerts(harness):
    harness.send_both_states(0)
    harness.skip_ticks_until(3600)
    harness.send_factory_state(100, received_second=3600, backlog=True, fire=1.0)
    assert harness.alerts == [(3600, "danger")]
    assert harness.outputs.alerts[0].top_causes[0]["reason"] == "ai_score_critical"


def test_downtime_without_broker_backlog_raises_no_outage(harness):
    harness.send_both_states(0, 100)
    harness.skip_ticks_until(1190)
    harness.send_factory_state(1195)
    harness.advance_to(1200)
    assert harness.risk_summary[0] == 0
    harness.send_both_states(1215, 1500)
    assert not harness.alerts


def test_restart_just_after_missed_tick_raises_no_alert(harness):
    harness.send_both_states(0, 60)
    harness.skip_ticks_until(125)
    harness.send_factory_state(125)
    assert harness.risk_summary[1] == "warning"
    harness.send_both_states(140, 400)
    assert not harness.alerts


def test_consistently_delayed_ticks_do_not_mask_outage(harness):
    harness.send_both_states(0)
    for second in (60, 120):
        harness.skip_ticks_until(second)
        harness.send_factory_state(second, received_second=second + 0.5)
        harness.process_record(ClockTick(START_TIME + second))
        harness.send_factory_state(second + 3)
    assert harness.alerts == [(63, "warning"), (123, "danger")]


def test_factory_failure_during_downtime_alerts_after_grace_period(harness):
    harness.send_both_states(0, 100)
    harness.skip_ticks_until(1190)
    harness.advance_to(1500)
    assert harness.alerts == [(1260, "danger")]


def test_unreachable_broker_is_outage(harness):
    harness.send_both_states(0)
    for second in (60, 120, 180):
        harness.process_record(ClockTick(START_TIME + second, connected=False))
    assert harness.alerts == [(120, "warning"), (180, "danger")]
