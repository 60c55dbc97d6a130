"""Headless Chromium, for the tests and the benchmark."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.servers import ServerUnavailableError

_OFFLINE_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
]


@contextmanager
def launch_chromium():
    """Yield a headless browser. Raise `ServerUnavailableError` if `chromium` is not on PATH.

    Playwright runs its own event loop in the calling thread, so that thread cannot run another
    until the context exits.
    """
    path = shutil.which("chromium")
    if path is None:
        raise ServerUnavailableError("the console's tests need `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE_ARGUMENTS)
