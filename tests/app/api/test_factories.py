import time
import uuid

import httpx
import pytest
from click.testing import CliRunner

from app.api.routes import factories as routes
from app.api.server import create_api
from app.api.services import ApiServices
from app.cli.main import main
from app.settings import AppSettings
from app.worker.sink_registry import build_read_model
from bridges.common.monitor import HealthMonitor
from bridges.control_store.database import open_store_for_command
from bridges.control_store.settings import StoreSettings
from bridges.kafka.admin import create_missing_topics
from bridges.kafka.client import KafkaClient
from bridges.kafka.settings import KafkaSettings
from bridges.read_models.factory_memory import MemoryReadModel
from bridges.sinks.factory_read_model import ReadModelSink
from domain.times import format_time
from tests.servers import find_free_port
from tests.topologies.factory.support import (
    FACTORY_ID,
    FactoryHarness,
    build_site,
    deliver_events,
    get_recent_start,
)

PATH = "/api/site/factories"
REFRESH_REQUEST = {"action": "refresh_pipeline_status"}


@pytest.fixture
def store(tmp_path):
    with open_store_for_command(StoreSettings(), tmp_path, create=True) as store:
        yield store


def build_api_client(store, read_model, role="NORMAL", kafka=None):
    site = build_site(("quiet",))
    services = ApiServices(
        settings=AppSettings(),
        store=store,
        site=lambda: site,
        monitor=HealthMonitor(),
        kafka=kafka,
        factories=read_model,
    )
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(create_api(services)),
        base_url="http://127.0.0.1",
        headers={"X-User-Id": "1", "X-User-Role": role},
    )


async def build_populated_client(store, harness):
    read_model = MemoryReadModel()
    await deliver_events(ReadModelSink(read_model), harness.outputs.factory_events)
    return build_api_client(store, read_model)


async def test_list_includes_reporting_and_listed_factories(store):
    harness = FactoryHarness(start=time.time() - 1)
    harness.send_both_states(0)
    api = await build_populated_client(store, harness)
    reporting_item, silent_item = (await api.get(PATH)).json()
    assert reporting_item == harness.latest | {"stale": False}
    assert (silent_item["factory_id"], silent_item["stale"], silent_item["risk"]) == (
        "quiet",
        True,
        None,
    )
    assert (await api.get(f"{PATH}/{FACTORY_ID}")).json() == reporting_item
    for unknown_path in ("other", "other/history", "a%23b/graphs"):
        assert (await api.get(f"{PATH}/{unknown_path}")).status_code == 404


async def test_stale_score_is_not_reported_as_safe(store):
    harness = FactoryHarness(start=time.time() - 130)
    harness.send_both_states(0)
    api = await build_populated_client(store, harness)
    item = (await api.get(f"{PATH}/{FACTORY_ID}")).json()
    assert (item["stale"], item["risk"], item["pipeline_status"]) == (True, None, None)
    assert item["last_known"]["risk"]["level"] == "safe"
    assert (await api.get(PATH)).json()[0] == item


async def test_history_and_graphs_are_read_by_period(store):
    harness = FactoryHarness(start=get_recent_start())
    harness.send_both_states(0)
    harness.advance_to(900)
    api = await build_populated_client(store, harness)

    async def read_field(kind, key, **query):
        return [
            item[key]
            for item in (await api.get(f"{PATH}/{FACTORY_ID}/{kind}", params=query)).json()
        ]

    starts = [format_time(harness.start + second, "seconds") for second in (0, 300, 600)]
    assert await read_field("graphs", "bucket_start") == starts
    assert (
        await read_field("graphs", "bucket_start", since=starts[1], until=starts[2]) == starts[1:]
    )
    assert len(await read_field("history", "sk", until=starts[1])) == 2 + 5
    assert await read_field("history", "updated_at", limit=1) == [harness.latest["updated_at"]]
    for invalid_query in ("limit=0", "since=2026-06-01T10:00:00", "until=0001-01-01T00:00:00Z"):
        assert (await api.get(f"{PATH}/{FACTORY_ID}/history?{invalid_query}")).status_code == 400


async def test_unavailable_read_model_returns_503(store):
    url = f"redis://user:hidden@127.0.0.1:{find_free_port()}"
    response = await build_api_client(store, build_read_model(AppSettings(redis={"url": url}))).get(
        PATH
    )
    assert response.status_code == 503
    assert "hidden" not in response.text


@pytest.mark.parametrize(
    ("role", "body", "status"),
    [("NORMAL", REFRESH_REQUEST, 403), ("ADMIN", {"action": "other"}, 400)],
)
async def test_refresh_needs_admin_and_action(store, role, body, status):
    response = await build_api_client(store, MemoryReadModel(), role).post(
        f"{PATH}/refresh", json=body
    )
    assert response.status_code == status


async def test_unprocessed_refresh_returns_504(store, kafka, monkeypatch):
    monkeypatch.setattr(routes, "_REFRESH_TIMEOUT_SECONDS", 0.5)
    settings = KafkaSettings(url=kafka.url, prefix=uuid.uuid4().hex, partitions=1)
    await create_missing_topics(kafka_client := KafkaClient(settings, HealthMonitor()))
    response = await build_api_client(store, MemoryReadModel(), "ADMIN", kafka_client).post(
        f"{PATH}/refresh", json=REFRESH_REQUEST
    )
    await kafka_client.close()
    assert response.status_code == 504


def test_refresh_command_reports_unreachable_url():
    port = str(find_free_port())
    result = CliRunner().invoke(main, ["refresh"], env={"SITEWATCH_API_PORT": port})
    assert result.exit_code == 1
    assert f"http://127.0.0.1:{port}" in result.output
