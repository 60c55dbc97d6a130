"""The base class of the `factory-states` sinks, and the sink that writes the read model."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import asdict

from bridges.read_models.factory import ReadModel, ReadModelItem
from bridges.sinks.base import RejectedRecord
from domain.factory_keys import GRAPH_KEY_PREFIX, HISTORY_KEY_PREFIX, LATEST_SORT_KEY
from domain.records.factories import FactoryEvent, LatestItem
from domain.topics import Topic

_DECODER = msgspec.json.Decoder(FactoryEvent)
_EXPIRED_TTL = 1


class FactorySink:
    """Base class for sinks that consume `FactoryEvent` records."""

    topic = Topic.FACTORY_STATES
    linger_seconds = 1.0

    def decode(self, value: bytes) -> FactoryEvent | None:
        return _DECODER.decode(value)


class ReadModelSink(FactorySink):
    """Writes LATEST, history and graph items to `read_model`."""

    name = "factory-read-model"
    linger_seconds = 0.25

    def __init__(self, read_model: ReadModel) -> None:
        self._read_model = read_model

    async def connect(self) -> None:
        await self._read_model.prepare_store()

    async def write(self, records: Sequence[FactoryEvent]) -> Sequence[RejectedRecord]:
        items = sorted(
            (item for event in records for item in _build_items(event)),
            key=lambda item: item.updated_at,
        )
        newest_by_key = {(item.factory_id, item.kind, item.sort_timestamp): item for item in items}
        await self._read_model.put_items(list(newest_by_key.values()))
        return ()

    async def close(self) -> None:
        await self._read_model.close()


def encode_history_item(latest: LatestItem, **extra_fields: int) -> bytes:
    """Return the history copy of `latest` as JSON, with `extra_fields` added."""
    return _encode_latest(latest, sk=HISTORY_KEY_PREFIX + latest.updated_at, **extra_fields)


def _build_items(event: FactoryEvent) -> Iterator[ReadModelItem]:
    factory_id = event.factory_id
    if latest := event.latest:
        updated_at, ttl = latest.updated_at, event.history_ttl
        yield ReadModelItem(
            factory_id,
            HISTORY_KEY_PREFIX,
            updated_at,
            updated_at,
            ttl,
            encode_history_item(latest, ttl=ttl),
        )
        if event.is_removed:
            yield ReadModelItem(
                factory_id,
                LATEST_SORT_KEY,
                "",
                updated_at,
                _EXPIRED_TTL,
                _encode_latest(latest, ttl=_EXPIRED_TTL),
            )
        else:
            yield ReadModelItem(
                factory_id, LATEST_SORT_KEY, "", updated_at, None, msgspec.json.encode(latest)
            )
    if graph := event.graph:
        start, body = graph["bucket_start"], msgspec.json.encode(graph)
        yield ReadModelItem(
            factory_id, GRAPH_KEY_PREFIX, start, graph["updated_at"], graph["ttl"], body
        )


def _encode_latest(latest: LatestItem, **overrides: object) -> bytes:
    fields = {name: value for name, value in asdict(latest).items() if value is not None}
    return msgspec.json.encode(fields | overrides)
