"""Notifications as messages from a Telegram bot."""

import re
from html import escape
from typing import Any

import msgspec

from bridges.notifications.channel import DeliveryError
from bridges.notifications.http_channel import HttpChannel
from bridges.sinks.settings import TelegramSettings
from domain.records.notifications import Notification

_MAX_LINES_CHARACTERS = 1700  # keeps a message within Telegram's 4,096, even in UTF-16 units
# Any other 400, such as an unknown chat or missing rights, is retried until the operator fixes it.
_TEXT_ERROR = re.compile(
    r"HTTP 400: .*(can't parse entities|(message|text) is too long|text is empty"
    r"|text must be non-empty|entities_too_long|message_(too_long|empty))",
    re.IGNORECASE,
)


class _ResponseParameters(msgspec.Struct):
    retry_after: float | None = None
    migrate_to_chat_id: int | None = None


class _BotResponse(msgspec.Struct):
    ok: bool
    description: str = ""
    parameters: _ResponseParameters = msgspec.field(default_factory=_ResponseParameters)


class TelegramChannel(HttpChannel):
    def __init__(self, settings: TelegramSettings, chat_id: str) -> None:
        assert settings.token
        super().__init__(settings.per_minute)
        self._token = settings.token.get_secret_value()
        self._url = settings.url.rstrip("/")
        self._chat_id: str | int = chat_id

    async def check_connection(self) -> None:
        await self._call_method("getChat")

    async def send_notification(self, notification: Notification) -> str | None:
        title = escape(notification.title, quote=False)
        body = escape(notification.format_body(_MAX_LINES_CHARACTERS), quote=False)
        try:
            await self._call_method(
                "sendMessage",
                text=f"<b>{title}</b>\n{body}",
                parse_mode="HTML",
                link_preview_options={"is_disabled": True},
            )
        except DeliveryError as error:
            if _TEXT_ERROR.match(str(error)):
                return str(error)
            raise
        return None

    async def _call_method(self, method: str, **arguments: Any) -> None:
        body = msgspec.json.encode({"chat_id": self._chat_id, **arguments})
        status, response_body = await self._post_json(
            f"{self._url}/bot{self._token}/{method}", body
        )
        try:
            reply = msgspec.json.decode(response_body, type=_BotResponse)
        except ValueError:
            raise DeliveryError(f"HTTP {status}, with an answer that is not Telegram's") from None
        if reply.ok:
            return
        if reply.parameters.retry_after:
            self.rate_limiter.apply_retry_after(str(reply.parameters.retry_after))
        # A group gets a new id when it becomes a supergroup.
        self._chat_id = reply.parameters.migrate_to_chat_id or self._chat_id
        raise DeliveryError(f"HTTP {status}: {reply.description.replace(self._token, '')}")
