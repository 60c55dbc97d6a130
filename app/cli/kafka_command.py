"""Kafka client lifecycle and error handling for CLI commands."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiokafka.errors import KafkaError

from app.settings import AppSettings
from bridges.common.monitor import HealthMonitor, describe_error
from bridges.kafka.admin import find_missing_topics
from bridges.kafka.client import KafkaClient
from domain.errors import InputError


def run_with_kafka(
    settings: AppSettings,
    operation: Callable[[KafkaClient], Awaitable[None]],
    *,
    require_topics: bool = True,
) -> None:
    """Run `operation` with a Kafka client until it returns or is interrupted by Ctrl-C.

    Raise `InputError` if the cluster in `settings` is unreachable, or if a topic is missing and
    `require_topics` is True.
    """

    async def run_operation() -> None:
        kafka = KafkaClient(settings.kafka, HealthMonitor())
        try:
            if require_topics and (missing_topics := await find_missing_topics(kafka)):
                raise InputError(
                    f"there is no topic {kafka.qualify_name(missing_topics[0])}: "
                    "start a worker first, or check SITEWATCH_KAFKA_PREFIX"
                )
            await operation(kafka)
        except BrokenPipeError:
            raise
        except (KafkaError, OSError) as error:
            raise InputError(f"SITEWATCH_KAFKA_URL: {describe_error(error)}") from None
        finally:
            await kafka.close()

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    with suppress(KeyboardInterrupt):
        asyncio.run(run_operation())
