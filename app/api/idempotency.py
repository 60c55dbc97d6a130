"""Makes a POST with an `Idempotency-Key` header safe to repeat, whatever its route."""

import logging
from hashlib import sha256

import msgspec
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.errors import ApiError
from bridges.control_store.database import ControlStore, StoreUnavailableError
from bridges.control_store.idempotency_keys import complete_key, reserve_key

log = logging.getLogger(__name__)

_SECRET_RESPONSE_PREFIX = "/api/auth/"
"""Responses of these routes contain credentials, so they are never stored."""


def _compute_request_digest(request: Request) -> str | None:
    """Return a digest of the key, caller, path and JSON body, or None if no key applies."""
    key, path = request.headers.get("Idempotency-Key"), request.scope["path"]
    body = getattr(request.state, "json_body", None)
    if request.method != "POST" or not (key and body) or path.startswith(_SECRET_RESPONSE_PREFIX):
        return None
    account = request.state.account
    user_id = account.id if account else request.headers.get("X-User-Id")
    return sha256(msgspec.json.encode([key, user_id, path, body], order="sorted")).hexdigest()


class IdempotencyMiddleware:
    """ASGI middleware that answers a repeated request with the first one's 201 response."""

    def __init__(self, app: ASGIApp, store: ControlStore) -> None:
        self._app = app
        self._store = store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        digest = _compute_request_digest(Request(scope)) if scope["type"] == "http" else None
        if digest is None:
            await self._app(scope, receive, send)
        elif response := await self._reserve_or_replay(digest, scope["path"]):
            await response(scope, receive, send)
        else:
            for message in await self._run_request(digest, scope, receive):
                await send(message)

    async def _reserve_or_replay(self, digest: str, path: str) -> Response | None:
        """Return None if the request is to be executed, or else its response."""
        try:
            row = await run_in_threadpool(reserve_key, self._store, digest)
        except StoreUnavailableError:
            return ApiError(503, "the control store is unavailable").build_response(path)
        if row is None:
            return None
        if row.response is None:
            message = "the first attempt has not finished; check whether it was saved"
            return ApiError(409, message, "REQUEST_IN_PROGRESS").build_response(path)
        return Response(row.response, 201, media_type="application/json")

    async def _run_request(self, digest: str, scope: Scope, receive: Receive) -> list[Message]:
        """Return the messages of the response, after its result is stored under `digest`."""
        messages: list[Message] = []

        async def buffer_message(message: Message) -> None:
            messages.append(message)

        try:
            await self._app(scope, receive, buffer_message)
        finally:
            is_created = bool(messages) and messages[0]["status"] == 201
            body = b"".join(message.get("body", b"") for message in messages)
            try:
                await run_in_threadpool(
                    complete_key, self._store, digest, body.decode() if is_created else None
                )
            except StoreUnavailableError as error:
                log.warning("the idempotency key of %s stays reserved: %s", scope["path"], error)
        return messages
