"""The undelivered notifications of one receiver, in the order of their urgency."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count, islice
from typing import NamedTuple

from msgspec.structs import replace

from domain.records.notifications import Notification, NotificationItem
from domain.severity import SEVERITIES

_MAX_UNMERGED_MESSAGES = 3
"""A longer backlog is merged for people, and ordered by urgency for programs."""
_MAX_MESSAGE_ITEMS = 5000
_ALL_CLEARED = (2, 0)
"""The priority of alarms whose opening and clearing are both undelivered."""


class _Entry(NamedTuple):
    sequence_number: int
    notification: Notification
    item: NotificationItem


class OutgoingMessage(NamedTuple):
    notification: Notification
    alarm_ids: dict[str, str]
    """By the id of each queued item that `notification` delivers or replaces."""


class ReceiverQueue:
    """Keeps the order of each alarm's items. Open alarms go first, the most severe first."""

    def __init__(self) -> None:
        self.item_count = 0
        self._entries: dict[str, list[_Entry]] = {}
        """By alarm id."""
        self._priorities: dict[str, tuple[int, int]] = {}
        self._alarm_ids_by_priority: dict[tuple[int, int], dict[str, None]] = defaultdict(dict)
        self._sequence_numbers = count()

    def add_notification(self, notification: Notification) -> None:
        """Queue the items of `notification`. A reminder or a clearing replaces queued reminders."""
        sequence_number, severity = next(self._sequence_numbers), notification.severity
        for item in notification.items:
            if notification.reason in ("reminder", "cleared"):
                self._remove_reminders(item.alarm.id)
            entries = self._entries.setdefault(item.alarm.id, [])
            entries.append(_Entry(sequence_number, notification, item))
            self.item_count += 1
            is_cleared = notification.reason in ("cleared", "summary")
            priority = (int(is_cleared), -SEVERITIES.index(severity))
            is_unseen = is_cleared and entries[0].item.is_first
            self._set_priority(item.alarm.id, _ALL_CLEARED if is_unseen else priority)

    def remove_items(self, alarm_ids: Mapping[str, str]) -> None:
        """Remove the items whose ids are the keys of `alarm_ids`. Unknown ids are ignored."""
        for alarm_id in dict.fromkeys(alarm_ids.values()):
            entries = self._entries.get(alarm_id, [])
            remaining_entries = [entry for entry in entries if entry.item.id not in alarm_ids]
            self.item_count -= len(entries) - len(remaining_entries)
            if remaining_entries:
                self._entries[alarm_id] = remaining_entries
            elif entries:
                del self._entries[alarm_id]
                self._set_priority(alarm_id, None)

    def get_next_event(self) -> OutgoingMessage:
        """Return the next single item, for a program. The queue must not be empty."""
        if len(self._entries) <= _MAX_UNMERGED_MESSAGES:
            entry = min((it[0] for it in self._entries.values()), key=lambda it: it.sequence_number)
        else:
            entry = next(self._iter_most_urgent())[0]
        return _build_message(entry.notification, [entry])

    def get_next_message(self) -> OutgoingMessage:
        """Return the next message for a person. The queue must not be empty."""
        alarms = list(islice(self._iter_most_urgent(), _MAX_MESSAGE_ITEMS))
        if unseen_alarms := [entries for entries in alarms if _is_unseen(entries)]:
            clearings = [entries[-1].item for entries in unseen_alarms]
            summary = replace(unseen_alarms[0][-1].notification, reason="summary", items=clearings)
            alarm_ids = {
                it.item.id: it.item.alarm.id for entries in unseen_alarms for it in entries
            }
            return OutgoingMessage(summary, alarm_ids)
        first_entry = alarms[0][0]
        reason = first_entry.notification.reason
        heads = [entries[0] for entries in alarms if entries[0].notification.reason == reason]
        if len({entry.sequence_number for entry in heads}) <= _MAX_UNMERGED_MESSAGES:
            heads = [it for it in heads if it.sequence_number == first_entry.sequence_number]
        return _build_message(first_entry.notification, heads)

    def _remove_reminders(self, alarm_id: str) -> None:
        entries = self._entries.get(alarm_id, ())
        self.remove_items(
            {it.item.id: alarm_id for it in entries if it.notification.reason == "reminder"}
        )

    def _iter_most_urgent(self) -> Iterator[list[_Entry]]:
        alarm_ids = self._alarm_ids_by_priority[min(self._alarm_ids_by_priority)]
        return (self._entries[alarm_id] for alarm_id in alarm_ids)

    def _set_priority(self, alarm_id: str, priority: tuple[int, int] | None) -> None:
        previous_priority = self._priorities.pop(alarm_id, None)
        if previous_priority and previous_priority != priority:
            del self._alarm_ids_by_priority[previous_priority][alarm_id]
            if not self._alarm_ids_by_priority[previous_priority]:
                del self._alarm_ids_by_priority[previous_priority]
        if priority:
            self._priorities[alarm_id] = priority
            self._alarm_ids_by_priority[priority][alarm_id] = None


def _is_unseen(entries: list[_Entry]) -> bool:
    """Return True if `entries` hold all that happened to an alarm that has cleared."""
    return entries[0].item.is_first and entries[-1].notification.reason in ("cleared", "summary")


def _build_message(notification: Notification, entries: list[_Entry]) -> OutgoingMessage:
    items = [entry.item for entry in entries]
    return OutgoingMessage(replace(notification, items=items), {it.id: it.alarm.id for it in items})
