"""The `rules` Faust agent, which runs the rule engine."""

import msgspec
from faust import StreamT

from domain.records.readings import decode_readings_record
from domain.site.snapshot import Site
from topologies.rule_engine.stage import RuleEngineStage
from topologies.runtime.batch import StageBatch
from topologies.runtime.faust_app import AgentDecorator


def register_agent(agent: AgentDecorator) -> None:
    """Define the agent with the decorator `agent`."""

    @agent
    async def rules(stream: StreamT[StageBatch[RuleEngineStage]]) -> None:
        """Run each room's flows on its readings; emit alerts and alarms."""
        async for batch in stream:
            with batch:
                _process_batch(batch, batch.site)


def _process_batch(batch: StageBatch[RuleEngineStage], site: Site) -> None:
    records = batch.decoded_records
    for kafka_record in batch.kafka_records:
        try:
            records.append(decode_readings_record(kafka_record.value))
        except Exception as error:
            batch.report_failed_record(kafka_record, error)
    failures = batch.stage.process_records(records, site, batch.outputs, batch.flush_outputs)
    for record, exception in failures:
        batch.report_failure("a room", msgspec.json.encode(record), exception)
