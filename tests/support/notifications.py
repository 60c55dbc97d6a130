"""Builders of alarm records and notifications."""

from domain.records.alarms import AlarmRecord
from domain.records.notifications import Notification, NotificationItem

START_TIME = 1_772_409_600.0  # Monday, 2026-03-02T00:00:00Z


def build_alarm(alarm_id="a", state="open", at=START_TIME, **fields):
    defaults = {
        "type": "COMFORT_LIMIT_EXCEEDED",
        "title": "Too warm",
        "opened_at": at,
        "room_id": 1,
    }
    return AlarmRecord(id=alarm_id, state=state, at=at, **defaults | fields)


def build_notification(*alarms, reason="opened", receiver="facilities", text="text"):
    items = [
        NotificationItem(f"{it.id}:{reason}", it, text, reason == "opened", f"{it.id}:{it.state}")
        for it in alarms or [build_alarm()]
    ]
    return Notification(receiver, reason, START_TIME, items, "http://localhost:6066")
