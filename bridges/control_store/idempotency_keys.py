"""The responses of creating requests, by a digest of the request and its idempotency key."""

import time

from sqlalchemy import delete, insert, select, update

from bridges.control_store.database import ControlStore
from bridges.control_store.schema import idempotency_keys
from bridges.control_store.statements import AnyRow

_RETENTION_SECONDS = 86_400


def reserve_key(store: ControlStore, digest: str) -> AnyRow | None:
    """Reserve `digest` and return None, or return the row of the request that has reserved it."""
    now, columns = time.time(), idempotency_keys.c
    with store.begin_write() as db:
        db.execute(delete(idempotency_keys).where(columns.created_at < now - _RETENTION_SECONDS))
        row = db.execute(select(idempotency_keys).where(columns.digest == digest)).first()
        if row is None:
            db.execute(insert(idempotency_keys).values(digest=digest, created_at=now))
        return row


def complete_key(store: ControlStore, digest: str, response: str | None) -> None:
    """Store the `response` of the reserved `digest`. None releases the reservation."""
    statement = (
        delete(idempotency_keys)
        if response is None
        else update(idempotency_keys).values(response=response)
    )
    with store.begin_write() as db:
        db.execute(statement.where(idempotency_keys.c.digest == digest))
