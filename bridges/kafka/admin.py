"""Create and validate a site's topics."""

import asyncio
import struct
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.conn import create_conn
from aiokafka.errors import (
    KafkaConnectionError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)

from bridges.kafka.aiokafka_adapter import send_admin_request
from bridges.kafka.client import KafkaClient
from bridges.kafka.producing import REQUEST_TIMEOUT_SECONDS
from bridges.kafka.protocol import TopicMetadataRequest
from domain.errors import InputError
from domain.topics import Topic

_METADATA_POLL_SECONDS = 0.1
_MINUTE_MS = 60_000
_DAY_MS = 24 * 60 * _MINUTE_MS


class TopicMetadata(NamedTuple):
    id: str
    """Changes when the topic is deleted and created again. Empty before Kafka 2.8."""
    partition_count: int
    authorized_operations: int | None
    """A bit per operation code that this client may perform, if Kafka reports it."""


async def create_missing_topics(kafka: KafkaClient) -> None:
    """Create the topics that `kafka` lacks, and return once Kafka's metadata lists them.

    Existing topics are not modified. Raises `LookupError` if a topic is missing and the setting
    `create_topics` is off.
    """
    async with open_admin_client(kafka) as admin:
        missing_topics = list_missing_topics(kafka, await describe_topics(kafka, admin))
        if not missing_topics:
            return
        if not kafka.settings.create_topics:
            names = ", ".join(map(kafka.qualify_name, missing_topics))
            raise LookupError(f"missing topics: {names}")
        await create_topics(kafka, admin, missing_topics)
        await _wait_for_topics(kafka, admin, set(Topic))


async def create_topics(
    kafka: KafkaClient,
    admin: AIOKafkaAdminClient,
    topics: Collection[Topic],
    *,
    validate_only: bool = False,
) -> None:
    """Create `topics`, or with `validate_only` only raise the `KafkaError` that this would."""
    broker_count = len((await admin.describe_cluster())["brokers"])
    replication_factor = kafka.settings.replication or min(3, broker_count)
    response = await admin.create_topics(
        [_build_new_topic(kafka, topic, replication_factor) for topic in topics],
        validate_only=validate_only,
    )
    for name, error_code, *detail in response.topic_errors:
        if error_code and for_code(error_code) is not TopicAlreadyExistsError:
            raise for_code(error_code)(f"cannot create {name}: {detail}")


async def delete_topics(kafka: KafkaClient, topics: Collection[Topic]) -> None:
    """Delete `topics`, and return once Kafka's metadata does not list them."""
    async with open_admin_client(kafka) as admin:
        remaining_topics = (await describe_topics(kafka, admin)).keys() - set(topics)
        response = await admin.delete_topics([kafka.qualify_name(topic) for topic in topics])
        for name, error_code in response.topic_error_codes:
            if error_code:
                raise for_code(error_code)(f"cannot delete {name}")
        await _wait_for_topics(kafka, admin, remaining_topics)


async def _wait_for_topics(
    kafka: KafkaClient, admin: AIOKafkaAdminClient, expected_topics: set[Topic]
) -> None:
    """Wait for a change to reach the brokers; the controller confirms it before they know it."""
    async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
        while (await describe_topics(kafka, admin)).keys() != expected_topics:  # noqa: ASYNC110
            await asyncio.sleep(_METADATA_POLL_SECONDS)


async def find_missing_topics(kafka: KafkaClient) -> list[Topic]:
    """Return the site's topics that do not exist in `kafka`; see `list_missing_topics`."""
    async with open_admin_client(kafka) as admin:
        return list_missing_topics(kafka, await describe_topics(kafka, admin))


def list_missing_topics(kafka: KafkaClient, topics: Mapping[Topic, TopicMetadata]) -> list[Topic]:
    """Return the site's topics that are not in `topics`.

    Raises `InputError` if a topic has another partition count than `kafka.partition_count`, since
    keys would map to partitions that do not have their state.
    """
    for topic, metadata in topics.items():
        if metadata.partition_count != kafka.partition_count:
            raise InputError(
                f"SITEWATCH_KAFKA_PARTITIONS is {kafka.partition_count}, "
                f"but {kafka.qualify_name(topic)} has {metadata.partition_count}"
            )
    return [topic for topic in Topic if topic not in topics]


async def describe_topics(
    kafka: KafkaClient, admin: AIOKafkaAdminClient
) -> dict[Topic, TopicMetadata]:
    """Return the metadata of the site's existing topics, and update `kafka.topic_ids`.

    Raises `KafkaError` if this client may not describe a topic.
    """
    topics_by_name = {kafka.qualify_name(topic): topic for topic in Topic}
    response = await send_admin_request(admin, TopicMetadataRequest(list(topics_by_name)))
    topics = {}
    for entry in response.to_object()["topics"]:
        error_type = for_code(entry["error_code"])
        if error_type is UnknownTopicOrPartitionError:
            continue
        if entry["error_code"]:
            raise error_type(f"cannot describe {entry['topic']}")
        topic_id = struct.pack(">qq", entry.get("topic_id_high", 0), entry.get("topic_id_low", 0))
        operations = entry.get("authorized_operations", -1)
        topics[topics_by_name[entry["topic"]]] = TopicMetadata(
            topic_id.hex() if any(topic_id) else "",
            len(entry["partitions"]),
            operations if operations >= 0 else None,
        )
    kafka.topic_ids |= {kafka.qualify_name(topic): entry.id for topic, entry in topics.items()}
    return topics


@asynccontextmanager
async def open_admin_client(kafka: KafkaClient) -> AsyncIterator[AIOKafkaAdminClient]:
    """Yield a started admin client. Raises `KafkaError` or `OSError` if Kafka is unreachable."""
    admin = AIOKafkaAdminClient(**kafka.connection_options)
    try:
        await _start_admin_client(admin, kafka)
        yield admin
    finally:
        await admin.close()


async def _start_admin_client(admin: AIOKafkaAdminClient, kafka: KafkaClient) -> None:
    try:
        await admin.start()
    except KafkaConnectionError:
        # The client only logs the cause of a failed bootstrap; a direct connection raises it.
        options = dict(kafka.connection_options)
        host, _, port = options.pop("bootstrap_servers")[0].rpartition(":")
        (await create_conn(host.strip("[]"), int(port), **options)).close()
        raise


def _build_new_topic(kafka: KafkaClient, topic: Topic, replication_factor: int) -> NewTopic:
    config: dict[str, int | str] = {
        "min.insync.replicas": max(1, min(2, replication_factor - 1)),
        "max.message.bytes": 4 << 20,
    }
    if topic.is_compacted:
        # Only closed segments are compacted, and a restart reads all the rest.
        config |= {
            "cleanup.policy": "compact",
            "segment.ms": 10 * _MINUTE_MS,
            "segment.bytes": 64 << 20,
        }
    else:
        config |= {
            "cleanup.policy": "delete",
            "retention.ms": int(kafka.settings.retention_days * _DAY_MS),
            "retention.bytes": -1,
            "segment.ms": _DAY_MS,
        }
    topic_configs = {name: str(value) for name, value in config.items()}
    return NewTopic(
        kafka.qualify_name(topic),
        kafka.partition_count,
        replication_factor,
        topic_configs=topic_configs,
    )
