"""Schedule the flushes of a `MessageBuffer` and the clock ticks of its source."""

import asyncio
import time
from collections.abc import Callable
from itertools import cycle

from bridges.mqtt.connection import BrokerError, MqttConnection
from bridges.mqtt.message_buffer import MessageBuffer
from bridges.mqtt.tick_timer import iterate_minutes

_STALL_SECONDS = 2
_BACKLOG_GRACE_SECONDS = 0.2
_MAX_TICK_DELAY_SECONDS = 600


class FlushScheduler:
    """Flushes `buffer`, and publishes a tick only after the broker's backlog is drained.

    A tick that preceded messages still queued at the broker would cause false silence alarms. No
    tick is published while `holds_lease` returns False.
    """

    def __init__(self, buffer: MessageBuffer, holds_lease: Callable[[], bool]) -> None:
        self._buffer = buffer
        self._holds_lease = holds_lease
        self._connection: MqttConnection | None = None
        self._is_backlog_drained = False
        self._is_unreachable = False
        self._pending_tick_at: float | None = None
        self._tick_delayed_since = 0.0

    def mark_reachable(self) -> None:
        """Record a CONNACK. The backlog of a resumed session starts to arrive before the SUBACK."""
        self._is_unreachable = False

    def mark_subscribed(self, connection: MqttConnection) -> None:
        """Start draining the backlog of `connection`, whose subscription was granted."""
        self._connection, self._is_backlog_drained = connection, False
        self._buffer.attach_connection(connection)
        self._buffer.flush_requested.set()

    def mark_disconnected(self, *, failed: bool) -> None:
        """Record the end of a connection attempt; `failed` is False for a cancellation.

        A connection that had drained its backlog gets one retry before ticks carry
        `connected=False`.
        """
        self._is_unreachable = failed and not self._is_backlog_drained
        self._connection, self._is_backlog_drained = None, False
        self._buffer.flush_requested.set()

    async def schedule_ticks(self) -> None:
        """Request a tick at the start of each minute, until cancelled."""
        async for self._pending_tick_at in iterate_minutes():
            self._buffer.flush_requested.set()

    async def run(self) -> None:
        """Flush the buffer on request and publish pending ticks, until cancelled.

        There is no timer: the messages that arrive during one flush form the next batch.
        """
        buffer = self._buffer
        while True:
            await buffer.flush_requested.wait()
            buffer.flush_requested.clear()
            await self._flush_buffer()
            if self._connection and (
                self._pending_tick_at or buffer.has_backlog or not self._is_backlog_drained
            ):
                await self._drain_backlog(self._connection)
            elif self._is_unreachable:
                await self._publish_tick(self._pending_tick_at, connected=False)

    async def _flush_buffer(self) -> None:
        started_at = time.monotonic()
        await self._buffer.flush(self._holds_lease)
        if time.monotonic() - started_at > _STALL_SECONDS:
            self._buffer.has_backlog = True
            self._tick_delayed_since = time.monotonic()

    async def _drain_backlog(self, connection: MqttConnection) -> None:
        """Flush until the broker's queue for `connection` is empty, then publish the pending tick.

        MQTT cannot report the queue length. A broker with a backlog refills its whole in-flight
        window after each flush, so a round with fewer messages than the previous one has emptied
        the queue. The first round does not set `window_size`, because it includes redeliveries.
        A broker that paces its replay never fills a window, and is recognized separately.
        """
        buffer = self._buffer
        self._tick_delayed_since = time.monotonic()
        window_size: int | None = None
        # Steady live traffic fills equal periods equally, like a window, so the periods vary.
        grace_factors = cycle((1, 2, 1, 1))
        while True:
            tick_at = self._pending_tick_at
            try:
                is_drained = await connection.drain_messages()
            except BrokerError:
                return
            if is_drained and buffer.has_backlog and not buffer.unacknowledged_count:
                # Some brokers send the PINGRESP before their queued messages.
                await asyncio.sleep(_BACKLOG_GRACE_SECONDS * next(grace_factors))
            message_count, round_started_at = buffer.unacknowledged_count, time.monotonic()
            await self._flush_buffer()
            # Paused with an empty buffer means lost or closing; another round would never yield.
            if connection is not self._connection or (connection.is_paused and buffer.is_empty):
                return
            is_queue_empty = (
                is_drained
                and message_count < max(1, window_size or 0)
                and self._tick_delayed_since <= round_started_at
                and not connection.is_replay_paced()
            )
            if (
                is_queue_empty
                or time.monotonic() - self._tick_delayed_since > _MAX_TICK_DELAY_SECONDS
            ):
                break
            window_size = message_count if is_drained and window_size is not None else 0
        buffer.has_backlog, self._is_backlog_drained = False, True
        await self._publish_tick(tick_at, connected=True)

    async def _publish_tick(self, tick_at: float | None, *, connected: bool) -> None:
        if tick_at is None or not self._holds_lease():
            return
        if self._pending_tick_at == tick_at:
            self._pending_tick_at = None
        started_at = time.monotonic()
        await self._buffer.publish_source_tick(tick_at, connected=connected)
        self._buffer.has_backlog |= time.monotonic() - started_at > _STALL_SECONDS
