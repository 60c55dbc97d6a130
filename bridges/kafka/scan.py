"""Read a topic up to its current end, without a consumer group."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from bridges.kafka.aiokafka_adapter import count_received_bytes
from bridges.kafka.client import KafkaClient
from bridges.kafka.producing import REQUEST_TIMEOUT_SECONDS
from domain.topics import Topic

_POLL_MS = 50


async def scan_topic(
    kafka: KafkaClient, topic: Topic, positions: dict[int, int], *, last: int | None = None
) -> AsyncIterator[list[ConsumerRecord]]:
    """Yield the committed records from `positions` (partition to offset) to the current end.

    `positions` is updated in place, so a later call resumes there. `last` limits the scan to that
    many offsets at the end of each partition. Raises `KafkaError` or `TimeoutError` if Kafka is
    unreachable or the scan makes no progress.
    """
    async with kafka.open_consumer(fetch_max_wait_ms=_POLL_MS) as consumer:
        async for kafka_records in scan_with_consumer(
            consumer, kafka.qualify_name(topic), positions, last=last
        ):
            yield kafka_records


async def scan_with_consumer(
    consumer: AIOKafkaConsumer, topic: str, positions: dict[int, int], *, last: int | None = None
) -> AsyncIterator[list[ConsumerRecord]]:
    """Like `scan_topic`, with an open `consumer` and the full name of `topic`."""
    partitions = [TopicPartition(topic, partition) for partition in positions]
    end_offsets = await consumer.end_offsets(partitions)
    if last is not None:
        positions |= {
            partition.partition: max(positions[partition.partition], end_offsets[partition] - last)
            for partition in partitions
        }
    unfinished = [
        partition
        for partition in partitions
        if positions[partition.partition] < end_offsets[partition]
    ]
    if not unfinished:
        return
    consumer.assign(unfinished)
    for partition in unfinished:
        consumer.seek(partition, positions[partition.partition])
    get_time = asyncio.get_running_loop().time
    last_progress_at, byte_count = get_time(), 0
    while unfinished:
        for kafka_records in (await consumer.getmany(*unfinished, timeout_ms=_POLL_MS)).values():
            yield kafka_records
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
            new_positions = await _get_positions(consumer, unfinished)
        previous_byte_count, byte_count = byte_count, count_received_bytes(consumer)
        if byte_count > previous_byte_count or not new_positions.items() <= positions.items():
            last_progress_at = get_time()
        elif get_time() - last_progress_at > REQUEST_TIMEOUT_SECONDS:
            raise TimeoutError(f"reading {topic} makes no progress")
        positions |= new_positions
        unfinished = [
            partition
            for partition in unfinished
            if positions[partition.partition] < end_offsets[partition]
        ]
    consumer.unsubscribe()


async def _get_positions(
    consumer: AIOKafkaConsumer, partitions: Iterable[TopicPartition]
) -> dict[int, int]:
    return {partition.partition: await consumer.position(partition) for partition in partitions}
