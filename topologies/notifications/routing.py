"""Routing: the receivers of an alarm, and the delays that apply to each."""

import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from domain.durations import parse_duration
from domain.flows.schedules import compile_schedule
from domain.records.alarms import AlarmRecord
from domain.records.notifications import RecipientRegistration
from domain.site.notifications import NEVER, MatchSpec, RouteSpec
from domain.site.snapshot import RoomConfig, Site
from topologies.notifications.receiver_failures import RECEIVER_FAILING, get_failing_receiver

_DEFAULT_GROUP_WAIT_SECONDS = {"info": 30.0, "warning": 30.0, "critical": 0.0}
_DEFAULT_REPEAT_SECONDS = {"info": math.inf, "warning": 12 * 3600.0, "critical": 3600.0}
_DEFAULT_ROUTE = RouteSpec(receivers=[])

_parse_duration = lru_cache(maxsize=1024)(parse_duration)


class Timing(NamedTuple):
    group_wait_seconds: float
    repeat_seconds: float
    digest_at: str | None


class EscalationStep(NamedTuple):
    delay_seconds: float
    receiver: str
    timing: Timing


class Routing(NamedTuple):
    receivers: dict[str, Timing]
    escalations: list[EscalationStep]


class AlarmRouter:
    """Routes alarms to the receivers of `site` and to `recipients`, which are keyed by name."""

    def __init__(self, site: Site, recipients: Mapping[str, RecipientRegistration]) -> None:
        self._site = site
        self.recipients = recipients
        self._routes = [
            (route, compile_schedule(route.match.schedules)) for route in site.notifications.routes
        ]

    def has_receiver(self, name: str) -> bool:
        return name in self._site.notifications.receivers or name in self.recipients

    def is_event_receiver(self, name: str) -> bool:
        """Return True if `name` is a program, which gets each opening and clearing singly."""
        if recipient := self.recipients.get(name):
            return recipient.channel != "telegram"
        return name in self._site.webhook_receivers

    def accepts_reason(self, name: str, reason: str) -> bool:
        """Return True if `name` gets notifications with the opt-in `reason`."""
        if not self.is_event_receiver(name):
            return True
        receiver = self._site.notifications.receivers.get(name)
        return receiver is not None and reason in receiver.reasons

    def route_alarm(self, alarm: AlarmRecord, routed_at: float) -> Routing:
        """Return the routing of `alarm`, with schedules evaluated at `routed_at`."""
        routing, default_timing = Routing({}, []), get_timing(alarm)
        routes = list(self._find_routes(alarm, routed_at))
        for route in routes:
            timing = get_timing(alarm, route)
            for name in route.receivers:
                # An immediate notification takes precedence over a digest.
                if name not in routing.receivers or routing.receivers[name].digest_at:
                    routing.receivers[name] = timing
            routing.escalations.extend(
                EscalationStep(_parse_duration(step.after), name, timing._replace(digest_at=None))
                for step in route.escalate
                for name in step.receivers
                if self.has_receiver(name)
            )
        is_routed = any(not _matches_in_part(route, alarm) for route in routes)
        if not is_routed or not all(map(self.has_receiver, routing.receivers)):
            for name in self._site.notifications.receivers:
                routing.receivers.setdefault(name, default_timing)
        for name, recipient in self.recipients.items():
            if self._matches_recipient(recipient, alarm):
                routing.receivers[name] = default_timing
        routing.receivers.pop(get_failing_receiver(alarm) or "", None)
        return routing

    def _find_routes(self, alarm: AlarmRecord, routed_at: float) -> Iterator[RouteSpec]:
        local_time = datetime.fromtimestamp(routed_at, self._site.timezone)
        for route, schedule in self._routes:
            # A general route may lead to the failing receiver alone.
            if alarm.type == RECEIVER_FAILING and not route.match.types:
                continue
            if self._matches_filters(route.match, alarm) and schedule.matches(
                local_time, self._site.holidays
            ):
                yield route
                if not route.continue_matching and not _matches_in_part(route, alarm):
                    return

    def _matches_filters(self, match: MatchSpec, alarm: AlarmRecord) -> bool:
        site = self._site
        filters: tuple[tuple[list[str] | list[int], Iterable[object]], ...] = (
            (match.types, [alarm.type]),
            (match.flows, [alarm.flow_id]),
            (match.factories, [alarm.factory_id]),
            (match.buildings, [alarm.building_id or site.get_building_id(alarm.room_id)]),
            (match.sensor_tags, site.get_sensor(alarm.dev_eui).tags),
            (match.rooms, (room.id for room in self._iter_rooms(alarm))),
            (match.room_tags, (tag for room in self._iter_rooms(alarm) for tag in room.tags)),
        )
        return (not match.severity or alarm.severity in match.severity) and all(
            any(value in accepted for value in values) for accepted, values in filters if accepted
        )

    def _matches_recipient(self, recipient: RecipientRegistration, alarm: AlarmRecord) -> bool:
        if recipient.channel == "rabbitmq":
            return alarm.dev_eui is None or alarm.room_id is not None
        return any(
            (not types or alarm.type in types)
            and (not room_ids or any(room.id in room_ids for room in self._iter_rooms(alarm)))
            for room_ids, types in ((it.rooms, it.types) for it in recipient.filters)
        )

    def _iter_rooms(self, alarm: AlarmRecord) -> Iterator[RoomConfig]:
        """Yield the room of `alarm`, or each room if it is about a whole building."""
        rooms = self._site.rooms
        if alarm.room_id is not None:
            yield rooms.get(alarm.room_id) or RoomConfig(alarm.room_id, "")
        elif alarm.building_id is not None and alarm.dev_eui is None:
            yield from (room for room in rooms.values() if room.building_id == alarm.building_id)


def _matches_in_part(route: RouteSpec, alarm: AlarmRecord) -> bool:
    """Return True if the matching `route` is for some rooms, and `alarm` for their building.

    Such a route adds its receivers, but must not keep the alarm from those of the other rooms.
    """
    return alarm.room_id is None and bool(route.match.rooms or route.match.room_tags)


def get_timing(alarm: AlarmRecord, route: RouteSpec = _DEFAULT_ROUTE) -> Timing:
    """Return the delays that `route` sets, with the defaults for the severity of `alarm`."""
    group_wait_seconds = _DEFAULT_GROUP_WAIT_SECONDS[alarm.severity]
    repeat_seconds = _DEFAULT_REPEAT_SECONDS[alarm.severity]
    if route.group_wait is not None:
        group_wait_seconds = _parse_duration(route.group_wait)
    if route.repeat_after is not None:
        is_never = route.repeat_after == NEVER
        repeat_seconds = math.inf if is_never else _parse_duration(route.repeat_after)
    return Timing(group_wait_seconds, repeat_seconds, route.digest_at)
