"""The audit log: who changed what, through the API or a command."""

import getpass
import os
import re
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import msgspec
from sqlalchemy import Connection, delete, insert, select

from bridges.control_store.schema import audit_log

RETENTION_SECONDS = 5 * 366 * 86_400
MAX_DETAILS_BYTES = 16 * 1024

_REDACTED = "[redacted]"
_SECRET_KEY = re.compile(r"password|token|secret|authorization|headers|url", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class AuditEntry:
    at: float
    user_id: int | None = None
    user_name: str | None = None
    action: str
    target: str
    details: Any = None
    address: str | None = None


def record_entry(db: Connection, entry: AuditEntry) -> None:
    """Append `entry` without the secrets in its `details`, and delete expired entries."""
    details = _redact_secrets(entry.details)
    if (byte_count := len(msgspec.json.encode(details))) > MAX_DETAILS_BYTES:
        details = {"omittedBytes": byte_count}
    db.execute(insert(audit_log).values(asdict(entry) | {"details": details}))
    db.execute(delete(audit_log).where(audit_log.c.at < entry.at - RETENTION_SECONDS))


def record_command(db: Connection, command: str, details: Any = None) -> None:
    """Record that the operating system's user ran `sitewatch command`."""
    try:
        login_name = getpass.getuser()
    except (KeyError, OSError):  # a container's uid may have no name
        login_name = f"uid {os.getuid()}"
    entry = AuditEntry(
        at=time.time(),
        user_name=f"{login_name} (command line)",
        action=command.replace(" ", "_"),
        target=f"sitewatch {command}",
        details=details,
    )
    record_entry(db, entry)


def find_entries(
    db: Connection,
    *,
    user_id: int | None = None,
    action: str | None = None,
    since: float | None = None,
    until: float | None = None,
    predicate: Callable[[dict[str, Any]], bool] | None = None,
    limit: int = 100,
    offset: int = 0,
) -> list[dict[str, Any]]:
    """Return the entries that match all given filters, newest first."""
    query = select(audit_log).order_by(audit_log.c.id.desc())
    if user_id is not None:
        query = query.where(audit_log.c.user_id == user_id)
    if action is not None:
        query = query.where(audit_log.c.action == action)
    if since is not None:
        query = query.where(audit_log.c.at >= since)
    if until is not None:
        query = query.where(audit_log.c.at < until)
    if predicate is None:
        return [dict(row) for row in db.execute(query.limit(limit).offset(offset)).mappings()]
    with db.execute(query.execution_options(yield_per=1000)) as result:
        return list(islice(filter(predicate, map(dict, result.mappings())), offset, offset + limit))


def _redact_secrets(value: Any) -> Any:
    """Return `value` without secret fields and URLs, any part of which can be a credential."""
    if isinstance(value, dict):
        return {
            key: _REDACTED if item and _SECRET_KEY.search(key) else _redact_secrets(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_redact_secrets(item) for item in value]
    return _REDACTED if isinstance(value, str) and "://" in value else value
