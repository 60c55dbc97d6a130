"""Authentication by account, token or gateway address, and the Host and Origin checks.

Roles are in `authorization`.
"""

from contextlib import suppress
from hmac import compare_digest

from fastapi.concurrency import run_in_threadpool
from pydantic import SecretStr
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.addresses import get_client_address, is_loopback, parse_hostname, parse_ip_address
from app.api.errors import ApiError
from app.api.services import ApiServices
from app.api.sessions import CSRF_HEADER, SESSION_COOKIE, derive_csrf_token, get_bearer_token
from app.api.settings import ApiSettings
from bridges.control_store import accounts
from bridges.control_store.credentials import (
    SECRET_PREFIX,
    CredentialKind,
    find_account_by_secret,
)
from bridges.control_store.database import ControlStore, StoreUnavailableError
from domain.errors import InputError

READ_METHODS = ("GET", "HEAD", "OPTIONS")
HTTP_INPUT_PATH = "/api/input/uplinks"
_SIGN_IN_PATHS = ("/api/auth/login", "/api/auth/setup")


def check_bind_address(settings: ApiSettings, has_accounts: bool = False) -> None:
    """Raise `InputError` if `settings.host` is not loopback and nothing authenticates callers."""
    if not (is_loopback(settings.host) or settings.token or settings.gateways or has_accounts):
        raise InputError(
            f"SITEWATCH_API_HOST: {settings.host} is not loopback, so anyone who reaches it could "
            "claim to be an admin; create an account with `sitewatch users add NAME`, or "
            "set SITEWATCH_API_TOKEN or SITEWATCH_API_GATEWAYS"
        )


def read_has_accounts(store: ControlStore) -> bool:
    with store.begin_read() as db:
        return accounts.has_accounts(db)


def is_static_path(path: str) -> bool:
    """Return True if `path` is a static file of the console.

    These files need no authentication: they contain no data, and the console must load before it
    can prompt for a password.
    """
    return path == "/" or _has_path_prefix("/console", path)


def _has_token(request: Request, token: SecretStr | None) -> bool:
    return token is not None and compare_digest(
        get_bearer_token(request).encode("latin-1"), token.get_secret_value().encode()
    )


def _has_path_prefix(prefix: str, path: str) -> bool:
    return path == prefix or path.startswith(f"{prefix}/")


class AuthenticationMiddleware:
    """ASGI middleware that rejects unauthenticated requests and adds security headers.

    For a local account it sets `request.state.account`, and for a cookie also `session_secret`.
    """

    def __init__(self, app: ASGIApp, services: ApiServices, has_accounts: bool) -> None:
        self._app = app
        self._services = services
        self._settings = settings = services.settings.api
        self._is_loopback = is_loopback(settings.host)
        self._has_accounts = has_accounts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("X-Frame-Options", "DENY")
                headers.setdefault("X-Content-Type-Options", "nosniff")
                if scope["path"].startswith("/api/"):
                    headers.setdefault("Cache-Control", "no-store")
            await send(message)

        app = self._app
        try:
            await self._authenticate(Request(scope))
        except ApiError as error:
            scheme = 'Bearer realm="accounts"' if self._has_accounts else "Bearer"
            challenge = {"WWW-Authenticate": scheme} if error.status_code == 401 else None
            app = error.build_response(scope["path"], challenge)
        except StoreUnavailableError:
            app = ApiError(503, "the control store is unavailable").build_response(scope["path"])
        await app(scope, receive, send_with_security_headers)

    async def _authenticate(self, request: Request) -> None:
        """Raise `ApiError` unless `request` is allowed, or `StoreUnavailableError`."""
        path, settings = request.scope["path"], self._settings
        request.state.account = request.state.session_secret = None
        if _has_path_prefix("/health", path):
            return
        self._check_host(request)
        if is_static_path(path):
            return
        if _has_token(request, settings.input_token) != (path == HTTP_INPUT_PATH):
            raise ApiError(
                401, f"SITEWATCH_API_INPUT_TOKEN is the bearer token for {HTTP_INPUT_PATH} alone"
            )
        if path == HTTP_INPUT_PATH:
            return
        if path in _SIGN_IN_PATHS:
            return self._check_origin(request)
        if await self._identify_account(request):
            return
        if _has_token(request, settings.token) or self._is_gateway(request):
            return
        await self._refresh_has_accounts()
        if self._has_accounts:
            raise ApiError(401, "sign in, or send an API token as `Authorization: Bearer TOKEN`")
        if settings.token:
            raise ApiError(401, "send the API token as `Authorization: Bearer TOKEN`")
        if settings.gateways:
            raise ApiError(403, "the client address is not in SITEWATCH_API_GATEWAYS")
        if not self._is_loopback:
            raise ApiError(401, "there is no account; create one with `sitewatch users add NAME`")
        self._check_origin(request)

    def _check_host(self, request: Request) -> None:
        allowed_hosts = self._settings.allowed_hosts
        hostname = parse_hostname(f"//{request.headers.get('host', '')}")
        if (self._is_loopback or allowed_hosts) and not (
            is_loopback(hostname) or hostname in allowed_hosts
        ):
            raise ApiError(400, "the Host header is not in SITEWATCH_API_ALLOWED_HOSTS")

    def _check_origin(self, request: Request) -> None:
        origin, host = request.headers.get("origin"), request.headers.get("host", "")
        if (
            origin not in (None, f"http://{host}", f"https://{host}")
            and parse_hostname(origin) not in self._settings.allowed_hosts
        ):
            raise ApiError(403, "the Origin header is not in SITEWATCH_API_ALLOWED_HOSTS")

    async def _identify_account(self, request: Request) -> bool:
        """Return True if `request` has the API token or the session cookie of an account."""
        if (token := get_bearer_token(request)).startswith(SECRET_PREFIX):
            request.state.account = await run_in_threadpool(self._find_account, "token", token)
        elif secret := request.cookies.get(SESSION_COOKIE):
            request.state.account = await run_in_threadpool(self._find_account, "session", secret)
            if request.state.account:
                _check_csrf_token(request, secret)
                request.state.session_secret = secret
        return request.state.account is not None

    def _find_account(self, kind: CredentialKind, secret: str) -> accounts.Account | None:
        with self._services.store.begin_read() as db:
            return find_account_by_secret(db, kind, secret)

    async def _refresh_has_accounts(self) -> None:
        """Ask the store until it has an account. During an outage, keep its last answer."""
        store_health = self._services.monitor.components.get("store")
        if not self._has_accounts and (store_health is None or store_health.is_up):
            with suppress(StoreUnavailableError):
                if await run_in_threadpool(read_has_accounts, self._services.store):
                    self._has_accounts = True

    def _is_gateway(self, request: Request) -> bool:
        address = parse_ip_address(get_client_address(request.scope) or "")
        return address is not None and any(
            address in network for network in self._settings.gateways
        )


def _check_csrf_token(request: Request, session_secret: str) -> None:
    if request.method not in READ_METHODS and not compare_digest(
        request.headers.get(CSRF_HEADER, "").encode(), derive_csrf_token(session_secret).encode()
    ):
        raise ApiError(403, f"{CSRF_HEADER} must be the csrfToken of /api/auth/session")
