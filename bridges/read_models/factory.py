"""The interface of a store for factory LATEST, history and graph items."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class ReadModelItem(NamedTuple):
    factory_id: str
    kind: str
    """`LATEST_SORT_KEY`, `HISTORY_KEY_PREFIX` or `GRAPH_KEY_PREFIX` of `domain.factory_keys`."""
    sort_timestamp: str
    """The part of the sort key after `kind`. Empty for LATEST."""
    updated_at: str
    ttl: int | None
    body: bytes
    """The whole item, as JSON."""


class ReadModel(Protocol):
    """Reads return unexpired items as JSON. Every method raises if the store is unavailable."""

    async def prepare_store(self) -> None:
        """Connect and prepare the store for `put_items`. Reads do not require this call."""

    async def put_items(self, items: Sequence[ReadModelItem]) -> None:
        """Store `items` (distinct keys), skipping any whose stored `updated_at` is later."""

    async def get_latest_items(self, factory_ids: Sequence[str] | None = None) -> list[bytes]:
        """Return the existing LATEST items of `factory_ids`, or of all factories if None."""

    async def query_items(
        self, factory_id: str, kind: str, first_timestamp: str, last_timestamp: str, limit: int
    ) -> list[bytes]:
        """Return the newest `limit` items of `factory_id` and `kind`, oldest first.

        The range from `first_timestamp` to `last_timestamp` (ISO 8601) is inclusive.
        """

    async def close(self) -> None:
        """Release connections. The next call opens new ones."""
