"""The `factory` Faust agent, which scores factories."""

from faust import StreamT

from bridges.kafka.raw_records import decode_raw_record
from domain.records.messages import UplinkNotice
from domain.site.snapshot import Site
from topologies.factory.stage import FactoryStage
from topologies.runtime.batch import StageBatch
from topologies.runtime.faust_app import AgentDecorator


def register_agent(agent: AgentDecorator) -> None:
    """Define the agent with the decorator `agent`."""

    @agent
    async def factory(stream: StreamT[StageBatch[FactoryStage]]) -> None:
        """Score factory messages; emit states and risk alerts."""
        async for batch in stream:
            with batch:
                _process_batch(batch, batch.site)


def _process_batch(batch: StageBatch[FactoryStage], site: Site) -> None:
    for kafka_record in batch.kafka_records:
        try:
            record = decode_raw_record(kafka_record)
            if not isinstance(record, UplinkNotice):
                batch.stage.process_record(record, site, batch.outputs)
        except Exception as error:
            batch.report_failed_record(kafka_record, error)
