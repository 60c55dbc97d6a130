"""The FastAPI application and the uvicorn server that runs it inside a worker."""

import asyncio
import logging
import pkgutil
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, aclosing, asynccontextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app.api import routes
from app.api.audit import AuditMiddleware
from app.api.authentication import AuthenticationMiddleware, check_bind_address, read_has_accounts
from app.api.bodies import BodyLimitMiddleware
from app.api.errors import register_error_handlers
from app.api.idempotency import IdempotencyMiddleware
from app.api.models import ErrorResponse
from app.api.sensor_paths import SensorPathMiddleware
from app.api.services import ApiServices
from app.api.settings import ApiSettings
from bridges.common.retry import retry_with_backoff
from bridges.core_service.room_access import CoreClient
from domain.errors import InputError

log = logging.getLogger(__name__)


def create_api(services: ApiServices, has_accounts: bool = False) -> FastAPI:
    """Return the application for `services`, with the `router` of each `app.api.routes` module.

    `has_accounts` is the state of the store at start, which applies if the store then fails.
    """
    api: FastAPI = FastAPIOffline(
        title="sitewatch",
        version=version("sitewatch"),
        redoc_url=None,
        static_url="/docs/assets",
        swagger_ui_parameters={"validatorUrl": None},
        responses={
            "default": {
                "model": ErrorResponse,
                "description": "A rejected request or an unavailable dependency",
            }
        },
        lifespan=_manage_core_client,
    )
    api.state.services = services
    api.state.core = None
    for module in pkgutil.iter_modules(routes.__path__):
        api.include_router(import_module(f"{routes.__name__}.{module.name}").router)
    register_error_handlers(api)
    api.add_middleware(AuditMiddleware, services.store)
    api.add_middleware(IdempotencyMiddleware, services.store)
    api.add_middleware(SensorPathMiddleware)
    api.add_middleware(BodyLimitMiddleware, services.settings.api)
    api.add_middleware(AuthenticationMiddleware, services, has_accounts)
    return api


@asynccontextmanager
async def _manage_core_client(api: FastAPI) -> AsyncIterator[None]:
    services: ApiServices = api.state.services
    settings = services.settings.core
    if settings.url:
        api.state.core = CoreClient(
            str(settings.url), settings.timeout_seconds, settings.cache_seconds, services.monitor
        )
    async with aclosing(api.state.core) if settings.url else nullcontext():
        yield


class _EmbeddedServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._exit_requested = asyncio.Event()

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Install no signal handlers: the worker handles signals."""
        return nullcontext()

    async def main_loop(self) -> None:
        """Refresh the Date header each second until `request_exit`; uvicorn polls ten times."""
        while not await self.on_tick(0):
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._exit_requested.wait()

    def request_exit(self) -> None:
        self.should_exit = True
        self._exit_requested.set()


def check_api_settings(settings: ApiSettings, has_accounts: bool) -> None:
    """Raise `InputError` if the listen address is unprotected or the certificate is unusable."""
    check_bind_address(settings, has_accounts)
    if settings.cert_file:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
        except OSError as error:
            raise InputError(
                f"SITEWATCH_API_CERT_FILE: expected a PEM certificate and its unencrypted key in "
                f"{settings.cert_file}, or the key in SITEWATCH_API_KEY_FILE: {error.strerror}"
            ) from None


async def serve_api(services: ApiServices) -> None:
    """Serve the API for `services` until cancelled.

    Raise `InputError` if the listen address is unprotected or cannot be bound.
    """
    settings = services.settings.api
    has_accounts = await retry_with_backoff(
        services.monitor, "store", partial(asyncio.to_thread, read_has_accounts, services.store)
    )
    check_api_settings(settings, has_accounts)
    with _open_listener(settings) as listener:
        api = await asyncio.to_thread(create_api, services, has_accounts)
        config = uvicorn.Config(
            api,
            lifespan="off",  # run below, where a failure is an exception and not a `sys.exit`
            ws="none",
            ssl_certfile=settings.cert_file,
            ssl_keyfile=settings.key_file,
            proxy_headers=False,  # X-Forwarded-For must not be able to spoof a gateway address
            server_header=False,
            log_config=None,
            log_level=logging.WARNING,
            access_log=False,
            timeout_graceful_shutdown=1,
        )
        server = _EmbeddedServer(config)
        async with api.router.lifespan_context(api):
            log.info("the API listens on %s port %d", *listener.getsockname()[:2])
            server_task = asyncio.create_task(server.serve([listener]))
            try:
                await asyncio.shield(server_task)
            finally:
                server.request_exit()
                await server_task


def _open_listener(settings: ApiSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(
            f"SITEWATCH_API_HOST, SITEWATCH_API_PORT: cannot listen on "
            f"{settings.host} port {settings.port}: {error.strerror}"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
