"""Data that each release stored in Kafka loads completely. The fixtures are never modified."""

import gzip
import json
from pathlib import Path

import msgspec
import pytest

from domain.errors import InputError
from domain.records.alarms import AlarmRecord, AlertEvent, FactoryAlert
from domain.records.factories import FactoryEvent
from domain.records.messages import ClockTick
from domain.records.readings import AnomalyDocument, SensorReadings, SensorRemoval
from domain.records.rooms import RoomMessage, RoomStatus
from domain.topics import Topic
from tests.formats.stages import PipelineHarness

RECORD_TYPES = {
    Topic.READINGS: SensorReadings | SensorRemoval | ClockTick,
    Topic.ANOMALIES: AnomalyDocument,
    Topic.ALARMS: AlarmRecord,
    Topic.ROOMS: RoomMessage,
    Topic.ROOM_STATUS: RoomStatus,
    Topic.FACTORY_STATES: FactoryEvent,
}


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.json.gz")), ids=lambda path: path.name)
def fixture_data(request):
    return json.loads(gzip.decompress(request.param.read_bytes()))


async def test_tables_restore_completely_and_processing_resumes(fixture_data):
    harness = PipelineHarness(fixture_data["site"], fixture_data["tables"])
    for table in harness.tables:
        keys = {key for key, value, _ in fixture_data["tables"].get(table.name, ()) if value}
        assert set(table.data) == keys - {"@offset"}
    assert (
        harness.list_events(harness.process_records(fixture_data["unread"], harness.offset))
        == fixture_data["events"]
    )


async def test_tables_of_a_newer_release_are_rejected(fixture_data):
    with pytest.raises(InputError, match="newer sitewatch"):
        PipelineHarness(fixture_data["site"], {"rooms": [["room/1", "{}", [["format", "999"]]]]})


@pytest.mark.parametrize("topic", [*RECORD_TYPES, Topic.ALERTS])
def test_topic_records_decode_without_losing_fields(fixture_data, topic):
    assert fixture_data["topics"][topic]
    for _, value, _ in fixture_data["topics"][topic]:
        record_type = RECORD_TYPES.get(topic) or (
            FactoryAlert if "factoryId" in value else AlertEvent
        )
        reencoded = json.loads(msgspec.json.encode(msgspec.json.decode(value, type=record_type)))
        assert json.loads(value).items() <= reencoded.items()
