"""When the notification stage groups, repeats, escalates and defers."""

import math

from tests.support.notifications import START_TIME
from tests.topologies.notifications.harness import PEOPLE, NotificationHarness

ESCALATING_ROUTE = {
    "receivers": ["facilities"],
    "escalate": [{"after": "15m", "receivers": ["manager"]}],
}
WEBHOOK = {"hook": {"url": "http://127.0.0.1:9/hook"}}


def test_default_delays_depend_on_the_severity():
    timelines = {}
    for severity in ("info", "warning", "critical"):
        harness = NotificationHarness()
        harness.send_alarm(severity=severity)
        harness.advance_to(800)
        timelines[severity] = harness.get_timeline()[:2]
    assert timelines == {
        "info": [(0.5, "opened")],
        "warning": [(0.5, "opened"), (720.5, "reminder")],
        "critical": [(0, "opened"), (60, "reminder")],
    }


def test_acknowledgement_suspends_a_critical_alarm_for_two_hours():
    harness = NotificationHarness(ESCALATING_ROUTE)
    harness.send_alarm(severity="critical")
    harness.advance_to(10)
    harness.acknowledge_alarm("On my way")
    harness.advance_to(135)
    assert harness.get_timeline() == [(0, "opened"), (10, "acknowledged"), (130, "reminder")]
    assert harness.get_timeline("manager") == [(130, "escalation")]
    assert "acknowledged by operator at 00:10: On my way" in harness.get_notifications()[1].text


def test_acknowledgement_ends_a_warning_until_its_severity_rises():
    harness = NotificationHarness(ESCALATING_ROUTE)
    harness.send_alarm()
    harness.advance_to(10)
    harness.acknowledge_alarm()
    harness.advance_to(3000)
    harness.send_alarm(severity="critical")
    harness.advance_to(3020)
    assert harness.get_timeline() == [(0.5, "opened"), (10, "acknowledged"), (3000, "opened")]
    assert harness.get_timeline("manager") == [(3015, "escalation")]


def test_only_those_who_were_told_hear_of_the_clearing_and_duplicates_are_ignored():
    harness = NotificationHarness(ESCALATING_ROUTE)
    for minute, state in enumerate(["open", "open", "cleared", "open", "cleared"]):
        harness.advance_to(minute)
        harness.send_alarm(state=state, severity="critical")
    harness.advance_to(100)
    assert harness.get_timeline() == [(0, "opened"), (2, "cleared")]
    assert harness.get_timeline("manager") == []


def test_alarms_of_one_type_and_building_share_a_message():
    harness = NotificationHarness()
    harness.send_alarm("first")
    harness.advance_to(0.4)
    harness.send_alarm("second", room_id=2)
    harness.send_alarm("other-building", room_id=3)
    harness.advance_to(2)
    groups = [it.alarm_ids for it in harness.get_notifications()]
    assert groups == [["first", "second"], ["other-building"]]


def test_backlog_gives_open_alarms_and_then_one_summary():
    harness = NotificationHarness(receivers=PEOPLE | WEBHOOK)
    for alarm_id, state in [
        *((it, state) for it in "ab" for state in ("open", "cleared")),
        ("c", "open"),
    ]:
        harness.send_alarm(alarm_id, state, at=START_TIME - 3600, type=alarm_id)
    harness.advance_to(5)
    messages = [(it.reason, it.alarm_ids) for it in harness.get_notifications()]
    assert messages == [("opened", ["c"]), ("summary", ["a", "b"])]
    assert len(harness.get_notifications("hook")) == 5


def test_webhook_gets_records_at_once_and_other_reasons_only_on_request():
    receivers = WEBHOOK | {"eager": WEBHOOK["hook"] | {"reasons": ["reminder"]}}
    harness = NotificationHarness(receivers=receivers)
    harness.send_alarm()
    assert harness.get_timeline("hook") == [(0, "opened")]
    harness.advance_to(1500)
    harness.send_alarm(state="cleared")
    assert harness.get_timeline("hook") == [(0, "opened"), (1500, "cleared")]
    assert len({it.items[0].delivery_id for it in harness.get_notifications("eager")}) == 4


def test_mute_defers_for_every_receiver_until_it_ends_or_is_deleted():
    for deletion_minute, expected_minute in ((5, 5), (30, 20)):
        harness = NotificationHarness(receivers=PEOPLE | WEBHOOK)
        harness.update_site(muted_rooms={1: START_TIME + 20 * 60})
        harness.send_alarm("brief")
        harness.send_alarm()
        harness.advance_to(2)
        harness.send_alarm("brief", "cleared")
        harness.advance_to(deletion_minute)
        harness.update_site(muted_rooms={})
        harness.advance_to(60)
        for name in ("facilities", "hook"):
            assert harness.get_timeline(name) == [(expected_minute, "opened")]
            assert harness.get_notifications(name)[0].alarm_ids == ["a"]


def test_only_a_sensor_mute_covers_critical_alarms_by_default():
    harness = NotificationHarness()
    harness.update_site(muted_rooms={1: math.inf}, muted_sensors={"probe": math.inf})
    harness.send_alarm("room", severity="critical")
    harness.send_alarm("sensor", severity="critical", dev_eui="probe")
    harness.advance_to(1)
    assert [it.alarm_ids for it in harness.get_notifications()] == [["room"]]


def test_rise_to_critical_leaves_a_room_mute():
    harness = NotificationHarness()
    harness.update_site(muted_rooms={1: math.inf})
    harness.send_alarm()
    harness.advance_to(5)
    harness.send_alarm(severity="critical")
    harness.advance_to(6)
    assert harness.get_timeline() == [(5, "opened")]


def test_planned_mute_in_local_time_defers_a_reminder():
    mutes = [{"buildings": [1], "from": "2026-03-02T09:30", "until": "2026-03-02T11:00"}]
    harness = NotificationHarness(
        {"receivers": ["facilities"], "repeatAfter": "1h"}, timezone="Asia/Seoul", mutes=mutes
    )
    harness.send_alarm()
    harness.advance_to(150)
    assert harness.get_timeline() == [(0.5, "opened"), (120, "reminder")]


def test_digest_follows_the_local_clock_across_daylight_saving():
    route = {"receivers": ["facilities"], "digestAt": "08:00", "repeatAfter": "1h"}
    harness = NotificationHarness(route, timezone="America/New_York")
    harness.send_alarm()
    harness.advance_to(7 * 1440)
    assert [minute % 1440 / 60 for minute, _ in harness.get_timeline()] == [13] * 6 + [12]


def test_state_of_a_cleared_alarm_expires():
    harness = NotificationHarness()
    harness.send_alarm()
    harness.send_alarm(state="cleared")
    harness.advance_to(1441)
    harness.send_alarm("next")
    assert harness.state.keys() == {"progress", "alarm/next"}
