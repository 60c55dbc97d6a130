"""The client of the Sensor Context API."""

import asyncio

import pytest
from aiohttp import web

from bridges.common.monitor import HealthMonitor
from bridges.core_service.sensor_context import ContextClient
from bridges.core_service.settings import ContextSettings
from tests.bridges.core_service.api import make_dev_eui
from tests.servers import find_free_port
from tests.support.polling import wait_until_async

A, B, C = map(make_dev_eui, (1, 2, 3))


@pytest.fixture
def monitor():
    return HealthMonitor()


@pytest.fixture
async def create_client(api, monitor):
    clients = []

    def create(**overrides):
        settings = {"url": api.url, "timeout_seconds": 60, "rest_seconds": 600} | overrides
        clients.append(ContextClient(ContextSettings(**settings), monitor))
        return clients[-1]

    yield create
    for context_client in clients:
        await context_client.close()


async def test_found_and_missing_rooms_are_cached(api, create_client):
    api.rooms, context_client = {A: 12, B: -1}, create_client()

    for _ in range(2):
        assert await context_client.get_rooms([A, B, C, A]) == {A: 12, B: None, C: None}

    assert sorted(api.requested_ids) == [A, B, C]


@pytest.mark.parametrize(
    ("setting", "expected_rooms"),
    [("found_seconds", {A: 13, B: None}), ("unknown_seconds", {A: 12, B: 13})],
)
async def test_found_and_missing_rooms_have_separate_ttls(
    api, create_client, setting, expected_rooms
):
    api.rooms, context_client = {A: 12}, create_client(**{"unknown_seconds": 600, setting: 0.05})
    await context_client.get_rooms([A, B])
    api.rooms = {A: 13, B: 13}

    async def is_refreshed():
        return await context_client.get_rooms([A, B]) == expected_rooms

    await wait_until_async(is_refreshed)


async def test_cache_misses_are_fetched_concurrently_and_cache_is_bounded(api, create_client):
    api.rooms, context_client = (
        {make_dev_eui(n): n for n in range(1, 201)},
        create_client(cache_size=50),
    )
    api.response_allowed.clear()
    lookup_task = asyncio.create_task(context_client.get_rooms(api.rooms))
    await wait_until_async(lambda: len(api.requested_ids) == 32)
    api.response_allowed.set()

    assert await lookup_task == api.rooms
    assert await context_client.get_rooms(api.rooms) == api.rooms
    assert len(api.requested_ids) == 200 + 150


async def test_timeout_starts_backoff(api, create_client, monitor):
    api.response_allowed.clear()
    context_client = create_client(timeout_seconds=0.2)
    assert await context_client.get_rooms([A]) == {}
    api.response_allowed.set()

    assert await context_client.get_rooms([B]) == {}
    assert B not in api.requested_ids
    assert not monitor.components["context"].is_up


@pytest.mark.parametrize(
    "response_options",
    [
        {"status": 503},
        {"status": 401},
        {"text": "<html>"},
        {"text": '{"roomId": "lab"}'},
        {"text": '{"roomId": 99999999999999999999}'},
    ],
)
async def test_api_error_omits_sensor_and_keeps_cached_rooms(api, create_client, response_options):
    api.rooms, context_client = {A: 12}, create_client()
    await context_client.get_rooms([A])
    api.response_override = lambda: web.Response(**response_options)

    assert await context_client.get_rooms([A, *map(make_dev_eui, range(2, 500))]) == {A: 12}
    assert await context_client.get_rooms([make_dev_eui(999)]) == {}
    assert len(api.requested_ids) <= 1 + 2 * 32
    assert make_dev_eui(999) not in api.requested_ids


async def test_lookups_resume_after_backoff(api, create_client, monitor):
    api.rooms, context_client = {A: 12}, create_client(rest_seconds=0.1)
    api.response_override = lambda: web.Response(status=503)
    assert await context_client.get_rooms([A, B]) == {}
    api.response_override = None

    assert await wait_until_async(lambda: context_client.get_rooms([A])) == {A: 12}
    assert monitor.components["context"].is_up


async def test_connection_error_is_reported_not_raised(create_client, monitor):
    assert await create_client(url=f"http://127.0.0.1:{find_free_port()}").get_rooms([A]) == {}
    assert "Cannot connect" in monitor.components["context"].error


async def test_rejected_ids_are_url_encoded_and_start_no_backoff(api, create_client):
    api.rooms, context_client = {A: 12}, create_client()

    assert await context_client.get_rooms(["a/../b?c#d", "공기 1"]) == {}

    assert "a%2F..%2Fb%3Fc%23d" in api.requested_ids
    assert await context_client.get_rooms([A]) == {A: 12}
