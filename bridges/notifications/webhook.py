"""Alarms as signed JSON requests."""

import asyncio
import hmac
import time
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote

import msgspec
from yarl import URL

from bridges.notifications.channel import DeliveryError
from bridges.notifications.http_channel import HttpChannel
from domain.records.notifications import Notification

_REJECTED_STATUSES = (400, 413, 422)
_DUPLICATE_STATUS = 409
_STATE_REASONS = ("opened", "cleared")
_OPTIONAL_REASONS = ("reminder", "escalation", "acknowledged")


class WebhookChannel(HttpChannel):
    """Posts to `url`, signed with `secret`. `reasons` are the optional ones that it takes."""

    is_event_receiver = True

    def __init__(
        self,
        url: str,
        secret: str,
        per_minute: float,
        ca_file: Path | None = None,
        reasons: Collection[str] = (),
    ) -> None:
        super().__init__(per_minute, ca_file)
        self._url = url
        self._signing_key = secret.encode()
        self._reasons = reasons

    def accepts_reason(self, reason: str) -> bool:
        return reason not in _OPTIONAL_REASONS or reason in self._reasons

    async def check_connection(self) -> None:
        """Open a connection but send no request, which could have side effects."""
        url = URL(self._url)
        tls = self._tls_context if url.scheme == "https" else None
        _, writer = await asyncio.open_connection(url.host, url.port, ssl=tls)
        writer.close()

    async def send_notification(self, notification: Notification) -> str | None:
        (item,) = notification.items
        document = msgspec.to_builtins(item.alarm)
        if notification.reason not in _STATE_REASONS:
            document["notification"] = {"reason": notification.reason, "text": item.text}
        body, sent_at = msgspec.json.encode(document), str(int(time.time()))
        headers = {
            "X-Sitewatch-Delivery": quote(item.delivery_id, safe=":"),
            "X-Sitewatch-Timestamp": sent_at,
        }
        if self._signing_key:
            signature = hmac.digest(self._signing_key, f"{sent_at}.".encode() + body, "sha256")
            headers["X-Sitewatch-Signature"] = f"sha256={signature.hex()}"
        status, _ = await self._post_json(self._url, body, headers)
        if 200 <= status < 300 or status == _DUPLICATE_STATUS:
            return None
        if status in _REJECTED_STATUSES:
            return f"HTTP {status}"
        raise DeliveryError(f"HTTP {status}")
