"""Bind a control store and a set of Kafka topics into one installation.

Tables hold open alarms of the flows in the store. With any other store, a worker would take the
flows for deleted and clear their alarms, so a mismatch is refused until an operator resolves it.
"""

import asyncio
import logging
import time
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from msgspec.structs import replace

from bridges.common.retry import retry_with_backoff
from bridges.control_store.database import ControlStore
from bridges.control_store.installation import (
    StoreIdentity,
    confirm_revision,
    read_identity,
    replace_identity,
    request_adoption,
)
from bridges.kafka.admin import (
    TopicMetadata,
    create_missing_topics,
    delete_topics,
    describe_topics,
    list_missing_topics,
    open_admin_client,
)
from bridges.kafka.client import KafkaClient
from bridges.kafka.installation import (
    InstallationRecord,
    has_records,
    read_installation,
    write_installation,
)
from domain.errors import InputError
from domain.topics import Topic

log = logging.getLogger(__name__)

POLL_SECONDS = 5.0
_RECHECK_SECONDS = 1.0
_RECREATE_TOPICS_AFTER_SECONDS = 15


class InstallationSnapshot(NamedTuple):
    """What the store and Kafka each say about their installation."""

    identity: StoreIdentity
    record: InstallationRecord | None
    topics: dict[Topic, TopicMetadata]
    has_unbound_state: bool
    """True if there are tables but no `record`: from before ids, or the record was deleted."""


async def read_snapshot(identity: StoreIdentity, kafka: KafkaClient) -> InstallationSnapshot:
    """Read Kafka's side for a store with `identity`. Writes nothing.

    Raises `InputError` if a topic's partition count differs from the setting.
    """
    async with open_admin_client(kafka) as admin:
        topics = await describe_topics(kafka, admin)
    list_missing_topics(kafka, topics)
    record = await read_installation(kafka) if Topic.INSTALLATION in topics else None
    changelogs = [(topic, metadata) for topic, metadata in topics.items() if topic.is_changelog]
    has_unbound_state = not record and await has_records(kafka, changelogs)
    return InstallationSnapshot(identity, record, topics, has_unbound_state)


def list_mismatches(
    snapshot: InstallationSnapshot, store_name: str, kafka: KafkaClient
) -> list[str]:
    """Return a description of each way in which the store and `kafka` do not belong together."""
    identity, record, topics, has_unbound_state = snapshot
    topic_names = f"the topics {kafka.qualify_name('*')} at {kafka.settings.url}"
    other_store = (
        f"{topic_names} belong to another control store than {store_name}; "
        "check the working directory, SITEWATCH_DATA and SITEWATCH_STORE_URL"
    )
    if record is None:
        if identity.confirmed_revision is not None:
            return [
                f"the control store {store_name} belongs to installation "
                f"{identity.installation_id}, of which {topic_names} have no record; "
                "check SITEWATCH_KAFKA_URL and SITEWATCH_KAFKA_PREFIX"
            ]
        return [other_store] if has_unbound_state and not identity.predates_id else []
    mismatches = []
    if record.id != identity.installation_id:
        mismatches.append(other_store)
    elif record.revision > (identity.confirmed_revision or 0):
        mismatches.append(
            f"the control store {store_name} is an older copy: it was last used at revision "
            f"{identity.confirmed_revision or 0}, and the workers at revision {record.revision}"
        )
    if record.partition_count != kafka.partition_count:
        mismatches.append(
            f"SITEWATCH_KAFKA_PARTITIONS is {kafka.partition_count}, but the tables were written "
            f"with {record.partition_count}, so rooms and sensors would not find their state"
        )
    elif lost_topics := _list_lost_changelogs(record, topics):
        names = ", ".join(map(kafka.qualify_name, lost_topics))
        mismatches.append(f"table state is lost: {names} was deleted")
    return mismatches


def _build_refusal(mismatches: list[str]) -> InputError:
    """Return the error that reports `mismatches` and how to resolve them."""
    return InputError(
        f"{'; '.join(mismatches)}. If this is intended, stop all workers and run `sitewatch adopt`"
        " with the same settings (see the runbook in docs/operations.md)"
    )


def _list_lost_changelogs(
    record: InstallationRecord, topics: dict[Topic, TopicMetadata]
) -> list[Topic]:
    return [
        topic
        for topic in Topic
        if topic in record.changelog_ids
        and (topic not in topics or record.changelog_ids[topic] not in ("", topics[topic].id))
    ]


async def _read_store_snapshot(store: ControlStore, kafka: KafkaClient) -> InstallationSnapshot:
    return await read_snapshot(await asyncio.to_thread(read_identity, store), kafka)


