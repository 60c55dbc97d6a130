"""Processing of one room: passes its readings, ticks and site changes to its flows."""

import math
from collections.abc import Mapping, Sequence

from domain.flows.series import ReferenceSeries
from domain.records.messages import ClockTick
from domain.records.readings import SensorArrival, SensorReadings, SensorRemoval
from domain.records.rooms import RoomMessage
from domain.site.snapshot import Site
from tables.rooms import RoomScopedValue, RoomSensorState, RoomState, RoomTableValue
from tables.state import State
from topologies.alarms import MOVED, REMOVED, REPLACED
from topologies.outputs import StageOutputs
from topologies.rule_engine.current_readings import CurrentReadingPolicy
from topologies.rule_engine.room_alarms import clear_alarms_of_sensor
from topologies.rule_engine.room_flows import RoomFlows
from topologies.rule_engine.room_messages import build_uplink_message
from topologies.rule_engine.room_readings import RoomReadings

_EXPIRY_INTERVAL_SECONDS = 3600


class RoomProcessor:
    """Call `reconcile_flows` first, and again whenever `site` is not the current snapshot."""

    def __init__(
        self,
        room_state: RoomState,
        stored_values: Sequence[RoomScopedValue],
        state: State[RoomTableValue],
        references: Mapping[str, ReferenceSeries],
    ) -> None:
        self.room_state, self._key, self._state = room_state, room_state.key, state
        self._readings = RoomReadings(room_state, stored_values, state)
        self.sensors = self._readings.sensors
        self.flows = RoomFlows(room_state.room_id, stored_values, state, self._readings, references)
        self.site: Site | None = None
        self.tick_due_at = -math.inf
        """`handle_tick` has no effect before this time. A change that may lower it resets it."""

    def apply_site(self, site: Site) -> bool:
        """Load the room's flows from `site`. Return True if they changed.

        The stored state is not modified.
        """
        if changed := self.flows.apply_site(site):
            self.site = None
        return changed

    def reconcile_flows(self, site: Site, timestamp: float, outputs: StageOutputs) -> bool:
        """Apply `site`, and clear at `timestamp` the alarms that it has removed or closed.

        Return True if the flows or the alarms changed since the last call.
        """
        changed = self.flows.reconcile_alarms(site, timestamp, outputs)
        self.site, self.tick_due_at = site, -math.inf
        return changed

    def handle_readings(
        self, readings: SensorReadings, timestamp: float, outputs: StageOutputs
    ) -> None:
        """Store `readings` at `timestamp`, append the room message, and run each flow once."""
        room_state, room_readings, dev_eui = self.room_state, self._readings, readings.dev_eui
        sensor = self.sensors.get(dev_eui) or self._add_sensor(dev_eui)
        if sensor is None:
            outputs.discard_counts["room_full"] += 1
            return
        if (
            readings.interval_seconds > room_readings.min_slow_interval
            or readings.metric_intervals
            or sensor.intervals
        ):
            room_readings.update_intervals(sensor, readings)
        if readings.out_of_range or sensor.invalid_readings:
            room_readings.update_invalid_readings(sensor, readings, timestamp)
        if room_readings.needs_rebuild:
            self.flows.rebuild_runners()
        # Only a late reading, a shorter arrival delay or a first reading can lower `tick_due_at`.
        if (
            timestamp < room_state.event_time
            or readings.received_at - timestamp < room_state.received_at - room_state.event_time
            or not room_state.snapshot
        ):
            self.tick_due_at = -math.inf
        if timestamp >= room_state.event_time:
            room_state.event_time, room_state.event_source = timestamp, readings.source
        room_state.received_at, room_state.source = readings.received_at, readings.source
        self._state.changed_keys.add(self._key)
        room_readings.add_values(sensor, timestamp, readings.values, outputs)
        if room_readings.needs_rebuild:
            self.flows.rebuild_runners()

        if not outputs.skips_uplink_messages:
            outputs.room_messages.append(
                build_uplink_message(room_state, room_readings, readings, timestamp)
            )
        new_dev_euis = (dev_eui,)
        for runner in self.flows.runners:
            runner.run_flow(room_state.event_time, outputs, new_dev_euis)

    def handle_invalid_readings(self, readings: SensorReadings, timestamp: float) -> None:
        """Record `readings` that have no valid value. No flow runs, and no time passes."""
        self._readings.update_invalid_readings(self.sensors[readings.dev_eui], readings, timestamp)

    def handle_sensor_arrival(self, arrival: SensorArrival, outputs: StageOutputs) -> None:
        """Store the state readings of `arrival`.

        No flow runs until the next tick or uplink: the uplink that follows may end a state.
        """
        self.tick_due_at = -math.inf
        sensor = self.sensors.get(arrival.dev_eui) or self._add_sensor(arrival.dev_eui)
        if sensor is None:
            outputs.discard_counts["room_full"] += 1
            return
        self._readings.add_state_readings(sensor, arrival, outputs)
        self._publish_snapshot(self.room_state.event_time, outputs)

    def handle_sensor_removal(
        self, removal: SensorRemoval, site: Site, timestamp: float, outputs: StageOutputs
    ) -> bool:
        """Delete the sensor of `removal` and clear its alarms at `timestamp`.

        Return False if it is absent or has newer readings.
        """
        self.tick_due_at = -math.inf
        sensor = self.sensors.get(removal.dev_eui)
        if sensor is not None and sensor.measured_at > removal.measured_at:
            return False
        if sensor is not None:
            self._readings.remove_sensor(sensor)
            self._publish_snapshot(self.room_state.event_time, outputs)
        if not any(runner.flow_state.alarms for runner in self.flows.runners):
            return sensor is not None
        self.rebuild_if_needed()
        room_id, dev_eui = removal.room_id, removal.dev_eui
        is_moved = site.room_id_by_sensor.get(dev_eui, room_id) != room_id
        reason = removal.reason or (MOVED if is_moved else REMOVED)
        changed_states = clear_alarms_of_sensor(
            self.flows.runners,
            sensor or RoomSensorState(room_id, dev_eui, 0),
            self.sensors.values(),
            timestamp,
            REPLACED if dev_eui in site.replaced_sensors else reason,
            outputs,
        )
        self._state.changed_keys.update(flow_state.key for flow_state in changed_states)
        return bool(sensor or changed_states)

    def handle_tick(self, tick: ClockTick, outputs: StageOutputs) -> bool:
        """Run time-driven flows and expire stale readings at `tick.at`.

        Return True if the room status may have changed.
        """
        self.rebuild_if_needed()
        room_state = self.room_state
        changed = runs_each_minute = False
        for runner in self.flows.runners:
            runs_each_minute |= runner.runs_each_minute
            # A disconnected broker may hold an undelivered state change (door closed).
            if runner.runs_each_minute and tick.connected:
                runner.run_flow(max(tick.at, room_state.event_time), outputs)
                changed = True
        # Age readings by the time since the last arrival, so that an old backlog does not expire.
        idle_seconds = max(tick.at - room_state.received_at, 0.0)
        now = room_state.event_time + idle_seconds
        current_seconds = self._readings.get_min_remaining_seconds()
        if idle_seconds >= current_seconds and len(self._readings.get_current_snapshot(now)) < len(
            room_state.snapshot
        ):
            self._publish_snapshot(now, outputs)
            changed = True
        if tick.at >= room_state.last_expiry_at + _EXPIRY_INTERVAL_SECONDS:
            room_state.last_expiry_at = tick.at
            self._state.changed_keys.add(self._key)
            changed |= self._expire_state(idle_seconds)
        if changed or runs_each_minute or not self.sensors:
            self.tick_due_at = -math.inf
        else:
            self.tick_due_at = min(
                room_state.received_at + current_seconds,
                room_state.last_expiry_at + _EXPIRY_INTERVAL_SECONDS,
            )
        return changed

    def rewind_time(self, now: float, outputs: StageOutputs) -> None:
        """Move every time that is later than `now` back to it, and run the flows again."""
        outputs.discard_counts["room_time_rewound"] += 1
        self._readings.rewind_time(now)
        self.flows.rewind_time(now)
        self._publish_snapshot(self.room_state.event_time, outputs)
        self.flows.rebuild_runners()
        for runner in self.flows.runners:
            runner.run_flow(self.room_state.event_time, outputs)

    def rebuild_if_needed(self) -> None:
        """Rebuild the flows' runners if their windows are out of date."""
        if self._readings.needs_rebuild:
            self.flows.rebuild_runners()

    @property
    def current_reading_policy(self) -> CurrentReadingPolicy:
        return self._readings.policy

    @property
    def is_empty(self) -> bool:
        return not self.sensors and not self.flows.has_stored_state

    def _add_sensor(self, dev_eui: str) -> RoomSensorState | None:
        sensor = self._readings.add_sensor(dev_eui)
        if sensor and self.flows.depends_on_tags(dev_eui):
            self._readings.needs_rebuild = True
        return sensor

    def _publish_snapshot(self, now: float, outputs: StageOutputs) -> None:
        current_readings = self._readings.get_current_snapshot(now)
        self.room_state.snapshot = {latest.metric: latest for latest in current_readings}
        self._state.changed_keys.add(self._key)
        message = RoomMessage(self.room_state.room_id, self.room_state.event_time, current_readings)
        message.current_seconds = self._readings.get_extended_seconds(current_readings)
        outputs.room_messages.append(message)

    def _expire_state(self, idle_seconds: float) -> bool:
        """Delete expired history, flow state and sensors. Return True if a sensor was deleted."""
        retention_seconds, now = self._readings.expire_history(), self.room_state.event_time
        if idle_seconds > retention_seconds:
            now += idle_seconds
        self.flows.expire_states(now, retention_seconds)
        sensors_in_alarm = {alarm.dev_eui for alarm in self.flows.iter_open_alarms()}
        idle_sensors = [
            sensor
            for sensor in self.sensors.values()
            if now - sensor.measured_at > retention_seconds
            and sensor.dev_eui not in sensors_in_alarm
            and not self._readings.policy.has_current_reading(sensor, now)
        ]
        for sensor in idle_sensors:
            self._readings.remove_sensor(sensor)
        return bool(idle_sensors)
