"""Which receivers the notification stage chooses, and what it writes."""

import pytest

from domain.records.notifications import (
    AlarmEvent,
    ReceiverStatus,
    RecipientAnnouncement,
    RecipientFilter,
    RecipientRegistration,
)
from tests.support.notifications import START_TIME, build_alarm
from tests.topologies.notifications.harness import NotificationHarness, build_site

DROP_ROUTE = {"receivers": []}
MONDAY_MORNING = [{"dayOfWeek": "MONDAY", "startTime": "00:00", "endTime": "01:00"}]
BUILDING_ALARM = {"type": "BUILDING_SILENT", "room_id": None, "building_id": 1}


def get_receivers(harness, **fields):
    harness.send_alarm(**fields)
    harness.advance_to(1)
    return {it.receiver for it in harness.outputs.notifications}


@pytest.mark.parametrize(
    ("match", "matching_fields", "other_fields"),
    [
        ({"severity": "Critical"}, {"severity": "critical"}, {}),
        ({"types": ["sensor_silent"]}, {"type": "SENSOR_SILENT"}, {}),
        ({"flows": ["hot"]}, {"flow_id": "hot"}, {"flow_id": "cold"}),
        ({"rooms": [1]}, BUILDING_ALARM, {"room_id": 2}),
        ({"roomTags": ["Cold"]}, {}, {"room_id": 2}),
        ({"sensorTags": ["freezer"]}, {"dev_eui": "probe"}, {"dev_eui": "other"}),
        ({"buildings": [1]}, {"room_id": 2}, {"room_id": 3}),
        ({"factories": ["plant"]}, {"factory_id": "plant", "room_id": None}, {}),
        ({"rooms": [1], "severity": ["info"]}, {"severity": "info"}, {}),
    ],
)
def test_route_filters(match, matching_fields, other_fields):
    routes = [{"match": match, "receivers": ["facilities"]}, DROP_ROUTE]
    for fields, expected in ((matching_fields, {"facilities"}), (other_fields, set())):
        harness = NotificationHarness(*routes, sensors={"probe": {"tags": ["freezer"]}})
        assert get_receivers(harness, **fields) == expected


def test_schedule_applies_at_the_opening():
    harness = NotificationHarness(
        {"match": {"schedules": MONDAY_MORNING}, "receivers": ["facilities"]},
        {"receivers": ["manager"]},
    )
    harness.send_alarm("day")
    harness.advance_to(61)
    harness.send_alarm("night")
    harness.advance_to(70)
    notified = [(it.receiver, it.alarm_ids) for it in harness.outputs.notifications]
    assert notified == [("facilities", ["day"]), ("manager", ["night"])]


def test_continue_adds_the_next_matching_route():
    first_route, second_route = {"receivers": ["facilities"]}, {"receivers": ["manager"]}
    assert get_receivers(NotificationHarness(first_route, second_route)) == {"facilities"}
    harness = NotificationHarness(first_route | {"continue": True}, second_route)
    assert get_receivers(harness) == {"facilities", "manager"}


def test_route_for_one_room_does_not_drop_the_outage_of_its_building():
    harness = NotificationHarness({"match": {"rooms": [1]}, "receivers": []})
    assert get_receivers(harness, **BUILDING_ALARM) == {"facilities", "manager"}


def test_new_receiver_gets_the_open_alarms():
    harness = NotificationHarness(receivers={})
    for alarm_id, state in (("old", "open"), ("old", "cleared"), ("a", "open")):
        harness.send_alarm(alarm_id, state)
    harness.advance_to(10)
    harness.site = build_site()
    harness.advance_to(11)
    assert [it.alarm_ids for it in harness.get_notifications()] == [["a"]]


def test_environment_recipients_keep_their_filters_whatever_the_routes():
    harness = NotificationHarness(DROP_ROUTE)
    filters = {
        "all": [RecipientFilter()],
        "lab": [RecipientFilter((1,))],
        "mix": [RecipientFilter((1, 3), ("SENSOR_SILENT",)), RecipientFilter((3,))],
    }
    recipients = [RecipientRegistration(name, "webhook", it) for name, it in filters.items()]
    recipients.append(RecipientRegistration("queue", "rabbitmq", []))
    harness.process_event(RecipientAnnouncement(START_TIME, recipients))
    harness.send_alarm("lab")
    harness.send_alarm("hall", room_id=3, type="SENSOR_SILENT")
    harness.send_alarm("building", **BUILDING_ALARM)
    harness.send_alarm("roomless", room_id=None, dev_eui="probe")
    assert {
        name: [it.alarm_ids[0] for it in harness.get_notifications(name)]
        for name in (*filters, "queue")
    } == {
        "all": ["lab", "hall", "building", "roomless"],
        "lab": ["lab", "building"],
        "mix": ["hall"],
        "queue": ["lab", "hall", "building"],
    }