async def bind_installation(store: ControlStore, kafka: KafkaClient) -> InstallationRecord:
    """Verify that `store` and `kafka` belong together, create missing topics, and update both.

    An unused store and unused topics become a new installation. Raises `InputError` on a
    mismatch, unless `request_adoption` was called for `store`.
    """
    snapshot = await _read_store_snapshot(store, kafka)
    if snapshot.identity.adoption_requested:
        for mismatch in await adopt_store(store, kafka):
            log.warning("adopted the control store as requested, although %s", mismatch)
        snapshot = await _read_store_snapshot(store, kafka)
    if list_mismatches(snapshot, store.name, kafka):
        await asyncio.sleep(_RECHECK_SECONDS)  # another worker may have written between the reads
        snapshot = await _read_store_snapshot(store, kafka)
        if mismatches := list_mismatches(snapshot, store.name, kafka):
            raise _build_refusal(mismatches)
    await create_missing_topics(kafka)
    return await _update_records(store, kafka, snapshot.identity, snapshot.record)


async def _update_records(
    store: ControlStore,
    kafka: KafkaClient,
    identity: StoreIdentity,
    stored_record: InstallationRecord | None,
) -> InstallationRecord:
    """Write in an order that leaves no mismatch after a crash: id, store's revision, Kafka's."""
    record = InstallationRecord(
        identity.installation_id,
        identity.predates_id,
        kafka.partition_count,
        {
            topic.value: kafka.topic_ids[kafka.qualify_name(topic)]
            for topic in Topic
            if topic.is_changelog
        },
    )
    if stored_record is None:
        await write_installation(kafka, record)
    revision = identity.revision
    if identity.confirmed_revision != revision:
        revision = await asyncio.to_thread(confirm_revision, store)
    record = replace(record, revision=revision)
    if record != stored_record:
        await write_installation(kafka, record)
    return record


async def adopt_store(store: ControlStore, kafka: KafkaClient) -> list[str]:
    """Make `store` and `kafka` one installation; return the mismatches that this resolved.

    The store takes Kafka's installation id, which keeps the MQTT sessions, or else Kafka takes the
    store's. Missing topics are created. After a change of the partition count, the compacted
    topics are emptied. No worker may be running.
    """
    snapshot = await _read_store_snapshot(store, kafka)
    identity, record, topics, has_unbound_state = snapshot
    mismatches = list_mismatches(snapshot, store.name, kafka)
    if record and record.partition_count != kafka.partition_count:
        await _delete_partitioned_state(kafka, record, topics)
    await create_missing_topics(kafka)
    if mismatches:
        is_foreign_state = has_unbound_state and identity.confirmed_revision is None
        await asyncio.to_thread(
            replace_identity,
            store,
            record.id if record else identity.installation_id,
            predates_id=record.predates_id if record else identity.predates_id or is_foreign_state,
            min_revision=record.revision if record else 0,
        )
    await _update_records(store, kafka, await asyncio.to_thread(read_identity, store), record)
    await asyncio.to_thread(request_adoption, store, requested=False)
    return mismatches


async def _delete_partitioned_state(
    kafka: KafkaClient, record: InstallationRecord, topics: dict[Topic, TopicMetadata]
) -> None:
    """Delete the compacted topics, whose keys are in the partitions of the previous count."""
    stale_topics = [
        topic for topic in topics if topic.is_compacted and topic is not Topic.INSTALLATION
    ]
    if kafka.settings.create_topics:
        await delete_topics(kafka, stale_topics)
    elif len(_list_lost_changelogs(record, topics)) < len(record.changelog_ids):
        raise InputError(
            "SITEWATCH_KAFKA_CREATE_TOPICS is off, so first delete these topics and create them "
            f"again: {', '.join(map(kafka.qualify_name, stale_topics))}"
        )


async def watch_installation(store: ControlStore, kafka: KafkaClient) -> None:
    """Repeat `bind_installation` when the store or a topic changes, until cancelled.

    Raises `InputError` on a mismatch. This also keeps `kafka.topic_ids` current.
    """

    async def poll_changes() -> None:
        async with open_admin_client(kafka) as admin:
            verified_state = None
            while True:
                await asyncio.sleep(POLL_SECONDS)
                topics = await _wait_for_deleted_topics(kafka, admin)
                state = topics, await asyncio.to_thread(read_identity, store)
                if state != verified_state:
                    await bind_installation(store, kafka)
                    verified_state = state
                kafka.monitor.mark_up("installation")

    await retry_with_backoff(
        kafka.monitor, "installation", poll_changes, fatal_errors=(InputError,)
    )


async def _wait_for_deleted_topics(
    kafka: KafkaClient, admin: AIOKafkaAdminClient
) -> dict[Topic, TopicMetadata]:
    """Describe the topics, but give an operator who has deleted one time to create it again."""
    deadline = time.monotonic() + _RECREATE_TOPICS_AFTER_SECONDS
    while True:
        topics = await describe_topics(kafka, admin)
        missing_topics = list_missing_topics(kafka, topics)
        if not missing_topics or time.monotonic() > deadline:
            return topics
        names = ", ".join(map(kafka.qualify_name, missing_topics))
        kafka.monitor.mark_down("installation", f"missing topics: {names}")
        await asyncio.sleep(_RECHECK_SECONDS)
