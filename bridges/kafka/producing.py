"""Build and send record batches, and close clients with a timeout."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch

from bridges.kafka.aiokafka_adapter import abort_client, fill_batch

OutgoingRecord = tuple[bytes | None, bytes | None, Sequence[tuple[str, bytes]]]
"""Key, value and headers."""

REQUEST_TIMEOUT_SECONDS = 20
"""A client whose request exceeds this timeout is closed and replaced."""

_CLOSE_TIMEOUT_SECONDS = 2
_MIN_COMPRESSED_BYTES = 2048


def build_batch(
    records: Sequence[OutgoingRecord],
    max_bytes: int,
    timestamp: float | None = None,
    *,
    transactional: bool = False,
) -> Any:
    """Return a batch of the first of `records`, and of as many more as fit in `max_bytes`.

    Every record gets `timestamp`, by default the current time.
    """
    is_small = len(records) == 1 and len(records[0][1] or b"") < _MIN_COMPRESSED_BYTES
    # aiokafka's lz4 level costs 15 times the CPU of Snappy.
    codec = DefaultRecordBatch.CODEC_NONE if is_small else DefaultRecordBatch.CODEC_SNAPPY
    batch = BatchBuilder(max_bytes, codec, is_transactional=transactional)
    fill_batch(batch, records, int((timestamp or time.time()) * 1000))
    return batch


async def send_batch(producer: AIOKafkaProducer, batch: Any, topic: str, partition: int) -> None:
    """Send `batch` to `partition` of `topic`; return once every in-sync replica has it."""
    async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
        await (await producer.send_batch(batch, topic, partition=partition))


async def close_client(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    """Stop `client` with a timeout; its own `stop` waits indefinitely for an unreachable broker."""
    await asyncio.shield(_stop_client(client))  # `stop` would swallow a cancellation


async def _stop_client(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    # `stop` cancels and awaits the client's tasks; one that has not started raises CancelledError.
    with suppress(Exception, asyncio.CancelledError):
        async with asyncio.timeout(_CLOSE_TIMEOUT_SECONDS):
            await client.stop()
        return
    await abort_client(client)
