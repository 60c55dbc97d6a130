"""The only module that depends on aiokafka's private names.

`tests/topologies/runtime/test_private_names.py` fails if an upgrade removes one of them.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.client import AIOKafkaClient
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.structs import OffsetAndMetadata

COORDINATOR_TASK_NAMES = ("_coordination_task", "_heartbeat_task", "_commit_refresh_task")

_FETCH_CONNECTION_GROUP = "fetch"
_NO_HEADERS: list[tuple[str, bytes]] = []


def get_network_client(consumer: AIOKafkaConsumer) -> AIOKafkaClient:
    """Return the client that holds the broker connections and metadata of `consumer`."""
    return consumer._client


def get_group_generation(consumer: AIOKafkaConsumer) -> int:
    """Return the generation id of the group that `consumer` has joined."""
    return int(consumer._coordinator.generation)


async def send_admin_request(
    admin: AIOKafkaAdminClient, request: Any, node_id: int | None = None
) -> Any:
    """Send `request` to the broker `node_id` (default: any), and return the response."""
    return await admin._send_request(request, node_id)


async def fetch_commit(
    consumer: AIOKafkaConsumer, partition: TopicPartition
) -> OffsetAndMetadata | None:
    """Return the committed offset of `partition` with its metadata, which `committed` omits."""
    commit = (await consumer._coordinator.fetch_committed_offsets([partition])).get(partition)
    return commit if commit and commit.offset >= 0 else None


def enable_idle_timeout(consumer: AIOKafkaConsumer) -> None:
    """Make the requests of `consumer` time out only while their connection receives nothing.

    aiokafka limits a request's total duration, so on a slow link a large fetch never completes.
    """
    client = get_network_client(consumer)
    get_connection = client._get_conn

    async def get_adapted_connection(*args: Any, **options: Any) -> AIOKafkaConnection | None:
        connection = await get_connection(*args, **options)
        if connection and (timeout_seconds := connection._request_timeout):
            _set_idle_timeout(connection, timeout_seconds)
        return connection

    client._get_conn = get_adapted_connection


def count_received_bytes(consumer: AIOKafkaConsumer) -> int:
    """Return the number of bytes that `consumer` has received of incomplete responses."""
    return sum(map(_count_buffered_bytes, get_network_client(consumer)._conns.values()))


def _count_buffered_bytes(connection: AIOKafkaConnection) -> int:
    return len(connection._reader._buffer) if connection._reader else 0


def _set_idle_timeout(connection: AIOKafkaConnection, timeout_seconds: float) -> None:
    """Replace the request timeout of `connection` with a timer that checks for received bytes."""
    call_later = asyncio.get_running_loop().call_later
    send_request, connection._request_timeout = connection.send, None

    async def send_with_idle_timeout(request: Any, **options: Any) -> Any:
        timer: asyncio.TimerHandle

        def check_progress(previous_byte_count: int) -> None:
            nonlocal timer
            if (byte_count := _count_buffered_bytes(connection)) != previous_byte_count:
                timer = call_later(timeout_seconds, check_progress, byte_count)
            elif not response.done():
                response.set_exception(TimeoutError())

        send_request(request, **options).close()  # its coroutine only awaits `response`
        *_, response = connection._requests[-1]
        timer = call_later(timeout_seconds, check_progress, _count_buffered_bytes(connection))
        try:
            return await response
        finally:
            timer.cancel()

    connection.send = send_with_idle_timeout


async def send_fetch_request(client: AIOKafkaClient, node_id: int, request: Any) -> Any:
    """Send `request` on a connection of its own: Kafka answers a connection's requests in order."""
    return await client.send(node_id, request, group=_FETCH_CONNECTION_GROUP)


def close_fetch_connection(client: AIOKafkaClient, node_id: int) -> None:
    """Close the connection of `send_fetch_request`, the only way to abandon a long poll."""
    if connection := client._conns.get((node_id, _FETCH_CONNECTION_GROUP)):
        connection.close(reason=CloseReason.SHUTDOWN)


def add_heartbeat_listener(consumer: AIOKafkaConsumer, listener: Callable[[float], None]) -> None:
    """Call `listener` after each successful Heartbeat or SyncGroup request of `consumer`.

    The argument is the monotonic time at which the request was sent. aiokafka keeps that time
    only in a local variable.
    """
    coordinator = consumer._coordinator
    send_request = coordinator._send_req

    async def send_and_notify(request: Any) -> Any:
        sent_at = time.monotonic()
        response = await send_request(request)
        request_type = type(request).__name__
        if request_type.startswith(("Heartbeat", "SyncGroup")) and not response.error_code:
            listener(sent_at)
        return response

    coordinator._send_req = send_and_notify


def raise_background_errors(consumer: AIOKafkaConsumer) -> None:
    """Raise if the coordinator task or the fetcher task of `consumer` has failed."""
    consumer._coordinator.check_errors()
    if consumer._fetcher.error_future.done():
        raise ConnectionError("the consumer's fetcher task has stopped")


async def abort_client(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    """Cancel the background tasks of `client` and close its connections, without flushing."""
    if isinstance(client, AIOKafkaProducer):
        tasks, network_client = [client._sender.sender_task], client.client
    else:
        network_client = get_network_client(client)
        # A consumer without a group has a coordinator that lacks these tasks.
        tasks = [getattr(client._coordinator, name, None) for name in COORDINATOR_TASK_NAMES]
        tasks += [client._fetcher.error_future] if client._fetcher else []
    for task in filter(None, tasks):
        task.cancel()
    # The connections close synchronously. The futures that report it are already cancelled if
    # `stop` timed out while it waited for them.
    await asyncio.gather(network_client.close(), return_exceptions=True)


def fill_batch(
    batch: Any,
    kafka_records: Iterable[tuple[bytes | None, bytes | None, Sequence[tuple[str, bytes]]]],
    timestamp_ms: int,
) -> None:
    """Append `kafka_records`, stamped `timestamp_ms`, to the empty `batch` until it is full.

    The public `BatchBuilder.append` takes about twice as long per record.
    """
    append = batch._builder.append
    record_count = 0
    for key, value, headers in kafka_records:
        if append(record_count, timestamp_ms, key, value, headers or _NO_HEADERS) is None:
            break
        record_count += 1
    batch._relative_offset = record_count


def encode_batch(batch: Any, producer_id: int, epoch: int, first_sequence: int) -> bytes:
    """Close `batch`, and return its wire format with the given idempotence fields."""
    batch._set_producer_state(producer_id, epoch, first_sequence)
    encoded: bytes = batch._build()
    return encoded
