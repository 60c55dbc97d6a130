"""Turns fired timers into notifications, and records them in the alarms' state."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from msgspec.structs import replace

from domain.ids import derive_id
from domain.records.notifications import Notification, NotificationItem, Reason
from domain.severity import SEVERITIES
from domain.site.snapshot import Site
from tables.notifications import ReceiverProgress, TrackedAlarm
from topologies.notifications import rendering
from topologies.notifications.routing import AlarmRouter
from topologies.notifications.timers import Timer, get_acknowledgement

_MAX_RECORD_ITEMS = 200
"""Keeps a Kafka record small. Delivery merges the records of a larger group again."""


def get_group_key(tracked: TrackedAlarm, timer: Timer, site: Site) -> Hashable:
    """Return a key that is equal for timers that share a message."""
    if timer.reason in ("digest", "summary"):
        return timer.receiver, timer.reason
    alarm = tracked.alarm
    building_id = alarm.building_id or site.get_building_id(alarm.room_id)
    return timer.receiver, timer.reason, alarm.flow_id or alarm.type, building_id, alarm.severity


def fire_timers(
    timers: Iterable[tuple[TrackedAlarm, Timer]], router: AlarmRouter, site: Site, now: float
) -> Iterator[Notification]:
    """Update the alarm of each of `timers`, and yield the notifications, summaries last."""
    groups: dict[tuple[str, Reason, Hashable], list[NotificationItem]] = defaultdict(list)
    for tracked, timer in sorted(timers, key=_get_sort_key):
        name, reason = timer.receiver, timer.reason
        if reason == "escalation":
            if (timer.escalation_delay_seconds, name) in tracked.escalations:
                continue
            tracked.escalations.append((timer.escalation_delay_seconds, name))
            if not router.accepts_reason(name, reason):
                if name in tracked.receivers:
                    continue
                reason = "opened"
        elif reason == "reminder" and tracked.receivers[name].notified_at == now:
            continue  # an escalation has just notified the same receiver
        item = _build_item(tracked, timer, reason, site, now)
        group_key = (
            item.id if router.is_event_receiver(name) else get_group_key(tracked, timer, site)
        )
        groups[name, reason, group_key].append(item)
        _record_progress(tracked, name, reason, site, now)
    console_url = site.settings.notifications.get_console_url()
    for (name, reason, _), items in groups.items():
        if len(items) > 1:
            # Only programs get the trace, one alarm at a time; many would exceed a record's size.
            for item in items:
                item.alarm = replace(item.alarm, trace=[])
        for start in range(0, len(items), _MAX_RECORD_ITEMS):
            yield Notification(
                name, reason, now, items[start : start + _MAX_RECORD_ITEMS], console_url
            )


def _get_sort_key(fired: tuple[TrackedAlarm, Timer]) -> tuple[bool, int, bool, float, str]:
    tracked, timer = fired
    alarm = tracked.alarm
    severity_rank = -SEVERITIES.index(alarm.severity)
    is_reminder = timer.reason == "reminder"
    return timer.reason == "summary", severity_rank, is_reminder, alarm.opened_at, alarm.id


def _build_item(
    tracked: TrackedAlarm, timer: Timer, reason: Reason, site: Site, now: float
) -> NotificationItem:
    alarm, clearing = tracked.alarm, tracked.clearing
    is_first = timer.receiver not in tracked.receivers
    if clearing:
        text = rendering.describe_cleared_alarm(alarm, clearing, site, now)
        occasion = "cleared"
    elif reason == "acknowledged":
        acknowledgement = site.acknowledgements[alarm.id]
        text = rendering.describe_acknowledged_alarm(alarm, acknowledgement, site, now)
        occasion = f"acknowledged:{acknowledgement.at:.0f}"
    else:
        text = rendering.describe_open_alarm(alarm, site, now)
        if reason == "opened":
            occasion = "open" if is_first else f"open:{alarm.severity}"
        else:
            occasion = f"{reason}:{timer.due_at:.0f}"
    delivery_id = f"{alarm.id}:{occasion}"
    item_id = derive_id("notification", timer.receiver, delivery_id)
    return NotificationItem(item_id, clearing or alarm, text, is_first, delivery_id)


def _record_progress(
    tracked: TrackedAlarm, name: str, reason: Reason, site: Site, now: float
) -> None:
    if tracked.clearing:
        tracked.finished_receivers.append(name)
        return
    progress = tracked.receivers.setdefault(name, ReceiverProgress(tracked.alarm.severity, now))
    if reason != "acknowledged":
        progress.severity, progress.notified_at = tracked.alarm.severity, now
    # An escalation follows an acknowledgement only after that has expired.
    acknowledgement = get_acknowledgement(tracked, site)
    if acknowledgement and reason in ("acknowledged", "escalation"):
        progress.acknowledged_at = acknowledgement.at
