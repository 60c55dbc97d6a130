"""E-mail, Slack, Teams, ntfy, SMS gateways and the other services that Apprise supports.

Apprise is imported on first use, because loading its plugins takes about 0.4 s of CPU time.
"""

from __future__ import annotations

import asyncio
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import TYPE_CHECKING, Any

from bridges.notifications.channel import Channel, DeliveryError
from domain.records.notifications import Notification

if TYPE_CHECKING:
    from apprise import NotifyBase

SEND_TIMEOUT_SECONDS = 30
_SOCKET_TIMEOUT_SECONDS = 15
_MAX_LINES_CHARACTERS = 3000
_NOTIFY_TYPES = {"info": "info", "warning": "warning", "critical": "failure"}
_STATUS_CODE = re.compile(r"error=(\d{3})|[( ]([45]\d\d), b['\"]")
_KNOWN_CAUSE = re.compile(
    r"connection (refused|reset|aborted|unexpectedly closed)|timed out|name or service not known"
    r"|failure in name resolution|certificate verify failed|wrong version number"
    r"|network is unreachable|no route to host|(starttls|auth) extension not supported",
    re.IGNORECASE,
)


def create_service(url: str) -> NotifyBase:
    """Return the Apprise plugin for `url`. Raises `ValueError`, without the URL, if it has none."""
    import apprise

    # The log messages of both libraries contain parts of the URL.
    apprise_logger = logging.getLogger(apprise.LOGGER_NAME)
    apprise_logger.propagate = False
    apprise_logger.setLevel(logging.DEBUG)  # the cause of a socket error is a debug message
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    asset = apprise.AppriseAsset(
        app_id="sitewatch",
        app_desc="sitewatch",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        async_mode=False,
        service_timeout=0,
    )
    service = apprise.Apprise.instantiate(url, asset=asset)
    if service is None:
        scheme = url.partition(":")[0].lower()
        raise ValueError(f"is not a complete URL of a supported service (scheme {scheme:.20})")
    is_public_ntfy = url.lower().startswith("ntfy") and getattr(service, "mode", None) == "cloud"
    if is_public_ntfy and not re.search(r"mode=cloud|[/@]ntfy\.sh/", url):
        raise ValueError(
            "would publish on the public ntfy service: write ntfy://HOST/TOPIC?mode=private, "
            "or add mode=cloud"
        )
    if "rto=" not in url:
        service.socket_read_timeout = _SOCKET_TIMEOUT_SECONDS
    return service


class AppriseChannel(Channel):
    """Sends to `url` in a thread of its own, so that a service that hangs blocks no other work."""

    def __init__(self, url: str, per_minute: float) -> None:
        super().__init__(per_minute)
        self._url = url
        self._executor = ThreadPoolExecutor(1, "apprise")
        self._services: list[NotifyBase] = []

    async def prepare(self) -> None:
        await asyncio.wrap_future(self._executor.submit(self._get_services))

    async def check_connection(self) -> None:
        """Check the URL only: Apprise cannot connect without sending."""
        await self.prepare()

    async def send_notification(self, notification: Notification) -> str | None:
        future = asyncio.wrap_future(self._executor.submit(self._send_to_all, notification))
        try:
            return await asyncio.wait_for(future, SEND_TIMEOUT_SECONDS)
        except TimeoutError:
            raise DeliveryError(f"no answer within {SEND_TIMEOUT_SECONDS} s") from None

    async def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _get_services(self) -> list[NotifyBase]:
        """Return one plugin per mail address, because Apprise reports one result per plugin."""
        if not self._services:
            try:
                service: Any = create_service(self._url)
            except ValueError as error:
                raise DeliveryError(f"the url {error}") from None
            if self._url.lower().startswith("mailto") and len(service.targets) > 1:
                for target in service.targets:
                    self._services.append(single_service := copy(service))
                    single_service.targets = [target]
            else:
                self._services.append(service)
        return self._services

    def _send_to_all(self, notification: Notification) -> str | None:
        """Raise if every address fails. If some fail, a retry would repeat it for the others."""
        services = self._get_services()
        errors = {
            index: error
            for index, service in enumerate(services)
            if (error := _send_to_service(service, notification))
        }
        if len(errors) == len(services):
            raise DeliveryError(errors[0])
        descriptions = [
            f"address {index + 1} of {len(services)}: {error}"
            for index in errors
            if (error := _send_to_service(services[index], notification))
        ]
        return "; ".join(descriptions) or None


def _send_to_service(service: NotifyBase, notification: Notification) -> str | None:
    """Return None, or the cause of a failure. Log text is never quoted: it may reveal the URL."""
    import apprise

    client = apprise.Apprise(service, asset=service.asset)
    is_resolved = notification.reason in ("cleared", "summary")
    with client.notify(
        title=notification.title,
        body=notification.format_body(_MAX_LINES_CHARACTERS),
        body_format="text",
        notify_type="success" if is_resolved else _NOTIFY_TYPES[notification.severity],
        log_level=logging.DEBUG,
    ) as result:
        if result:
            return None
        log_text = "\n".join(entry.message for entry in result.logs())
    # The log also contains the payload, which is users' text.
    log_text = "\n".join(it for it in log_text.splitlines() if "payload" not in it.lower())
    if match := _STATUS_CODE.search(log_text):
        return f"HTTP {match[1]}" if match[1] else f"SMTP {match[2]}"
    if match := _KNOWN_CAUSE.search(log_text):
        return match[0].lower()
    return f"{service.service_name} did not accept the message"
