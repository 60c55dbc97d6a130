"""In-memory indexes of the tracked alarms, so that a tick visits only those that may be due."""

import math
from collections import deque
from collections.abc import Sequence

from tables.notifications import FinishedAlarm, NotificationTableValue, TrackedAlarm
from tables.state import State
from topologies.notifications.routing import Routing
from topologies.notifications.timers import Timer

_FINISHED_RETENTION_SECONDS = 86_400


class AlarmIndex:
    """Derived from `state`. All mappings are keyed by alarm id."""

    def __init__(self, state: State[NotificationTableValue]) -> None:
        self._state = state
        self.alarms = {it.alarm.id: it for it in state.values() if isinstance(it, TrackedAlarm)}
        self.routings: dict[str, Routing] = {}
        self.next_due_at = math.inf
        """Not later than the earliest timer."""
        self._due_times: dict[str, float] = {}
        self._grouping_alarm_ids: set[str] = set()
        self._finished_keys = deque(
            sorted((it.at, key) for key, it in state.items() if isinstance(it, FinishedAlarm))
        )

    def add_alarm(self, tracked: TrackedAlarm) -> TrackedAlarm:
        self.alarms[tracked.alarm.id] = tracked
        self._state.put(tracked.key, tracked)
        return tracked

    def invalidate_routing(self) -> None:
        """Discard the cached routings, and make every alarm due."""
        self.routings.clear()
        self._due_times = dict.fromkeys(self.alarms, 0.0)
        self.update_next_due_time()

    def find_candidates(self, now: float) -> list[TrackedAlarm]:
        """Return the alarms with a timer that is due at `now` or that may join a due group."""
        return [
            self.alarms[alarm_id]
            for alarm_id, due_at in self._due_times.items()
            if due_at <= now or alarm_id in self._grouping_alarm_ids
        ]

    def schedule_alarm(self, tracked: TrackedAlarm, timers: Sequence[Timer], now: float) -> None:
        """Index `timers`, all that `tracked` has. A cleared alarm without timers is finished."""
        alarm_id = tracked.alarm.id
        self._due_times.pop(alarm_id, None)
        self._grouping_alarm_ids.discard(alarm_id)
        if timers:
            self._due_times[alarm_id] = due_at = min(timer.due_at for timer in timers)
            self.next_due_at = min(self.next_due_at, due_at)
            if any(timer.joins_group for timer in timers):
                self._grouping_alarm_ids.add(alarm_id)
        elif tracked.clearing:
            del self.alarms[alarm_id], self.routings[alarm_id]
            self._state.put(tracked.key, FinishedAlarm(now))
            self._finished_keys.append((now, tracked.key))

    def update_next_due_time(self) -> None:
        self.next_due_at = min(self._due_times.values(), default=math.inf)

    def expire_finished_alarms(self, now: float) -> None:
        finished_keys = self._finished_keys
        while finished_keys and finished_keys[0][0] < now - _FINISHED_RETENTION_SECONDS:
            self._state.delete(finished_keys.popleft()[1])
