import pytest

from tests.bridges.core_service.api import FakeContextApi
from tests.servers.web import serve_http


@pytest.fixture
async def api():
    async with serve_http((api := FakeContextApi()).handle) as api.url:
        yield api
