from contextlib import AsyncExitStack

import pytest

from tests.app.api.harness import run_api, run_fake_core
from tests.bridges.control_store.databases import store_url  # noqa: F401


@pytest.fixture
async def start_api(tmp_path):
    """Starts the API with custom settings: `await start_api(api={"token": "t"})`."""
    async with AsyncExitStack() as stack:

        async def start_with_settings(**settings):
            return await stack.enter_async_context(run_api(data=tmp_path, **settings))

        yield start_with_settings


@pytest.fixture
async def api(start_api):
    """The API on SQLite."""
    return await start_api()


@pytest.fixture
async def api_on_each_database(start_api, store_url):  # noqa: F811
    """The API, parametrized over the supported databases."""
    return await start_api(store={"url": store_url})


@pytest.fixture
async def core():
    async with run_fake_core() as core:
        yield core


@pytest.fixture
def probed_brokers(monkeypatch):
    """The brokers passed to `probe_broker`, which is replaced so that it opens no connection."""
    brokers = []

    async def record_probe(broker, settings):
        brokers.append(broker)

    monkeypatch.setattr("app.api.routes.brokers.probe_broker", record_probe)
    return brokers
