"""Translation of exceptions to the error response format of each route prefix."""

import time
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from bridges.common.monitor import describe_error
from bridges.control_store.database import ConflictError, StoreUnavailableError
from bridges.core_service.room_access import CoreUnavailableError
from bridges.history.base import HistoryError
from domain.errors import InputError
from domain.times import format_time

RULE_PREFIX = "/api/rule/"
_MAX_REPORTED_ERRORS = 10


class ApiError(HTTPException):
    """An HTTP error with an optional machine-readable `code` and per-field `errors`."""

    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        errors: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        super().__init__(status, message)
        self.code = code
        self.errors = errors

    def build_response(self, path: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
        """Return the JSON response, with `headers`, for a request to `path`.

        Under `RULE_PREFIX`, an error without a `code` also has `timestamp`, `status`, `error` and
        `path` fields.
        """
        body: dict[str, Any] = {"message": self.detail}
        if self.code:
            body["code"] = self.code
        elif path.startswith(RULE_PREFIX):
            body |= {
                "timestamp": format_time(time.time(), "milliseconds"),
                "status": self.status_code,
                "error": HTTPStatus(self.status_code).phrase,
                "path": path,
            }
        if self.errors is not None:
            body["errors"] = self.errors
        return JSONResponse(body, self.status_code, headers)


def register_error_handlers(api: FastAPI) -> None:
    """Make `api` return a JSON error response for every exception."""
    for exception_type in (
        InputError,
        RequestValidationError,
        HTTPException,
        CoreUnavailableError,
        ConnectionError,
        Exception,
    ):
        api.add_exception_handler(exception_type, _handle_exception)


async def _handle_exception(request: Request, error: Exception) -> JSONResponse:
    headers = error.headers if isinstance(error, HTTPException) else None
    return _translate_exception(request, error).build_response(request.scope["path"], headers)


def _translate_exception(request: Request, error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case HistoryError():
            return ApiError(503, describe_error(str(error)))
        case ConflictError():
            return ApiError(409, str(error))
        case InputError():
            return ApiError(400, str(error))
        case RequestValidationError():
            return _translate_validation_error(request, error)
        case HTTPException():
            return ApiError(error.status_code, error.detail)
        case CoreUnavailableError():
            return ApiError(503, "Core, which grants access to rooms, does not respond")
        case StoreUnavailableError():
            return ApiError(503, "the control store is unavailable")
        case ConnectionError():
            return ApiError(503, describe_error(str(error)))
    return ApiError(500, "internal error; the worker's log has the details")


def _translate_validation_error(request: Request, error: RequestValidationError) -> ApiError:
    """List the invalid fields of `error` without their values, which may be passwords."""
    if body_error := getattr(request.state, "body_error", None):
        return ApiError(400, body_error)
    if isinstance(error.body, bytes):
        return ApiError(400, "send the body with Content-Type: application/json")
    messages = [
        f"{'.'.join(map(str, field_error['loc'][1:] or field_error['loc']))[:200]}: "
        + field_error["msg"].removeprefix("Value error, ")
        for field_error in error.errors()[:_MAX_REPORTED_ERRORS]
    ]
    return ApiError(400, "; ".join(messages))
