import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.app.console.browser import launch_chromium
from tests.app.console.site import SiteClient
from tests.app.demo.process import run_demo_process
from tests.servers.fixtures import skip_if_unavailable
from tests.support.polling import wait_until

TIMEOUT_MS = 45_000
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser(pytestconfig):
    with ExitStack() as stack:
        with skip_if_unavailable(pytestconfig):
            browser = stack.enter_context(launch_chromium())
        yield browser


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A demo process shared by a module. A test that modifies state adds its own room."""
    with run_demo_process(tmp_path_factory.mktemp("demo")) as (process, read_output, url):
        wait_until(lambda: "ALERT VENTILATION_RECOMMEND" in read_output(), describe=read_output)
        port = int(re.search(r"mqtt://127.0.0.1:(\d+)", read_output())[1])
        site = SiteClient(url, SimpleNamespace(host="127.0.0.1", port=port))
        with site.http:
            yield site
        process.terminate()
        process.wait(60)


@pytest.fixture
def page(browser, site):
    """A page that fails the test on a browser console error or a request to another origin.

    Chromium logs each failed request as an error, so a test that expects failed requests sets
    `page.allow_failed_requests`.
    """
    with browser.new_context(base_url=site.url, viewport={"width": 1360, "height": 900}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page, errors, requests = context.new_page(), [], []
        page.allow_failed_requests = False
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on(
            "console",
            lambda message: errors.append(message.text) if message.type == "error" else None,
        )
        page.on("request", lambda request: requests.append(request.url))
        yield page
    if page.allow_failed_requests:
        errors = [error for error in errors if not error.startswith("Failed to load resource")]
    assert errors == []
    assert [url for url in requests if not url.startswith(f"{site.url}/")] == []
