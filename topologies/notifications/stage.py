"""The notification stage: turns alarm records into notifications.

The state holds what each receiver has been told. What is due follows from that and from the
current site (`timers.plan_timers`), so an edited route, mute or receiver applies to open alarms.
A program is notified as its alarm record arrives. People are notified on ticks, so that a burst
shares a message; the caller supplies a tick when `get_due_time` has passed or `is_ahead_of` holds.
"""

import math
from collections.abc import Iterable, Iterator

from domain.records.alarms import AlarmRecord
from domain.records.messages import MAX_CLOCK_REGRESSION_SECONDS
from domain.records.notifications import (
    AlarmEvent,
    NotificationEvent,
    ReceiverStatus,
    RecipientAnnouncement,
)
from domain.severity import is_more_severe
from domain.site.snapshot import Site
from tables.notifications import (
    PROGRESS_KEY,
    FinishedAlarm,
    NotificationTableValue,
    ReceiverProgress,
    StageProgress,
    TrackedAlarm,
)
from tables.state import Shard, State
from topologies.notifications.alarm_index import AlarmIndex
from topologies.notifications.messages import fire_timers, get_group_key
from topologies.notifications.muting import find_mute_end, is_in_planned_mute
from topologies.notifications.receiver_failures import ReceiverFailures
from topologies.notifications.recipients import RecipientRegistry
from topologies.notifications.routing import AlarmRouter
from topologies.notifications.timers import BACKLOG_WAIT_SECONDS, Timer, plan_timers
from topologies.outputs import StageOutputs

_LATE_SECONDS = 120.0
"""An alarm record that is older than this on arrival comes from a backlog."""
_MAX_TIMESTAMP = 32_503_680_000.0


