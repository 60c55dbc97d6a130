"""Publish to one RabbitMQ exchange with publisher confirms."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

import aio_pika
from aio_pika.abc import AbstractConnection
from aiormq.abc import AbstractChannel
from aiormq.exceptions import ChannelAccessRefused, ChannelNotFoundEntity

from bridges.common.tls import create_tls_context
from bridges.sinks.aiormq_adapter import AmqpMessage, BulkChannel, PublishResult
from bridges.sinks.base import RejectedRecord
from bridges.sinks.settings import RabbitSettings

_MAX_IN_FLIGHT = 500
_SIZE_LIMIT_PATTERN = re.compile(r"larger than (?:configured )?max size (\d+)")


class UndeliverableError(Exception):
    """No retry can deliver a message, so it is rejected."""


class AmqpPublisher:
    """Implements `connect`, `write` and `close` for sinks that decode to `AmqpMessage`."""

    def __init__(self, settings: RabbitSettings, exchange: str) -> None:
        self._settings = settings
        self._exchange = exchange
        self._connection: AbstractConnection | None = None
        self._channel: BulkChannel | None = None
        self._confirmed_ids: set[str] = set()
        self._rejection_reasons: dict[str, str] = {}
        self._max_body_bytes: int | None = None

    async def _open_connection(self) -> None:
        assert self._settings.url
        url = self._settings.url.get_secret_value()
        tls_context = create_tls_context(self._settings.ca_file) if url[4] in "sS" else None
        self._connection = await aio_pika.connect(url, ssl_context=tls_context, timeout=10)

    async def connect(self) -> None:
        """Connect, and declare the exchange as a durable topic exchange if it is missing."""
        await self._open_connection()
        is_missing = await self._is_missing(self._find_exchange)
        channel = await self._open_channel()
        if is_missing:
            await channel.exchange_declare(self._exchange, exchange_type="topic", durable=True)
        self._channel = BulkChannel(channel)

    async def check_permissions(self) -> None:
        """Connect, and raise if the user may not publish to the exchange or create it if missing.

        Nothing is published or declared.
        """
        await self._open_connection()
        await self._check_write_permission(self._exchange)
        if await self._is_missing(self._find_exchange):
            # Deleting what does not exist has no effect, but needs the same permission as creating.
            await (await self._open_channel()).exchange_delete(self._exchange, if_unused=True)

    async def _find_exchange(self, channel: AbstractChannel) -> None:
        await channel.exchange_declare(self._exchange, passive=True)

    async def _is_missing(
        self, declare_passively: Callable[[AbstractChannel], Awaitable[None]]
    ) -> bool | None:
        """Return whether `declare_passively` finds nothing, or None if it is not permitted.

        Some RabbitMQ versions require the `configure` permission for a passive declaration.
        """
        try:
            await declare_passively(await self._open_channel())
        except ChannelAccessRefused:
            return None
        except ChannelNotFoundEntity:
            return True
        return False

    async def _check_write_permission(self, exchange: str) -> None:
        """Raise `ChannelAccessRefused` unless the user may publish to `exchange`.

        The message is published in a transaction that is rolled back, so no queue receives it.
        """
        channel = await self._open_channel(publisher_confirms=False)
        with suppress(ChannelNotFoundEntity):
            await channel.tx_select()
            await channel.basic_publish(b"", exchange=exchange, routing_key="")
            await channel.tx_rollback()

    async def write(self, records: Sequence[AmqpMessage]) -> list[RejectedRecord]:
        """Publish `records`, and return those that are undeliverable or exceed the size limit.

        Raise `ConnectionError` if a message is not confirmed. The size limit is parsed from that
        failure, so an oversized record is rejected on the retry.
        """
        # A retry skips confirmed records, so one rejecting queue causes no duplicates in others.
        self._confirmed_ids &= {record.message_id for record in records}
        self._rejection_reasons.clear()
        rejected_records = []
        pending_by_id = {}
        for index, record in enumerate(records):
            if self._max_body_bytes and len(record.body) > self._max_body_bytes:
                rejected_records.append(
                    RejectedRecord(index, f"RabbitMQ takes {self._max_body_bytes} bytes at most")
                )
            elif record.message_id not in self._confirmed_ids:
                pending_by_id[record.message_id] = record
        pending_records = list(pending_by_id.values())
        for start in range(0, len(pending_records), _MAX_IN_FLIGHT):
            await self._publish_batch(pending_records[start : start + _MAX_IN_FLIGHT])
        rejected_records += [
            RejectedRecord(index, self._rejection_reasons[record.message_id])
            for index, record in enumerate(records)
            if record.message_id in self._rejection_reasons
        ]
        self._confirmed_ids.clear()
        self._max_body_bytes = None
        return rejected_records

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _open_channel(self, *, publisher_confirms: bool = True) -> AbstractChannel:
        """Return a new channel. RabbitMQ closes a channel on which a request fails."""
        assert self._connection and self._connection.transport
        aiormq_connection = self._connection.transport.connection
        return await aiormq_connection.channel(publisher_confirms=publisher_confirms)

    async def _publish_batch(self, records: Sequence[AmqpMessage]) -> None:
        errors_by_id = await self._publish_and_confirm(records)
        errors = []
        self._confirmed_ids.update(
            record.message_id for record in records if record.message_id not in errors_by_id
        )
        for message_id, error in errors_by_id.items():
            if isinstance(error, UndeliverableError):
                self._rejection_reasons[message_id] = str(error)
                continue
            errors.append(error)
            if size_match := _SIZE_LIMIT_PATTERN.search(str(error)):
                self._max_body_bytes = int(size_match[1])
        if errors:
            # Wrapped, because aiormq reports a lost connection as a CancelledError.
            raise ConnectionError(f"RabbitMQ did not confirm: {errors[0]!r}")

    async def _publish_and_confirm(
        self, records: Sequence[AmqpMessage]
    ) -> Mapping[str, BaseException]:
        """Publish `records`, and return the cause for each one that failed, by message id."""
        return (await self._send_messages(self._exchange, records, mandatory=False)).errors

    async def _send_messages(
        self, exchange: str, records: Sequence[AmqpMessage], *, mandatory: bool
    ) -> PublishResult:
        assert self._channel
        return await self._channel.publish_messages(exchange, records, mandatory=mandatory)
