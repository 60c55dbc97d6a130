"""Sink for the raw/, processed/ and processed_agg/ archive, in a directory or an S3 bucket."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from importlib.util import find_spec
from typing import Any

import msgspec
from msgspec.structs import asdict
from obstore.exceptions import GenericError
from obstore.store import LocalStore, S3Store

from bridges.common.aws_settings import ObjectSettings
from bridges.sinks.base import RejectedRecord
from bridges.sinks.factory_read_model import FactorySink, encode_history_item
from domain.factory_keys import format_hour_path
from domain.records.factories import FactoryEvent, LatestItem, ProcessedMessage

_WRITER_COUNT = 16
_KEY_PREFIXES = ("raw", "processed", "processed_agg")
_WRONG_DIGEST = "AAAAAAAAAAAAAAAAAAAAAA=="


class FactoryObjectSink(FactorySink):
    """Writes archive objects. Raises `ValueError` if `settings` has no `folder` or `bucket`."""

    name = "factory-objects"

    def __init__(self, settings: ObjectSettings) -> None:
        if not (settings.folder or settings.bucket):
            # Without a directory, `LocalStore` would write to the file system root.
            raise ValueError("settings.folder or settings.bucket must be set")
        self._settings = settings
        self._store: LocalStore | S3Store | None = None

    async def connect(self) -> None:
        settings = self._settings
        self._store = (
            await asyncio.to_thread(_open_s3, settings)
            if settings.bucket
            else LocalStore(settings.folder, mkdir=True)
        )
        await self._store.list_with_delimiter_async()

    async def check_permissions(self) -> None:
        """Raise unless the bucket may be listed, and written under each key prefix.

        S3 authorizes an upload before it verifies Content-MD5, so a wrong digest stores nothing.
        A conditional write would also need the permission to read objects.
        """
        await self.connect()
        store = await asyncio.to_thread(_open_s3, self._settings, {"Content-MD5": _WRONG_DIGEST})
        for prefix in _KEY_PREFIXES:
            key = f"{prefix}/sitewatch-doctor"
            try:
                await store.put_async(key, b"{}")
            except GenericError as error:
                if not re.search("(Bad|Invalid)Digest", str(error)):
                    raise
            else:  # The server ignores Content-MD5.
                assert self._store
                await self._store.delete_async(key)

    async def write(self, records: Sequence[FactoryEvent]) -> Sequence[RejectedRecord]:
        # Only graph objects are rewritten; the dict keeps the last version of each key.
        pending_objects = iter(
            dict(pair for event in records for pair in _build_objects(event)).items()
        )
        async with asyncio.TaskGroup() as task_group:
            for _ in range(_WRITER_COUNT):
                task_group.create_task(self._put_objects(pending_objects))
        return ()

    async def close(self) -> None:
        self._store = None

    async def _put_objects(self, objects: Iterator[tuple[str, bytes]]) -> None:
        assert self._store
        attributes = {"Content-Type": "application/json"} if self._settings.bucket else None
        for key, body in objects:
            await self._store.put_async(key, body, attributes=attributes)


def _open_s3(settings: ObjectSettings, headers: dict[str, str] | None = None) -> S3Store:
    options: dict[str, Any] = {
        "region": settings.resolve_region(),
        "endpoint": settings.url and settings.url.rstrip("/"),
        "credential_provider": _build_credential_provider(settings),
    }
    return S3Store(
        settings.bucket,
        client_options={
            "allow_http": bool(settings.url),
            "timeout": timedelta(seconds=15),
            "default_headers": headers or {},
        },
        retry_config={"max_retries": 2},
        **{name: value for name, value in options.items() if value},
    )


def _build_credential_provider(settings: ObjectSettings) -> Callable[[], Any] | None:
    """Return the configured keys, or else boto3's credentials; None selects obstore's own.

    obstore would add an inherited `AWS_SESSION_TOKEN` to configured keys, and reads no profiles.
    """
    if settings.secret_key:
        credentials = {
            "access_key_id": settings.access_key,
            "secret_access_key": settings.secret_key.get_secret_value(),
            "token": None,
            "expires_at": None,
        }
        return lambda: credentials
    if not find_spec("boto3"):
        return None
    from boto3.session import Session
    from obstore.auth.boto3 import Boto3CredentialProvider

    return Boto3CredentialProvider(Session(region_name=settings.resolve_region()))


def _build_objects(event: FactoryEvent) -> Iterator[tuple[str, bytes]]:
    """Yield the (key, body) pair of each archive object of `event`."""
    if event.raw_object:
        yield event.raw_object.key, event.raw_object.body
    if latest := event.latest:
        if event.processed:
            yield from _build_processed_objects(event.processed, latest)
        updated_at = latest.updated_at
        yield (
            _build_processed_key(latest, "state_snapshot", updated_at, updated_at),
            encode_history_item(latest),
        )
    if event.graph:
        item = {name: value for name, value in event.graph.items() if name != "ttl"}
        item["dynamodb_pk"], item["dynamodb_sk"] = item.pop("pk"), item.pop("sk")
        start = item["bucket_start"]
        key_prefix = f"processed_agg/{event.factory_id}/metrics_5m/{format_hour_path(start)}"
        yield f"{key_prefix}/mm={start[14:16]}.json", msgspec.json.encode(item)


def _build_processed_objects(
    processed: ProcessedMessage, latest: LatestItem
) -> Iterator[tuple[str, bytes]]:
    normalized = processed.factory_state or processed.infra_state or processed.image_snapshot
    assert normalized
    data = asdict(normalized)
    body = {
        "source_message_id": data.pop("message_id"),
        "factory_id": latest.factory_id,
        "source_timestamp": data.pop("source_timestamp"),
        "processed_at": latest.updated_at,
        "data": data,
    }
    status = {"pipeline_status": latest.pipeline_status}
    if processed.factory_state:
        risk = msgspec.to_builtins(processed.late_risk or latest.risk)
        del risk["calculated_at"], risk["calculation_version"]
        bodies = {"factory_state": body, "risk_score": body | status | {"risk": risk}}
    elif processed.infra_state:
        bodies = {"infra_state": body | status}
    else:
        bodies = {"image_snapshot": body}
    for kind, content in bodies.items():
        key = _build_processed_key(latest, kind, normalized.source_timestamp, processed.object_name)
        yield key, msgspec.json.encode(content)


def _build_processed_key(
    latest: LatestItem, kind: str, iso_timestamp: str, object_name: str
) -> str:
    return (
        f"processed/{latest.factory_id}/{kind}/{format_hour_path(iso_timestamp)}/{object_name}.json"
    )
