"""Sink that indexes anomalies in Elasticsearch or OpenSearch."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec
from elasticsearch import AsyncElasticsearch

from bridges.common.tls import create_tls_context
from bridges.sinks.base import RejectedRecord
from bridges.sinks.settings import ElasticsearchSettings
from domain.records.readings import AnomalyDocument
from domain.times import format_time
from domain.topics import Topic

_DOCUMENTS_PER_REQUEST = 1000
_KEYWORD_MAPPING = {"type": "keyword", "ignore_above": 1024}
_FIELD_MAPPINGS = {
    "measurement": _KEYWORD_MAPPING,
    "value": {"type": "double"},
    "devEui": _KEYWORD_MAPPING,
    "roomId": _KEYWORD_MAPPING,
    "status": _KEYWORD_MAPPING,
    "detectedAt": {"type": "date"},
}
# Other item errors are retried: a closed, blocked or full index also fails items, even with 400.
_DOCUMENT_ERROR_TYPES = ("document_parsing_exception", "mapper_parsing_exception")


class ElasticsearchError(Exception):
    """A request failed for a reason other than an invalid document, and should be retried."""


class ElasticsearchAnomalySink:
    name = "elasticsearch"
    topic = Topic.ANOMALIES
    linger_seconds = 1.0

    def __init__(self, settings: ElasticsearchSettings) -> None:
        assert settings.url
        self._settings = settings
        self._index_path = f"/{quote(settings.index)}"
        self._client: AsyncElasticsearch | None = None
        url = urlsplit(settings.url.get_secret_value())
        self._url = url._replace(netloc=url.netloc.rpartition("@")[2])
        credentials = url.username and unquote(f"{url.username}:{url.password or ''}")
        if settings.password:
            credentials = f"{settings.username}:{settings.password.get_secret_value()}"
        self._headers = {"accept": "application/json"}
        if settings.api_key:
            self._headers["authorization"] = f"ApiKey {settings.api_key.get_secret_value()}"
        elif credentials:
            self._headers["authorization"] = f"Basic {b64encode(credentials.encode()).decode()}"

    def decode(self, value: bytes) -> bytes:
        """Convert the anomaly in `value` to the action and document lines of a bulk request."""
        anomaly = msgspec.json.decode(value, type=AnomalyDocument)
        document = msgspec.to_builtins(anomaly)
        document["detectedAt"] = format_time(anomaly.detected_at, "milliseconds")
        action = {"index": {"_id": document.pop("id")}}
        return msgspec.json.Encoder().encode_lines([action, document])

    async def connect(self) -> None:
        options: dict[str, Any] = {"request_timeout": 30, "max_retries": 0}
        if self._url.scheme == "https":
            options["ssl_context"] = create_tls_context(self._settings.ca_file)
        url = self._url
        if url.port is None:  # The client requires an explicit port.
            url = url._replace(netloc=f"{url.netloc}:{443 if url.scheme == 'https' else 80}")
        self._client = AsyncElasticsearch(url.geturl(), **options)
        await self._has_index()

    async def check_permissions(self) -> None:
        """Connect, and raise if the user lacks a privilege on the index. Nothing is written.

        A server without Elasticsearch's security API, such as OpenSearch, passes.
        """
        await self.connect()
        privileges = ["index"] if await self._has_index() else ["index", "create_index"]
        query = {"index": [{"names": [self._settings.index], "privileges": privileges}]}
        status, response = await self._send_request(
            "POST",
            "/_security/user/_has_privileges",
            msgspec.json.encode(query),
            "application/json",
        )
        if status == 200 and not response["has_all_requested"]:
            granted = response["index"][self._settings.index]
            missing_privileges = ", ".join(name for name in privileges if not granted[name])
            raise ElasticsearchError(
                f"no permission for {missing_privileges} on the index {self._settings.index}"
            )

    async def write(self, records: Sequence[bytes]) -> list[RejectedRecord]:
        # Checked on every write: indexing would recreate a deleted index with inferred field types.
        if not await self._has_index():
            mapping = msgspec.json.encode({"mappings": {"properties": _FIELD_MAPPINGS}})
            status, response = await self._send_request(
                "PUT", self._index_path, mapping, "application/json"
            )
            if status != 200 and "resource_already_exists_exception" not in str(response):
                raise ElasticsearchError(f"cannot create the index: HTTP {status}: {response}")
        rejected_records = []
        for start_index in range(0, len(records), _DOCUMENTS_PER_REQUEST):
            rejected_records += await self._index_documents(
                records[start_index : start_index + _DOCUMENTS_PER_REQUEST], start_index
            )
        return rejected_records

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    async def _index_documents(
        self, records: Sequence[bytes], start_index: int
    ) -> list[RejectedRecord]:
        """Index `records`, which begin at `start_index` of the batch. Bisect on HTTP 413."""
        body = b"".join(records)
        status, response = await self._send_request(
            "POST", f"{self._index_path}/_bulk", body, "application/x-ndjson"
        )
        if status == 413:
            if not (middle := len(records) // 2):
                return [RejectedRecord(start_index, "HTTP 413: the document is too large")]
            rejected_in_first_half = await self._index_documents(records[:middle], start_index)
            return rejected_in_first_half + await self._index_documents(
                records[middle:], start_index + middle
            )
        if status != 200:
            raise ElasticsearchError(f"HTTP {status}: {response}")
        rejected_records = []
        for index, item in enumerate(response["items"], start_index):
            if error := item["index"].get("error"):
                reason = f"{error['type']}: {error.get('reason')}"
                if error["type"] not in _DOCUMENT_ERROR_TYPES:
                    raise ElasticsearchError(reason)
                rejected_records.append(RejectedRecord(index, reason[:300]))
        return rejected_records

    async def _has_index(self) -> bool:
        status, _ = await self._send_request("HEAD", self._index_path, None, "application/json")
        if status in (401, 403):
            raise ElasticsearchError(f"HTTP {status}: the login is wrong or may not see the index")
        if status not in (200, 404):
            raise ElasticsearchError(f"HTTP {status} for HEAD {self._index_path}")
        return status == 200

    async def _send_request(
        self, method: str, path: str, body: bytes | None, content_type: str
    ) -> tuple[int, Any]:
        """Return the status and body of a request for `path`.

        Uses the transport, because the client's API methods send headers that OpenSearch rejects.
        """
        assert self._client
        meta, response = await self._client.transport.perform_request(
            method,
            path,
            body=body,
            headers={**self._headers, "content-type": content_type},
        )
        return meta.status, response
