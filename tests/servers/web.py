"""Mock HTTP servers that run on the test's event loop."""

from contextlib import asynccontextmanager

from aiohttp import web

from tests.servers.network import LOOPBACK, find_free_port


@asynccontextmanager
async def serve_http(handle, tls=None):
    """Serve every request with `handle` and yield the base URL. `tls` is an SSL context."""
    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    port = find_free_port()
    try:
        await web.TCPSite(runner, LOOPBACK, port, ssl_context=tls).start()
        yield f"{'https' if tls else 'http'}://{LOOPBACK}:{port}"
    finally:
        await runner.cleanup()
