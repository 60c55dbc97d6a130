"""Refusal and adoption of a control store and Kafka topics that do not belong together."""

import shutil
from contextlib import closing

import pytest
from aiokafka.admin import NewPartitions

from bridges import installation
from bridges.common.monitor import HealthMonitor
from bridges.control_store.database import open_store
from bridges.control_store.installation import request_adoption
from bridges.control_store.settings import StoreSettings
from bridges.control_store.statements import increment_revision
from bridges.installation import adopt_store, bind_installation, watch_installation
from bridges.kafka.admin import (
    create_missing_topics,
    delete_topics,
    describe_topics,
    open_admin_client,
)
from bridges.kafka.client import KafkaClient
from domain.errors import InputError
from domain.topics import Topic
from tests.support.polling import wait_until_async
from tests.topologies.runtime.support import build_kafka_settings, read_all_records

STATE_RECORD = (b"room/1", b"{}", ())


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    for name in ("POLL_SECONDS", "_RECHECK_SECONDS", "_RECREATE_TOPICS_AFTER_SECONDS"):
        monkeypatch.setattr(installation, name, 0.05)


@pytest.fixture
async def create_client(kafka):
    clients = []

    def create_client(**settings):
        settings = build_kafka_settings(kafka.url, **{"partitions": 1} | settings)
        clients.append(KafkaClient(settings, HealthMonitor()))
        return clients[-1]

    yield create_client
    for client in clients:
        await client.close()


@pytest.fixture
def store(tmp_path):
    with open_directory(tmp_path / "site") as store:
        yield store


def open_directory(directory):
    return closing(open_store(StoreSettings(), directory))


def edit_site(store):
    with store.begin_write() as db:
        increment_revision(db, "flows")


async def assert_refused_until_adopted(store, client, cause):
    for _ in range(2):
        with pytest.raises(InputError, match=f"{cause}.*`sitewatch adopt`"):
            await bind_installation(store, client)
    assert len(await adopt_store(store, client)) == 1
    return await bind_installation(store, client)


async def test_other_store_is_refused_and_takes_the_id_when_adopted(store, create_client, tmp_path):
    client = create_client()
    record = await bind_installation(store, client)
    with open_directory(tmp_path / "other") as other_store:
        adopted = await assert_refused_until_adopted(other_store, client, "another control store")
    assert (adopted.id, adopted.predates_id) == (record.id, False)
    with pytest.raises(InputError, match="older copy"):
        await bind_installation(store, client)


async def test_new_store_is_refused_for_tables_from_before_ids(store, create_client):
    client = create_client()
    await create_missing_topics(client)
    await client.publish(Topic.ROOMS_TABLE, 0, [STATE_RECORD])
    assert (await assert_refused_until_adopted(store, client, "another control store")).predates_id


async def test_older_backup_is_refused_even_after_edits(store, create_client, tmp_path):
    client = create_client()
    await bind_installation(store, client)
    store.close()
    for name in ("backup", "restored"):
        shutil.copytree(tmp_path / "site", tmp_path / name)
    with open_directory(tmp_path / "backup") as backup:
        await bind_installation(backup, client)
        edit_site(store)
        await bind_installation(store, client)
        for _ in range(3):
            edit_site(backup)
        adopted = await assert_refused_until_adopted(backup, client, "older copy")
    with open_directory(tmp_path / "restored") as restored:
        request_adoption(restored)
        assert (await bind_installation(restored, client)).revision > adopted.revision


async def test_lost_kafka_is_refused_and_keeps_the_id_when_adopted(store, create_client):
    record = await bind_installation(store, create_client())
    adopted = await assert_refused_until_adopted(store, create_client(), "have no record")
    assert adopted.id == record.id


async def test_changelog_deleted_under_a_running_worker_is_refused(store, create_client):
    client = create_client()
    await bind_installation(store, client)
    await delete_topics(client, [Topic.ROOMS_TABLE])
    with pytest.raises(InputError, match="rooms-changelog was deleted"):
        await watch_installation(store, client)
    await create_missing_topics(client)
    await assert_refused_until_adopted(store, client, "rooms-changelog was deleted")


async def test_more_partitions_are_refused_and_adoption_empties_the_tables(store, create_client):
    client = create_client()
    await bind_installation(store, client)
    await client.publish(Topic.ROOMS_TABLE, 0, [STATE_RECORD])
    async with open_admin_client(client) as admin:
        await admin.create_partitions(
            {client.qualify_name(topic): NewPartitions(2) for topic in Topic}
        )
    grown_client = create_client(prefix=client.settings.prefix, partitions=2)
    await wait_until_async(lambda: has_partition_count(grown_client))
    await assert_refused_until_adopted(store, grown_client, "tables were written with 1")
    assert await read_all_records(grown_client, Topic.ROOMS_TABLE) == []


async def has_partition_count(client):
    async with open_admin_client(client) as admin:
        topics = await describe_topics(client, admin)
    return {topic.partition_count for topic in topics.values()} == {client.partition_count}
