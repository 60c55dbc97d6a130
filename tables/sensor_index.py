"""In-memory indexes over one partition of the `sensors` table."""

from dataclasses import dataclass, field

from domain.sensor_ids import is_dev_eui
from tables.sensors import SensorState, SensorTableValue, SourceState
from tables.state import State


def _build_sensor_key(dev_eui: str) -> str:
    """Return the table key of a sensor. A text id has a prefix, as it could equal another key."""
    return dev_eui if is_dev_eui(dev_eui) else f"sensor/{dev_eui}"


@dataclass(slots=True)
class SourceIndex:
    """A source, its key in the state, and the sensors whose last uplink it delivered."""

    key: str
    source: SourceState
    sensors: dict[str, SensorState] = field(default_factory=dict)


class SensorIndex:
    """Indexes the sensors in `state` by devEui, source and room, and writes changes through."""

    def __init__(self, state: State[SensorTableValue]) -> None:
        self._state = state
        self.sources = {
            value.id: SourceIndex(key, value)
            for key, value in state.items()
            if isinstance(value, SourceState)
        }
        self.sensors = {it.dev_eui: it for it in state.values() if isinstance(it, SensorState)}
        self.sensors_by_room: dict[int, dict[str, SensorState]] = {}
        self._keys: dict[str, str] = {}
        """The table key of each sensor, by devEui."""
        for sensor in self.sensors.values():
            # A source whose changelog value was undecodable is missing from `state`.
            if sensor.source not in self.sources:
                self.add_source(
                    sensor.source, max(it.last_received_at for it in self.sensors.values())
                )
            self._index_sensor(sensor)

    def find_alarmed_sensors(self) -> list[str]:
        """Return the devEuis of the sensors that have an open alarm."""
        return [dev_eui for dev_eui, sensor in self.sensors.items() if sensor.open_alarms]

    def mark_changed(self, sensor: SensorState) -> None:
        """Include `sensor`, which was modified in place, in the next checkpoint."""
        self._state.changed_keys.add(self._keys[sensor.dev_eui])

    def mark_source_changed(self, source_index: SourceIndex) -> None:
        """Include the source of `source_index` in the next checkpoint."""
        self._state.changed_keys.add(source_index.key)

    def add_source(self, source_id: int, timestamp: float) -> SourceIndex:
        """Store the new source `source_id`, subscribed since `timestamp`, and return its index."""
        source = SourceState(source_id, timestamp, timestamp)
        source_index = self.sources[source_id] = SourceIndex(f"source/{source_id}", source)
        self._state.put(source_index.key, source)
        return source_index

    def remove_source(self, source_index: SourceIndex) -> None:
        del self.sources[source_index.source.id]
        self._state.delete(source_index.key)

    def add_sensor(self, sensor: SensorState) -> None:
        self._index_sensor(sensor)
        self._state.put(self._keys[sensor.dev_eui], sensor)

    def remove_sensor(self, sensor: SensorState) -> None:
        self._state.delete(self._keys[sensor.dev_eui])
        self._unindex_sensor(sensor)

    def move_sensor(self, sensor: SensorState, source_id: int, room_id: int | None) -> None:
        """Assign `sensor` to `source_id`, which must be indexed, and to `room_id`."""
        self._unindex_sensor(sensor)
        sensor.source, sensor.room_id = source_id, room_id
        self.add_sensor(sensor)

    def _index_sensor(self, sensor: SensorState) -> None:
        self.sensors[sensor.dev_eui] = sensor
        self._keys[sensor.dev_eui] = _build_sensor_key(sensor.dev_eui)
        self.sources[sensor.source].sensors[sensor.dev_eui] = sensor
        if sensor.room_id is not None:
            self.sensors_by_room.setdefault(sensor.room_id, {})[sensor.dev_eui] = sensor

    def _unindex_sensor(self, sensor: SensorState) -> None:
        del self.sensors[sensor.dev_eui], self._keys[sensor.dev_eui]
        del self.sources[sensor.source].sensors[sensor.dev_eui]
        if sensor.room_id is not None:
            del self.sensors_by_room[sensor.room_id][sensor.dev_eui]
            if not self.sensors_by_room[sensor.room_id]:
                del self.sensors_by_room[sensor.room_id]
