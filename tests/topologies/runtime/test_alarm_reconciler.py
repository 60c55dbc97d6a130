"""The alarm history converges with table state, on a real Kafka and each kind of control store."""

import time

import msgspec
import pytest

from bridges.control_store.alarm_closing import close_alarm, read_closed_alarm_ids
from bridges.control_store.alarms import AlarmQuery, find_alarms, record_alarms
from domain.topics import Topic
from tests.bridges.control_store.databases import store, store_url  # noqa: F401
from tests.topologies.runtime.support import read_all_records
from topologies.alarms import build_cleared_alarm, build_open_alarm, build_raised_alarm
from topologies.pipeline import INGEST
from topologies.runtime.alarm_inventory import decode_inventory, encode_inventory
from topologies.runtime.alarm_reconciler import AlarmReconciler

ALARMS = {name: build_open_alarm(name, "SENSOR_SILENT", "Silent", time.time()) for name in "abc"}


class ReconcilerHarness:
    def __init__(self, kafka, control_store):
        self.kafka, self.store = kafka, control_store
        self.reconciler = AlarmReconciler(kafka, control_store, [INGEST])

    def record_alarms(self, *alarms):
        with self.store.begin_write() as db:
            record_alarms(db, alarms)

    def read_states(self):
        with self.store.begin_read() as db:
            return {it.id: it.clear_reason or it.severity for it in find_alarms(db, AlarmQuery())}

    async def publish_alarms(self, *alarms):
        kafka_records = [(alarm.id.encode(), msgspec.json.encode(alarm), ()) for alarm in alarms]
        await self.kafka.publish_all(
            {(Topic.ALARMS, 0): [(b"x", b"{not json", ()), *kafka_records]}
        )

    async def publish_inventory(self, *alarms, position=0):
        await self.kafka.publish_all(
            {
                (Topic.OPEN_ALARMS, 0): encode_inventory("ingest", 0, position, alarms),
                (Topic.OPEN_ALARMS, 1): encode_inventory("ingest", 1, 0, ()),
            }
        )

    async def reconcile_twice(self):
        for _ in range(2):
            await self.reconciler.reconcile_alarms()

    async def read_published_reasons(self):
        kafka_records = await read_all_records(self.kafka, Topic.ALARMS)
        return {it.key.decode(): msgspec.json.decode(it.value)["reason"] for it in kafka_records}


@pytest.fixture
def harness(client, store, monkeypatch):  # noqa: F811
    monkeypatch.setattr("bridges.read_models.latest_values._CACHE_TTL_SECONDS", 0)
    return ReconcilerHarness(client, store)


async def test_orphans_are_cleared_only_once_the_stages_have_caught_up(harness):
    harness.record_alarms(*ALARMS.values())
    with harness.store.begin_write() as db:
        close_alarm(db, "c", None)
    await harness.kafka.publish_all({(Topic.UPLINKS, 0): [(None, b"{}", ())]})
    await harness.reconcile_twice()
    await harness.publish_inventory()
    await harness.reconcile_twice()
    assert await harness.read_published_reasons() == {}

    await harness.publish_inventory(ALARMS["a"], position=1)
    await harness.reconcile_twice()
    assert await harness.read_published_reasons() == {"b": "state_lost", "c": "closed"}


async def test_restored_store_gets_the_real_states(harness):
    harness.record_alarms(ALARMS["a"])
    await harness.publish_alarms(
        build_cleared_alarm(ALARMS["a"], time.time()),
        ALARMS["b"],
        build_raised_alarm(ALARMS["b"], time.time(), "critical"),
    )
    await harness.reconciler.catch_up_history()
    assert harness.read_states() == {"a": "recovered", "b": "critical"}

    await harness.publish_inventory(*ALARMS.values())
    await harness.reconcile_twice()
    assert harness.read_states() == {"a": "recovered", "b": "critical", "c": "warning"}
    with harness.store.begin_read() as db:
        assert read_closed_alarm_ids(db) == {"a"}


async def test_lagging_history_is_not_mistaken_for_lost_state(harness):
    harness.record_alarms(ALARMS["a"])
    await harness.publish_alarms(build_cleared_alarm(ALARMS["a"], time.time()))
    await harness.publish_inventory()
    await harness.reconcile_twice()
    assert harness.read_states() == {"a": "recovered"}
    assert len(await read_all_records(harness.kafka, Topic.ALARMS)) == 2


def test_inventory_with_pages_of_different_positions_is_incomplete():
    def encode_values(position):
        kafka_records = encode_inventory("ingest", 0, position, [ALARMS["a"]] * 1200)
        return {key.decode(): value for key, value, _ in kafka_records}

    values = encode_values(7)
    assert decode_inventory(values, "ingest", 0) == (7, [ALARMS["a"]] * 1200)
    values["ingest/0/0"] = encode_values(8)["ingest/0/0"]
    assert decode_inventory(values, "ingest", 0) is None
