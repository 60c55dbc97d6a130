"""The timeline of each alarm: who was notified, when, and what failed."""

import asyncio
import time
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict
from sqlalchemy import Connection, delete, select

from bridges.control_store.database import ControlStore
from bridges.control_store.schema import deliveries
from bridges.control_store.statements import sanitize_text, upsert_rows
from bridges.sinks.base import RejectedRecord
from domain.records.notifications import DeliveryReceipt, decode_outbox_record
from domain.topics import Topic


class StoredDelivery(BaseModel):
    """An attempt to notify `receiver` of an alarm. `at` is Unix time in seconds."""

    model_config = ConfigDict(from_attributes=True)

    at: float
    receiver: str
    reason: str
    outcome: str
    """`delivered`, `failed` (it is retried) or `rejected`."""
    error: str | None


def read_deliveries(db: Connection, alarm_id: str) -> list[StoredDelivery]:
    """Return the timeline of `alarm_id`, oldest entry first."""
    statement = select(deliveries).where(deliveries.c.alarm_id == alarm_id)
    rows = db.execute(statement.order_by(deliveries.c.at, deliveries.c.receiver))
    return [StoredDelivery.model_validate(row) for row in rows]


class DeliveryHistorySink:
    """Stores delivery receipts in `store` and deletes those older than `alarm_retention_days`."""

    name = "delivery-history"
    topic = Topic.NOTIFICATIONS
    linger_seconds = 0.5

    def __init__(self, store: ControlStore) -> None:
        self._store = store

    def decode(self, value: bytes) -> DeliveryReceipt | None:
        record = decode_outbox_record(value)
        if isinstance(record, DeliveryReceipt) and record.outcome != "dropped":
            return record
        return None

    async def connect(self) -> None:
        """Do nothing: the store connects on demand."""

    async def write(self, records: Sequence[DeliveryReceipt]) -> Sequence[RejectedRecord]:
        await asyncio.to_thread(self._store_receipts, records)
        return ()

    def _store_receipts(self, receipts: Sequence[DeliveryReceipt]) -> None:
        rows = {
            (alarm_id, receipt.receiver, receipt.at): {
                "id": f"{item_id}:{receipt.outcome}",
                "alarm_id": sanitize_text(alarm_id),
                "at": receipt.at,
                "receiver": receipt.receiver,
                "reason": receipt.reason,
                "outcome": receipt.outcome,
                "error": sanitize_text(receipt.error),
            }
            for receipt in receipts
            for item_id, alarm_id in receipt.alarm_ids.items()
        }
        expires_before = time.time() - self._store.settings.alarm_retention_days * 86_400
        with self._store.begin_write() as db:
            upsert_rows(db, deliveries.c.id, list({it["id"]: it for it in rows.values()}.values()))
            db.execute(delete(deliveries).where(deliveries.c.at < expires_before))

    async def close(self) -> None:
        """Do nothing: the caller owns the store and closes it."""
