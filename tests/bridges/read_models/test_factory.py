"""The contract tests that every `ReadModel` implementation must pass."""

import json
import uuid

import pytest

from app.settings import AppSettings
from app.worker.sink_registry import build_read_model
from bridges.read_models.factory_memory import MemoryReadModel
from bridges.sinks.factory_read_model import ReadModelSink
from domain.factory_keys import GRAPH_KEY_PREFIX, HISTORY_KEY_PREFIX
from tests.topologies.factory.support import (
    FACTORY_ID,
    FactoryHarness,
    build_site,
    deliver_events,
    get_aws_settings,
    get_recent_start,
)

FULL_PERIOD = "1970", "9999"
STORES = [
    "memory",
    pytest.param("redis", marks=pytest.mark.server),
    pytest.param("dynamodb", marks=pytest.mark.server),
]


@pytest.fixture(params=STORES)
async def read_model(request):
    name, store_settings = f"test-{uuid.uuid4().hex}", {}
    if request.param == "redis":
        store_settings = {"redis": {"url": request.getfixturevalue("redis").url}}
    elif request.param == "dynamodb":
        store_settings = {
            "dynamodb": {"table": name, **get_aws_settings(request.getfixturevalue("dynamodb"))}
        }
    read_model = build_read_model(AppSettings(kafka={"prefix": name}, **store_settings))
    assert type(read_model).__module__.endswith(request.param)
    yield read_model
    await read_model.close()


@pytest.fixture
def harness():
    return FactoryHarness(start=get_recent_start())


def decode_items(bodies):
    return [json.loads(body) for body in bodies]


async def test_items_round_trip_unchanged(read_model, harness):
    harness.send_both_states(0, temperature=35.1234)
    harness.advance_to(300)
    await deliver_events(ReadModelSink(read_model), harness.outputs.factory_events)

    assert decode_items(await read_model.get_latest_items()) == [harness.latest]
    assert decode_items(await read_model.get_latest_items(["absent", FACTORY_ID])) == [
        harness.latest
    ]
    assert type(decode_items(await read_model.get_latest_items())[0]["risk"]["score"]) is int
    assert decode_items(
        await read_model.query_items(FACTORY_ID, GRAPH_KEY_PREFIX, *FULL_PERIOD, 10)
    ) == list(harness.graphs.values())
    history = decode_items(
        await read_model.query_items(FACTORY_ID, HISTORY_KEY_PREFIX, *FULL_PERIOD, 100)
    )
    assert history[0]["ttl"] == harness.start + 2 * 3600
    assert history == [
        item | {"sk": HISTORY_KEY_PREFIX + item["updated_at"], "ttl": stored["ttl"]}
        for item, stored in zip(harness.history, history, strict=True)
    ]


async def test_range_is_inclusive_and_limit_keeps_newest_items(read_model, harness):
    harness.send_both_states(0, 20)
    await deliver_events(ReadModelSink(read_model), harness.outputs.factory_events)
    timestamps = [item["updated_at"] for item in harness.history]

    async def query_timestamps(factory_id, limit):
        bodies = await read_model.query_items(
            factory_id, HISTORY_KEY_PREFIX, timestamps[1], timestamps[4], limit
        )
        return [item["updated_at"] for item in decode_items(bodies)]

    assert await query_timestamps(FACTORY_ID, 10) == timestamps[1:5]
    assert await query_timestamps(FACTORY_ID, 2) == timestamps[3:5]
    assert await query_timestamps("factory", 10) == []


async def test_redelivered_batch_does_not_overwrite_newer_items(read_model, harness):
    harness.send_both_states(0)
    harness.advance_to(300)
    older_events = harness.outputs.factory_events[:]
    harness.send_factory_state(290, received_second=301, fire=1.0)
    harness.advance_to(360)
    for events in (harness.outputs.factory_events + older_events[:2], older_events):
        await deliver_events(ReadModelSink(read_model), events)
        assert decode_items(await read_model.get_latest_items()) == [harness.latest]
        (graph,) = decode_items(
            await read_model.query_items(FACTORY_ID, GRAPH_KEY_PREFIX, *FULL_PERIOD, 10)
        )
        assert graph["ai_detection"]["max_score"] == 1
    assert len(
        await read_model.query_items(FACTORY_ID, HISTORY_KEY_PREFIX, *FULL_PERIOD, 100)
    ) == len(harness.history)


async def test_history_expires_and_latest_does_not(read_model):
    harness = FactoryHarness(start=get_recent_start() - 3 * 3600)
    harness.send_both_states(0)
    await deliver_events(ReadModelSink(read_model), harness.outputs.factory_events)
    assert await read_model.query_items(FACTORY_ID, HISTORY_KEY_PREFIX, *FULL_PERIOD, 10) == []
    assert decode_items(await read_model.get_latest_items()) == [harness.latest]


async def test_removed_factory_is_deleted_and_can_be_recreated(read_model):
    harness = FactoryHarness(build_site(forget_days=0.001), start=get_recent_start())
    latest_counts = []
    for step in (
        lambda: harness.send_both_states(0),
        lambda: harness.advance_to(120),
        lambda: harness.send_factory_state(130),
    ):
        harness.outputs.factory_events.clear()
        step()
        await deliver_events(ReadModelSink(read_model), harness.outputs.factory_events)
        latest_counts.append(len(await read_model.get_latest_items()))
    assert latest_counts == [1, 0, 1]


async def test_memory_model_evicts_oldest_history_items(harness):
    read_model = MemoryReadModel(bytes_per_kind=10_000)
    harness.send_both_states(0, 100)
    await deliver_events(ReadModelSink(read_model), harness.outputs.factory_events)
    retained_items = await read_model.query_items(FACTORY_ID, HISTORY_KEY_PREFIX, *FULL_PERIOD, 100)
    assert sum(map(len, retained_items)) <= 10_000
    assert decode_items(retained_items)[-1]["updated_at"] == harness.latest["updated_at"]


async def test_dynamodb_table_with_wrong_key_schema_is_rejected(dynamodb):
    table = f"test-{uuid.uuid4().hex}"
    dynamodb.create_client().create_table(
        TableName=table,
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    read_model = build_read_model(
        AppSettings(dynamodb={"table": table, **get_aws_settings(dynamodb)})
    )
    with pytest.raises(ValueError, match="pk and sk"):
        await read_model.prepare_store()
