"""Ask Kafka which of the operations that a worker needs are denied. Nothing is written."""

from collections.abc import Iterable
from contextlib import suppress

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import (
    CoordinatorNotAvailableError,
    GroupAuthorizationFailedError,
    TransactionalIdAuthorizationFailed,
)

from bridges.kafka.admin import create_topics, describe_topics, open_admin_client
from bridges.kafka.aiokafka_adapter import send_admin_request
from bridges.kafka.client import KafkaClient
from bridges.kafka.protocol import GroupPermissionsRequest
from domain.topics import Topic

_OPERATION_BITS = {"READ": 1 << 3, "WRITE": 1 << 4}
_TRANSACTION_COORDINATOR = 1


async def list_denied_operations(kafka: KafkaClient, groups: Iterable[str]) -> list[str]:
    """Return the denied operations on the site's topics, transactional ids and consumer `groups`.

    Raises `KafkaError` if a topic may not be described, or a missing one may not be created.
    """
    async with open_admin_client(kafka) as admin:
        topics = await describe_topics(kafka, admin)
        missing_topics = [topic for topic in Topic if topic not in topics]
        if missing_topics and kafka.settings.create_topics:
            await create_topics(kafka, admin, missing_topics, validate_only=True)
        denied_operations = [
            f"{operation} on the topic {kafka.qualify_name(topic)}"
            for topic, metadata in topics.items()
            for operation, bit in _OPERATION_BITS.items()
            if metadata.authorized_operations is not None
            and not metadata.authorized_operations & bit
        ]
        for group_id in map(kafka.qualify_name, groups):
            if not await _may_read_group(admin, group_id):
                denied_operations.append(f"READ on the group {group_id}")
        # Kafka reveals only DESCRIBE here, which WRITE implies; a real use would fence a worker.
        transactional_id = f"{kafka.qualify_name(Topic.ROOMS_TABLE)}-0"
        with suppress(CoordinatorNotAvailableError):
            try:
                await admin.find_coordinator(transactional_id, _TRANSACTION_COORDINATOR)
            except TransactionalIdAuthorizationFailed:
                denied_operations.append(f"WRITE on the transactional id {transactional_id}")
    return denied_operations


async def _may_read_group(admin: AIOKafkaAdminClient, group_id: str) -> bool:
    try:
        coordinator_id = await admin.find_coordinator(group_id)
    except GroupAuthorizationFailedError:
        return False
    except CoordinatorNotAvailableError:  # a new cluster, which has checked only DESCRIBE
        return True
    response = await send_admin_request(admin, GroupPermissionsRequest(group_id), coordinator_id)
    operations = response.groups[0][-1]
    return bool(operations < 0 or operations & _OPERATION_BITS["READ"])
