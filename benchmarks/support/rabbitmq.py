"""Observe an engine's progress and alerts in RabbitMQ, at no cost to the engine."""

import asyncio
import threading

import aio_pika

from benchmarks.support.pacing import LatencyRecorder


def count_queued_messages(url: str, queue_name: str) -> int:
    async def count_messages() -> int:
        async with await aio_pika.connect(url) as connection:
            queue = await (await connection.channel()).declare_queue(queue_name, passive=True)
            return queue.declaration_result.message_count

    return asyncio.run(count_messages())


def record_alert_latencies(
    url: str, exchange: str, recorder: LatencyRecorder, stop_event: threading.Event
) -> None:
    """Pass each alert on `exchange` to `recorder`, until `stop_event` is set."""

    async def on_message(message: aio_pika.abc.AbstractIncomingMessage) -> None:
        recorder.record_alert(message.body)

    async def consume_alerts() -> None:
        async with await aio_pika.connect(url) as connection:
            queue = await (await connection.channel()).declare_queue(exclusive=True)
            await queue.bind(exchange, "alert.#")
            await queue.consume(on_message, no_ack=True)
            await asyncio.to_thread(stop_event.wait)

    asyncio.run(consume_alerts())
