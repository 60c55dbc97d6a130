"""Client of the Sensor Context API, which maps sensors to rooms."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote

import aiohttp
import msgspec
from cachetools import TLRUCache, TTLCache

from bridges.common.monitor import HealthMonitor
from bridges.common.tls import create_tls_context
from bridges.core_service.settings import ContextSettings

COMPONENT = "context"
_CONCURRENT_REQUESTS = 32


class _ContextResponse(msgspec.Struct, rename="camel"):
    room_id: Annotated[int, msgspec.Meta(le=2**63 - 1)] | None = None


class ContextClient:
    """Looks up rooms through a cache, and backs off for `rest_seconds` after an API failure."""

    def __init__(self, settings: ContextSettings, monitor: HealthMonitor) -> None:
        assert settings.url
        self._url = f"{settings.url.rstrip('/')}/api/core/internal/sensors"
        self._settings = settings
        self._monitor = monitor
        self._session: aiohttp.ClientSession | None = None
        self._backoff_until = 0.0
        self._cache: TLRUCache[str, int | None] = TLRUCache(
            settings.cache_size, self._get_expiry_time
        )
        self._failed_lookups: TTLCache[str, bool] = TTLCache(
            settings.cache_size, settings.rest_seconds
        )

    async def get_rooms(self, dev_euis: Iterable[str]) -> Mapping[str, int | None]:
        """Map each of `dev_euis` to its room id, or to None if it has no room.

        A sensor whose lookup failed or was skipped during backoff is omitted; API errors are not
        raised.
        """
        rooms: dict[str, int | None] = {}
        cache_misses = []
        for dev_eui in dict.fromkeys(dev_euis):
            try:
                rooms[dev_eui] = self._cache[dev_eui]
            except KeyError:
                if dev_eui not in self._failed_lookups:
                    cache_misses.append(dev_eui)
        if cache_misses and time.monotonic() >= self._backoff_until:
            await self._fetch_rooms(cache_misses, rooms)
        return rooms

    async def fetch_room(self, dev_eui: str) -> int | None:
        """Return the room id of `dev_eui`, or None if it has no room, bypassing the cache.

        Raise `aiohttp.ClientError` or `TimeoutError` if the request fails, and `ValueError` if the
        response is invalid.
        """
        if self._session is None:
            tls_context = create_tls_context(self._settings.ca_file)
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=tls_context),
                timeout=aiohttp.ClientTimeout(total=self._settings.timeout_seconds),
            )
        url = f"{self._url}/{quote(dev_eui, safe='')}/telemetry-context"
        async with self._session.get(url) as response:
            if response.status == 404:
                return None
            response.raise_for_status()
            room_id = msgspec.json.decode(
                await response.read(), type=_ContextResponse, strict=False
            ).room_id
        return room_id if room_id is not None and room_id > 0 else None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _fetch_rooms(self, cache_misses: list[str], rooms: dict[str, int | None]) -> None:
        """Look up `cache_misses` and add the results to `rooms`.

        The timeout restarts at each result: a cold start may have thousands of misses, and aborting
        while the API responds would leave those sensors' readings without a room.
        """
        loop = asyncio.get_running_loop()
        timeout_seconds = self._settings.timeout_seconds
        cached_count = len(rooms)
        errors: dict[str, Exception] = {}
        rejected_ids: set[str] = set()

        async def fetch_pending(pending_ids: Iterator[str]) -> None:
            for dev_eui in pending_ids:
                try:
                    rooms[dev_eui] = self._cache[dev_eui] = await self.fetch_room(dev_eui)
                except (aiohttp.ClientError, OSError, ValueError) as error:
                    if (
                        getattr(error, "status", None) == 400
                    ):  # Core does not accept this id format.
                        rejected_ids.add(dev_eui)
                        continue
                    errors[dev_eui] = error
                    if len(errors) >= _CONCURRENT_REQUESTS and len(rooms) == cached_count:
                        return
                else:
                    if not deadline.expired():
                        deadline.reschedule(loop.time() + timeout_seconds)

        pending_ids = iter(cache_misses)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds) as deadline, asyncio.TaskGroup() as tasks:
                for _ in cache_misses[:_CONCURRENT_REQUESTS]:
                    tasks.create_task(fetch_pending(pending_ids))

        failed_ids = [dev_eui for dev_eui in cache_misses if dev_eui not in rooms]
        self._monitor.discards.labels(COMPONENT, "unanswered").inc(len(failed_ids))
        self._failed_lookups.update(dict.fromkeys(failed_ids, True))
        if len(rooms) > cached_count:
            self._monitor.mark_up(COMPONENT)
            return
        if len(rejected_ids) == len(cache_misses):
            self._monitor.log_warning(
                COMPONENT, "the context API rejected dev_eui=%.40r", cache_misses[0]
            )
            return
        error = next(iter(errors.values()), None)
        self._monitor.mark_down(
            COMPONENT, error or f"no response within timeout_seconds={timeout_seconds:g}"
        )
        # No backoff for an HTTP error on a single sensor: it is fast and may not affect others.
        if len(cache_misses) > 1 or not isinstance(error, aiohttp.ClientResponseError):
            self._backoff_until = time.monotonic() + self._settings.rest_seconds

    def _get_expiry_time(self, dev_eui: str, room_id: int | None, now: float) -> float:
        settings = self._settings
        return now + (settings.unknown_seconds if room_id is None else settings.found_seconds)
