"""Base class of the channels that make their own HTTP requests."""

from pathlib import Path
from typing import NamedTuple

import aiohttp

from bridges.common.tls import create_tls_context
from bridges.notifications.channel import Channel, DeliveryError

REQUEST_TIMEOUT_SECONDS = 15
_MAX_RESPONSE_BYTES = 16_384


class HttpResponse(NamedTuple):
    status: int
    body: bytes


def describe_http_error(error: Exception) -> str:
    """Describe the failure of an aiohttp request without the path or the query of its URL."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return str(error)
    return f"no answer: {type(error).__name__}"


class HttpChannel(Channel):
    def __init__(self, per_minute: float, ca_file: Path | None = None) -> None:
        super().__init__(per_minute)
        self._tls_context = create_tls_context(ca_file)
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _post_json(
        self, url: str, body: bytes, headers: dict[str, str] | None = None
    ) -> HttpResponse:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=self._tls_context),
                timeout=aiohttp.ClientTimeout(total=REQUEST_TIMEOUT_SECONDS),
                headers={"Content-Type": "application/json", "User-Agent": "sitewatch"},
            )
        try:
            request = self._session.post(url, data=body, headers=headers, allow_redirects=False)
            async with request as response:
                self.rate_limiter.apply_retry_after(response.headers.get("Retry-After"))
                response_body = b""
                while chunk := await response.content.read(
                    _MAX_RESPONSE_BYTES - len(response_body)
                ):
                    response_body += chunk
                return HttpResponse(response.status, response_body)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise DeliveryError(describe_http_error(error)) from None
