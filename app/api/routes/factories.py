"""Routes for the LATEST items, history and graphs of factories, and the refresh action."""

import asyncio
import time
from collections.abc import Awaitable
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, Query, Response
from pydantic import AwareDatetime, BaseModel, Field

from app.api.authorization import require_admin, require_user
from app.api.errors import ApiError
from app.api.services import ApiServices, InjectedServices
from bridges.common.monitor import describe_error
from bridges.kafka.raw_records import encode_raw_record
from domain.factory_keys import GRAPH_KEY_PREFIX, HISTORY_KEY_PREFIX, is_factory_id
from domain.records.messages import RefreshRequest
from domain.times import format_time, parse_time
from domain.topics import Topic, get_partition

router = APIRouter(
    prefix="/api/site/factories", tags=["factories"], dependencies=[Depends(require_user)]
)

FactoryItem = dict[str, Any]

_REFRESH_TIMEOUT_SECONDS = 15
_SCORE_FIELDS = ("risk", "pipeline_status")
_MAX_TIMESTAMP = 253_402_300_799


class TimeRangeQuery(BaseModel):
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    limit: int = Field(
        100, ge=1, le=1000, description="Maximum item count; the newest are returned."
    )


class RefreshAction(BaseModel):
    action: Literal["refresh_pipeline_status"]
    factories: list[Annotated[str, Field(max_length=200)]] | None = Field(None, max_length=10_000)


@router.get("", response_model=list[FactoryItem])
async def list_factories(services: InjectedServices) -> Response:
    """List the LATEST item of each factory that is configured or has sent a message."""
    items = await _read_latest_items(services, None)
    return _build_json_response(
        [_mark_staleness(items[factory_id], services) for factory_id in sorted(items)]
    )


@router.get("/{factory_id}", response_model=FactoryItem, name="read_latest")
async def read_latest_item(factory_id: str, services: InjectedServices) -> Response:
    """Return the LATEST item of `factory_id`.

    An outdated score sets `stale` and is moved to `last_known`.
    """
    return _build_json_response(
        _mark_staleness(await _get_item_or_404(services, factory_id), services)
    )


@router.get("/{factory_id}/history", response_model=list[FactoryItem])
async def read_history(
    factory_id: str, time_range: Annotated[TimeRangeQuery, Query()], services: InjectedServices
) -> Response:
    """List the LATEST snapshot of each event from `since` to `until`, oldest first."""
    return await _read_time_range(services, factory_id, HISTORY_KEY_PREFIX, time_range)


@router.get("/{factory_id}/graphs", response_model=list[FactoryItem])
async def read_graphs(
    factory_id: str, time_range: Annotated[TimeRangeQuery, Query()], services: InjectedServices
) -> Response:
    """List the 5-minute graph items that start from `since` to `until`, oldest first."""
    return await _read_time_range(services, factory_id, GRAPH_KEY_PREFIX, time_range)


@router.post("/refresh", name="refresh", dependencies=[Depends(require_admin)])
async def refresh_factories(action: RefreshAction, services: InjectedServices) -> FactoryItem:
    """Rescore `factories` (default: all) and respond once the new scores are readable."""
    kafka, requested_ids = services.kafka, list(dict.fromkeys(action.factories or ()))
    if kafka is None:
        raise ApiError(503, "this process has no connection to Kafka")
    items = await _read_latest_items(services, requested_ids or None)
    requested_at, pending_ids = time.time(), list(items)
    try:
        async with asyncio.timeout(_REFRESH_TIMEOUT_SECONDS):
            kafka_record = encode_raw_record(RefreshRequest(requested_at, tuple(pending_ids)))
            for partition in {
                get_partition(factory_id, kafka.partition_count) for factory_id in pending_ids
            }:
                await kafka.publish(Topic.FACTORY, partition, [kafka_record])
            while pending_ids := [
                factory_id
                for factory_id in pending_ids
                if _get_score_timestamp(items[factory_id]) < requested_at - 0.001
            ]:
                await asyncio.sleep(0.1)
                items |= await _read_latest_items(services, pending_ids)
    except TimeoutError:
        raise ApiError(
            504,
            f"no new score after {_REFRESH_TIMEOUT_SECONDS} s: Kafka, an agent or a sink is behind",
        ) from None
    results = [
        _build_refresh_result(factory_id, items.get(factory_id))
        for factory_id in requested_ids or sorted(items)
    ]
    return {"status": "ok", "refreshed": results}


def _build_refresh_result(factory_id: str, item: FactoryItem | None) -> FactoryItem:
    if item is None:
        return {"factory_id": factory_id, "status": "missing"}
    return {
        "factory_id": factory_id,
        "pipeline_status": item["pipeline_status"]["status"],
        "risk_score": float(item["risk"]["score"]),
    }


def _get_score_timestamp(item: FactoryItem) -> float:
    return parse_time(item.get("risk", {}).get("calculated_at")) or 0


def _mark_staleness(item: FactoryItem, services: ApiServices) -> FactoryItem:
    if abs(time.time() - _get_score_timestamp(item)) < services.settings.factory.current_seconds:
        return item | {"stale": False}
    last_known = {field: item.get(field) for field in _SCORE_FIELDS}
    return item | dict.fromkeys(_SCORE_FIELDS) | {"stale": True, "last_known": last_known}


async def _read_latest_items(
    services: ApiServices, factory_ids: list[str] | None
) -> dict[str, FactoryItem]:
    """Return the LATEST items of `factory_ids` (None: all), keyed by factory id.

    A configured factory with no stored item gets an item that contains only its id.
    """
    configured_ids = set(services.site().factories)
    if factory_ids is not None:
        factory_ids = list(filter(is_factory_id, factory_ids))
        configured_ids.intersection_update(factory_ids)
    stored_items = map(
        msgspec.json.decode,
        await _await_read_model(services.factories.get_latest_items(factory_ids)),
    )
    return {factory_id: {"factory_id": factory_id} for factory_id in configured_ids} | {
        item["factory_id"]: item for item in stored_items
    }


async def _get_item_or_404(services: ApiServices, factory_id: str) -> FactoryItem:
    item = (await _read_latest_items(services, [factory_id])).get(factory_id)
    if item is None:
        raise ApiError(404, "no such factory is listed or has sent a message")
    return item


async def _read_time_range(
    services: ApiServices, factory_id: str, key_prefix: str, time_range: TimeRangeQuery
) -> Response:
    since = time_range.since.timestamp() if time_range.since else 0
    until = time_range.until.timestamp() if time_range.until else _MAX_TIMESTAMP
    if not 0 <= since <= until <= _MAX_TIMESTAMP:
        raise ApiError(400, "since must not be after until, and both must be from 1970 to 9999")
    await _get_item_or_404(services, factory_id)
    precision: Literal["seconds", "milliseconds"] = (
        "seconds" if key_prefix == GRAPH_KEY_PREFIX else "milliseconds"
    )
    start_key, end_key = format_time(since, precision), format_time(until, precision)
    bodies = await _await_read_model(
        services.factories.query_items(factory_id, key_prefix, start_key, end_key, time_range.limit)
    )
    return _build_json_response([msgspec.Raw(body) for body in bodies])


async def _await_read_model(query: Awaitable[list[bytes]]) -> list[bytes]:
    try:
        return await query
    except Exception as error:  # each backend's client raises its own exception types
        raise ApiError(
            503, f"the factory read model is unavailable: {describe_error(error)}"
        ) from None


def _build_json_response(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")