def test_history_continues_at_the_offsets_of_each_recipients_own_group():
    harness = NotificationHarness()
    recipients = [
        RecipientRegistration("hook", "webhook", [RecipientFilter()], {0: 3}),
        RecipientRegistration("chat", "telegram", [RecipientFilter()], {0: 3}),
        RecipientRegistration("new", "webhook", [RecipientFilter()]),
    ]
    harness.process_event(RecipientAnnouncement(START_TIME, recipients))
    history = ["a:open", "a:cleared", "b:open", "b:cleared", "c:open", "c:cleared", "d:open"]
    for offset, record in [*enumerate(history)] * 2:
        alarm = build_alarm(*record.split(":"), at=START_TIME - 1000)
        harness.process_event(AlarmEvent(START_TIME, alarm, 0, offset, alarm.at))
    harness.advance_to(5)

    def get_delivery_ids(name):
        return [item.delivery_id for it in harness.get_notifications(name) for item in it.items]

    assert get_delivery_ids("hook") == history[3:]
    assert sorted(get_delivery_ids("chat")) == ["b:cleared", "c:cleared", "d:open"]
    assert get_delivery_ids("new") == get_delivery_ids("facilities") == ["d:open"]


def test_record_from_a_clock_that_is_behind_is_not_history():
    harness = NotificationHarness()
    recipients = [RecipientRegistration("hook", "webhook", [RecipientFilter()])]
    harness.process_event(RecipientAnnouncement(START_TIME, recipients, {0: 2}))
    harness.process_event(RecipientAnnouncement(START_TIME, recipients, {0: 4}))
    records = ["old:open", "old:cleared", "new:open", "new:cleared"]
    for offset, record in enumerate(records):
        alarm = build_alarm(*record.split(":"), at=START_TIME - 600)
        harness.process_event(AlarmEvent(START_TIME, alarm, 0, offset, alarm.at))
    harness.advance_to(5)
    notifications = harness.get_notifications("hook")
    assert [item.delivery_id for it in notifications for item in it.items] == records[2:]


def test_timers_started_by_a_clock_that_was_ahead_run_from_its_correction():
    timelines = []
    for clock_error_seconds in (0, 3000):
        harness = NotificationHarness()
        harness.process_event(
            AlarmEvent(
                START_TIME + clock_error_seconds,
                build_alarm("a", "open", at=START_TIME + clock_error_seconds),
            )
        )
        harness.advance_to(5)
        timelines.append(harness.get_timeline())
    assert timelines[1] == timelines[0] != []


def test_failing_receiver_raises_an_alarm_through_the_others():
    harness = NotificationHarness({"receivers": ["facilities"]})
    harness.process_event(ReceiverStatus(START_TIME, "facilities", "HTTP 503"))
    harness.advance_to(4)
    assert harness.outputs.alarms == []
    harness.advance_to(5)
    harness.process_event(AlarmEvent(harness.now, harness.outputs.alarms[0]))
    harness.advance_to(6)
    harness.process_event(ReceiverStatus(harness.now, "facilities"))

    (notification,) = harness.outputs.notifications
    assert notification.receiver == "manager"
    assert "Notifications do not reach facilities; HTTP 503" in notification.text
    assert [alarm.state for alarm in harness.outputs.alarms] == ["open", "cleared"]


def test_text_names_the_sensor_room_value_limit_local_time_and_link():
    harness = NotificationHarness(
        timezone="Asia/Seoul", sensors={"p": {"name": "Vaccine\nfreezer"}}
    )
    step = {"outcome": "TRUE", "metric": "temperature", "operator": ">", "unit": "°C"}
    harness.send_alarm(dev_eui="p", flow_id="f", trace=[step | {"value": -9.5, "threshold": -15}])
    harness.advance_to(1)
    assert harness.get_notifications()[0].text.splitlines() == [
        "Alarm (warning): Too warm",
        "Vaccine freezer, Lab: Temperature -9.5 °C, above -15 °C, since 09:00",
        "http://localhost:6066/#/alarms?id=a",
    ]


def test_alarm_with_a_time_in_milliseconds_changes_no_state():
    harness = NotificationHarness()
    with pytest.raises(ValueError, match=r"alarm\.at=.* is not a time in Unix seconds"):
        harness.send_alarm(at=START_TIME * 1000)
    assert not harness.state
