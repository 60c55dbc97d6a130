"""The implementation of `faust -A app send @AGENT VALUE`.

Faust's own producer would lack the TLS and SASL settings, and the headers and the partition that
the stages depend on.
"""

import asyncio
import logging
import sys
from collections.abc import Awaitable
from typing import Any

import faust
from faust.types import TP, RecordMetadata

from app.cli.kafka_command import run_with_kafka
from app.settings import AppSettings, load_settings
from app.worker.sent_records import build_sent_record
from bridges.control_store.database import open_store_for_command
from bridges.control_store.watcher import SiteWatcher
from bridges.kafka.client import KafkaClient
from bridges.kafka.producing import REQUEST_TIMEOUT_SECONDS
from domain.errors import InputError
from domain.topics import Topic, get_partition
from topologies.pipeline import STAGES

INPUT_ERROR_EXIT_CODE = 2

_UNKNOWN_OFFSET = -1


class SendableAgent(faust.Agent):
    """An agent that `faust -A app send` can publish to."""

    # By default the logger is named after this module, whose INFO messages are shown.
    logger = logging.getLogger("faust.agents")

    async def send(
        self,
        *,
        key: bytes | None = None,
        value: bytes | None = None,
        partition: int | None = None,
        **ignored_options: Any,
    ) -> Awaitable[RecordMetadata]:
        """Publish `value` to the agent's input topic. Exit with a message on an `InputError`."""
        topic = next(stage.input_topic for stage in STAGES if stage.name == self.name)
        try:
            metadata = await asyncio.to_thread(
                _publish_value, load_settings(), topic, key, value, partition
            )
        except InputError as error:
            print(f"cannot send to @{self.name}: {error}", file=sys.stderr)
            raise SystemExit(INPUT_ERROR_EXIT_CODE) from None
        result: asyncio.Future[RecordMetadata] = asyncio.Future()
        result.set_result(metadata)
        return result


def _publish_value(
    settings: AppSettings,
    topic: Topic,
    key: bytes | None,
    value: bytes | None,
    requested_partition: int | None,
) -> RecordMetadata:
    results: list[RecordMetadata] = []

    async def publish_record(kafka: KafkaClient) -> None:
        with open_store_for_command(settings.store, settings.data, False) as store:
            watcher = SiteWatcher(store, settings, kafka.monitor)
            await watcher.refresh()
        partition_key, kafka_record = build_sent_record(topic, key, value, watcher())
        partition = get_partition(partition_key, kafka.partition_count)
        if requested_partition not in (None, partition):
            raise InputError(
                f"--partition is {requested_partition}, but the record's state is in {partition=}"
            )
        async with asyncio.timeout(2 * REQUEST_TIMEOUT_SECONDS):
            offsets = await kafka.publish_all({(topic, partition): [kafka_record]})
        topic_partition = TP(kafka.qualify_name(topic), partition)
        offset = offsets.get((topic, partition), _UNKNOWN_OFFSET)
        results.append(RecordMetadata(*topic_partition, topic_partition, offset))

    run_with_kafka(settings, publish_record)
    return results[0]
