"""Creates the channel of each receiver of the site and each recipient from the environment."""

import hashlib
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from bridges.notifications.apprise_channel import AppriseChannel
from bridges.notifications.channel import Channel, DeliveryError
from bridges.notifications.telegram import TelegramChannel
from bridges.notifications.webhook import WebhookChannel
from bridges.sinks.settings import NotificationRoute, TelegramSettings, WebhookSettings
from domain.errors import InputError
from domain.records.alarms import AlarmRecord
from domain.records.notifications import Notification, NotificationItem, RecipientFilter
from domain.settings.notifications import NotificationSettings
from domain.site.notifications import ReceiverSpec
from domain.site.receiver_urls import is_webhook_url, resolve_variables, validate_receiver_url


@dataclass(frozen=True)
class EnvironmentRecipient:
    """A webhook URL or a Telegram chat from `SITEWATCH_WEBHOOK_URL` or `..._TELEGRAM_CHATS`."""

    channel: Literal["webhook", "telegram"]
    address: str = field(repr=False)
    filters: list[RecipientFilter]

    @property
    def name(self) -> str:
        return f"{self.channel}-{hashlib.sha256(self.address.encode()).hexdigest()[:8]}"

    @property
    def public_address(self) -> str | None:
        """The chat id, or the host of the URL."""
        return self.address if self.channel == "telegram" else urlsplit(self.address).hostname


class ChannelFactory:
    def __init__(
        self, settings: NotificationSettings, webhook: WebhookSettings, telegram: TelegramSettings
    ) -> None:
        self.settings = settings
        self._webhook = webhook
        self._telegram = telegram
        self._default_secret = webhook.secret.get_secret_value() if webhook.secret else ""
        self.recipients: dict[str, EnvironmentRecipient] = {}
        """By name."""
        self._add_recipients("webhook", webhook.url)
        self._add_recipients("telegram", telegram.chats)

    def _add_recipients(
        self, channel: Literal["webhook", "telegram"], routes: tuple[NotificationRoute, ...]
    ) -> None:
        for route in routes:
            recipient = EnvironmentRecipient(channel, route.to, [])
            self.recipients.setdefault(recipient.name, recipient).filters.append(
                RecipientFilter(tuple(sorted(route.rooms)), tuple(sorted(route.types)))
            )

    def create_channel(
        self, receiver: ReceiverSpec | EnvironmentRecipient, environ: Mapping[str, str]
    ) -> Channel:
        """Return the channel of `receiver`, with `${NAME}` resolved from `environ`.

        Raises `DeliveryError` if a variable is not set or the URL is invalid.
        """
        webhook = self._webhook
        if isinstance(receiver, EnvironmentRecipient):
            if receiver.channel == "telegram":
                return TelegramChannel(self._telegram, receiver.address)
            return WebhookChannel(
                receiver.address, self._default_secret, webhook.per_minute, webhook.ca_file
            )
        try:
            secret = resolve_variables(receiver.secret or "", environ) or self._default_secret
            url = validate_receiver_url(resolve_variables(receiver.url, environ))
        except InputError as error:
            raise DeliveryError(str(error)) from None
        except ValueError as error:
            raise DeliveryError(f"the url {error}") from None
        if is_webhook_url(url):
            per_minute = receiver.per_minute or webhook.per_minute
            return WebhookChannel(url, secret, per_minute, webhook.ca_file, receiver.reasons)
        return AppriseChannel(url, receiver.per_minute or self.settings.per_minute)

    async def send_test_message(
        self, name: str, receivers: Mapping[str, ReceiverSpec], environ: Mapping[str, str]
    ) -> str | None:
        """Send a test message to `name`. Return None, or the cause of the failure.

        Raises `LookupError` if `name` is neither in `receivers` nor one of `recipients`.
        """
        receiver = receivers.get(name) or self.recipients.get(name)
        if receiver is None:
            known_names = ", ".join([*receivers, *self.recipients]) or "none"
            raise LookupError(f"there is no receiver {name}; the receivers are: {known_names}")
        now, alarm_id = time.time(), str(uuid.uuid4())
        # A cleared record leaves no open alarm behind in a program that receives it.
        alarm = AlarmRecord(alarm_id, "TEST", "cleared", now, now, "sitewatch", severity="info")
        text = f"Notifications reach {name}. No action is needed."
        item = NotificationItem(alarm_id, alarm, text, delivery_id=f"{alarm_id}:test")
        notification = Notification(name, "test", now, [item], self.settings.get_console_url())
        try:
            channel = self.create_channel(receiver, environ)
            try:
                return await channel.send_notification(notification)
            finally:
                await channel.close()
        except DeliveryError as error:
            return str(error)
