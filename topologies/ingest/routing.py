"""Routing: assigns each sensor to its room, which selects the partition of its readings."""

from collections import defaultdict
from collections.abc import Mapping

from domain.records.messages import SITE_CLOCK
from domain.records.readings import SensorRemoval
from domain.sensor_ids import is_dev_eui
from domain.site.snapshot import Site
from tables.sensor_index import SensorIndex
from tables.sensors import SensorState
from tables.state import Shard
from topologies.alarms import MOVED, REMOVED, REPLACED
from topologies.ingest.parsing.parsed_uplink import ParsedUplink
from topologies.ingest.state_readings import build_sensor_arrival
from topologies.outputs import StageOutputs
from topologies.sensor_health.reporting_interval import get_sensor_interval
from topologies.sensor_health.sensor_alarms import clear_alarms_early, deactivate_sensor

RoomAssignments = Mapping[str, int | None]
"""Room ids by devEui, from the Sensor Context API. None means that the sensor has no room."""


class SensorRouter:
    """Keeps the rooms of the sensors in `sensor_index` consistent with one `site` snapshot."""

    def __init__(self, site: Site, shard: Shard, sensor_index: SensorIndex) -> None:
        self._site = site
        self._sensor_index = sensor_index
        self._expected_sensors = _group_expected_sensors(site, shard)
        self._other_partition_room_ids = {
            room.id
            for room in site.rooms.values()
            if room.building_id in site.brokers and not shard.owns_key(room.building_id or 0)
        }

    @property
    def is_at_capacity(self) -> bool:
        """True if the partition has reached the `max_tracked` setting."""
        return len(self._sensor_index.sensors) >= self._site.settings.sensors.max_tracked

    def route_uplink(
        self,
        uplink: ParsedUplink,
        sensor: SensorState | None,
        measured_at: float,
        api_rooms: RoomAssignments | None,
        outputs: StageOutputs,
    ) -> SensorState:
        """Return the state of the sensor that sent `uplink`, with its current room and source.

        `sensor` is its stored state, or None for a new sensor. The room comes from `api_rooms`, or
        from the site if that is None. The state of a new sensor without a room is not stored
        while the partition is at capacity.
        """
        dev_eui, source_id = uplink.dev_eui, uplink.mqtt_message.source
        if api_rooms is not None and dev_eui not in api_rooms and not is_dev_eui(dev_eui):
            api_rooms = None  # The API knows only DevEUIs.
        if api_rooms is None:
            room_id = self._site.room_id_by_sensor.get(dev_eui)
        else:
            room_id = api_rooms.get(dev_eui, sensor.room_id if sensor else None)
        if sensor is None:
            sensor = SensorState(
                dev_eui, source_id, measured_at, measured_at, uplink.received_at, room_id
            )
            sensor.is_in_other_partition = room_id in self._other_partition_room_ids
            if room_id is not None or not self.is_at_capacity or self._site.expects_sensor(dev_eui):
                self._sensor_index.add_sensor(sensor)
            else:
                outputs.discard_counts["sensor_untracked"] += 1
        elif sensor.room_id != room_id or sensor.source != source_id:
            self._move_sensor(sensor, source_id, room_id, uplink.received_at, outputs)
        else:
            self._sensor_index.mark_changed(sensor)
        sensor.room_from_api = api_rooms is not None
        return sensor

    def apply_replacements(self, timestamp: float, outputs: StageOutputs) -> None:
        """Deactivate the sensors that the site has replaced, and clear their alarms."""
        sensors = self._sensor_index.sensors
        for dev_eui in sorted(sensors.keys() & self._site.replaced_sensors):
            deactivate_sensor(sensors[dev_eui], timestamp, REPLACED, outputs)
            self._sensor_index.mark_changed(sensors[dev_eui])

    def apply_room_changes(self, timestamp: float, outputs: StageOutputs) -> None:
        """Move the sensors that the site has reassigned, without waiting for their next uplink.

        Alarms that this clears are cleared at `timestamp`.
        """
        room_ids, sensors = self._site.room_id_by_sensor, self._sensor_index.sensors
        moved_dev_euis = [
            dev_eui
            for dev_eui, sensor in sensors.items()
            if sensor.room_id != room_ids.get(dev_eui) and not sensor.room_from_api
        ]
        for dev_eui in sorted(moved_dev_euis):
            sensor = sensors[dev_eui]
            self._move_sensor(sensor, sensor.source, room_ids.get(dev_eui), timestamp, outputs)
        for dev_eui in sorted(self._sensor_index.find_alarmed_sensors()):
            sensor = sensors[dev_eui]
            # A former reference sensor that never reported has no room to leave.
            if not sensor.max_measured_at and not self._site.expects_sensor(dev_eui):
                self.remove_sensor(sensor, timestamp, outputs)

    def apply_building_changes(self, timestamp: float, outputs: StageOutputs) -> None:
        """Deactivate, at `timestamp`, the sensors whose room has moved to another partition."""
        sensors = self._sensor_index.sensors
        changed_dev_euis = [
            dev_eui
            for dev_eui, sensor in sensors.items()
            if sensor.is_in_other_partition != (sensor.room_id in self._other_partition_room_ids)
        ]
        for dev_eui in sorted(changed_dev_euis):
            sensor = sensors[dev_eui]
            sensor.is_in_other_partition = not sensor.is_in_other_partition
            if sensor.is_in_other_partition:
                deactivate_sensor(sensor, timestamp, MOVED, outputs)
            else:
                _reactivate_sensor(sensor, timestamp)
            self._sensor_index.mark_changed(sensor)

    def add_expected_sensors(self, source_id: int, timestamp: float) -> None:
        """Create state for the sensors expected at `source_id` that have sent no uplink yet.

        Their silence timeout starts at `timestamp`.
        """
        for dev_eui in self._expected_sensors.pop(source_id, ()):
            if dev_eui not in self._sensor_index.sensors:
                room_id = self._site.room_id_by_sensor.get(dev_eui)
                sensor = SensorState(dev_eui, source_id, 0.0, timestamp, timestamp, room_id)
                source = self._sensor_index.sources[source_id].source
                sensor.source_downtime_seconds = source.downtime_seconds
                self._sensor_index.add_sensor(sensor)

    def remove_sensor(self, sensor: SensorState, timestamp: float, outputs: StageOutputs) -> None:
        """Clear the alarms of `sensor` at `timestamp`, notify its room and delete its state."""
        deactivate_sensor(sensor, timestamp, "forgotten", outputs)
        _emit_sensor_removal(sensor, timestamp, REMOVED, outputs)
        self._sensor_index.remove_sensor(sensor)

    def _move_sensor(
        self,
        sensor: SensorState,
        source_id: int,
        room_id: int | None,
        timestamp: float,
        outputs: StageOutputs,
    ) -> None:
        was_in_other_partition = sensor.is_in_other_partition
        sensor.is_in_other_partition = room_id in self._other_partition_room_ids
        if room_id != sensor.room_id:
            reason = REMOVED if room_id is None else MOVED
            if room_id is None or sensor.is_in_other_partition:
                deactivate_sensor(sensor, timestamp, reason, outputs)
            else:
                clear_alarms_early(sensor, sensor.open_alarms, timestamp, reason, outputs)
                if was_in_other_partition or sensor.room_id is None:
                    _reactivate_sensor(sensor, timestamp)
                sensor.is_active = True
            for metric_state in sensor.metric_states.values():
                metric_state.agreeing_peer, metric_state.agreement_score = None, 0
            _emit_sensor_removal(sensor, timestamp, reason, outputs)
            # Another partition has the newer state of a sensor that has changed broker.
            is_latest_state = sensor.heard_elsewhere_at <= sensor.last_received_at
            if room_id is not None and sensor.state_readings and is_latest_state:
                interval_seconds = get_sensor_interval(self._site, sensor)
                outputs.readings.append(
                    build_sensor_arrival(sensor, room_id, source_id, timestamp, interval_seconds)
                )
        self._sensor_index.move_sensor(sensor, source_id, room_id)


