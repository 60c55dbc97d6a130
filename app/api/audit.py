"""Records every successful changing request in the audit log, whatever its route."""

import logging
import time
from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.addresses import get_client_address
from app.api.authentication import READ_METHODS
from bridges.control_store.audit_log import AuditEntry, record_entry
from bridges.control_store.database import ControlStore, StoreUnavailableError

log = logging.getLogger(__name__)


async def skip_audit(request: Request) -> None:
    """The dependency of a route that uses a changing method but changes no configuration."""
    request.state.skip_audit = True


def record_request(store: ControlStore, request: Request, action: str, details: Any) -> None:
    """Append an entry for `request`. During a store outage, write it to the worker's log."""
    user = getattr(request.state, "user", None)
    entry = AuditEntry(
        at=time.time(),
        user_id=user and user.id,
        user_name=user and user.name,
        action=action,
        target=f"{request.method} {request.scope['path']}",
        details=details,
        address=get_client_address(request.scope),
    )
    try:
        with store.begin_write() as db:
            record_entry(db, entry)
    except StoreUnavailableError as error:
        log.error("missing from the audit log: user %s, %r: %s", entry.user_id, entry.target, error)


class AuditMiddleware:
    """ASGI middleware that stores the entry before the client sees the response."""

    def __init__(self, app: ASGIApp, store: ControlStore) -> None:
        self._app = app
        self._store = store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in READ_METHODS:
            return await self._app(scope, receive, send)
        request = Request(scope)

        async def record_and_send(message: Message) -> None:
            if (
                message["type"] == "http.response.start"
                and message["status"] < 300
                and not getattr(request.state, "skip_audit", False)
            ):
                details = getattr(request.state, "json_body", dict(request.query_params) or None)
                await run_in_threadpool(
                    record_request, self._store, request, scope["route"].name, details
                )
            await send(message)

        await self._app(scope, receive, record_and_send)
