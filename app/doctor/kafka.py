"""The diagnostic check of Kafka: its topics, the worker's permissions and the installation."""

import asyncio

from app.doctor.store import inspect_identity
from app.settings import AppSettings
from bridges.common.monitor import HealthMonitor
from bridges.installation import list_mismatches, read_snapshot
from bridges.kafka.admin import find_missing_topics
from bridges.kafka.client import KafkaClient
from bridges.kafka.permissions import list_denied_operations
from domain.errors import InputError

_GROUPS = ("agents", "bridge", "sink-alarm-history")


async def probe_kafka(settings: AppSettings) -> str:
    """Return a status message, or raise the error that would stop a worker with `settings`."""
    kafka = KafkaClient(settings.kafka, HealthMonitor())
    missing_topics = await find_missing_topics(kafka)
    if denied_operations := await list_denied_operations(kafka, _GROUPS):
        raise InputError(f"no permission for {', '.join(denied_operations)}")
    if stored_identity := await asyncio.to_thread(inspect_identity, settings):
        store_name, identity = stored_identity
        mismatches = list_mismatches(await read_snapshot(identity, kafka), store_name, kafka)
        if mismatches and not identity.adoption_requested:
            raise InputError(
                f"a worker would refuse to start; see `sitewatch adopt --dry-run`: {mismatches[0]}"
            )
    if not missing_topics:
        return "all topics exist"
    if not settings.kafka.create_topics:
        raise InputError(
            f"{len(missing_topics)} topics are missing, "
            f"such as {kafka.qualify_name(missing_topics[0])}"
        )
    return f"reachable; a worker will create {len(missing_topics)} topics"
