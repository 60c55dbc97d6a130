"""The ingest stage: turns uplinks into readings, anomalies and sensor alarms.

An uplink passes these steps, each a module of this package:

1. `parsing` and `classification`, in `UplinkParser`. The caller runs it, so that it can look up
   the rooms of a whole batch at once.
2. `deduplication`.
3. `validation` of the timestamp.
4. `routing` to a room, which anomalies and alarms refer to.
5. `validation` of the values, followed by the checks of `topologies.sensor_health`.
"""

import math
from collections.abc import Iterator

from domain.records.alarms import AlarmRecord
from domain.records.messages import MAX_CLOCK_REGRESSION_SECONDS, ClockTick, UplinkNotice
from domain.records.readings import SensorReadings, build_reference_readings
from domain.site.catalog import get_catalog
from domain.site.snapshot import Site
from tables.sensor_index import SensorIndex, SourceIndex
from tables.sensors import SensorState, SensorTableValue, SourceState
from tables.state import Shard, State
from topologies.ingest.classification.battery import infer_battery_unit
from topologies.ingest.clock_recovery import rewind_source
from topologies.ingest.deduplication import is_duplicate, qualify_fingerprint, store_fingerprint
from topologies.ingest.history_samples import iter_sample_uplinks
from topologies.ingest.parsing.parsed_uplink import ParsedUplink
from topologies.ingest.references import iter_reference_watermarks
from topologies.ingest.routing import RoomAssignments, SensorRouter
from topologies.ingest.shared_sensors import SourceCoordinator
from topologies.ingest.state_readings import store_state_readings
from topologies.ingest.validation import MILLISECOND, RangeValidator, TimestampValidator
from topologies.outputs import StageOutputs
from topologies.sensor_health.closing import close_alarms, iter_sensor_alarms
from topologies.sensor_health.frame_counters import report_lost_frames, update_lost_frames
from topologies.sensor_health.monitor import SensorHealthMonitor
from topologies.sensor_health.silence_detection import SilenceDetector

IngestRecord = ParsedUplink | ClockTick | UplinkNotice

_EXPIRY_INTERVAL_SECONDS = 3600.0


