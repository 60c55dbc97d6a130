"""Size, nesting and encoding checks of request bodies."""

import re
from codecs import BOM_UTF8
from typing import Any

import msgspec
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.errors import ApiError
from app.api.settings import ApiSettings
from domain.errors import InputError

MAX_JSON_DEPTH = 32
_UPLOAD_PATH = re.compile(r"/api/site/(?:rooms/.+|sheet)/upload")


class BodyLimitMiddleware:
    """ASGI middleware that buffers and checks a body before routing. Uploads are streamed."""

    def __init__(self, app: ASGIApp, settings: ApiSettings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                raise ApiError(400, "the URL contains a NUL character")
            if _UPLOAD_PATH.fullmatch(scope["path"]):
                receive = _limit_body_size(scope, receive, self._settings.max_upload_bytes)
            else:
                receive = await _buffer_and_check_body(
                    scope, _limit_body_size(scope, receive, self._settings.max_body_bytes)
                )
        except ApiError as error:
            await error.build_response(scope["path"])(scope, receive, send)
        except ClientDisconnect:
            pass
        else:
            await self._app(scope, receive, send)


def _limit_body_size(scope: Scope, receive: Receive, max_bytes: int) -> Receive:
    """Wrap `receive` so that a body larger than `max_bytes` raises `ApiError` (413)."""
    size_error = ApiError(413, f"the body is over the limit of {max_bytes} bytes")
    if int(Headers(scope=scope).get("content-length", 0)) > max_bytes:
        raise size_error
    received_bytes = 0

    async def receive_with_limit() -> Message:
        nonlocal received_bytes
        message = await receive()
        received_bytes += len(message.get("body", b""))
        if received_bytes > max_bytes:
            raise size_error
        return message

    return receive_with_limit


async def _buffer_and_check_body(scope: Scope, receive: Receive) -> Receive:
    """Read the body from `receive`, check its JSON, and return a callable that replays it."""
    body = await Request(scope, receive).body()
    headers = MutableHeaders(scope=scope)
    if body and "json" in headers.get("content-type", "").lower():
        state = scope.setdefault("state", {})
        try:
            state["json_body"] = _decode_json(body)
        except InputError as error:
            # FastAPI then leaves the body unparsed, and rejects it only after authorization.
            headers["content-type"] = "application/octet-stream"
            state["body_error"] = str(error)
    pending_messages: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_buffered_body() -> Message:
        return pending_messages.pop() if pending_messages else await receive()

    return receive_buffered_body


def _decode_json(body: bytes) -> Any:
    """Decode `body`. Raise `InputError` if it is invalid, too deeply nested or contains NUL."""
    depth_error = InputError(f"the body is nested deeper than {MAX_JSON_DEPTH} levels")
    try:
        document = msgspec.json.decode(body.removeprefix(BOM_UTF8))
    except RecursionError:
        raise depth_error from None
    except ValueError as error:
        raise InputError(f"the body is not valid JSON: {error}") from None
    level_values = [document]
    for _ in range(MAX_JSON_DEPTH + 1):
        child_values: list[Any] = []
        for value in level_values:
            if isinstance(value, dict):
                child_values += [*value, *value.values()]
            elif isinstance(value, list):
                child_values += value
            elif isinstance(value, str) and "\0" in value:
                raise InputError("the body contains a NUL character")
        if not (level_values := child_values):
            return document
    raise depth_error
