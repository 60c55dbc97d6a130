"""Delivers the `notifications` topic, with one task per receiver.

The topic is the outbox: it holds each notification and, once that is delivered, a receipt. The
worker that owns its partition rebuilds the queues from both, so progress does not depend on
committed offsets, and a notification that the stage publishes again is not sent again.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable

from aiokafka import TopicPartition
from cachetools import FIFOCache
from msgspec.structs import replace

from bridges.common.monitor import describe_error
from bridges.common.tasks import cancel_tasks, run_until_first_completes
from bridges.kafka.client import KafkaClient
from bridges.notifications.heartbeat import run_heartbeat
from bridges.notifications.queue import ReceiverQueue
from bridges.notifications.receivers import ChannelFactory, EnvironmentRecipient
from domain.records.notifications import (
    NOTIFICATION_PARTITION,
    Notification,
    OutboxRecord,
    decode_outbox_record,
)
from domain.site.notifications import RABBITMQ_RECEIVER, ReceiverSpec
from domain.site.snapshot import Site
from domain.topics import Topic
from topologies.runtime.delivery.assignment import IDLE_POLL_SECONDS, AssignmentConsumer
from topologies.runtime.delivery.sender import ReceiverSender

DISPATCHER_GROUP = "sink-notifications"

_BATCH_RECORDS = 500
_REMEMBERED_ITEM_IDS = 100_000
_RECONCILE_INTERVAL_SECONDS = 1


class NotificationDispatcher(AssignmentConsumer):
    """Sends to the receivers of `get_site()` and to those of `channels`; sends the heartbeat."""

    def __init__(
        self, kafka: KafkaClient, channels: ChannelFactory, get_site: Callable[[], Site]
    ) -> None:
        super().__init__(kafka, DISPATCHER_GROUP, Topic.NOTIFICATIONS)
        self._channels = channels
        self._get_site = get_site
        self._partition = TopicPartition(
            kafka.qualify_name(Topic.NOTIFICATIONS), NOTIFICATION_PARTITION
        )
        self._queues: dict[str, ReceiverQueue] = defaultdict(ReceiverQueue)
        self._senders: dict[str, ReceiverSender] = {}
        self._item_ids: FIFOCache[str, None] = FIFOCache(_REMEMBERED_ITEM_IDS)

    async def process_assignment(self, partitions: set[TopicPartition]) -> None:
        if self._partition not in partitions:
            await asyncio.Future()
        partition = self._partition
        try:
            end_offset = (await self.consumer.end_offsets([partition]))[partition]
            self.reader.assign(await self.consumer.beginning_offsets([partition]))
            await self._read_outbox(end_offset)
            await run_until_first_completes(
                self._read_outbox(math.inf),
                self._run_senders(),
                run_heartbeat(self._get_site, self.kafka.monitor),
            )
        finally:
            self._queues.clear()
            self._item_ids.clear()

    async def _read_outbox(self, end_offset: float) -> None:
        """Apply the topic's records to the queues, up to `end_offset`."""
        while self.reader.positions[self._partition] < end_offset:
            fetched = await self.reader.read_records(_BATCH_RECORDS, IDLE_POLL_SECONDS)
            for record_range in fetched.values():
                for kafka_record in record_range.records:
                    try:
                        self._apply_record(decode_outbox_record(kafka_record.value))
                    except (ValueError, TypeError, RecursionError) as error:
                        self.kafka.monitor.discards.labels(self.name, "unreadable_record").inc()
                        self.kafka.monitor.log_warning(
                            self.name, "%s skipped a record: %s", self.name, describe_error(error)
                        )
            for sender in self._senders.values():
                sender.notify_queue_changed()
            if fetched and not self.reader.lag:
                await self.commit_offsets(self.reader.positions)  # only to report progress
            self.report_lag()

    def _apply_record(self, record: OutboxRecord) -> None:
        if record.receiver == RABBITMQ_RECEIVER:
            return  # its sink reads the topic itself, in batches
        if isinstance(record, Notification):
            new_items = [item for item in record.items if item.id not in self._item_ids]
            self._item_ids.update((item.id, None) for item in new_items)
            self._queues[record.receiver].add_notification(replace(record, items=new_items))
        elif record.outcome != "failed":
            self._queues[record.receiver].remove_items(record.alarm_ids)

    async def _run_senders(self) -> None:
        """Start and cancel senders to match the site. A queue outlives a change of its URL."""
        tasks: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                receivers: dict[str, ReceiverSpec | EnvironmentRecipient] = {
                    **self._get_site().notifications.receivers,
                    **self._channels.recipients,
                }
                for name, sender in list(self._senders.items()):
                    if tasks[name].done():
                        tasks[name].result()
                    if sender.receiver != receivers.get(name):
                        await cancel_tasks(tasks.pop(name))
                        del self._senders[name]
                for name in receivers.keys() - self._senders.keys():
                    self._senders[name] = sender = ReceiverSender(
                        name, receivers[name], self._queues[name], self._channels, self
                    )
                    tasks[name] = asyncio.create_task(sender.run())
                await asyncio.sleep(_RECONCILE_INTERVAL_SECONDS)
        finally:
            self._senders.clear()
            await cancel_tasks(*tasks.values())
