"""Adapter for aiormq: the only module that uses its undocumented names.

aiormq is pinned to a minor version, and tests/bridges/test_adapters.py checks each name.
"""

import asyncio
import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple, Self, cast

from aiormq import Channel, spec
from aiormq.abc import AbstractChannel, ChannelFrame
from pamqp.constants import FRAME_BODY, FRAME_END_CHAR
from pamqp.frame import marshal
from pamqp.header import ContentHeader

_FRAME_START = struct.Struct("!BHI")
_BODY_SIZE_SLICE = slice(11, 19)
"""Position of the body size in a content header frame."""

AmqpHeaders = tuple[tuple[str, str], ...]


class AmqpMessage(NamedTuple):
    routing_key: str
    body: bytes
    message_id: str
    """Stable across retries, so that consumers can deduplicate."""
    headers: AmqpHeaders = ()

    @classmethod
    def create_validated(cls, routing_key: str, body: bytes, message_id: str) -> Self:
        """Return a message, or raise `ValueError` if `routing_key` or `message_id` is invalid.

        AMQP limits both to 255 bytes, so publishing would fail on every retry.
        """
        if max(len(routing_key.encode()), len(message_id.encode())) > 255:
            raise ValueError("a routing key or message id is over 255 bytes")
        if not message_id:
            raise ValueError("the message id is empty")
        return cls(routing_key, body, message_id)


class PublishResult(NamedTuple):
    errors: dict[str, BaseException]
    """The cause for each message that RabbitMQ did not confirm, by message id."""
    returned_ids: set[str]
    """The ids of the mandatory messages that no queue received."""


class BulkChannel:
    """Publishes batches on `channel`, which must be in confirm mode and have no other publisher.

    The public `basic_publish` uses a task, a lock, a future and a write per message, which costs
    twice as much as the rest of the pipeline. This class uses one write and one future per batch.
    """

    def __init__(self, channel: AbstractChannel) -> None:
        self._channel = cast(Channel, channel)
        self._unconfirmed_ids: dict[int, str] = {}
        """Message ids by delivery tag, in ascending order."""
        self._result = PublishResult({}, set())
        self._all_confirmed: asyncio.Future[None] = self._channel.loop.create_future()
        vars(channel).update(
            _on_confirm_frame=self._handle_confirm, _on_return_frame=self._handle_return
        )

    async def publish_messages(
        self, exchange: str, messages: Sequence[AmqpMessage], *, mandatory: bool
    ) -> PublishResult:
        """Publish `messages`, which have distinct ids; return when each is confirmed or failed.

        Must not be called concurrently, or again after a cancellation.
        """
        channel = self._channel
        message_ids = [message.message_id for message in messages]
        frames = b"".join(self._encode_frames(exchange, messages, mandatory))
        self._unconfirmed_ids = dict(enumerate(message_ids, channel.delivery_tag + 1))
        self._result = result = PublishResult({}, set())
        self._all_confirmed, channel_closed = channel.loop.create_future(), channel.closing
        channel.delivery_tag += len(messages)
        await channel.write_queue.put(ChannelFrame(frames, should_close=False))
        await asyncio.wait((self._all_confirmed, channel_closed), return_when="FIRST_COMPLETED")
        channel_closed.cancel()
        cause = None if channel_closed.cancelled() else channel_closed.exception()
        for message_id in self._unconfirmed_ids.values():
            result.errors[message_id] = cause or ConnectionError("the channel was closed")
        return result

    async def _handle_confirm(self, frame: spec.Basic.Ack | spec.Basic.Nack) -> None:
        last_tag, unconfirmed_ids = frame.delivery_tag, self._unconfirmed_ids
        tags = takewhile(last_tag.__ge__, unconfirmed_ids) if frame.multiple else [last_tag]
        message_ids = [unconfirmed_ids.pop(tag) for tag in list(tags) if tag in unconfirmed_ids]
        if isinstance(frame, spec.Basic.Nack):
            error = ConnectionError("a queue rejected the message (Basic.Nack)")
            self._result.errors.update(dict.fromkeys(message_ids, error))
        if message_ids and not unconfirmed_ids:
            self._all_confirmed.set_result(None)

    async def _handle_return(self, frame: spec.Basic.Return) -> None:
        """Record an unroutable message. RabbitMQ returns it before it confirms it."""
        header = cast(ContentHeader, await self._channel._get_frame())
        await self._channel._read_content(frame, header)
        self._result.returned_ids.add(cast(str, header.properties.message_id))

    def _encode_frames(
        self, exchange: str, messages: Sequence[AmqpMessage], mandatory: bool
    ) -> Iterator[bytes]:
        channel_number, max_frame_bytes = self._channel.number, self._channel.max_content_size
        for routing_key, body, message_id, headers in messages:
            encoded_id = message_id.encode()
            prefix, properties = _encode_frame_template(
                channel_number, exchange, routing_key, mandatory, headers, len(encoded_id)
            )
            yield b"".join((prefix, len(body).to_bytes(8), properties, encoded_id, FRAME_END_CHAR))
            for offset in range(0, len(body), max_frame_bytes):
                chunk = body[offset : offset + max_frame_bytes]
                yield _FRAME_START.pack(FRAME_BODY, channel_number, len(chunk))
                yield chunk
                yield FRAME_END_CHAR


@lru_cache(maxsize=1024)
def _encode_frame_template(
    channel_number: int,
    exchange: str,
    routing_key: str,
    mandatory: bool,
    headers: AmqpHeaders,
    id_bytes: int,
) -> tuple[bytes, bytes]:
    """Return a message's bytes before its body size, and those between that and its id."""
    method = spec.Basic.Publish(exchange=exchange, routing_key=routing_key, mandatory=mandatory)
    properties = spec.Basic.Properties(
        content_type="application/json",
        content_encoding="UTF-8",
        delivery_mode=2,
        message_id="0" * id_bytes,
        headers=dict(headers) or None,
    )
    header = marshal(ContentHeader(properties=properties), channel_number)
    # `message_id` is the last property, followed only by the frame end byte.
    return (
        marshal(method, channel_number) + header[: _BODY_SIZE_SLICE.start],
        header[_BODY_SIZE_SLICE.stop : -id_bytes - 1],
    )
