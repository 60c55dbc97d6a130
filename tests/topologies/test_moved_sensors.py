"""A state that lasts opens its alarm in a sensor's new room, without a new uplink."""

import msgspec
import pytest

from domain.records.messages import ClockTick
from domain.records.readings import decode_readings_record
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec, compile_site
from tables.state import Shard
from tests.topologies.ingest.harness import (
    HOUR,
    MINUTE,
    SENSOR_A,
    SENSOR_B,
    START_TIME,
    IngestHarness,
)
from tests.topologies.rule_engine.harness import RuleEngineHarness

PARTITION_COUNT = 2


def build_site(room_id):
    """Each room has a building, a broker and a partition of its own."""
    spec = {
        "brokers": [
            {"buildingId": building_id, "brokerUrl": f"tcp://broker-{building_id}.invalid"}
            for building_id in (1, 2)
        ],
        "rooms": [
            {"id": it, "buildingId": it, "sensors": [SENSOR_A] if it == room_id else []}
            for it in (1, 2)
        ],
        "rules": [
            {"id": "leak", "when": "leak == 1"},
            {"id": "door", "when": "door == 1", "for": "2h"},
        ],
    }
    return compile_site(SiteSpec.model_validate(spec), StageSettings(), {})


class PipelineHarness:
    """The ingest partition of building 1, and the rule engine partitions of both rooms."""

    def __init__(self, room_id):
        self.ingest = IngestHarness(source=1, shard=Shard(1, PARTITION_COUNT))
        self.rule_engines = {1: RuleEngineHarness(), 2: RuleEngineHarness()}
        self.move_sensor(room_id)

    def move_sensor(self, room_id):
        self.ingest.restart()
        for harness in (self.ingest, *self.rule_engines.values()):
            harness.site = build_site(room_id)

    def send_uplink(self, seconds, dev_eui=SENSOR_A, **values):
        self.ingest.send_uplink(dev_eui, seconds, values, counter=seconds)

    def tick_until(self, seconds, delivery_count=1):
        self.ingest.tick_until(seconds)
        for record in self.ingest.outputs.readings * delivery_count:
            for room_id, harness in self.rule_engines.items():
                if isinstance(record, ClockTick) or record.room_id == room_id:
                    harness.handle_record(decode_readings_record(msgspec.json.encode(record)))
        self.ingest.outputs.readings.clear()
        for harness in self.rule_engines.values():
            harness.restart_stage()

    def list_alarms(self, room_id):
        """Return the rule, the state or clear reason, and the minute of each alarm record."""
        return [
            (alarm.flow_id, alarm.reason or alarm.state, int(alarm.at - START_TIME) // MINUTE)
            for alarm in self.rule_engines[room_id].outputs.alarms
        ]


@pytest.mark.parametrize("delivery_count", [1, 2])
def test_wet_sensor_opens_alarm_in_each_room_that_it_enters(delivery_count):
    harness = PipelineHarness(1)
    harness.send_uplink(0, leak=1)
    harness.tick_until(3 * HOUR)
    harness.move_sensor(2)
    harness.tick_until(4 * HOUR, delivery_count)
    harness.move_sensor(1)
    harness.tick_until(5 * HOUR, delivery_count)
    harness.send_uplink(5 * HOUR + 1, leak=0)
    harness.tick_until(6 * HOUR)
    assert harness.list_alarms(2) == [("leak", "open", 181), ("leak", "moved", 241)]
    assert harness.list_alarms(1) == [
        ("leak", "open", 0),
        ("leak", "moved", 181),
        ("leak", "open", 241),
        ("leak", "recovered", 306),
    ]
    assert len({alarm.id for alarm in harness.rule_engines[1].outputs.alarms}) == 2


def test_first_room_continues_duration_of_open_door():
    harness = PipelineHarness(None)
    harness.send_uplink(0, door=1, temperature=20)
    harness.tick_until(HOUR)
    harness.send_uplink(HOUR, door=1)
    harness.send_uplink(HOUR + 1, battery=90)
    harness.move_sensor(2)
    harness.tick_until(3 * HOUR)
    assert harness.list_alarms(2) == [("door", "open", 120)]
    [message] = harness.rule_engines[2].outputs.room_messages
    assert (message.device, [it.metric for it in message.metrics]) == (None, ["door"])


def test_state_that_has_ended_or_expired_opens_no_alarm():
    for last_value, move_seconds in ((0, HOUR), (1, 49 * HOUR)):
        harness = PipelineHarness(None)
        harness.send_uplink(0, leak=1)
        harness.send_uplink(1, leak=last_value)
        harness.tick_until(move_seconds)
        harness.move_sensor(2)
        harness.tick_until(move_seconds + HOUR)
        assert harness.list_alarms(2) == []


def test_uplink_that_reveals_move_supersedes_stored_state():
    harness = PipelineHarness(None)
    harness.send_uplink(0, leak=1)
    harness.send_uplink(1, SENSOR_B, leak=1)
    harness.tick_until(HOUR)
    harness.ingest.api_rooms = {SENSOR_A: 1, SENSOR_B: 2}
    harness.send_uplink(HOUR + 1, leak=0)
    harness.send_uplink(HOUR + 2, SENSOR_B, battery=90)
    harness.tick_until(2 * HOUR)
    assert (harness.list_alarms(1), harness.list_alarms(2)) == ([], [("leak", "open", 60)])
