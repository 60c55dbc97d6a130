"""The notification jobs of the `sinks` role."""

from collections.abc import Callable

from app.receivers import create_channel_factory
from app.settings import AppSettings
from bridges.common.tasks import run_until_first_completes
from bridges.kafka.client import KafkaClient
from domain.records.notifications import RecipientRegistration
from domain.site.notifications import RABBITMQ_RECEIVER
from domain.site.snapshot import Site
from topologies.runtime.delivery.dispatcher import NotificationDispatcher
from topologies.runtime.delivery.forwarder import AlarmForwarder


async def run_notification_jobs(
    kafka: KafkaClient, settings: AppSettings, get_site: Callable[[], Site]
) -> None:
    """Forward alarms to the notification stage and deliver its output, until cancelled."""
    channels = create_channel_factory(settings)
    registrations = [
        RecipientRegistration(name, recipient.channel, recipient.filters)
        for name, recipient in channels.recipients.items()
    ]
    if settings.rabbitmq.url:
        # Like every sink, it starts at the oldest record unless its group has an offset.
        registrations.append(RecipientRegistration(RABBITMQ_RECEIVER, "rabbitmq", [], {0: 0}))
    await run_until_first_completes(
        AlarmForwarder(kafka, registrations).run(),
        NotificationDispatcher(kafka, channels, get_site).run(),
    )
