"""The factory read model in Redis.

An item is the hash `{prefix}:{pk}:{sk}`, with the fields `updated_at` and `item` (JSON). Sorted
sets index these keys: one for all LATEST items, and one each for a factory's history and graphs.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from bridges.read_models.factory import ReadModelItem
from bridges.sinks.redis import open_redis
from bridges.sinks.settings import RedisSettings
from domain.factory_keys import FACTORY_KEY_PREFIX, LATEST_SORT_KEY

_PUT_SCRIPT = """
local key, index, updated_at, ttl = KEYS[1], KEYS[2], ARGV[1], tonumber(ARGV[3])
if (redis.call('HGET', key, 'updated_at') or '') > updated_at then return end
redis.call('HSET', key, 'updated_at', updated_at, 'item', ARGV[2])
if ttl then redis.call('EXPIREAT', key, ttl) end
local remaining_ttl = redis.call('TTL', key)
if remaining_ttl == -2 then return redis.call('ZREM', index, key) end
redis.call('ZADD', index, 0, key)
if remaining_ttl >= 0 then
  if redis.call('TTL', index) <= remaining_ttl then
    redis.call('EXPIRE', index, remaining_ttl + 1)
  end
  for _, oldest in ipairs(redis.call('ZRANGE', index, 0, 1)) do
    if redis.call('EXISTS', oldest) == 0 then redis.call('ZREM', index, oldest) end
  end
end
"""


class RedisReadModel:
    """A `ReadModel` whose Redis keys start with `prefix`."""

    def __init__(self, settings: RedisSettings, prefix: str) -> None:
        self._redis = open_redis(settings)
        self._put_script = self._redis.register_script(_PUT_SCRIPT)
        self._prefix = prefix
        self._latest_index = f"{prefix}:FACTORIES"

    async def prepare_store(self) -> None:
        await self._redis.script_load(_PUT_SCRIPT)

    async def put_items(self, items: Sequence[ReadModelItem]) -> None:
        async with self._redis.pipeline(transaction=False) as pipeline:
            for item in items:
                key_prefix = self._build_key_prefix(item.factory_id, item.kind)
                keys = (
                    key_prefix + item.sort_timestamp,
                    self._latest_index if item.kind == LATEST_SORT_KEY else key_prefix,
                )
                await self._put_script(keys, (item.updated_at, item.body, item.ttl or ""), pipeline)
            await pipeline.execute()

    async def get_latest_items(self, factory_ids: Sequence[str] | None = None) -> list[bytes]:
        if factory_ids is None:
            return await self._read_items(await self._redis.zrange(self._latest_index, 0, -1))
        return await self._read_items(
            self._build_key_prefix(factory_id, LATEST_SORT_KEY) for factory_id in factory_ids
        )

    async def query_items(
        self, factory_id: str, kind: str, first_timestamp: str, last_timestamp: str, limit: int
    ) -> list[bytes]:
        key_prefix = self._build_key_prefix(factory_id, kind)
        keys = await self._redis.zrevrangebylex(
            key_prefix,
            f"[{key_prefix}{last_timestamp}",
            f"[{key_prefix}{first_timestamp}",
            0,
            limit,
        )
        return await self._read_items(reversed(keys))

    async def close(self) -> None:
        await self._redis.aclose()

    def _build_key_prefix(self, factory_id: str, kind: str) -> str:
        return f"{self._prefix}:{FACTORY_KEY_PREFIX}{factory_id}:{kind}"

    async def _read_items(self, keys: Iterable[Any]) -> list[bytes]:
        async with self._redis.pipeline(transaction=False) as pipeline:
            for key in keys:
                pipeline.hget(key, "item")
            return [body for body in await pipeline.execute() if body]
