"""The alarm for a receiver to which delivery keeps failing."""

import math
from collections.abc import Callable, Iterator

from domain.ids import derive_id
from domain.records.alarms import AlarmRecord
from domain.records.notifications import ReceiverStatus
from tables.notifications import NotificationTableValue, ReceiverFailure
from tables.state import State
from topologies.alarms import RECOVERED, REMOVED, build_cleared_alarm, build_open_alarm
from topologies.outputs import StageOutputs

RECEIVER_FAILING = "RECEIVER_FAILING"


def get_failing_receiver(alarm: AlarmRecord) -> str | None:
    """Return the receiver that `alarm` is about, or None if it has another type."""
    is_failure = alarm.type == RECEIVER_FAILING and alarm.trace
    return str(alarm.trace[0].get("receiver")) if is_failure else None


class ReceiverFailures:
    """The `ReceiverFailure` values of `state`."""

    def __init__(self, state: State[NotificationTableValue]) -> None:
        self._state = state
        self._failures = {
            key: value for key, value in state.items() if isinstance(value, ReceiverFailure)
        }

    def iter_open_alarms(self) -> Iterator[AlarmRecord]:
        return (failure.alarm for failure in self._failures.values() if failure.alarm)

    def get_due_time(self, timeout_seconds: float) -> float:
        """Return when the next failure will have lasted `timeout_seconds`."""
        start_times = (failure.since for failure in self._failures.values() if not failure.alarm)
        return min(start_times, default=math.inf) + timeout_seconds

    def apply_status(self, status: ReceiverStatus, outputs: StageOutputs) -> None:
        key = f"failure/{status.receiver}"
        if status.error is None:
            self._remove_failure(key, status.at, RECOVERED, outputs)
        elif key not in self._failures:
            self._failures[key] = ReceiverFailure(status.receiver, status.at, status.error)
            self._state.put(key, self._failures[key])

    def restart_timeout(self, alarm_id: str, now: float) -> None:
        """Handle the closing of `alarm_id` by hand: a new alarm opens if the failure lasts."""
        for key, failure in self._failures.items():
            if failure.alarm and failure.alarm.id == alarm_id:
                failure.alarm, failure.since = None, now
                self._state.changed_keys.add(key)

    def rewind_times(self, now: float) -> None:
        for key, failure in self._failures.items():
            failure.since = min(failure.since, now)
            self._state.changed_keys.add(key)

    def update_alarms(
        self,
        now: float,
        timeout_seconds: float,
        has_receiver: Callable[[str], bool],
        outputs: StageOutputs,
    ) -> None:
        """Open an alarm for each failure of `timeout_seconds`; clear those of removed receivers."""
        for key, failure in sorted(self._failures.items()):
            if not has_receiver(failure.receiver):
                self._remove_failure(key, now, REMOVED, outputs)
            elif not failure.alarm and now >= failure.since + timeout_seconds:
                failure.alarm = build_open_alarm(
                    derive_id(RECEIVER_FAILING, failure.receiver, failure.since),
                    RECEIVER_FAILING,
                    f"Notifications do not reach {failure.receiver}",
                    now,
                    [{"receiver": failure.receiver, "error": failure.error}],
                )
                outputs.alarms.append(failure.alarm)
                self._state.changed_keys.add(key)

    def _remove_failure(self, key: str, now: float, reason: str, outputs: StageOutputs) -> None:
        self._state.delete(key)
        if (failure := self._failures.pop(key, None)) and failure.alarm:
            outputs.alarms.append(
                build_cleared_alarm(failure.alarm, now, failure.alarm.trace, reason)
            )
