"""The alarm lifecycle: the records that open an alarm, raise its severity and clear it.

Each stage decides when its alarms open and clear, and derives their ids.
"""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from domain.records.alarms import AlarmRecord
from domain.severity import Severity, get_default_severity

METRIC_STALE = "METRIC_STALE"
"""The alarm type of a metric that a sensor or factory has stopped reporting."""

RECOVERED = "recovered"
"""Clear reason: the cause has ended."""
MOVED = "moved"
"""Clear reason: the sensor was moved to another room."""
REMOVED = "removed"
"""Clear reason: the sensor, room, flow or factory is no longer monitored."""
REPLACED = "replaced"
"""Clear reason: another sensor has taken over from the sensor."""
CLOSED = "closed"
"""Clear reason: an admin closed the alarm."""


def build_open_alarm(
    alarm_id: str,
    alarm_type: str,
    title: str,
    opened_at: float,
    trace: Iterable[dict[str, Any]] = (),
    *,
    room_id: int | None = None,
    dev_eui: str | None = None,
    building_id: int | None = None,
    factory_id: str | None = None,
    flow_id: str | None = None,
    metric: str | None = None,
    severity: Severity | None = None,
) -> AlarmRecord:
    """Return the record that opens alarm `alarm_id` at `opened_at`.

    `alarm_id` must be derived from the input, so that reprocessing opens the same alarm. `trace`
    explains why it opened. `severity` defaults to that of `alarm_type`. The other keyword
    arguments identify the subject of the alarm.
    """
    return AlarmRecord(
        id=alarm_id,
        type=alarm_type,
        state="open",
        at=opened_at,
        opened_at=opened_at,
        title=title,
        room_id=room_id,
        dev_eui=dev_eui,
        building_id=building_id,
        factory_id=factory_id,
        flow_id=flow_id,
        metric=metric,
        trace=list(trace),
        severity=severity or get_default_severity(alarm_type),
    )


def build_raised_alarm(
    open_alarm: AlarmRecord,
    raised_at: float,
    severity: Severity,
    title: str | None = None,
    trace: Iterable[dict[str, Any]] | None = None,
) -> AlarmRecord:
    """Return the record that raises `open_alarm` to the higher `severity` at `raised_at`.

    `title` and `trace` replace those of `open_alarm` unless they are None.
    """
    return replace(
        open_alarm,
        at=max(raised_at, open_alarm.opened_at),
        severity=severity,
        title=title or open_alarm.title,
        trace=list(open_alarm.trace if trace is None else trace),
    )


def build_cleared_alarm(
    open_alarm: AlarmRecord,
    cleared_at: float,
    trace: Iterable[dict[str, Any]] = (),
    reason: str = RECOVERED,
) -> AlarmRecord:
    """Return the record that clears `open_alarm` for `reason`, with `trace` replacing its trace.

    The record's time is `cleared_at`, or the opening time if that is later. A stage that does not
    store the opening record rebuilds it with `build_open_alarm`.
    """
    return replace(
        open_alarm,
        state="cleared",
        at=max(cleared_at, open_alarm.opened_at),
        trace=list(trace),
        reason=reason,
    )
