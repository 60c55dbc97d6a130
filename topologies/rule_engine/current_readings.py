"""How long a reading is current, which depends on its metric and its sensor's interval."""

from collections.abc import Iterable
from typing import NamedTuple

from domain.flows.series import MetricWindows
from domain.settings.flows import FlowSettings
from tables.rooms import RoomSensorState


class CurrentReadingPolicy(NamedTuple):
    settings: FlowSettings
    state_metrics: frozenset[str]

    def get_min_seconds(self, metric: str) -> float:
        """Return how long a reading of `metric` is current, whatever its sensor's interval."""
        is_state = metric in self.state_metrics
        return self.settings.door_current_seconds if is_state else self.settings.current_seconds

    def get_seconds(self, sensor: RoomSensorState, metric: str) -> float:
        """Return how long a reading of `metric` from `sensor` is current."""
        min_seconds = self.get_min_seconds(metric)
        if metric not in sensor.intervals:
            return min_seconds
        return max(min_seconds, self.settings.current_intervals * sensor.intervals[metric])

    def has_current_reading(self, sensor: RoomSensorState, now: float) -> bool:
        return any(
            now - latest.updated_at <= self.get_seconds(sensor, metric)
            for metric, latest in sensor.latest.items()
        )

    def build_windows(self, metric: str, sensors: Iterable[RoomSensorState]) -> MetricWindows:
        """Return empty windows for the readings of `metric` from `sensors`."""
        return MetricWindows(
            self.get_min_seconds(metric),
            metric in self.state_metrics,
            {
                sensor.dev_eui: self.get_seconds(sensor, metric)
                for sensor in sensors
                if metric in sensor.intervals
            },
        )

    def set_interval(self, sensor: RoomSensorState, metric: str, interval_seconds: float) -> None:
        """Store `interval_seconds` in `sensor` if it keeps a reading of `metric` current longer."""
        if self.settings.current_intervals * interval_seconds > self.get_min_seconds(metric):
            sensor.intervals[metric] = interval_seconds
        else:
            sensor.intervals.pop(metric, None)
