"""A room's recent readings in arrival order, from which its windows are rebuilt."""

from collections import deque
from collections.abc import Iterable, Iterator
from operator import attrgetter

from msgspec import Raw, json

from tables.rooms import HistoryChunk, HistoryRow, RoomState, RoomTableValue
from tables.state import State

CHUNK_ROW_COUNT = 32

_decode_rows = json.Decoder(list[HistoryRow]).decode


class HistoryBuffer:
    """History rows with one retention time, stored in chunks of `CHUNK_ROW_COUNT`.

    State metrics have a separate buffer, because their retention is days instead of hours. Unsealed
    rows are stored in `room_state`, which the caller must mark as changed.
    """

    __slots__ = ("_chunks", "_name", "_room_state", "_state", "_unsealed_rows", "retention_seconds")

    def __init__(
        self,
        name: str,
        room_state: RoomState,
        chunks: Iterable[HistoryChunk],
        state: State[RoomTableValue],
    ) -> None:
        self._name, self._room_state, self._state = name, room_state, state
        self._unsealed_rows = room_state.unsealed_rows.setdefault(name, [])
        self._chunks = deque(
            sorted(
                (chunk for chunk in chunks if chunk.buffer_name == name),
                key=attrgetter("sequence_number"),
            )
        )
        self.retention_seconds = 0.0

    def append_row(self, row: HistoryRow, max_rows: int) -> int:
        """Append `row` unless it has expired. Return the number of rows dropped for `max_rows`."""
        if row[1] < self._room_state.event_time - self.retention_seconds:
            return 0
        self._unsealed_rows.append(Raw(json.encode(row)))
        if len(self._unsealed_rows) < CHUNK_ROW_COUNT:
            return 0
        self._seal_chunk()
        self.drop_expired_chunks()
        if len(self._chunks) * CHUNK_ROW_COUNT <= max_rows:
            return 0
        # Drop a quarter at once, because every drop forces a rebuild of the room's windows.
        excess_chunk_count = len(self._chunks) - max_rows * 3 // 4 // CHUNK_ROW_COUNT
        for _ in range(excess_chunk_count):
            self._drop_oldest_chunk()
        return excess_chunk_count * CHUNK_ROW_COUNT

    def iter_rows_since(self, start_time: float) -> Iterator[HistoryRow]:
        """Yield all rows from `start_time` on. Older rows may be included."""
        for chunk in self._chunks:
            if chunk.sealed_at >= start_time:
                yield from _decode_rows(chunk.rows)
        yield from _decode_rows(json.encode(self._unsealed_rows))

    def drop_expired_chunks(self) -> None:
        while (
            self._chunks
            and self._chunks[0].sealed_at < self._room_state.event_time - self.retention_seconds
        ):
            self._drop_oldest_chunk()

    def clear_rows(self) -> None:
        self._unsealed_rows.clear()
        while self._chunks:
            self._drop_oldest_chunk()

    def replace_rows(self, rows: Iterable[HistoryRow]) -> None:
        """Replace all rows with `rows`, none of which may be later than the room's event time."""
        self.clear_rows()
        for row in rows:
            self._unsealed_rows.append(Raw(json.encode(row)))
            if len(self._unsealed_rows) == CHUNK_ROW_COUNT:
                self._seal_chunk()

    def _seal_chunk(self) -> None:
        sequence_number = self._chunks[-1].sequence_number + 1 if self._chunks else 0
        rows = Raw(json.encode(self._unsealed_rows))
        chunk = HistoryChunk(
            self._room_state.room_id, self._name, sequence_number, self._room_state.event_time, rows
        )
        self._chunks.append(chunk)
        self._state.put(chunk.key, chunk)
        self._unsealed_rows.clear()

    def _drop_oldest_chunk(self) -> None:
        self._state.delete(self._chunks.popleft().key)
