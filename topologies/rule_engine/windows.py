"""Rebuilding a room's in-memory windows from its stored state."""

from collections.abc import Collection

from domain.flows.series import MetricWindows
from tables.room_history import HistoryBuffer
from tables.rooms import RoomSensorState


def refill_windows(
    metric_windows: Collection[tuple[str, MetricWindows]],
    sensors: Collection[RoomSensorState],
    history: HistoryBuffer,
    now: float,
    min_retention_seconds: float,
) -> None:
    """Fill the empty `metric_windows` with the readings of `sensors` up to `now`.

    Rows of other sensors in `history` are skipped. The retention of `history` is set to the
    longest lookback of the windows, or to `min_retention_seconds` if that is longer.
    """
    for metric, windows in metric_windows:
        for sensor in sensors:
            if metric in sensor.latest and (
                windows.dev_euis is None or sensor.dev_eui in windows.dev_euis
            ):
                windows.latest[sensor.dev_eui] = sensor.latest[metric]
    lookback_seconds = max((windows.lookback_seconds for _, windows in metric_windows), default=0.0)
    history.retention_seconds = max(lookback_seconds, min_retention_seconds)
    dev_eui_by_membership = {sensor.membership_id: sensor.dev_eui for sensor in sensors}
    for membership_id, timestamp, values in history.iter_rows_since(now - lookback_seconds):
        if dev_eui := dev_eui_by_membership.get(membership_id):
            for metric, windows in metric_windows:
                if (
                    metric in values
                    and dev_eui in windows.latest
                    and timestamp >= now - windows.lookback_seconds
                ):
                    for aggregate in windows.aggregates_by_sensor[dev_eui]:
                        aggregate.add_reading(dev_eui, timestamp, values[metric])
