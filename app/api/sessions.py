"""The session cookie, its CSRF token, and the throttle on password attempts."""

import hmac
import math
import time

from fastapi import Request, Response
from limits import RateLimitItem, parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from app.api.addresses import get_client_address

SESSION_COOKIE = "sitewatch_session"
CSRF_HEADER = "X-CSRF-Token"

_LIMIT_PER_NAME_AND_ADDRESS = parse("5 per 5 minutes")
_LIMIT_PER_ADDRESS = parse("30 per minute")
_LIMIT_PER_NAME = parse("100 per hour")


def get_bearer_token(connection: HTTPConnection) -> str:
    """Return the credentials of an `Authorization: Bearer` header, or an empty string."""
    scheme, _, credentials = connection.headers.get("authorization", "").partition(" ")
    return credentials.strip() if scheme.lower() == "bearer" else ""


def derive_csrf_token(session_secret: str) -> str:
    return hmac.new(session_secret.encode(), b"csrf", "sha256").hexdigest()


def set_session_cookie(
    request: Request, response: Response, secret: str, lifetime_seconds: float
) -> None:
    # Behind a TLS proxy, only the Origin header shows that the browser uses HTTPS.
    is_https = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith(
        "https://"
    )
    response.set_cookie(
        SESSION_COOKIE,
        secret,
        max_age=int(lifetime_seconds),
        httponly=True,
        secure=is_https,
        samesite="lax",
    )


class PasswordThrottle:
    """Limits password attempts in this process.

    The strictest limit is per name and address, so one client cannot lock a user out everywhere.
    """

    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def count_attempt(self, request: Request, name: str) -> None:
        """Count an attempt for the account `name`. Raise `HTTPException` (429) over a limit."""
        address = get_client_address(request.scope) or ""
        self._count(_LIMIT_PER_ADDRESS, address)
        self._count(_LIMIT_PER_NAME_AND_ADDRESS, address, name)
        self._count(_LIMIT_PER_NAME, name)

    def reset(self, request: Request, name: str) -> None:
        """Discard the attempts for `name` from the client of `request`, after a success."""
        address = get_client_address(request.scope) or ""
        self._limiter.clear(_LIMIT_PER_NAME_AND_ADDRESS, address, name)

    def _count(self, limit: RateLimitItem, *identifiers: str) -> None:
        if not self._limiter.hit(limit, *identifiers):
            reset_at = self._limiter.get_window_stats(limit, *identifiers).reset_time
            delay_seconds = max(1, math.ceil(reset_at - time.time()))
            raise HTTPException(
                429,
                f"too many password attempts; try again in {delay_seconds} seconds",
                {"Retry-After": str(delay_seconds)},
            )
