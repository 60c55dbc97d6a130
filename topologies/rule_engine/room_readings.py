"""The readings of one room: each sensor's latest, the snapshot, the history and the windows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

from domain.flows.compiler import CompiledFlow
from domain.flows.series import MetricWindows, ReferenceSeries
from domain.metrics import STATE_METRICS
from domain.records.readings import SensorArrival, SensorReadings
from domain.records.rooms import LatestReading
from domain.site.snapshot import SensorConfig
from tables.room_history import HistoryBuffer
from tables.rooms import HistoryChunk, RoomScopedValue, RoomSensorState, RoomState, RoomTableValue
from tables.state import State
from topologies.outputs import StageOutputs
from topologies.rule_engine.clock_recovery import rewind_readings
from topologies.rule_engine.current_readings import CurrentReadingPolicy
from topologies.rule_engine.windows import refill_windows

_UNCONFIGURED_SENSOR = SensorConfig()
_ROUNDING_MARGIN_SECONDS = 1.0


class RoomReadings:
    """Call `set_policy` before use. The caller marks `room_state` as changed."""

    policy: CurrentReadingPolicy
    min_slow_interval: float
    """A reporting interval up to this keeps no reading current longer than its default."""

    def __init__(
        self,
        room_state: RoomState,
        stored_values: Sequence[RoomScopedValue],
        state: State[RoomTableValue],
    ) -> None:
        self._room_state, self._state = room_state, state
        self.sensors = {
            value.dev_eui: value for value in stored_values if isinstance(value, RoomSensorState)
        }
        chunks = [value for value in stored_values if isinstance(value, HistoryChunk)]
        self._history = HistoryBuffer("history", room_state, chunks, state)
        self._state_history = HistoryBuffer("doors", room_state, chunks, state)
        self._windows_by_metric: dict[str, list[MetricWindows]] = {}
        """For each metric, one entry for each distinct `sensor_tags` among the flows."""
        self.needs_rebuild = False
        """The windows are out of date: call `reset_windows`, then `fill_windows`."""
        self.has_extended_readings = False
        """If False, `get_extended_seconds` returns None."""
        self._oldest_snapshot_at = -math.inf
        """A lower bound of the times in the snapshot. A change that may lower them resets it."""

    def set_policy(self, policy: CurrentReadingPolicy) -> None:
        """Store `policy`, and the values derived from it that each uplink needs."""
        self.policy, settings = policy, policy.settings
        self.min_slow_interval = settings.current_seconds / settings.current_intervals
        self._min_current_seconds = min(settings.current_seconds, settings.door_current_seconds)
        self._max_rows, self._state_metrics = settings.max_room_uplinks, policy.state_metrics

    def reset_windows(
        self,
        flows: Iterable[CompiledFlow],
        sensor_configs: Mapping[str, SensorConfig],
        references: Mapping[str, ReferenceSeries],
    ) -> dict[frozenset[str], dict[str, MetricWindows]]:
        """Create empty windows for `flows`. Return them by the flows' `sensor_tags` and metric."""
        self._windows_by_metric, self.needs_rebuild = {}, False
        self.has_extended_readings = not self.policy.state_metrics <= STATE_METRICS or any(
            sensor.intervals for sensor in self.sensors.values()
        )
        windows_by_tags: dict[frozenset[str], dict[str, MetricWindows]] = {}
        for flow in flows:
            windows_by_metric = windows_by_tags.setdefault(flow.sensor_tags, {})
            for metric in flow.metrics - windows_by_metric.keys():
                windows = self.policy.build_windows(metric, self.sensors.values())
                windows.windows_by_metric, windows.references = windows_by_metric, references
                if flow.sensor_tags:
                    windows.dev_euis = self.select_sensors(flow, sensor_configs).keys()
                windows_by_metric[metric] = windows
                self._windows_by_metric.setdefault(metric, []).append(windows)
        return windows_by_tags

    def select_sensors(
        self, flow: CompiledFlow, sensor_configs: Mapping[str, SensorConfig]
    ) -> dict[str, RoomSensorState]:
        """Return the sensors that `flow` reads, given their tags in `sensor_configs`."""
        return {
            dev_eui: sensor
            for dev_eui, sensor in self.sensors.items()
            if flow.watches_sensor(sensor_configs.get(dev_eui, _UNCONFIGURED_SENSOR).tags)
        }

    def fill_windows(self) -> None:
        """Add the stored readings to the aggregates that conditions have requested."""
        settings = self.policy.settings
        for is_state, history, current_seconds in (
            (False, self._history, settings.current_seconds),
            (True, self._state_history, settings.door_current_seconds),
        ):
            metric_windows = [
                (metric, windows)
                for metric, all_windows in self._windows_by_metric.items()
                for windows in all_windows
                if windows.is_state == is_state
            ]
            refill_windows(
                metric_windows,
                self.sensors.values(),
                history,
                self._room_state.event_time,
                max(current_seconds, settings.history_seconds),
            )

    def add_sensor(self, dev_eui: str) -> RoomSensorState | None:
        """Return the state of new sensor `dev_eui`, or None if the room is full."""
        room_state = self._room_state
        if len(self.sensors) >= self.policy.settings.max_room_sensors:
            return None
        room_state.last_membership_id += 1
        sensor = self.sensors[dev_eui] = RoomSensorState(
            room_state.room_id, dev_eui, room_state.last_membership_id
        )
        self._state.put(sensor.key, sensor)
        return sensor

    def update_intervals(self, sensor: RoomSensorState, readings: SensorReadings) -> None:
        """Apply the reporting intervals of `readings`, which `sensor` sent."""
        for metric in readings.values:
            self.policy.set_interval(sensor, metric, readings.get_interval(metric))
            for windows in self._windows_by_metric.get(metric, ()):
                seconds = self.policy.get_seconds(sensor, metric)
                windows.sensor_current_seconds[sensor.dev_eui] = seconds
                self.needs_rebuild |= seconds > windows.max_current_seconds
        self.has_extended_readings |= bool(sensor.intervals)

    def update_invalid_readings(
        self, sensor: RoomSensorState, readings: SensorReadings, timestamp: float
    ) -> None:
        """Record which metrics of `sensor` are out of range at `timestamp`, unless that is late."""
        for metric, value in (readings.values | readings.out_of_range).items():
            if (latest := sensor.latest.get(metric)) and timestamp < latest.updated_at:
                continue
            if metric in readings.out_of_range:
                sensor.invalid_readings[metric] = LatestReading(
                    metric, value, sensor.dev_eui, timestamp
                )
            else:
                sensor.invalid_readings.pop(metric, None)
        self._state.changed_keys.add(sensor.key)

    def add_values(
        self,
        sensor: RoomSensorState,
        timestamp: float,
        values: dict[str, float],
        outputs: StageOutputs,
    ) -> None:
        """Store the `values` of one uplink of `sensor`, and count those that miss a window."""
        dev_eui, sensor_readings = sensor.dev_eui, sensor.latest
        snapshot, windows_by_metric = self._room_state.snapshot, self._windows_by_metric
        max_rows, state_metrics = self._max_rows, self._state_metrics
        delay_seconds = self._room_state.event_time - timestamp
        if delay_seconds:
            self._oldest_snapshot_at = -math.inf
        membership_id = sensor.membership_id
        dropped_count = self._history.append_row((membership_id, timestamp, values), max_rows)
        self._state.changed_keys.add(sensor.key)
        for metric, value in values.items():
            # No stored reading is later than the event time, so only a late one needs comparing.
            latest = sensor_readings.get(metric) if delay_seconds else None
            if latest is None or timestamp >= latest.updated_at:
                latest = sensor_readings[metric] = LatestReading(metric, value, dev_eui, timestamp)
                snapshot_reading = snapshot.get(metric) if delay_seconds else None
                if snapshot_reading is None or timestamp >= snapshot_reading.updated_at:
                    snapshot[metric] = latest
            if metric in state_metrics:
                row = membership_id, timestamp, {metric: value}
                dropped_count += self._state_history.append_row(row, max_rows)
            if metric not in windows_by_metric:
                continue
            for windows in windows_by_metric[metric]:
                if windows.dev_euis is not None and dev_eui not in windows.dev_euis:
                    continue
                windows.latest[dev_eui] = latest
                if delay_seconds <= windows.lookback_seconds:
                    for aggregate in windows.aggregates_by_sensor[dev_eui]:
                        aggregate.add_reading(dev_eui, timestamp, value)
                if delay_seconds and delay_seconds > min(
                    windows.shortest_lookback_seconds, windows.get_current_seconds(dev_eui)
                ):
                    outputs.discard_counts["late_reading"] += 1
        if dropped_count:
            outputs.discard_counts["history_dropped"] += dropped_count
            self.needs_rebuild = True

    def add_state_readings(
        self, sensor: RoomSensorState, arrival: SensorArrival, outputs: StageOutputs
    ) -> None:
        """Store the readings of `arrival` that are newer than those of `sensor`."""
        room_state = self._room_state
        # They are not late for any window: the rebuild reads them from the history.
        self._windows_by_metric, self.needs_rebuild = {}, True
        for metric, reading in arrival.readings.items():
            latest = sensor.latest.get(metric)
            if latest and latest.updated_at >= reading.timestamp:
                continue
            if reading.timestamp > room_state.event_time:
                room_state.event_time, room_state.event_source = reading.timestamp, arrival.source
                room_state.received_at = max(room_state.received_at, reading.timestamp)
            self.policy.set_interval(sensor, metric, arrival.interval_seconds)
            for timestamp in sorted({reading.changed_at, reading.timestamp}):
                self.add_values(sensor, timestamp, {metric: reading.value}, outputs)

    def get_extended_seconds(self, snapshot: Iterable[LatestReading]) -> float | None:
        """Return the longest time that a reading in `snapshot` is current beyond its default.

        That applies to slow sensors and to the site's own state metrics. Return None without such.
        """
        get_default_seconds = self.policy.settings.get_current_seconds
        return max(
            (
                seconds
                for latest in snapshot
                if (sensor := self.sensors.get(latest.dev_eui))
                and (seconds := self.policy.get_seconds(sensor, latest.metric))
                > get_default_seconds(latest.metric)
            ),
            default=None,
        )

    def get_current_snapshot(self, now: float) -> list[LatestReading]:
        """Return the newest reading of each metric, if it is current at `now`."""
        min_timestamp = now - self._min_current_seconds
        if self._oldest_snapshot_at >= min_timestamp or self._find_oldest_time() >= min_timestamp:
            return [*self._room_state.snapshot.values()]
        return [
            latest
            for latest in self._room_state.snapshot.values()
            if latest.updated_at >= min_timestamp
            or (
                (sensor := self.sensors.get(latest.dev_eui))
                and now - latest.updated_at <= self.policy.get_seconds(sensor, latest.metric)
            )
        ]

    def get_min_remaining_seconds(self) -> float:
        """Return a lower bound of how long after the event time the whole snapshot is current."""
        if not self._room_state.snapshot:
            return math.inf
        expires_at = self._find_oldest_time() + self._min_current_seconds
        return expires_at - self._room_state.event_time - _ROUNDING_MARGIN_SECONDS

    def _find_oldest_time(self) -> float:
        """Return and store the time of the snapshot's oldest reading, or else the event time."""
        oldest_at = self._room_state.event_time
        for latest in self._room_state.snapshot.values():
            if latest.updated_at < oldest_at:
                oldest_at = latest.updated_at
        self._oldest_snapshot_at = oldest_at
        return oldest_at

    def remove_sensor(self, sensor: RoomSensorState) -> None:
        """Delete `sensor`, and replace its readings in the snapshot with those of the others."""
        del self.sensors[sensor.dev_eui]
        self._state.delete(sensor.key)
        if not self.sensors:
            self._history.clear_rows()
            self._state_history.clear_rows()
        snapshot = self._room_state.snapshot
        for metric, snapshot_reading in list(snapshot.items()):
            if snapshot_reading.dev_eui == sensor.dev_eui:
                del snapshot[metric]
                candidates = (other.latest.get(metric) for other in self.sensors.values())
                if other_readings := [latest for latest in candidates if latest]:
                    snapshot[metric] = max(other_readings, key=attrgetter("updated_at", "dev_eui"))
        # Deferred: sensors are often removed together, and a rebuild reads the whole history.
        self.needs_rebuild, self._oldest_snapshot_at = True, -math.inf

    def expire_history(self) -> float:
        """Drop expired history. Return how long the room keeps an idle sensor at least."""
        histories = self._history, self._state_history
        for history in histories:
            history.drop_expired_chunks()
        retention_seconds = max(history.retention_seconds for history in histories)
        return max(self.policy.settings.idle_seconds, retention_seconds)

    def rewind_time(self, now: float) -> None:
        """Move the room's time, and every reading that is later than `now`, back to `now`."""
        rewind_readings(self._room_state, self.sensors, (self._history, self._state_history), now)
        self._state.changed_keys.update(sensor.key for sensor in self.sensors.values())
        self.needs_rebuild, self._oldest_snapshot_at = True, -math.inf