class IngestStage:
    """Processes the `uplinks` partition `shard`, whose part of the `sensors` table is `state`."""

    def __init__(self, state: State[SensorTableValue], shard: Shard) -> None:
        self._state = state
        self._shard = shard
        self._partition = shard.partition
        self._sensor_index = SensorIndex(state)
        self._apply_site(Site())

    def process_record(
        self,
        record: IngestRecord,
        site: Site,
        outputs: StageOutputs,
        api_rooms: RoomAssignments | None = None,
    ) -> None:
        """Process the partition's next `record` under `site`, and append the results to `outputs`.

        `api_rooms` is the response of the Sensor Context API, or None if rooms come from `site`.
        A sensor that is missing from it keeps its last known room. Never raises.
        """
        timestamp = record.received_at if isinstance(record, ParsedUplink) else record.at
        if not math.isfinite(timestamp):
            outputs.ignored_reasons.append("no_time")
            return
        if site is not self._site:
            self._apply_site(site)
            self._router.apply_replacements(timestamp, outputs)
            self._router.apply_room_changes(timestamp, outputs)
            self._router.apply_building_changes(timestamp, outputs)
            self._health_monitor.apply_flow_changes(timestamp, outputs)
            if site.closed_alarm_ids:
                close_alarms(self._sensor_index, site.closed_alarm_ids, timestamp, outputs)
        if isinstance(record, ParsedUplink):
            self._process_uplink(record, api_rooms, outputs)
        elif isinstance(record, ClockTick):
            self._process_tick(record, api_rooms, outputs)
        else:
            self._record_foreign_uplink(record.dev_eui, timestamp, outputs)

    def iter_open_alarms(self) -> Iterator[AlarmRecord]:
        """Yield every alarm that is open in this partition."""
        return iter_sensor_alarms(self._sensor_index)

    def _apply_site(self, site: Site) -> None:
        self._site = site
        self._state_metrics = get_catalog(site).state_metrics
        self._reference_names = {
            dev_eui: sensor.reference
            for dev_eui, sensor in site.sensors.items()
            if sensor.reference
        }
        self._uplink_settings = site.settings.uplinks
        self._repeat_seconds = site.settings.uplinks.repeat_seconds
        self._repeat_memory = site.settings.uplinks.repeat_memory
        self._health_settings = site.settings.sensors
        self._router = SensorRouter(site, self._shard, self._sensor_index)
        self._timestamp_validator = TimestampValidator(site.settings.uplinks)
        self._range_validator = RangeValidator(site)
        self._health_monitor = SensorHealthMonitor(site, self._sensor_index)
        self._silence_detector = SilenceDetector(site)
        self._coordinator = SourceCoordinator(site, self._shard)

    def _process_uplink(
        self, uplink: ParsedUplink, api_rooms: RoomAssignments | None, outputs: StageOutputs
    ) -> None:
        mqtt_message = uplink.mqtt_message
        sensor = self._sensor_index.sensors.get(uplink.dev_eui)
        source_index = self._sensor_index.sources.get(mqtt_message.source) or self._add_source(
            mqtt_message.source, uplink.received_at
        )
        source = source_index.source
        if source.covering_sources and self._coordinator.is_covered(source, mqtt_message):
            outputs.ignored_reasons.append("repeat")
            if sensor is not None and sensor.source == source.id:
                self._record_foreign_uplink(uplink.dev_eui, uplink.received_at, outputs)
            return
        if sensor is not None:
            is_repeated = is_duplicate(sensor.fingerprints, uplink, self._repeat_seconds)
        else:
            is_repeated = is_duplicate(
                source.untracked_fingerprints, qualify_fingerprint(uplink), self._repeat_seconds
            )
        if is_repeated:
            outputs.ignored_reasons.append("repeat")
            return

        measured_at = self._timestamp_validator.assign_time(sensor, uplink, outputs)
        if measured_at is None:
            return

        is_new = sensor is None or not sensor.max_measured_at
        sensor = self._router.route_uplink(uplink, sensor, measured_at, api_rooms, outputs)
        if uplink.dev_eui not in source_index.sensors:
            measured_at = self._record_untracked(source, uplink, measured_at)
        elif self._coordinator.other_partitions:
            self._coordinator.announce_uplink(sensor, uplink.received_at, is_new, outputs)
        if uplink.frame_counter is not None:
            update_lost_frames(sensor, source, uplink.frame_counter, measured_at)
        self._record_arrival(sensor, source_index, uplink, measured_at, outputs)

        readings = self._build_readings(sensor, uplink, measured_at, outputs)
        if measured_at == sensor.max_measured_at:
            # The arrival times of a backlog are unrelated to the reporting interval.
            is_periodic = uplink.is_periodic and (
                measured_at == uplink.reported_at or not mqtt_message.backlog
            )
            self._health_monitor.check_readings(sensor, readings, is_periodic, outputs)
        self._health_monitor.add_intervals(sensor, readings)
        if readings.dev_eui in self._reference_names and readings.values:
            reference = self._reference_names[readings.dev_eui]
            outputs.readings.append(build_reference_readings(reference, readings))
        outputs.readings.append(readings)
        if uplink.classification.samples:
            self._process_samples(sensor, source, uplink, outputs)

    def _process_samples(
        self, sensor: SensorState, source: SourceState, uplink: ParsedUplink, outputs: StageOutputs
    ) -> None:
        """Emit the history samples of `uplink` as late readings, except those emitted before."""
        for measured_at, sample in iter_sample_uplinks(uplink, self._uplink_settings, outputs):
            if is_duplicate(sensor.fingerprints, sample, self._repeat_seconds):
                outputs.discard_counts["sample_repeated"] += 1
                continue
            store_fingerprint(sensor.fingerprints, sample, source.uplink_count, self._repeat_memory)
            readings = self._build_readings(sensor, sample, measured_at, outputs)
            readings.is_history_sample = True
            self._health_monitor.add_intervals(sensor, readings)
            outputs.readings.append(readings)

    def _build_readings(
        self, sensor: SensorState, uplink: ParsedUplink, measured_at: float, outputs: StageOutputs
    ) -> SensorReadings:
        classification, mqtt_message = uplink.classification, uplink.mqtt_message
        if sensor.battery_unit != "%" and "battery" in uplink.values:
            infer_battery_unit(sensor, uplink.values, classification.has_battery_unit)
        readings = SensorReadings(
            uplink.dev_eui,
            sensor.room_id,
            uplink.device,
            measured_at,
            uplink.received_at,
            mqtt_message.source,
            self._partition,
            mqtt_message.offset,
            uplink.values,
            uplink.extras,
            unmapped=classification.unmapped,
            lost_frame_count=sensor.lost_frame_count,
        )
        self._range_validator.validate_readings(sensor, uplink, readings, outputs)
        if not self._state_metrics.isdisjoint(readings.values):
            store_state_readings(sensor, readings, self._state_metrics)
        return readings

    def _add_source(self, source_id: int, timestamp: float) -> SourceIndex:
        source_index = self._sensor_index.add_source(source_id, timestamp)
        self._coordinator.update_covering_sources(source_index.source)
        return source_index

    def _record_foreign_uplink(
        self, dev_eui: str, received_at: float, outputs: StageOutputs
    ) -> None:
        if sensor := self._sensor_index.sensors.get(dev_eui):
            source = self._sensor_index.sources[sensor.source].source
            self._silence_detector.record_foreign_uplink(sensor, source, received_at, outputs)
            self._sensor_index.mark_changed(sensor)

    def _record_untracked(
        self, source: SourceState, uplink: ParsedUplink, measured_at: float
    ) -> float:
        """Store `uplink`, whose sensor has no state, in `source`. Return its measurement time."""
        store_fingerprint(
            source.untracked_fingerprints,
            qualify_fingerprint(uplink),
            source.uplink_count,
            self._repeat_memory,
        )
        if measured_at != uplink.reported_at:
            measured_at = max(measured_at, round(source.untracked_measured_at + MILLISECOND, 6))
            source.untracked_measured_at = measured_at
        return measured_at

    def _record_arrival(
        self,
        sensor: SensorState,
        source_index: SourceIndex,
        uplink: ParsedUplink,
        measured_at: float,
        outputs: StageOutputs,
    ) -> None:
        """Store the timestamps and fingerprint of `uplink`, and clear the silence that it ends."""
        source, received_at = source_index.source, uplink.received_at
        sensor.last_measured_at = measured_at
        # In a recording without arrival times, a late uplink has a `received_at` in the past.
        sensor.last_received_at = (
            received_at if received_at > source.last_tick_at else source.last_tick_at
        )
        sensor.source_downtime_seconds = source.downtime_seconds
        if received_at > source.last_received_at:
            source.last_received_at = received_at
        if measured_at > sensor.max_measured_at:
            sensor.max_measured_at = measured_at

        source.uplink_count += 1
        self._state.changed_keys.add(source_index.key)
        store_fingerprint(sensor.fingerprints, uplink, source.uplink_count, self._repeat_memory)
        if uplink.mqtt_message.backlog and received_at > source.subscribed_since:
            source.subscribed_since = received_at
        if source.building_alarms or not sensor.is_active:
            self._silence_detector.clear_silence_alarms(sensor, source, outputs)

    def _process_tick(
        self, tick: ClockTick, api_rooms: RoomAssignments | None, outputs: StageOutputs
    ) -> None:
        if tick.source in self._site.brokers and tick.source not in self._sensor_index.sources:
            self._add_source(tick.source, tick.at)
        for source_id, source_index in sorted(self._sensor_index.sources.items()):
            if self._site.get_tick_source(source_id) != tick.source:
                continue
            source = source_index.source
            if (
                max(source.last_tick_at, source.last_received_at) - tick.at
                > MAX_CLOCK_REGRESSION_SECONDS
            ):
                rewind_source(self._sensor_index, source_index, tick.at)
                outputs.discard_counts["clock_set_back"] += 1
            previous_tick_at = source.last_tick_at
            if tick.at < previous_tick_at:
                continue
            if api_rooms is None:
                self._router.add_expected_sensors(source_id, tick.at)
            if tick.connected:
                self._coordinator.update_covering_sources(source)
            report_lost_frames(source, outputs)
            silent_sensors = self._silence_detector.process_tick(source_index, tick, outputs)
            self._state.changed_keys.add(source_index.key)
            for sensor in silent_sensors:
                self._sensor_index.mark_changed(sensor)
            if tick.at // _EXPIRY_INTERVAL_SECONDS > previous_tick_at // _EXPIRY_INTERVAL_SECONDS:
                self._expire_state(source_index, tick.at, outputs)
        if self._shard.partition_count > 1:
            outputs.readings += iter_reference_watermarks(
                self._reference_names, self._sensor_index, self._site, tick, self._partition
            )
        outputs.readings.append(tick)

    def _expire_state(self, source_index: SourceIndex, now: float, outputs: StageOutputs) -> None:
        """Remove the idle sensors of `source_index`, and an empty source that has no broker.

        At capacity, sensors with neither a room nor a reporting interval expire early.
        """
        cutoff = now - self._health_settings.forget_seconds
        is_at_capacity, source = self._router.is_at_capacity, source_index.source
        expired_dev_euis = [
            dev_eui
            for dev_eui, sensor in source_index.sensors.items()
            if (sensor.last_received_at < cutoff and not self._site.expects_sensor(dev_eui))
            or (
                is_at_capacity
                and sensor.room_id is None
                and dev_eui not in self._reference_names
                and not (sensor.is_active and sensor.reporting_interval.seconds)
                and sensor.last_received_at < now - _EXPIRY_INTERVAL_SECONDS
            )
        ]
        for dev_eui in sorted(expired_dev_euis):
            self._router.remove_sensor(source_index.sensors[dev_eui], now, outputs)
            outputs.discard_counts["sensor_forgotten"] += 1
        if source.building_alarms or source.resumed_at:
            self._silence_detector.clear_empty_buildings(source_index, now, outputs)
        if not source_index.sensors and source.id not in self._site.brokers:
            self._sensor_index.remove_source(source_index)