class NotificationStage:
    """Processes `notification-events`. `shard` is unused: all events are in one partition."""

    def __init__(self, state: State[NotificationTableValue], shard: Shard) -> None:
        self._state = state
        self._index = AlarmIndex(state)
        self._recipients = RecipientRegistry(state)
        self._failures = ReceiverFailures(state)
        self._site = Site()
        self._router = AlarmRouter(self._site, {})

    def iter_open_alarms(self) -> Iterator[AlarmRecord]:
        """Yield the open alarms that this stage has raised."""
        return self._failures.iter_open_alarms()

    def get_due_time(self, site: Site) -> float:
        """Return the time from which a tick has an effect under `site`. Changes no state."""
        progress = self._state.get(PROGRESS_KEY)
        if not isinstance(progress, StageProgress):
            return math.inf
        if site is not self._site and (self._index.alarms or any(self.iter_open_alarms())):
            return progress.history_ends_at
        failure_due_at = self._failures.get_due_time(site.settings.notifications.failure_seconds)
        return max(min(self._index.next_due_at, failure_due_at), progress.history_ends_at)

    def is_ahead_of(self, now: float) -> bool:
        """Return True if an event was far later than `now`; a tick then rewinds the timers."""
        progress = self._state.get(PROGRESS_KEY)
        return (
            isinstance(progress, StageProgress)
            and progress.latest_event_at - now > MAX_CLOCK_REGRESSION_SECONDS
        )

    def process_record(self, event: NotificationEvent, site: Site, outputs: StageOutputs) -> None:
        """Process `event` under `site`. Raises `ValueError` if it has an impossible time."""
        _validate_times(event)
        progress = self._state.get(PROGRESS_KEY)
        if not isinstance(progress, StageProgress):
            self._state.put(PROGRESS_KEY, progress := StageProgress(event.at))
        if event.at > progress.latest_event_at:
            progress.latest_event_at = event.at
            self._state.changed_keys.add(PROGRESS_KEY)
        has_new_recipients = False
        if isinstance(event, RecipientAnnouncement):
            has_new_recipients = self._recipients.apply_announcement(event)
            progress.started_at = min(progress.started_at, event.at)
            progress.history_end_offsets = event.end_offsets | progress.history_end_offsets
            self._state.changed_keys.add(PROGRESS_KEY)
        if has_new_recipients or site is not self._site:
            self._site = site
            self._router = AlarmRouter(site, self._recipients.get_registrations())
            self._index.invalidate_routing()
        if isinstance(event, AlarmEvent):
            self._process_alarm_event(event, progress, outputs)
        elif isinstance(event, ReceiverStatus):
            self._failures.apply_status(event, outputs)
        elif not isinstance(event, RecipientAnnouncement):
            self._process_tick(event.at, progress, outputs)

    def _process_tick(self, now: float, progress: StageProgress, outputs: StageOutputs) -> None:
        if self.is_ahead_of(now):
            self._rewind_times(now, progress)
        if now < progress.history_ends_at:
            return
        timeout_seconds = self._site.settings.notifications.failure_seconds
        self._failures.update_alarms(now, timeout_seconds, self._router.has_receiver, outputs)
        alarms = self._index.find_candidates(now)
        timers = [
            (tracked, timer) for tracked in alarms for timer in self._plan_timers(tracked, now)
        ]
        due_groups = {
            get_group_key(tracked, timer, self._site)
            for tracked, timer in timers
            if timer.due_at <= now
        }
        due_timers = [
            (tracked, timer)
            for tracked, timer in timers
            if timer.due_at <= now
            or (timer.joins_group and get_group_key(tracked, timer, self._site) in due_groups)
        ]
        self._notify_receivers(due_timers, alarms, now, outputs)
        self._index.update_next_due_time()

    def _rewind_times(self, now: float, progress: StageProgress) -> None:
        """Measure from `now` the timers that were started by a clock that was ahead."""
        progress.latest_event_at = now
        progress.history_ends_at = min(progress.history_ends_at, now + BACKLOG_WAIT_SECONDS)
        self._state.changed_keys.add(PROGRESS_KEY)
        self._failures.rewind_times(now)
        for tracked in self._index.alarms.values():
            tracked.rewind_times(now)
            self._state.changed_keys.add(tracked.key)
        self._index.invalidate_routing()

    def _process_alarm_event(
        self, event: AlarmEvent, progress: StageProgress, outputs: StageOutputs
    ) -> None:
        record, now = event.alarm, event.at
        if not self._advance_watermark(event, progress):
            return
        self._index.expire_finished_alarms(now)
        if isinstance(self._state.get(f"alarm/{record.id}"), FinishedAlarm):
            return
        is_history = _is_history(event, progress)
        if is_history:
            progress.history_ends_at = now + BACKLOG_WAIT_SECONDS
        tracked = self._index.alarms.get(record.id)
        is_unknown = tracked is None
        if tracked is None:
            tracked = self._index.add_alarm(TrackedAlarm(record, now))
        elif tracked.clearing:
            return
        if record.state == "cleared":
            tracked.clearing, tracked.cleared_at = record, now
            self._failures.restart_timeout(record.id, now)
        elif not is_unknown:
            if not is_more_severe(record.severity, tracked.alarm.severity):
                return
            tracked.alarm, tracked.routed_at, tracked.raised_at = record, now, record.at
            tracked.escalations.clear()
        if record.state == "open" or is_unknown:
            tracked.is_late = record.at < now - _LATE_SECONDS
            tracked.is_suppressed = (
                is_history or record.state == "cleared" or is_in_planned_mute(record, self._site)
            )
        self._state.changed_keys.add(tracked.key)
        self._index.routings.pop(record.id, None)
        timers = self._resume_recipients(tracked, event, is_unknown, is_history)
        timers += [
            timer
            for timer in self._plan_timers(tracked, now)
            if timer.due_at <= now
            and timer.reason in ("opened", "cleared")
            and self._router.is_event_receiver(timer.receiver)
            and timer.receiver not in {it.receiver for it in timers}
        ]
        self._notify_receivers([(tracked, timer) for timer in timers], [tracked], now, outputs)

    def _advance_watermark(self, event: AlarmEvent, progress: StageProgress) -> bool:
        """Return False if `event` is a duplicate. A recreated topic has later publication times."""
        if event.offset is None:
            return True
        offset, published_at = progress.watermarks.get(event.partition, (-1, 0.0))
        if event.offset <= offset and event.published_at <= published_at:
            return False
        progress.watermarks[event.partition] = event.offset, max(published_at, event.published_at)
        self._state.changed_keys.add(PROGRESS_KEY)
        return True

    def _resume_recipients(
        self, tracked: TrackedAlarm, event: AlarmEvent, is_unknown: bool, is_history: bool
    ) -> list[Timer]:
        """Continue where each recipient's own consumer group of `alarms` stopped.

        A record that the group delivered counts as notified. Return timers for the historical
        records that were waiting for it.
        """
        timers: list[Timer] = []
        if event.offset is None or not (is_history or (is_unknown and tracked.clearing)):
            return timers
        now, severity = event.at, tracked.alarm.severity
        for name in self._router.route_alarm(tracked.alarm, now).receivers:
            recipient = self._router.recipients.get(name)
            if not recipient or not recipient.delivered_offsets:
                continue
            is_delivered = event.offset < recipient.delivered_offsets.get(event.partition, 0)
            if is_delivered and tracked.clearing:
                tracked.finished_receivers.append(name)
            elif is_delivered or (is_unknown and tracked.clearing):
                tracked.receivers[name] = ReceiverProgress(severity, now, acknowledged_at=now)
            elif find_mute_end(tracked.alarm, self._site, now) is not None:
                continue
            elif self._router.is_event_receiver(name):
                timers += [] if tracked.clearing else [Timer(now, name, "opened")]
            elif tracked.clearing and name not in tracked.receivers:
                timers.append(Timer(now, name, "summary"))
        return timers

    def _plan_timers(self, tracked: TrackedAlarm, now: float) -> list[Timer]:
        """Return the timers of `tracked`. During a mute, none is due before its end."""
        mute_end = find_mute_end(tracked.alarm, self._site, now)
        if tracked.is_muted != (mute_end is not None):
            tracked.is_muted = mute_end is not None
            self._state.changed_keys.add(tracked.key)
            if not tracked.receivers and not tracked.clearing:
                tracked.is_suppressed = tracked.is_muted
                tracked.routed_at, tracked.is_deferred = now, True
                self._index.routings.pop(tracked.alarm.id, None)
        routing = self._index.routings.get(tracked.alarm.id)
        if routing is None:
            routing = self._router.route_alarm(tracked.alarm, tracked.routed_at)
            self._index.routings[tracked.alarm.id] = routing
        timers = plan_timers(tracked, routing, self._router, self._site)
        if mute_end is None:
            return list(timers)
        return [timer._replace(due_at=mute_end, joins_group=False) for timer in timers]

    def _notify_receivers(
        self,
        due_timers: list[tuple[TrackedAlarm, Timer]],
        alarms: Iterable[TrackedAlarm],
        now: float,
        outputs: StageOutputs,
    ) -> None:
        """Fire `due_timers`, then schedule the remaining timers of `alarms`."""
        outputs.notifications.extend(fire_timers(due_timers, self._router, self._site, now))
        self._state.changed_keys.update(tracked.key for tracked, _ in due_timers)
        for tracked in alarms:
            self._index.schedule_alarm(tracked, self._plan_timers(tracked, now), now)


def _is_history(event: AlarmEvent, progress: StageProgress) -> bool:
    """Return True if the record of `event` was in the `alarms` topic before the stage's first run.

    The time alone would include the records of a worker whose clock is behind, and the offset alone
    those of a recreated topic.
    """
    return (
        event.offset is not None
        and event.offset < progress.history_end_offsets.get(event.partition, math.inf)
        and event.published_at < progress.started_at
    )


def _validate_times(event: NotificationEvent) -> None:
    timestamps = {"at": event.at}
    if isinstance(event, AlarmEvent):
        timestamps |= {"alarm.at": event.alarm.at, "alarm.opened_at": event.alarm.opened_at}
    for name, timestamp in timestamps.items():
        if not 0 <= timestamp < _MAX_TIMESTAMP:
            raise ValueError(f"{name}={timestamp} is not a time in Unix seconds")
