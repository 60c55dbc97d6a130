"""Sink that stores each room's latest readings as a Redis hash."""

import math
import ssl
from collections.abc import Sequence
from typing import Any

import msgspec
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.commands.core import AsyncScript

from bridges.sinks.base import RejectedRecord
from bridges.sinks.settings import RedisSettings
from domain.records.rooms import LatestReading
from domain.settings.flows import FlowSettings
from domain.topics import Topic

_TIMEOUT_SECONDS = 10

# Redis enforces maxmemory only on a script's first write, and never on DEL: hence the first HSET.
_REPLACE_HASHES_SCRIPT = """
local reply = redis.pcall('HSET', KEYS[1], '', '')
if type(reply) == 'table' and string.find(reply.err, 'OOM') then return reply end
for index, hash in ipairs(cjson.decode(ARGV[1])) do
  local key, ttl, fields = KEYS[index], hash[1], hash[2]
  redis.call('DEL', key)
  for name, value in pairs(fields) do redis.call('HSET', key, name, value) end
  redis.call('EXPIRE', key, ttl)
end
"""


def open_redis(settings: RedisSettings) -> Redis:
    """Return a client for `settings.url` that connects on first use. Close it with `aclose`."""
    assert settings.url
    url = settings.url.get_secret_value()
    tls_options: dict[str, Any] = {"ssl_ca_certs": settings.ca_file, "ssl_check_hostname": True}
    if settings.ca_file:  # as in `create_tls_context`
        tls_options["ssl_exclude_verify_flags"] = [ssl.VERIFY_X509_STRICT]
    client: Redis = Redis.from_url(
        url,
        socket_timeout=_TIMEOUT_SECONDS,
        socket_connect_timeout=_TIMEOUT_SECONDS,
        retry=Retry(NoBackoff(), 1),  # One retry replaces a connection closed while idle.
        **(tls_options if url.startswith("rediss:") else {}),
    )
    return client


class RoomContextSnapshot(msgspec.Struct, rename="camel", gc=False):
    """The fields of a `RoomMessage` that are written to Redis."""

    room_id: int
    metrics: list[LatestReading]
    current_seconds: float = 0.0


_encode_json = msgspec.json.Encoder().encode
_decode_snapshot = msgspec.json.Decoder(RoomContextSnapshot).decode


class RedisRoomContextSink:
    name = "redis"
    topic = Topic.ROOMS
    linger_seconds = 0.5
    max_batch_records = 8000
    keeps_last_per_key = True

    def __init__(self, settings: RedisSettings, flow_settings: FlowSettings) -> None:
        self._settings = settings
        self._flow_settings = flow_settings
        self._client: Redis | None = None
        self._replace_hashes: AsyncScript | None = None

    def decode(self, value: bytes) -> RoomContextSnapshot:
        return _decode_snapshot(value)

    async def connect(self) -> None:
        self._client = open_redis(self._settings)
        self._replace_hashes = self._client.register_script(_REPLACE_HASHES_SCRIPT)
        await self._client.script_load(_REPLACE_HASHES_SCRIPT)

    async def check_permissions(self) -> None:
        """Connect, and raise if Redis would refuse a write. Nothing is written.

        Redis checks permissions and its read-only mode when it queues a transaction's command.
        """
        await self.connect()
        assert self._client and self._replace_hashes
        key = f"{self._settings.context_prefix}0"
        async with self._client.client() as connection:
            for command in (
                ("MULTI",),
                ("DEL", key),
                ("HSET", key, "metric", ""),
                ("EXPIRE", key, 1),
                ("EVALSHA", self._replace_hashes.sha, 1, key),
                ("DISCARD",),
            ):
                assert connection.connection
                await connection.connection.send_command(*command)
                await connection.connection.read_response()

    async def write(self, records: Sequence[RoomContextSnapshot]) -> list[RejectedRecord]:
        """Replace each room's hash with its last snapshot in `records`, in one script call."""
        assert self._replace_hashes
        snapshot_by_room = {record.room_id: record for record in records}
        keys = [f"{self._settings.context_prefix}{room_id}" for room_id in snapshot_by_room]
        hashes = [self._build_hash(snapshot) for snapshot in snapshot_by_room.values()]
        if keys:
            await self._replace_hashes(keys, [_encode_json(hashes)])
        return []

    def _build_hash(self, snapshot: RoomContextSnapshot) -> tuple[str, dict[str, str]]:
        """Return the TTL in seconds and the fields of the hash for `snapshot`."""
        fields = {reading.metric: _encode_json(reading).decode() for reading in snapshot.metrics}
        # Snapshots omit stale readings; the TTL applies when no worker is running.
        ttl_seconds = max(map(self._flow_settings.get_current_seconds, fields), default=0)
        return str(math.ceil(max(ttl_seconds, snapshot.current_seconds))), fields

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()
