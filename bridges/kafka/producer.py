"""Write whole record batches idempotently, on the caller's task."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from aiokafka import TopicPartition
from aiokafka.client import AIOKafkaClient
from aiokafka.errors import (
    DuplicateSequenceNumber,
    KafkaError,
    LeaderNotAvailableError,
    TopicAuthorizationFailedError,
    for_code,
)
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import InitProducerIdRequest

from bridges.kafka.aiokafka_adapter import encode_batch

_ALL_REPLICAS = -1
_RETRY_DELAY_SECONDS = 0.1
_SEQUENCE_MODULUS = 2**31

WriteResults = dict[TopicPartition, int | KafkaError]
"""The first offset of each partition's batch (-1 if unknown), or the error that rejected it."""

_EncodedBatches = dict[TopicPartition, bytes]


@dataclass(slots=True)
class _ProducerIdentity:
    producer_id: int
    epoch: int
    next_sequences: Counter[TopicPartition] = field(default_factory=Counter)


class BatchProducer:
    """Replaces `AIOKafkaProducer.send_batch`, whose tasks cost more than the request itself.

    `connection_options` go to aiokafka's network client, which connects on first use. A batch is
    resent with the same sequence number, so Kafka stores it once.
    """

    def __init__(self, connection_options: Mapping[str, Any]) -> None:
        self._client = AIOKafkaClient(**connection_options)
        self._timeout_ms: int = connection_options["request_timeout_ms"]
        self._identity: _ProducerIdentity | None = None
        self._identity_lock = asyncio.Lock()
        self._partition_locks: defaultdict[TopicPartition, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._topics: set[str] = set()
        self._is_connected = self._is_closed = False

    @property
    def producer_id(self) -> int | None:
        return self._identity.producer_id if self._identity else None

    async def write_batches(self, batches: Mapping[TopicPartition, Any]) -> WriteResults:
        """Write `batches`, and return when each is on all in-sync replicas or is rejected.

        Retriable errors are retried without limit, so the caller must set a timeout.
        """
        locks = self._partition_locks
        if len(batches) > 1 and any(locks[partition].locked() for partition in batches):
            # A partition that is unavailable must not delay the others.
            parts = await asyncio.gather(*(self.write_batches({it: batches[it]}) for it in batches))
            return {partition: result for part in parts for partition, result in part.items()}
        held_partitions: set[TopicPartition] = set()
        try:
            # A partition accepts sequence numbers only in order, also after a retry.
            for partition in sorted(batches):
                await locks[partition].acquire()
                held_partitions.add(partition)
            return await self._send_with_retries(
                await self._encode_batches(batches), held_partitions
            )
        finally:
            for partition in held_partitions:
                self._identity = None  # the partition's sequence numbers may have a gap
                locks[partition].release()

    async def close(self) -> None:
        """Close the connections. Writes in progress raise `ConnectionError`."""
        self._is_closed = True
        await self._client.close()

    async def _encode_batches(self, batches: Mapping[TopicPartition, Any]) -> _EncodedBatches:
        identity = self._identity or await self._fetch_identity()
        encoded_batches = {}
        for partition, batch in batches.items():
            if partition.topic not in self._topics:
                await self._client.add_topic(partition.topic)
                self._topics.add(partition.topic)
            sequence = identity.next_sequences[partition]
            encoded_batches[partition] = encode_batch(
                batch, identity.producer_id, identity.epoch, sequence
            )
            identity.next_sequences[partition] = (
                sequence + batch.record_count()
            ) % _SEQUENCE_MODULUS
        return encoded_batches

    async def _fetch_identity(self) -> _ProducerIdentity:
        async with self._identity_lock:
            self._check_open()
            if not self._is_connected:
                await self._client.bootstrap()
                self._is_connected = True
            while self._identity is None:
                request = InitProducerIdRequest(None, self._timeout_ms)
                response = await self._client.send(self._client.get_random_node(), request)
                if not response.error_code:
                    self._identity = _ProducerIdentity(
                        response.producer_id, response.producer_epoch
                    )
                elif (error := for_code(response.error_code)()).retriable:
                    await self._wait_before_retry()
                else:
                    raise error
            return self._identity

    async def _send_with_retries(
        self, pending: _EncodedBatches, held_partitions: set[TopicPartition]
    ) -> WriteResults:
        """Send `pending`; unlock each written partition and remove it from `held_partitions`."""
        results: WriteResults = {}
        while True:
            by_leader: dict[int | None, _EncodedBatches] = defaultdict(dict)
            for partition, encoded in pending.items():
                by_leader[self._client.cluster.leader_for_partition(partition)][partition] = encoded
            requests = [self._send_request(*item) for item in by_leader.items()]
            # `gather` would wrap a single request in a task.
            responses = await asyncio.gather(*requests) if requests[1:] else [await requests[0]]
            for response in responses:
                for partition, result in response.items():
                    if not (isinstance(result, KafkaError) and result.retriable):
                        results[partition] = result
                        del pending[partition]
                    if not isinstance(result, KafkaError):
                        held_partitions.remove(partition)
                        self._partition_locks[partition].release()
            if not pending:
                return results
            await self._wait_before_retry()

    async def _send_request(
        self, node_id: int | None, encoded_batches: _EncodedBatches
    ) -> WriteResults:
        self._check_open()
        if node_id is None or node_id < 0:
            denied_topics = self._client.cluster.unauthorized_topics
            return {
                partition: TopicAuthorizationFailedError(partition.topic)
                if partition.topic in denied_topics
                else LeaderNotAvailableError()
                for partition in encoded_batches
            }
        topics = defaultdict(list)
        for (topic, index), encoded in encoded_batches.items():
            topics[topic].append((index, encoded))
        request = ProduceRequest(None, _ALL_REPLICAS, self._timeout_ms, list(topics.items()))
        try:
            response = await self._client.send(node_id, request)
        except KafkaError as error:
            return dict.fromkeys(encoded_batches, error)
        return {
            TopicPartition(topic, index): offset
            if error_code in (0, DuplicateSequenceNumber.errno)
            else for_code(error_code)(topic)
            for topic, partitions in response.topics
            for index, error_code, offset, *_ in partitions
        }

    async def _wait_before_retry(self) -> None:
        self._client.force_metadata_update()
        await asyncio.sleep(_RETRY_DELAY_SECONDS)
        self._check_open()

    def _check_open(self) -> None:
        if self._is_closed:
            raise ConnectionError("the producer was closed")
