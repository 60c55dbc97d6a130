"""The destination of the demo's receivers, so that no notification leaves the process."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web


async def _accept_notification(request: web.BaseRequest) -> web.Response:
    await request.read()
    return web.Response(status=204)


@asynccontextmanager
async def run_inbox() -> AsyncIterator[str]:
    """Run a loopback HTTP server that accepts and discards every request, and yield its URL."""
    runner = web.ServerRunner(web.Server(_accept_notification, access_log=None))
    await runner.setup()
    try:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            await web.SockSite(runner, listener).start()
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        await runner.cleanup()
