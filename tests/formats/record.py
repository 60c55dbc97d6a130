"""`python -m tests.formats.record NAME` writes a fixture of the formats this release stores."""

import gzip
import json
import sys
from pathlib import Path

import msgspec

from app.simulation.building import SimulatedBuilding, SimulatedRoom
from app.simulation.factory import build_factory_state, build_infra_state
from bridges.kafka.raw_records import encode_raw_record
from domain.records.messages import ClockTick, MqttMessage
from tests.app.worker.sites import build_sample_flows
from tests.formats.stages import PipelineHarness

START_TIMESTAMP = 1_790_000_040
MINUTES_BEFORE, MINUTES_AFTER = 70, 60


def generate_traffic(building, minutes):
    for minute in minutes:
        timestamp = START_TIMESTAMP + 60 * minute
        yield "uplinks", ClockTick(timestamp, 1)
        yield "factory", ClockTick(timestamp, 1)
        for topic, payload in building.simulate_step(1, timestamp + 1):
            yield "uplinks", MqttMessage(topic, payload, timestamp + 2, 1)
        state = build_factory_state("factory-a", timestamp + 1, temperature=24 + minute % 50 // 2)
        for topic, payload in (state, build_infra_state("factory-a", timestamp + 1)):
            yield "factory", MqttMessage(topic, payload, timestamp + 2, 1)
    yield "uplinks", MqttMessage("application/1/device/1/event/up", b"{", timestamp + 3, 1)


def decode_record(kafka_record):
    key, value, headers = kafka_record
    return [
        key and key.decode(),
        value and value.decode(),
        [[name, header_value.decode()] for name, header_value in headers],
    ]


def build_fixture():
    rooms = [
        SimulatedRoom(1, "Lab", 10, 70, 1.2, 90, has_door=True),
        SimulatedRoom(2, "Store", 4, 160, 2.5, 300, fault_start_minute=60, battery=9),
    ]
    site = {
        "brokers": [{"buildingId": 1, "brokerUrl": "tcp://localhost"}],
        "rooms": [{"id": room.id, "buildingId": 1, "sensors": room.sensors} for room in rooms],
        "flows": build_sample_flows([1, 2]),
    }
    building, harness = SimulatedBuilding(1, rooms), PipelineHarness(site, {})
    processed_records, unread_records = (
        [
            [topic, *decode_record(encode_raw_record(message))]
            for topic, message in generate_traffic(building, minutes)
        ]
        for minutes in (
            range(MINUTES_BEFORE),
            range(MINUTES_BEFORE, MINUTES_BEFORE + MINUTES_AFTER),
        )
    )
    topics = harness.process_records(processed_records, 0)
    tables = {
        name: list(map(decode_record, kafka_records))
        for name, kafka_records in harness.collect_changelogs(len(processed_records)).items()
    }
    return {
        "site": site,
        "tables": tables,
        "topics": {
            topic: list(map(decode_record, kafka_records[-20:]))
            for topic, kafka_records in topics.items()
        },
        "unread": unread_records,
        "events": harness.list_events(
            harness.process_records(unread_records, len(processed_records))
        ),
    }


if __name__ == "__main__":
    text = json.dumps(msgspec.to_builtins(build_fixture())).encode()
    Path(__file__).with_name(f"{sys.argv[1]}.json.gz").write_bytes(gzip.compress(text, mtime=0))
