"""The order and the merging of a receiver's backlog."""

from bridges.notifications.queue import ReceiverQueue
from tests.support.notifications import build_alarm, build_notification


def drain_queue(notifications, get_next):
    queue, messages = ReceiverQueue(), []
    for notification in notifications:
        queue.add_notification(notification)
    while queue.item_count:
        message = get_next(queue)
        queue.remove_items(message.alarm_ids)
        messages.append((message.notification.reason, message.notification.alarm_ids))
    return messages


def build_backlog(alarm_ids):
    return [
        *(build_notification(build_alarm(it)) for it in alarm_ids),
        *(build_notification(build_alarm(it, "cleared"), reason="cleared") for it in alarm_ids),
        build_notification(build_alarm("open")),
        build_notification(build_alarm("urgent", severity="critical")),
    ]


def test_person_gets_open_alarms_first_and_then_one_summary():
    alarm_ids = list(map(str, range(300)))
    assert drain_queue(build_backlog(alarm_ids), ReceiverQueue.get_next_message) == [
        ("opened", ["urgent"]),
        ("opened", ["open"]),
        ("summary", alarm_ids),
    ]


def test_program_gets_open_alarms_first_and_then_each_record_in_order():
    alarm_ids = list(map(str, range(300)))
    messages = drain_queue(build_backlog(alarm_ids), ReceiverQueue.get_next_event)
    assert messages[:2] == [("opened", ["urgent"]), ("opened", ["open"])]
    for alarm_id in alarm_ids:
        assert [reason for reason, ids in messages if ids == [alarm_id]] == ["opened", "cleared"]


def test_only_a_long_backlog_is_merged():
    notifications = [build_notification(build_alarm(name)) for name in "abcd"]
    assert len(drain_queue(notifications[:3], ReceiverQueue.get_next_message)) == 3
    assert drain_queue(notifications, ReceiverQueue.get_next_message) == [("opened", list("abcd"))]


def test_items_of_one_alarm_keep_their_order_without_outdated_reminders():
    reasons = ["reminder", "reminder", "escalation", "acknowledged", "cleared"]
    notifications = [build_notification(reason=reason) for reason in reasons]
    messages = drain_queue(notifications, ReceiverQueue.get_next_message)
    assert [reason for reason, _ in messages] == reasons[2:]
    assert len(drain_queue(notifications[:2], ReceiverQueue.get_next_message)) == 1
