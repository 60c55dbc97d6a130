"""The factory read model in one DynamoDB table, with the string keys `pk` and `sk`.

The partition `FACTORIES` is an index of factory ids, so that listing them needs no table scan.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeVar

import boto3
import msgspec
from boto3.dynamodb.types import TypeDeserializer, TypeSerializer
from botocore.config import Config

from bridges.common.aws_settings import DynamoSettings
from bridges.read_models.factory import ReadModelItem
from domain.factory_keys import FACTORY_KEY_PREFIX, LATEST_SORT_KEY

T = TypeVar("T")
R = TypeVar("R")

_INDEX_PARTITION_KEY = "FACTORIES"
_KEY_SCHEMA = {"pk": "HASH", "sk": "RANGE"}
_THREAD_COUNT = 10
_DECODER = msgspec.json.Decoder(float_hook=Decimal)
_ENCODER = msgspec.json.Encoder(decimal_format="number")


class DynamoReadModel:
    """A `ReadModel` in the table `settings.table`, which `prepare_store` creates if absent."""

    def __init__(self, settings: DynamoSettings) -> None:
        self._table = settings.table
        self._client = boto3.session.Session(
            aws_access_key_id=settings.access_key,
            aws_secret_access_key=settings.secret_key and settings.secret_key.get_secret_value(),
            region_name=settings.resolve_region(),
        ).client(
            "dynamodb",
            endpoint_url=settings.url,
            config=Config(
                connect_timeout=5,
                read_timeout=10,
                retries={"mode": "standard", "total_max_attempts": 3},
                max_pool_connections=2 * _THREAD_COUNT,
            ),
        )
        self._indexed_factory_ids: set[str] = set()

    async def prepare_store(self) -> None:
        self._indexed_factory_ids.clear()
        await asyncio.to_thread(self._ensure_table)

    async def put_items(self, items: Sequence[ReadModelItem]) -> None:
        await _map_in_threads(self._put_item, items)

    async def get_latest_items(self, factory_ids: Sequence[str] | None = None) -> list[bytes]:
        if factory_ids is None:
            entries = await asyncio.to_thread(
                self._query_table, "pk = :pk", {":pk": _INDEX_PARTITION_KEY}
            )
            factory_ids = [entry["sk"]["S"] for entry in entries]
        return _encode_unexpired_items(await _map_in_threads(self._get_latest_item, factory_ids))

    async def query_items(
        self, factory_id: str, kind: str, first_timestamp: str, last_timestamp: str, limit: int
    ) -> list[bytes]:
        values = {
            ":pk": FACTORY_KEY_PREFIX + factory_id,
            ":first": kind + first_timestamp,
            ":last": kind + last_timestamp,
        }
        condition = "pk = :pk AND sk BETWEEN :first AND :last"
        return _encode_unexpired_items(
            await asyncio.to_thread(self._query_table, condition, values, limit)
        )

    async def check_permissions(self) -> bool:
        """Raise unless each operation on the table is permitted. Return False if it is missing."""
        return await asyncio.to_thread(self._probe_operations)

    async def close(self) -> None:
        self._client.close()

    def _probe_operations(self) -> bool:
        """DynamoDB authorizes a request before it looks up the table or evaluates a condition."""
        errors = self._client.exceptions
        has_table = self._validate_table()
        with suppress(errors.ResourceNotFoundException):
            self._get_latest_item("doctor")
        with suppress(errors.ResourceNotFoundException):
            self._query_table("pk = :pk", {":pk": _INDEX_PARTITION_KEY}, 1)
        with suppress(errors.ResourceNotFoundException, errors.ConditionalCheckFailedException):
            self._client.put_item(
                TableName=self._table,
                Item=_serialize_attributes({"pk": _INDEX_PARTITION_KEY, "sk": "doctor"}),
                ConditionExpression="attribute_exists(pk) AND attribute_not_exists(sk)",
            )
        return has_table

    def _validate_table(self) -> bool:
        """Return False if the table is missing. Raise `ValueError` if it has other keys."""
        table = self._table
        try:
            schema = self._client.describe_table(TableName=table)["Table"]["KeySchema"]
        except self._client.exceptions.ResourceNotFoundException:
            return False
        if {key["AttributeName"]: key["KeyType"] for key in schema} != _KEY_SCHEMA:
            raise ValueError(f"DynamoDB table {table} must have the keys pk and sk, got {schema}")
        return True

    def _ensure_table(self) -> None:
        client, table = self._client, self._table
        if not self._validate_table():
            client.create_table(
                TableName=table,
                KeySchema=[
                    {"AttributeName": key, "KeyType": key_type}
                    for key, key_type in _KEY_SCHEMA.items()
                ],
                AttributeDefinitions=[
                    {"AttributeName": key, "AttributeType": "S"} for key in _KEY_SCHEMA
                ],
                BillingMode="PAY_PER_REQUEST",
            )
            client.get_waiter("table_exists").wait(TableName=table, WaiterConfig={"Delay": 2})
            client.update_time_to_live(
                TableName=table, TimeToLiveSpecification={"Enabled": True, "AttributeName": "ttl"}
            )

    def _put_item(self, item: ReadModelItem) -> None:
        with suppress(self._client.exceptions.ConditionalCheckFailedException):
            self._client.put_item(
                TableName=self._table,
                Item=_serialize_attributes(_DECODER.decode(item.body)),
                ConditionExpression="attribute_not_exists(updated_at) OR updated_at <= :at",
                ExpressionAttributeValues=_serialize_attributes({":at": item.updated_at}),
            )
        if item.kind == LATEST_SORT_KEY and (
            item.ttl or item.factory_id not in self._indexed_factory_ids
        ):
            entry = {"pk": _INDEX_PARTITION_KEY, "sk": item.factory_id, "ttl": item.ttl}
            self._client.put_item(TableName=self._table, Item=_serialize_attributes(entry))
            if item.ttl:
                self._indexed_factory_ids.discard(item.factory_id)
            else:
                self._indexed_factory_ids.add(item.factory_id)

    def _get_latest_item(self, factory_id: str) -> Any:
        key = _serialize_attributes({"pk": FACTORY_KEY_PREFIX + factory_id, "sk": LATEST_SORT_KEY})
        return self._client.get_item(TableName=self._table, Key=key).get("Item")

    def _query_table(
        self, condition: str, values: dict[str, str], limit: int | None = None
    ) -> list[Any]:
        pages = self._client.get_paginator("query").paginate(
            TableName=self._table,
            KeyConditionExpression=condition,
            ExpressionAttributeValues=_serialize_attributes(values),
            ScanIndexForward=False,
            PaginationConfig={"MaxItems": limit, "PageSize": limit},
        )
        return [item for page in pages for item in page["Items"]][::-1]


async def _map_in_threads(function: Callable[[T], R], arguments: Iterable[T]) -> list[R]:
    pool = ThreadPoolExecutor(_THREAD_COUNT)
    try:
        return await asyncio.to_thread(lambda: list(pool.map(function, arguments)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _serialize_attributes(item: dict[str, Any]) -> Any:
    return TypeSerializer().serialize(item)["M"]


def _encode_unexpired_items(raw_items: Iterable[Any]) -> list[bytes]:
    """Encode `raw_items` as JSON, omitting expired ones, which DynamoDB can return for days."""
    items = [TypeDeserializer().deserialize({"M": item}) for item in raw_items if item]
    now = time.time()
    return [_ENCODER.encode(item) for item in items if "ttl" not in item or item["ttl"] > now]
