"""Sink that writes alarm records to the control store."""

import asyncio
import time
from collections.abc import Sequence

import msgspec

from bridges.control_store.alarms import expire_alarms, record_alarms
from bridges.control_store.database import ControlStore
from bridges.sinks.base import RejectedRecord
from domain.errors import InputError
from domain.records.alarms import AlarmRecord
from domain.topics import Topic

_ALARM_DECODER = msgspec.json.Decoder(AlarmRecord)
_MAX_UNIX_SECONDS = 10**11
_MAX_TRACE_DEPTH = 32


def _exceeds_depth(value: object, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_exceeds_depth(child, max_depth - 1) for child in children)


class AlarmHistorySink:
    """Stores alarms in `store` and deletes those older than `alarm_retention_days`."""

    name = "alarm-history"
    topic = Topic.ALARMS
    linger_seconds = 0.2

    def __init__(self, store: ControlStore) -> None:
        self._store = store

    def decode(self, value: bytes) -> AlarmRecord:
        """Decode `value`. Raise `ValueError` if it is invalid, or the API could not return it."""
        alarm = _ALARM_DECODER.decode(value)
        if max(abs(alarm.room_id or 0), abs(alarm.building_id or 0)) >= 2**63:
            raise ValueError(
                f"room_id={alarm.room_id} or building_id={alarm.building_id} exceeds 64 bits"
            )
        if not all(0 <= at < _MAX_UNIX_SECONDS for at in (alarm.at, alarm.opened_at)):
            raise ValueError(f"at={alarm.at} or opened_at={alarm.opened_at} is not in Unix seconds")
        if _exceeds_depth(alarm.trace, _MAX_TRACE_DEPTH):
            raise ValueError(f"trace is nested more than {_MAX_TRACE_DEPTH} levels deep")
        return alarm

    async def connect(self) -> None:
        await self.write([])

    async def write(self, records: Sequence[AlarmRecord]) -> Sequence[RejectedRecord]:
        try:
            await asyncio.to_thread(self._store_alarms, records)
        except InputError as error:  # a value that the database cannot store
            if len(records) <= 1:
                return [RejectedRecord(index, str(error)) for index in range(len(records))]
            return [
                RejectedRecord(index, rejection.reason)
                for index, record in enumerate(records)
                for rejection in await self.write([record])
            ]
        return ()

    def _store_alarms(self, records: Sequence[AlarmRecord]) -> None:
        with self._store.begin_write() as db:
            record_alarms(db, records)
            expire_alarms(db, time.time() - self._store.settings.alarm_retention_days * 86_400)

    async def close(self) -> None:
        """Do nothing: the caller owns the store and closes it."""
