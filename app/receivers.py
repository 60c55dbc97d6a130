"""The receivers that the settings define, for the worker, the API and the CLI."""

from collections.abc import Collection

from app.settings import AppSettings
from bridges.notifications.receivers import ChannelFactory


def create_channel_factory(settings: AppSettings) -> ChannelFactory:
    return ChannelFactory(settings.notifications, settings.webhook, settings.telegram)


def find_receiver_warning(settings: AppSettings, site_receivers: Collection[str]) -> str | None:
    """Return a warning if neither `settings` nor `site_receivers` give alarms a destination."""
    if site_receivers or settings.webhook.url or settings.telegram.chats:
        return None
    consequence = (
        "alarms go to RabbitMQ only" if settings.rabbitmq.url else "nobody is notified of alarms"
    )
    return f"the site has no receiver, so {consequence}; add one under notifications.receivers"
