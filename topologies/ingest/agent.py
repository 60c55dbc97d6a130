"""The `ingest` Faust agent: parsing, classification, deduplication, validation and routing."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping

from faust import StreamT

from bridges.kafka.raw_records import decode_raw_record
from bridges.kafka.reader import KafkaRecord
from domain.chunks import read_ahead
from domain.records.messages import ClockTick, MqttMessage, UplinkNotice
from domain.sensor_ids import is_dev_eui
from domain.site.snapshot import Site
from topologies.ingest.parsing.parsed_uplink import ParsedUplink
from topologies.ingest.parsing.uplink import get_uplink_parser
from topologies.ingest.stage import IngestRecord, IngestStage
from topologies.runtime.batch import StageBatch
from topologies.runtime.faust_app import AgentDecorator

RoomLookup = Callable[[Collection[str]], Awaitable[Mapping[str, int | None]]]
"""Returns the room id of each given DevEUI, or None for a sensor without a room."""


def register_agent(agent: AgentDecorator, find_rooms: RoomLookup | None) -> None:
    """Define the agent with the decorator `agent`.

    `find_rooms` queries the Sensor Context API. If it is None, rooms come from the site.
    """

    @agent
    async def ingest(stream: StreamT[StageBatch[IngestStage]]) -> None:
        """Parse, classify and validate uplinks; route readings to rooms."""
        async for batch in stream:
            with batch:
                await _process_batch(batch, batch.site, find_rooms)


async def _process_batch(
    batch: StageBatch[IngestStage], site: Site, find_rooms: RoomLookup | None
) -> None:
    process_record, outputs = batch.stage.process_record, batch.outputs
    parsed: Iterable[tuple[KafkaRecord, IngestRecord]] = read_ahead(_parse_records(batch, site))
    room_ids = None
    if find_rooms:
        parsed = list(parsed)
        room_ids = await find_rooms(
            {
                record.dev_eui
                for _, record in parsed
                if isinstance(record, ParsedUplink) and is_dev_eui(record.dev_eui)
            }
        )
    for kafka_record, record in parsed:
        try:
            process_record(record, site, outputs, room_ids)
        except Exception as error:
            batch.report_failed_record(kafka_record, error)
        batch.flush_outputs()


def _parse_records(
    batch: StageBatch[IngestStage], site: Site
) -> Iterator[tuple[KafkaRecord, IngestRecord]]:
    parse_message, outputs = get_uplink_parser(site).parse_message, batch.outputs
    for kafka_record in batch.kafka_records:
        try:
            decoded = decode_raw_record(kafka_record)
            record = (
                parse_message(decoded, outputs) if isinstance(decoded, MqttMessage) else decoded
            )
        except Exception as error:
            batch.report_failed_record(kafka_record, error)
            continue
        if isinstance(record, (ParsedUplink, ClockTick, UplinkNotice)):
            yield kafka_record, record
