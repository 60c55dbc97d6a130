"""The in-memory factory read model, for a single process. It is lost on restart."""

import time
from collections.abc import MutableMapping, Sequence

from cachetools import FIFOCache

from bridges.read_models.factory import ReadModelItem
from domain.factory_keys import GRAPH_KEY_PREFIX, HISTORY_KEY_PREFIX, LATEST_SORT_KEY


class MemoryReadModel:
    def __init__(self, bytes_per_kind: int = 16 << 20) -> None:
        """Limit history and graph items to `bytes_per_kind` each, evicting the oldest first."""
        self._items_by_kind: dict[str, MutableMapping[tuple[str, str], ReadModelItem]] = {
            LATEST_SORT_KEY: {},  # Bounded by the limit on the number of factories.
            HISTORY_KEY_PREFIX: FIFOCache(bytes_per_kind, lambda item: len(item.body)),
            GRAPH_KEY_PREFIX: FIFOCache(bytes_per_kind, lambda item: len(item.body)),
        }

    async def prepare_store(self) -> None:
        pass

    async def put_items(self, items: Sequence[ReadModelItem]) -> None:
        for item in items:
            items_by_key, key = (
                self._items_by_kind[item.kind],
                (item.factory_id, item.sort_timestamp),
            )
            if items_by_key.get(key, item).updated_at > item.updated_at:
                continue
            if _is_unexpired(item):
                items_by_key[key] = item
            else:
                items_by_key.pop(key, None)

    async def get_latest_items(self, factory_ids: Sequence[str] | None = None) -> list[bytes]:
        items_by_key = self._items_by_kind[LATEST_SORT_KEY]
        keys = (
            items_by_key
            if factory_ids is None
            else [(factory_id, "") for factory_id in factory_ids]
        )
        return [items_by_key[key].body for key in keys if key in items_by_key]

    async def query_items(
        self, factory_id: str, kind: str, first_timestamp: str, last_timestamp: str, limit: int
    ) -> list[bytes]:
        items_by_key = self._items_by_kind[kind]
        keys = sorted(
            key
            for key in items_by_key
            if key[0] == factory_id and first_timestamp <= key[1] <= last_timestamp
        )
        return [items_by_key[key].body for key in keys if _is_unexpired(items_by_key[key])][-limit:]

    async def close(self) -> None:
        pass


def _is_unexpired(item: ReadModelItem) -> bool:
    return item.ttl is None or item.ttl > time.time()
