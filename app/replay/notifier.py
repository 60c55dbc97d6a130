"""Runs the notification stage on the replay's clock."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from domain.records.alarms import AlarmRecord
from domain.records.messages import ClockTick
from domain.records.notifications import AlarmEvent, Notification
from domain.site.snapshot import Site
from tables.state import State
from topologies.outputs import StageOutputs
from topologies.pipeline import NOTIFICATIONS

_TICK_DELAY_SECONDS = 0.1
"""Alarms that open within this time share a message, as they do while a worker's tick is queued."""


class ReplayNotifier:
    """Supplies the stage with alarms and with a tick whenever a timer is due, as a worker does."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._state: State[Any] = State()
        self._stage = NOTIFICATIONS.create_stage(self._state)
        self._now = 0.0
        self._due_at = math.inf

    def process_alarms(self, alarms: Iterable[AlarmRecord]) -> list[Notification]:
        """Return the notifications that `alarms` cause at once."""
        if not self._site.notifications.receivers:
            return []
        outputs = StageOutputs()
        for alarm in alarms:
            self._stage.process_record(AlarmEvent(self._now, alarm), self._site, outputs)
        self._due_at = max(self._now, self._stage.get_due_time(self._site))
        return outputs.notifications

    def advance_to(self, timestamp: float) -> Sequence[Notification]:
        """Return the notifications that are due before `timestamp`, which becomes the time."""
        self._now = timestamp
        if self._due_at + _TICK_DELAY_SECONDS > timestamp:
            return ()
        return self._fire_timers(timestamp - _TICK_DELAY_SECONDS)

    def finish(self) -> list[Notification]:
        """Return the notifications that are due at the final time."""
        return self._fire_timers(self._now)

    def _fire_timers(self, until: float) -> list[Notification]:
        outputs = StageOutputs()
        while self._due_at <= until:
            self._stage.process_record(ClockTick(self._due_at), self._site, outputs)
            self._due_at = self._stage.get_due_time(self._site)
        self._state.changed_keys.clear()
        return outputs.notifications
