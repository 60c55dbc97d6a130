"""A harness that drives `RuleEngineStage` and simulates the worker's checkpoints."""

from dataclasses import replace
from itertools import count

from msgspec import json

from domain.records.messages import SITE_CLOCK, ClockTick
from domain.records.readings import DeviceMetadata, SensorReadings, SensorRemoval
from domain.settings.flows import FlowSettings
from domain.settings.stages import StageSettings
from domain.site.snapshot import Site
from tables.rooms import RoomTableValue
from tables.state import Shard, State
from topologies.outputs import StageOutputs
from topologies.rule_engine.stage import RuleEngineStage

MONDAY = 1_799_020_800.0  # 2027-01-04T00:00:00Z; test timestamps are offsets from it.
ROOM_ID = 12

_decode_table_value = json.Decoder(RoomTableValue).decode


class RuleEngineHarness:
    def __init__(self, *flows, flow_settings=None, **site_fields):
        settings = StageSettings(flows=FlowSettings(**flow_settings or {}))
        self.site = Site(settings=settings, flows={ROOM_ID: flows}, **site_fields)
        self.outputs = StageOutputs(traces=[])
        self.changelog = {}
        self.shard = Shard()
        self._offsets = count()
        self.recover_state()

    def set_flows(self, *flows):
        self.site = replace(self.site, flows={ROOM_ID: flows})

    def close_alarms(self, *alarms):
        self.site = replace(self.site, closed_alarm_ids=frozenset(alarm.id for alarm in alarms))

    def handle_record(self, record):
        self.stage.process_record(record, self.site, self.outputs)
        return record

    def build_readings(
        self,
        timestamp,
        dev_eui="a",
        *,
        received_at=None,
        room_id=ROOM_ID,
        source=SITE_CLOCK,
        interval_seconds=0.0,
        **values,
    ):
        return SensorReadings(
            dev_eui=dev_eui,
            room_id=room_id,
            device=DeviceMetadata(name="air-1", point="window"),
            measured_at=MONDAY + timestamp,
            received_at=MONDAY + (timestamp if received_at is None else received_at),
            source=source,
            partition=0,
            offset=next(self._offsets),
            values={metric: float(value) for metric, value in values.items()},
            extras={},
            interval_seconds=interval_seconds,
        )

    def send_readings(self, *args, **kwargs):
        return self.handle_record(self.build_readings(*args, **kwargs))

    def send_series(self, metric, values, interval_seconds=60, start=0, dev_eui="a"):
        for index, value in enumerate(values):
            self.send_readings(start + index * interval_seconds, dev_eui, **{metric: value})

    def send_tick(self, timestamp, **tick_fields):
        return self.handle_record(ClockTick(MONDAY + timestamp, **tick_fields))

    def send_ticks(self, first_timestamp, last_timestamp, **tick_fields):
        for timestamp in range(first_timestamp, last_timestamp + 1, 60):
            self.send_tick(timestamp, **tick_fields)

    def send_sensor_removal(self, timestamp, dev_eui, reason=None):
        removed_at = MONDAY + timestamp
        return self.handle_record(SensorRemoval(dev_eui, ROOM_ID, removed_at, removed_at, reason))

    def write_checkpoint(self):
        """Write the changed keys to `changelog`, and return the number of bytes written."""
        byte_count = 0
        for key in self.state.changed_keys:
            if key in self.state:
                self.changelog[key] = json.encode(self.state[key])
                byte_count += len(self.changelog[key])
            else:
                self.changelog.pop(key, None)
        self.state.changed_keys.clear()
        return byte_count

    def recover_state(self):
        self.state = State()
        self.state.update(
            {key: _decode_table_value(self.changelog[key]) for key in sorted(self.changelog)[::-1]}
        )
        self.stage = RuleEngineStage(self.state, self.shard)

    def restart_stage(self):
        self.write_checkpoint()
        self.recover_state()

    def get_status(self):
        self.stage.append_room_statuses(self.outputs)
        return self.outputs.room_statuses[-1]

    def get_trace_step(self, node_id="if"):
        return next(step for step in self.outputs.traces[-1].steps if step.node_id == node_id)

    @property
    def alert_times(self):
        return [alert.detected_at - MONDAY for alert in self.outputs.alerts]

    @property
    def alarm_transitions(self):
        return [(alarm.state, alarm.at - MONDAY) for alarm in self.outputs.alarms]

    @property
    def sensor_transitions(self):
        """The sensor, the clear reason or "open", and the time of each alarm record."""
        return [
            (alarm.dev_eui, alarm.reason or alarm.state, alarm.at - MONDAY)
            for alarm in self.outputs.alarms
        ]

    @property
    def snapshot(self):
        return {latest.metric: latest.value for latest in self.outputs.room_messages[-1].metrics}
