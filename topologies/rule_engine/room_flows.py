"""The flows of one room: their runners and stored states, and their changes with the site."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo

from domain.flows.compiler import CompiledFlow
from domain.flows.series import ReferenceSeries
from domain.records.alarms import AlarmRecord
from domain.site.catalog import get_catalog
from domain.site.snapshot import SensorConfig, Site
from tables.rooms import FlowState, RoomScopedValue, RoomTableValue, expire_flow_state
from tables.state import State
from topologies.outputs import StageOutputs
from topologies.rule_engine.clock_recovery import rewind_flow_state
from topologies.rule_engine.current_readings import CurrentReadingPolicy
from topologies.rule_engine.flow_alarms import (
    build_flow_alarm,
    close_flow_alarms,
    reconcile_flow_alarms,
)
from topologies.rule_engine.flow_runner import FlowRunner
from topologies.rule_engine.room_readings import RoomReadings


class RoomFlows:
    """Binds the flows that the site gives room `room_id` to the windows of its `readings`."""

    _configuration: tuple[tuple[CompiledFlow, ...], CurrentReadingPolicy, tzinfo] | None = None

    def __init__(
        self,
        room_id: int,
        stored_values: Sequence[RoomScopedValue],
        state: State[RoomTableValue],
        readings: RoomReadings,
        references: Mapping[str, ReferenceSeries],
    ) -> None:
        self._room_id, self._state = room_id, state
        self._readings, self._references = readings, references
        self._sensor_configs: Mapping[str, SensorConfig] = {}
        self._flow_states = {
            value.flow_id: value for value in stored_values if isinstance(value, FlowState)
        }
        self.runners: list[FlowRunner] = []
        self._has_new_flows = False

    def apply_site(self, site: Site) -> bool:
        """Rebuild `runners` and return True if `site` changes the flows or their sensors."""
        policy = CurrentReadingPolicy(site.settings.flows, get_catalog(site).state_metrics)
        configuration = site.flows.get(self._room_id, ()), policy, site.timezone
        old_configs, self._sensor_configs = self._sensor_configs, site.sensors
        if configuration == self._configuration and (
            old_configs is site.sensors or not self._has_retagged_sensor(old_configs)
        ):
            return False
        self._configuration, self._has_new_flows = configuration, True
        self._readings.set_policy(policy)
        self.rebuild_runners()
        return True

    def reconcile_alarms(self, site: Site, timestamp: float, outputs: StageOutputs) -> bool:
        """Apply `site`, and clear its removed or closed alarms. Return True after any change."""
        self.apply_site(site)
        changed, self._has_new_flows = self._has_new_flows, False
        flow_states = [state for _, state in sorted(self._flow_states.items()) if state.alarms]
        if changed and flow_states:
            self._adapt_alarms(flow_states, site, timestamp, outputs)
        for flow_state in flow_states if site.closed_alarm_ids else ():
            if close_flow_alarms(
                flow_state, site.closed_alarm_ids, self._readings.sensors, timestamp, outputs
            ):
                self._state.put(flow_state.key, flow_state)
                changed = True
        return changed

    def rebuild_runners(self) -> None:
        """Derive the windows and `runners` from the stored state."""
        assert self._configuration
        flows, policy, timezone = self._configuration
        windows_by_tags = self._readings.reset_windows(
            flows, self._sensor_configs, self._references
        )
        self.runners = [
            FlowRunner(
                flow,
                windows_by_tags[flow.sensor_tags],
                self._readings.sensors,
                self._flow_states.setdefault(flow.id, FlowState(self._room_id, flow.id)),
                self._state,
                policy.settings,
                timezone,
            )
            for flow in flows
        ]
        self._readings.fill_windows()

    def depends_on_tags(self, dev_eui: str) -> bool:
        """Return True if a flow may select sensor `dev_eui` by its tags."""
        return dev_eui in self._sensor_configs and any(
            runner.flow.sensor_tags for runner in self.runners
        )

    def iter_open_alarms(self) -> Iterator[AlarmRecord]:
        for flow_state in self._flow_states.values():
            for alarm in flow_state.alarms.values():
                yield build_flow_alarm(flow_state, alarm)

    @property
    def has_stored_state(self) -> bool:
        return any(flow_state.key in self._state for flow_state in self._flow_states.values())

    def rewind_time(self, now: float) -> None:
        """Move the times in the flow states that are later than `now` back to it."""
        for flow_state in self._flow_states.values():
            if flow_state.key in self._state:
                rewind_flow_state(flow_state, now)
                self._state.changed_keys.add(flow_state.key)

    def expire_states(self, now: float, retention_seconds: float) -> None:
        """Drop the cooldowns and errors that are older than `retention_seconds` at `now`."""
        for flow_id, flow_state in list(self._flow_states.items()):
            expire_flow_state(self._state, flow_state, now, retention_seconds)
            is_active = any(runner.flow_state is flow_state for runner in self.runners)
            if not is_active and flow_state.key not in self._state:
                del self._flow_states[flow_id]

    def delete_unused_states(self) -> None:
        """Delete the cooldowns of a room with neither sensors nor flows, so that it is empty."""
        if not self._readings.sensors and not self.runners:
            for flow_state in self._flow_states.values():
                self._state.delete(flow_state.key)
            self._flow_states.clear()

    def _has_retagged_sensor(self, old_configs: Mapping[str, SensorConfig]) -> bool:
        """Return True if a flow read other sensors under `old_configs`."""
        select_sensors = self._readings.select_sensors
        return any(
            select_sensors(runner.flow, old_configs)
            != select_sensors(runner.flow, self._sensor_configs)
            for runner in self.runners
            if runner.flow.sensor_tags
        )

    def _adapt_alarms(
        self, flow_states: list[FlowState], site: Site, timestamp: float, outputs: StageOutputs
    ) -> None:
        runners = {runner.flow.id: runner for runner in self.runners}
        for flow_state in flow_states:
            runner = runners.get(flow_state.flow_id)
            definitions = runner.alarm_tracker.definitions if runner else {}
            sensors = self._readings.select_sensors(runner.flow, site.sensors) if runner else {}
            metrics_by_sensor = {dev_eui: sensor.latest for dev_eui, sensor in sensors.items()}
            reconcile_flow_alarms(
                flow_state, definitions, metrics_by_sensor, site, timestamp, outputs
            )
            self._state.put(flow_state.key, flow_state)