def _reactivate_sensor(sensor: SensorState, timestamp: float) -> None:
    """Expect uplinks from a deactivated `sensor` again. Its timeout starts at `timestamp`."""
    if not sensor.is_active:
        sensor.is_active = True
        sensor.last_received_at = max(sensor.last_received_at, timestamp)


def _emit_sensor_removal(
    sensor: SensorState, timestamp: float, reason: str, outputs: StageOutputs
) -> None:
    if sensor.room_id is not None and sensor.max_measured_at:
        outputs.readings.append(
            SensorRemoval(sensor.dev_eui, sensor.room_id, sensor.max_measured_at, timestamp, reason)
        )


def get_expected_source(site: Site, room_id: int | None) -> int:
    """Return the broker of the building of `room_id`, or else the lowest broker id of `site`."""
    building_id = site.get_building_id(room_id)
    if building_id is not None and building_id in site.brokers:
        return building_id
    return min(site.brokers, default=SITE_CLOCK)


def _group_expected_sensors(site: Site, shard: Shard) -> dict[int, list[str]]:
    """Return, by source id, the sensors that have a room or are references."""
    dev_euis_by_source = defaultdict(list)
    # Without brokers, every partition receives the SITE_CLOCK ticks, so a sensor can be assigned
    # to that source only if there is a single partition, as in a replay.
    if site.brokers or shard.partition_count == 1:
        for dev_eui in sorted(
            filter(site.expects_sensor, {*site.room_id_by_sensor, *site.sensors})
        ):
            room_id = site.room_id_by_sensor.get(dev_eui)
            dev_euis_by_source[get_expected_source(site, room_id)].append(dev_eui)
    return dev_euis_by_source
