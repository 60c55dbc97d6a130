"""Recovery of a room from timestamps in the future, which a wrong host clock leaves behind."""

from collections.abc import Iterable, Mapping

from domain.records.rooms import LatestReading
from tables.room_history import HistoryBuffer
from tables.rooms import FlowState, HistoryRow, RoomSensorState, RoomState

CLOCK_TOLERANCE_SECONDS = 300.0
"""How far a room's time may be ahead of a new tick before it counts as in the future."""


def rewind_readings(
    room_state: RoomState,
    sensors: Mapping[str, RoomSensorState],
    histories: Iterable[HistoryBuffer],
    now: float,
) -> None:
    """Move every reading that is later than `now` back to `now` or before, in arrival order."""
    room_state.event_time = min(room_state.event_time, now)
    room_state.received_at = min(room_state.received_at, now)
    room_state.last_expiry_at = min(room_state.last_expiry_at, now)
    newest_values: dict[tuple[int, str], tuple[float, float]] = {}
    for history in histories:
        rows = _rewind_rows(list(history.iter_rows_since(float("-inf"))), now)
        history.replace_rows(rows)
        for membership_id, timestamp, values in rows:
            for metric, value in values.items():
                if timestamp >= newest_values.get((membership_id, metric), (timestamp,))[0]:
                    newest_values[membership_id, metric] = timestamp, value
    snapshot = room_state.snapshot
    future_metrics = {metric for metric, latest in snapshot.items() if latest.updated_at > now}
    for metric in future_metrics:
        del snapshot[metric]
    for dev_eui, sensor in sorted(sensors.items()):
        for metric, latest in sensor.latest.items():
            if latest.updated_at > now:
                timestamp, value = newest_values.get(
                    (sensor.membership_id, metric), (now, latest.value)
                )
                sensor.latest[metric] = LatestReading(metric, value, dev_eui, timestamp)
        for metric in sorted(future_metrics & sensor.latest.keys()):
            latest = sensor.latest[metric]
            if latest.updated_at >= snapshot.get(metric, latest).updated_at:
                snapshot[metric] = latest


def rewind_flow_state(flow_state: FlowState, now: float) -> None:
    """Move the cooldowns and recovery times of `flow_state` that are later than `now` to `now`."""
    for cooldown in flow_state.cooldowns.values():
        cooldown.fired_at = min(cooldown.fired_at, now)
        cooldown.measured_at = min(cooldown.measured_at, now)
    for alarm in flow_state.alarms.values():
        if alarm.clear_pending_since is not None:
            alarm.clear_pending_since = min(alarm.clear_pending_since, now)
    for key, reading_time in flow_state.closed_reading_times.items():
        flow_state.closed_reading_times[key] = min(reading_time, now)
    if flow_state.last_error:
        flow_state.last_error.reported_at = min(flow_state.last_error.reported_at, now)


def _rewind_rows(rows: list[HistoryRow], now: float) -> list[HistoryRow]:
    """Give each of `rows` that is later than `now` the time of its sensor's next row, or `now`."""
    next_timestamps: dict[int, float] = {}
    rewound_rows = []
    for membership_id, timestamp, values in reversed(rows):
        if timestamp <= now:
            next_timestamps[membership_id] = timestamp
        rewound_rows.append((membership_id, next_timestamps.get(membership_id, now), values))
    return rewound_rows[::-1]
