"""The `notifications` Faust agent, which runs the notification stage."""

from faust import StreamT

from domain.records.notifications import decode_notification_event
from domain.site.snapshot import Site
from topologies.notifications.stage import NotificationStage
from topologies.runtime.batch import StageBatch
from topologies.runtime.faust_app import AgentDecorator


def register_agent(agent: AgentDecorator) -> None:
    """Define the agent with the decorator `agent`."""

    @agent
    async def notifications(stream: StreamT[StageBatch[NotificationStage]]) -> None:
        """Route, group, repeat and escalate alarms; emit notifications."""
        async for batch in stream:
            with batch:
                _process_batch(batch, batch.site)


def _process_batch(batch: StageBatch[NotificationStage], site: Site) -> None:
    for kafka_record in batch.kafka_records:
        try:
            event = decode_notification_event(kafka_record.value)
            batch.stage.process_record(event, site, batch.outputs)
        except Exception as error:
            batch.report_failed_record(kafka_record, error)
