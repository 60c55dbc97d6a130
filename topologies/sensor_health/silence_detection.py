"""Detection of silent sensors, silent buildings and unreachable brokers.

Silence is measured with arrival times and ticks, and only while sitewatch is subscribed.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

from domain.records.messages import ClockTick
from domain.site.snapshot import Site
from tables.sensor_index import SourceIndex
from tables.sensors import SensorState, SourceState
from topologies.alarms import MOVED, REMOVED, build_open_alarm
from topologies.outputs import StageOutputs
from topologies.sensor_health.blinded_flows import get_blinded_severity
from topologies.sensor_health.reporting_interval import get_sensor_interval
from topologies.sensor_health.sensor_alarms import (
    BROKER_UNREACHABLE,
    BUILDING_SILENT,
    SILENT,
    clear_alarm,
    deactivate_sensor,
    derive_alarm_id,
    open_sensor_alarm,
)

_TICK_SECONDS = 60.0
_MAX_RESTARTED_TIMEOUT_SECONDS = 3 * 3600.0
"""Downtime restarts a timeout up to this length, and pauses a longer one. Otherwise a daily
reconnect would hide the silence of a daily sensor for ever."""


class SilenceDetector:
    """Opens and clears silence alarms, using the intervals and buildings of `site`."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._settings = site.settings.sensors

    def clear_silence_alarms(
        self, sensor: SensorState, source: SourceState, outputs: StageOutputs
    ) -> None:
        """Clear the silence alarms of `sensor` and its building after an uplink via `source`."""
        sensor.is_active = True
        if open_alarm := sensor.open_alarms.pop(SILENT, None):
            clear_alarm(open_alarm.alarm, sensor.last_received_at, "heard", outputs)
        building_id = self._get_building_id(sensor)
        if alarm := source.building_alarms.pop(building_id, None):
            source.resumed_at[building_id] = sensor.last_received_at
            clear_alarm(alarm, sensor.last_received_at, "heard", outputs)

    def record_foreign_uplink(
        self, sensor: SensorState, source: SourceState, received_at: float, outputs: StageOutputs
    ) -> None:
        """Record that a source other than `source` delivered `sensor` at `received_at`.

        An active sensor may be delivered by both, so it stays active until its timeout ends.
        """
        sensor.heard_elsewhere_at = max(sensor.heard_elsewhere_at, received_at)
        if received_at > sensor.last_received_at and (
            SILENT in sensor.open_alarms
            or not sensor.max_measured_at
            or self._get_building_id(sensor) in source.building_alarms
        ):
            deactivate_sensor(sensor, received_at, MOVED, outputs)

    def process_tick(
        self, source_index: SourceIndex, tick: ClockTick, outputs: StageOutputs
    ) -> list[SensorState]:
        """Open the alarms of `source_index` that are due at `tick`. Return the silent sensors."""
        source = source_index.source
        gap_seconds = tick.at - source.last_tick_at
        if gap_seconds > 1.5 * _TICK_SECONDS or not tick.connected:
            source.subscribed_since = max(source.subscribed_since, tick.at)
            source.downtime_seconds += gap_seconds
        source.last_tick_at = tick.at
        self._check_broker(source, tick, outputs)

        overdue_sensors = self._find_overdue_sensors(source_index, tick.at)
        if not overdue_sensors:
            return []
        sensors_by_building = self._group_by_building(source_index.sensors.values())
        silent_sensors = []
        for building_id, sensors in sorted(overdue_sensors.items()):
            if not self._detect_building_outage(
                source, building_id, sensors_by_building[building_id], sensors, outputs
            ):
                silent_sensors += sensors
        for sensor in sorted(silent_sensors, key=lambda sensor: sensor.dev_eui):
            if sensor.heard_elsewhere_at > sensor.last_received_at:
                deactivate_sensor(sensor, tick.at, MOVED, outputs)
            else:
                self._open_silence_alarm(sensor, tick.at, outputs)
        return silent_sensors

    def clear_empty_buildings(
        self, source_index: SourceIndex, now: float, outputs: StageOutputs
    ) -> None:
        """Clear the alarms of buildings that have no active sensor left in `source_index`."""
        source = source_index.source
        active_buildings = self._group_by_building(
            sensor for sensor in source_index.sensors.values() if sensor.is_active
        )
        for building_id in sorted(source.building_alarms.keys() - active_buildings.keys()):
            clear_alarm(source.building_alarms.pop(building_id), now, REMOVED, outputs)
        for building_id in source.resumed_at.keys() - active_buildings.keys():
            del source.resumed_at[building_id]

    def _open_silence_alarm(self, sensor: SensorState, now: float, outputs: StageOutputs) -> None:
        sensor.is_active = False
        if sensor.max_measured_at:
            title, trace_key = "Sensor is silent", "heard_at"
        else:
            title, trace_key = "Sensor has never been heard", "awaited_since"
        trace_values = {
            trace_key: sensor.last_received_at,
            "interval_seconds": get_sensor_interval(self._site, sensor) or None,
        }
        severity = get_blinded_severity(self._site, sensor, SILENT, None)
        open_sensor_alarm(sensor, SILENT, None, now, title, trace_values, outputs, severity)

    def _check_broker(self, source: SourceState, tick: ClockTick, outputs: StageOutputs) -> None:
        if tick.connected:
            if source.unreachable_alarm:
                reason = "connected" if tick.source == source.id else REMOVED
                clear_alarm(source.unreachable_alarm, tick.at, reason, outputs)
            source.unreachable_alarm = source.unreachable_since = None
            return
        source.subscribed_since = tick.at + _TICK_SECONDS
        if source.unreachable_since is None:
            source.unreachable_since = tick.at
        silent_since = source.unreachable_since
        if (
            not source.unreachable_alarm
            and tick.at - silent_since >= self._settings.min_silence_seconds
        ):
            source.unreachable_alarm = build_open_alarm(
                derive_alarm_id(
                    source.closed_alarm_count, BROKER_UNREACHABLE, source.id, silent_since
                ),
                BROKER_UNREACHABLE,
                "Broker cannot be reached",
                tick.at,
                [{"unreachable_since": silent_since}],
                building_id=source.id or None,
            )
            outputs.alarms.append(source.unreachable_alarm)

    def _find_overdue_sensors(
        self, source_index: SourceIndex, now: float
    ) -> dict[int, list[SensorState]]:
        """Return the active sensors that missed too many uplinks, by building without an alarm."""
        source, settings = source_index.source, self._settings
        intervals = self._site.sensor_intervals
        missed_intervals, deadline = settings.missed_intervals, now - settings.grace_seconds
        silence_cutoff = now - settings.min_silence_seconds
        # This runs for every sensor each minute, so it first tests a lower bound of the timeout.
        candidates = [
            sensor
            for sensor in source_index.sensors.values()
            if sensor.last_received_at <= silence_cutoff
            and sensor.is_active
            and sensor.last_received_at
            + missed_intervals * intervals.get(sensor.dev_eui, sensor.reporting_interval.seconds)
            <= deadline
            and sensor.last_received_at + self._get_timeout(sensor) <= deadline
        ]
        if not candidates:
            return {}
        overdue_sensors = {}
        for building_id, sensors in self._group_by_building(candidates).items():
            resumed_at = source.resumed_at.get(building_id, 0.0)
            if (
                max(source.subscribed_since, resumed_at) <= silence_cutoff
                and building_id not in source.building_alarms
            ):
                due_sensors = [
                    sensor
                    for sensor in sensors
                    if self._get_due_time(sensor, source, resumed_at) <= deadline
                ]
                if due_sensors:
                    overdue_sensors[building_id] = due_sensors
        return overdue_sensors

    def _get_timeout(self, sensor: SensorState) -> float:
        """Return the seconds without an uplink after which `sensor` is silent."""
        if interval_seconds := get_sensor_interval(self._site, sensor):
            return self._settings.missed_intervals * interval_seconds
        if sensor.room_id is None and not self._site.expects_sensor(sensor.dev_eui):
            return math.inf
        return self._settings.default_silence_seconds

    def _get_due_time(self, sensor: SensorState, source: SourceState, resumed_at: float) -> float:
        """Return when the timeout of `sensor` ends, given the interruptions of its delivery.

        `resumed_at` is the end of its building's last silence.
        """
        timeout_seconds = self._get_timeout(sensor)
        downtime_seconds = max(0.0, source.downtime_seconds - sensor.source_downtime_seconds)
        paused_due_at = max(
            sensor.last_received_at + timeout_seconds + downtime_seconds,
            source.subscribed_since + _MAX_RESTARTED_TIMEOUT_SECONDS,
        )
        restarted_due_at = source.subscribed_since + timeout_seconds
        return max(resumed_at + timeout_seconds, min(restarted_due_at, paused_due_at))

    def _detect_building_outage(
        self,
        source: SourceState,
        building_id: int,
        building_sensors: list[SensorState],
        overdue_sensors: list[SensorState],
        outputs: StageOutputs,
    ) -> bool:
        """Return True if an outage of `building_id` explains its `overdue_sensors`.

        A sensor is affected if it was on time until the building's last uplink and has missed an
        uplink since. Two affected sensors suppress all sensor alarms; the building's alarm opens
        when one of them is overdue.
        """
        now = source.last_tick_at
        latest_sensor = max(
            building_sensors, key=lambda sensor: (sensor.last_received_at, sensor.dev_eui)
        )
        deadline = now - self._settings.grace_seconds
        if latest_sensor.last_received_at >= deadline:
            return False
        affected_dev_euis = {
            sensor.dev_eui
            for sensor in building_sensors
            if sensor.is_active
            and sensor.heard_elsewhere_at <= sensor.last_received_at
            and latest_sensor.last_received_at
            < sensor.last_received_at + get_sensor_interval(self._site, sensor)
            <= deadline
        }
        if len(affected_dev_euis) < 2:
            return False
        if any(sensor.dev_eui in affected_dev_euis for sensor in overdue_sensors):
            alarm = source.building_alarms[building_id] = build_open_alarm(
                derive_alarm_id(
                    source.closed_alarm_count,
                    BUILDING_SILENT,
                    latest_sensor.dev_eui,
                    latest_sensor.last_measured_at,
                ),
                BUILDING_SILENT,
                "No sensor of the building is heard",
                now,
                [{"heard_at": latest_sensor.last_received_at, "sensors": len(building_sensors)}],
                building_id=building_id or None,
            )
            outputs.alarms.append(alarm)
        return True

    def _get_building_id(self, sensor: SensorState) -> int:
        """Prefer the building of the room to the source, which all sensors share in a replay."""
        return self._site.get_building_id(sensor.room_id) or sensor.source

    def _group_by_building(self, sensors: Iterable[SensorState]) -> dict[int, list[SensorState]]:
        sensors_by_building = defaultdict(list)
        for sensor in sensors:
            sensors_by_building[self._get_building_id(sensor)].append(sensor)
        return sensors_by_building
