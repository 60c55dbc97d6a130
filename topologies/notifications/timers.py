"""The notifications that an alarm has yet to cause, each with its due time."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from domain.records.notifications import Acknowledgement, Reason
from domain.site.snapshot import Site
from tables.notifications import TrackedAlarm
from topologies.notifications.routing import AlarmRouter, Routing, Timing, get_timing

ACKNOWLEDGEMENT_SECONDS = 2 * 3600.0
"""How long an acknowledgement suspends the reminders and escalation of a critical alarm."""
BACKLOG_WAIT_SECONDS = 2.0
"""How long an alarm from a backlog waits for its clearing."""


class Timer(NamedTuple):
    due_at: float
    receiver: str
    reason: Reason
    joins_group: bool = False
    """It fires early if another timer of the same group is due."""
    escalation_delay_seconds: float = 0.0


def plan_timers(
    tracked: TrackedAlarm, routing: Routing, router: AlarmRouter, site: Site
) -> Iterator[Timer]:
    """Yield the timers of `tracked` that have not fired, regardless of mutes."""
    if tracked.clearing:
        yield from _plan_clearing(tracked, routing, router, site)
        return
    for name, timing in routing.receivers.items():
        progress = tracked.receivers.get(name)
        if (not progress or progress.severity != tracked.alarm.severity) and (
            router.has_receiver(name)
        ):
            yield _plan_opening(tracked, name, timing, router, site)

    acknowledgement = get_acknowledgement(tracked, site)
    resumes_at = -math.inf
    if acknowledgement:
        is_critical = tracked.alarm.severity == "critical"
        resumes_at = acknowledgement.at + ACKNOWLEDGEMENT_SECONDS if is_critical else math.inf
    timings = {step.receiver: step.timing for step in routing.escalations} | routing.receivers
    for name, progress in tracked.receivers.items():
        is_news = acknowledgement and acknowledgement.at > progress.acknowledged_at
        if is_news and router.has_receiver(name) and router.accepts_reason(name, "acknowledged"):
            yield Timer(tracked.routed_at, name, "acknowledged")
        if (
            name in timings
            and progress.severity == tracked.alarm.severity
            and router.accepts_reason(name, "reminder")
        ):
            due_at = max(progress.notified_at + timings[name].repeat_seconds, resumes_at)
            if due_at < math.inf:
                yield _plan_reminder(due_at, name, timings[name], site)
    for delay_seconds, name, _ in routing.escalations if resumes_at < math.inf else ():
        if (delay_seconds, name) not in tracked.escalations:
            due_at = max(tracked.routed_at + delay_seconds, resumes_at)
            yield Timer(due_at, name, "escalation", escalation_delay_seconds=delay_seconds)


def get_acknowledgement(tracked: TrackedAlarm, site: Site) -> Acknowledgement | None:
    """Return the acknowledgement of `tracked`, unless its severity has risen since."""
    acknowledgement = site.acknowledgements.get(tracked.alarm.id)
    return acknowledgement if acknowledgement and acknowledgement.at > tracked.raised_at else None


def _plan_opening(
    tracked: TrackedAlarm, name: str, timing: Timing, router: AlarmRouter, site: Site
) -> Timer:
    if router.is_event_receiver(name):
        wait_seconds = BACKLOG_WAIT_SECONDS if tracked.is_suppressed else 0.0
        return Timer(tracked.routed_at + wait_seconds, name, "opened")
    if timing.digest_at:
        return Timer(_find_digest_time(tracked.routed_at, timing.digest_at, site), name, "digest")
    if tracked.is_deferred:
        return Timer(tracked.routed_at, name, "opened")
    wait_seconds = max(timing.group_wait_seconds, BACKLOG_WAIT_SECONDS * tracked.is_late)
    return Timer(tracked.routed_at + wait_seconds, name, "opened", not tracked.is_late)


def _plan_reminder(due_at: float, name: str, timing: Timing, site: Site) -> Timer:
    if timing.digest_at:
        return Timer(_find_digest_time(due_at, timing.digest_at, site), name, "digest")
    return Timer(due_at, name, "reminder")


def _plan_clearing(
    tracked: TrackedAlarm, routing: Routing, router: AlarmRouter, site: Site
) -> Iterator[Timer]:
    for name in tracked.receivers | routing.receivers:
        if name in tracked.finished_receivers or not router.has_receiver(name):
            continue
        timing = routing.receivers.get(name) or get_timing(tracked.alarm)
        if router.is_event_receiver(name):
            if name in tracked.receivers:
                yield Timer(tracked.cleared_at, name, "cleared")
        elif name in tracked.receivers:
            yield Timer(tracked.cleared_at + timing.group_wait_seconds, name, "cleared", True)
        elif not tracked.is_suppressed:
            opening = _plan_opening(tracked, name, timing, router, site)
            if opening.reason == "digest":
                yield opening
            elif tracked.is_late or opening.due_at <= tracked.cleared_at:
                # Later than the openings of the same backlog that are still open.
                due_at = tracked.cleared_at + timing.group_wait_seconds + BACKLOG_WAIT_SECONDS
                yield Timer(due_at, name, "summary", True)


def _find_digest_time(timestamp: float, time_of_day: str, site: Site) -> float:
    """Return the first time from `timestamp` on at which the site's clock shows `time_of_day`."""
    hours, minutes, seconds = map(int, time_of_day.split(":"))
    midnight = datetime.fromtimestamp(timestamp, site.timezone).replace(
        hour=0, minute=0, second=0, microsecond=0, fold=0
    )
    digest_time = midnight + timedelta(hours=hours, minutes=minutes, seconds=seconds)
    if digest_time.timestamp() < timestamp:
        digest_time += timedelta(days=1)
    return digest_time.timestamp()
