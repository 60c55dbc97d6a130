"""Client of the Core service's room authorization API."""

import asyncio
from collections.abc import Iterable

import aiohttp
import msgspec
from cachetools import TTLCache

from bridges.common.monitor import HealthMonitor

_CACHE_SIZE = 50_000
_CONCURRENT_REQUESTS = 16


class CoreUnavailableError(Exception):
    """Core returned no valid response, so access is neither granted nor denied."""


class _AccessResponse(msgspec.Struct):
    allowed: bool


class CoreClient:
    """Caches results for `cache_seconds`. Create in a running event loop; close with `aclose`."""

    def __init__(
        self, url: str, timeout_seconds: float, cache_seconds: float, monitor: HealthMonitor
    ) -> None:
        self._url = url.rstrip("/")
        self._monitor = monitor
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout_seconds))
        self._cache: TTLCache[tuple[int, int], bool] = TTLCache(_CACHE_SIZE, cache_seconds)

    async def can_manage_rooms(self, user_id: int, room_ids: Iterable[int]) -> bool:
        """Return whether `user_id` may manage all `room_ids`, or raise `CoreUnavailableError`."""
        return not await self.find_denied_rooms(user_id, room_ids)

    async def find_denied_rooms(self, user_id: int, room_ids: Iterable[int]) -> frozenset[int]:
        """Return the `room_ids` that `user_id` may not manage, or raise `CoreUnavailableError`."""
        room_id_list = list(room_ids)
        results: list[bool] = []
        for start in range(0, len(room_id_list), _CONCURRENT_REQUESTS):
            requests = (
                self._can_manage_room(user_id, room_id)
                for room_id in room_id_list[start : start + _CONCURRENT_REQUESTS]
            )
            results += await asyncio.gather(*requests)
        return frozenset(
            room_id for room_id, allowed in zip(room_id_list, results, strict=True) if not allowed
        )

    async def _can_manage_room(self, user_id: int, room_id: int) -> bool:
        if (cached_result := self._cache.get((user_id, room_id))) is not None:
            return cached_result
        url = f"{self._url}/api/core/internal/rooms/{room_id}/users/{user_id}/management-access"
        try:
            async with self._session.get(url, allow_redirects=False) as response:
                if response.status in (403, 404):  # Unknown room or user, not an outage.
                    allowed = False
                else:
                    response.raise_for_status()
                    allowed = msgspec.json.decode(
                        await response.read(), type=_AccessResponse
                    ).allowed
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            self._monitor.mark_down("core", error)
            raise CoreUnavailableError from error
        self._monitor.mark_up("core")
        self._cache[user_id, room_id] = allowed
        return allowed

    async def aclose(self) -> None:
        await self._session.close()
