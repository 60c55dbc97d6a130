"""An API server without a pipeline, for browser tests that write their own records."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, contextmanager

from anyio.from_thread import start_blocking_portal

from app.api.server import serve_api
from bridges.common.tasks import cancel_tasks
from bridges.control_store.alarms import record_alarms
from tests.app.api.harness import build_services
from tests.app.console.site import SiteClient
from tests.servers.network import LOOPBACK, find_free_port, is_listening
from tests.support.polling import wait_until


class LocalSite(SiteClient):
    """`portal` runs coroutines on the server's event loop, since Playwright occupies the test's."""

    def __init__(self, url, services, portal):
        super().__init__(url, broker=None)
        self.services, self.portal = services, portal

    def store_alarms(self, *alarms):
        with self.services.store.begin_write() as db:
            record_alarms(db, alarms)

    def refresh_site(self):
        self.portal.call(self.services.site.refresh)


@asynccontextmanager
async def _serve_in_background(services):
    task = asyncio.create_task(serve_api(services))
    try:
        yield
    finally:
        await cancel_tasks(task)


@contextmanager
def run_api_server(data_directory, api=None, **settings):
    """Yield a `LocalSite` whose settings are `api` and `settings`."""
    port = find_free_port()
    services = build_services(data=data_directory, api={"port": port, **(api or {})}, **settings)
    with ExitStack() as stack:
        stack.callback(services.store.close)
        portal = stack.enter_context(start_blocking_portal())
        stack.enter_context(portal.wrap_async_context_manager(_serve_in_background(services)))
        site = LocalSite(f"http://{LOOPBACK}:{port}", services, portal)
        stack.enter_context(site.http)
        site.refresh_site()
        wait_until(lambda: is_listening(LOOPBACK, port))
        yield site
