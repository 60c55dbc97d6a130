"""Runs `parse_uplink` and `IngestStage` as a worker does, including checkpoints."""

import msgspec

from app.simulation.uplinks import build_uplink
from domain.records.messages import ClockTick, MqttMessage
from domain.records.readings import SensorReadings
from domain.site.snapshot import RoomConfig, Site
from tables.sensors import SensorTableValue
from tables.state import Shard, State
from topologies.ingest.parsing.uplink import parse_uplink
from topologies.ingest.stage import IngestStage
from topologies.outputs import StageOutputs

START_TIME = 1_790_002_800.0  # a whole hour
MINUTE, HOUR, DAY = 60, 3600, 86_400
SENSOR_A, SENSOR_B, SENSOR_C, SENSOR_D = (f"a1b2c3d4e5f6000{index}" for index in range(1, 5))
SITE = Site(
    rooms={12: RoomConfig(12, "Lab", 1)},
    room_id_by_sensor={SENSOR_A: 12, SENSOR_B: 12, SENSOR_C: 12},
)


class IngestHarness:
    def __init__(self, site=SITE, source=0, shard=None):
        self.site, self.source, self.shard = site, source, shard or Shard()
        self.api_rooms = None
        self.outputs = StageOutputs()
        self.checkpoint = {}
        self.state = State()
        self.next_tick_at = START_TIME
        self.restart()

    def restart(self):
        """Checkpoint the changed keys, and rebuild the stage from the checkpoint."""
        for key in self.state.changed_keys:
            self.checkpoint.pop(key, None)
            if key in self.state:
                self.checkpoint[key] = msgspec.json.encode(self.state[key])
        self.state = State()
        for key in sorted(self.checkpoint, reverse=True):
            self.state[key] = msgspec.json.decode(self.checkpoint[key], type=SensorTableValue)
        self.stage = IngestStage(self.state, self.shard)

    def process_record(self, record):
        if isinstance(record, MqttMessage):
            record = parse_uplink(record, self.site, self.outputs)
        if record:
            self.stage.process_record(record, self.site, self.outputs, self.api_rooms)

    def send_uplink(self, dev_eui, seconds, values, *, arrival_seconds=None, flags=None, **options):
        """Send an uplink measured `seconds` after START_TIME, or without a timestamp if None."""
        measured_at = None if seconds is None else START_TIME + seconds
        received_at = START_TIME + (seconds if arrival_seconds is None else arrival_seconds)
        publication = build_uplink(dev_eui, measured_at, values, **options)
        self.process_record(MqttMessage(*publication, received_at, self.source, **flags or {}))

    def tick_until(self, seconds, connected=True):
        while self.next_tick_at <= START_TIME + seconds:
            self.process_record(ClockTick(self.next_tick_at, self.source, connected))
            self.next_tick_at += MINUTE

    def send_periodic_uplinks(self, sensors, start, end, interval_seconds=10 * MINUTE, **options):
        """Send ticks and uplinks from `start` to `end`, with `sensors` one second apart."""
        for seconds in range(start, end, interval_seconds):
            for phase, dev_eui in enumerate(sensors):
                self.tick_until(seconds + phase)
                self.send_uplink(dev_eui, seconds + phase, {"tvoc": 100}, **options)
        self.tick_until(end)

    def send_series(self, dev_eui, metric, values, start=0, interval_seconds=10 * MINUTE):
        for index, value in enumerate(values):
            self.send_uplink(dev_eui, start + index * interval_seconds, {metric: value})

    @property
    def readings(self):
        return [record for record in self.outputs.readings if isinstance(record, SensorReadings)]

    @property
    def alarms(self):
        """The (type, state, sensor or building, minutes after START_TIME) of each alarm record."""
        return [
            (
                alarm.type,
                alarm.state,
                alarm.dev_eui or alarm.building_id,
                int((alarm.at - START_TIME) // MINUTE),
            )
            for alarm in self.outputs.alarms
        ]
