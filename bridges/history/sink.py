"""Sink that writes readings to the SQL history, and maintains its rollups and retention."""

import asyncio
import threading
import time
from collections.abc import Sequence

from msgspec import json

from bridges.history.database import HistoryDatabase
from bridges.history.schema import HOUR_SECONDS, MICROSECONDS_PER_SECOND
from bridges.history.settings import HistorySettings
from bridges.history.writer import (
    StreamKey,
    expire_next_hour,
    insert_uplinks,
    register_streams,
    roll_up_next_hour,
)
from bridges.sinks.base import RejectedRecord
from domain.records.readings import SensorReadings, decode_readings_record
from domain.topics import Topic

_MAX_CACHED_STREAMS = 200_000
_MAINTENANCE_INTERVAL_SECONDS = 60
_MAINTENANCE_BUDGET_SECONDS = 0.25
_HOUR_MICROSECONDS = HOUR_SECONDS * MICROSECONDS_PER_SECOND
_encode_json = json.Encoder().encode

EncodedUplink = tuple[StreamKey, int, str]
"""The stream, the measurement time in microseconds, and the readings as a JSON array."""


class SqlHistorySink:
    """Stores one row per uplink. A repeat overwrites its own row, so writes are idempotent."""

    name = "history"
    topic = Topic.READINGS
    linger_seconds = 1.0

    def __init__(self, database: HistoryDatabase, settings: HistorySettings) -> None:
        self._database = database
        self._settings = settings
        self._stream_ids: dict[StreamKey, int] = {}
        self._maintenance_due_at = 0.0
        self._write_lock = threading.Lock()
        """A write that timed out may still be running in its thread when it is retried."""

    def decode(self, value: bytes) -> EncodedUplink | None:
        record = decode_readings_record(value)
        return encode_uplink(record) if isinstance(record, SensorReadings) else None

    async def connect(self) -> None:
        await asyncio.to_thread(self._database.create_schema)
        self._stream_ids = {}  # the database may have been replaced during an outage

    async def write(self, records: Sequence[EncodedUplink]) -> Sequence[RejectedRecord]:
        await asyncio.to_thread(self.store_uplinks, records, time.time())
        return ()

    async def close(self) -> None:
        self._database.close()

    def store_uplinks(self, records: Sequence[EncodedUplink], now: float) -> None:
        """Commit `records`, then do the rollups and expiry that are due at `now`. Blocks."""
        with self._write_lock:
            if len(self._stream_ids) > _MAX_CACHED_STREAMS:
                self._stream_ids.clear()
            stream_ids = self._stream_ids
            if unknown_keys := {key for key, _, _ in records if key not in stream_ids}:
                with self._database.begin_write() as db:
                    registered_ids = register_streams(db, unknown_keys)
                stream_ids.update(registered_ids)  # only after the commit
            rows = [
                (measured_at_us // _HOUR_MICROSECONDS, stream_ids[key], measured_at_us, readings)
                for key, measured_at_us, readings in records
            ]
            with self._database.begin_write() as db:
                insert_uplinks(db, rows, now)
            if now >= self._maintenance_due_at:
                self.run_maintenance(now, _MAINTENANCE_BUDGET_SECONDS)

    def run_maintenance(self, now: float, budget_seconds: float) -> None:
        """Roll up and expire hours for about `budget_seconds`; the next write does the rest."""
        deadline = time.monotonic() + budget_seconds
        while time.monotonic() < deadline:
            with self._database.begin_write() as db:
                if not (roll_up_next_hour(db, now) or expire_next_hour(db, self._settings, now)):
                    self._maintenance_due_at = now + _MAINTENANCE_INTERVAL_SECONDS
                    return


def encode_uplink(record: SensorReadings) -> EncodedUplink | None:
    """Return the `values` and `extras` of `record` for storage, or None if it has none."""
    readings = record.extras | record.values
    if not readings:
        return None
    return (
        (record.dev_eui, record.room_id, tuple(readings)),
        round(record.measured_at * MICROSECONDS_PER_SECOND),
        _encode_json(list(readings.values())).decode(),
    )
