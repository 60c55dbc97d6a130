"""Delivery to one receiver: pacing, retries, receipts and failure reports."""

import asyncio
import time
from typing import Literal

import msgspec

from bridges.common.monitor import describe_error
from bridges.common.retry import retry_with_backoff
from bridges.control_store.variables import read_environment
from bridges.kafka.group import GroupConsumer
from bridges.notifications.channel import Channel, DeliveryError
from bridges.notifications.queue import OutgoingMessage, ReceiverQueue
from bridges.notifications.receivers import ChannelFactory, EnvironmentRecipient
from domain.records.messages import FailureRecord
from domain.records.notifications import NOTIFICATION_PARTITION, DeliveryReceipt, ReceiverStatus
from domain.site.notifications import ReceiverSpec
from domain.topics import Topic
from topologies.runtime.delivery.events import publish_events


class ReceiverSender:
    """Sends `queue` to `receiver`, one message at a time, while the session of `member` is valid.

    A receipt is in Kafka before the next message is sent, so a crash repeats at most one.
    """

    def __init__(
        self,
        name: str,
        receiver: ReceiverSpec | EnvironmentRecipient,
        queue: ReceiverQueue,
        channels: ChannelFactory,
        member: GroupConsumer,
    ) -> None:
        self.receiver = receiver
        self._name = name
        self._component = f"sink:{name}"
        self._queue = queue
        self._channels = channels
        self._member = member
        self._kafka, self._monitor = member.kafka, member.kafka.monitor
        self._channel: Channel | None = None
        self._queue_changed = asyncio.Event()
        self._is_failing: bool | None = None
        """The last status that the stage was given, or None before the first."""
        self._failed_item_ids: set[str] = set()

    def notify_queue_changed(self) -> None:
        self._monitor.lag.labels(f"sink-{self._name}").set(self._queue.item_count)
        self._queue_changed.set()

    async def run(self) -> None:
        """Deliver until cancelled."""
        try:
            while True:
                self.notify_queue_changed()
                await retry_with_backoff(self._monitor, self._component, self._send_next_message)
                self.notify_queue_changed()
                while not self._queue.item_count:
                    self._queue_changed.clear()
                    await self._queue_changed.wait()
        finally:
            self._monitor.remove_component(self._component)
            self._monitor.lag.remove(f"sink-{self._name}")
            if self._channel:
                await self._channel.close()

    async def _send_next_message(self) -> None:
        """Make one attempt. Each attempt chooses anew, so that an urgent message goes first."""
        message = None
        try:
            channel = self._channel or await self._open_channel()
            if not self._queue.item_count:
                await self._publish_status(None)  # a corrected URL ends the failure
                return
            await channel.rate_limiter.acquire()
            await self._member.wait_for_valid_session(lambda: True)
            if not self._queue.item_count:
                return
            is_event = channel.is_event_receiver
            message = self._queue.get_next_event() if is_event else self._queue.get_next_message()
            if not channel.accepts_reason(message.notification.reason):
                await self._publish_receipt(message, "dropped")
                return
            rejection = await channel.send_notification(message.notification)
        except DeliveryError as error:
            await self._report_failure(message, describe_error(str(error)))
            raise
        except Exception as error:
            # The text of an unexpected exception may contain the URL.
            await self._report_failure(message, type(error).__name__)
            raise DeliveryError(type(error).__name__) from None
        await self._publish_receipt(message, "rejected" if rejection else "delivered", rejection)
        self._failed_item_ids.clear()
        self._monitor.records.labels(self._component).inc()
        if rejection:
            await self._report_rejection(message, rejection)
        await self._publish_status(rejection)

    async def _open_channel(self) -> Channel:
        channel = self._channels.create_channel(self.receiver, read_environment())
        try:
            await channel.prepare()
        except BaseException:
            await channel.close()
            raise
        self._channel = channel
        return channel

    async def _report_failure(self, message: OutgoingMessage | None, error: str) -> None:
        """Publish a receipt for each item's first failure."""
        if message is None and self._queue.item_count:
            message = self._queue.get_next_message()
        if message and not self._failed_item_ids.issuperset(message.alarm_ids):
            new_ids = {
                item_id: alarm_id
                for item_id, alarm_id in message.alarm_ids.items()
                if item_id not in self._failed_item_ids
            }
            await self._publish_receipt(message._replace(alarm_ids=new_ids), "failed", error)
            self._failed_item_ids.update(new_ids)
        await self._publish_status(error)

    async def _report_rejection(self, message: OutgoingMessage, rejection: str) -> None:
        component = self._component
        self._monitor.discards.labels(component, "refused").inc()
        self._monitor.log_warning(
            f"{component} refusal", "%s refused a record: %s", component, rejection
        )
        record = msgspec.json.encode(message.notification.items[0].alarm).decode()
        failure = FailureRecord(component, time.time(), "Refused", rejection, record=record)
        kafka_record = (component.encode(), msgspec.json.encode(failure), ())
        await self._kafka.publish(Topic.ERRORS, 0, [kafka_record])

    async def _publish_receipt(
        self,
        message: OutgoingMessage,
        outcome: Literal["delivered", "rejected", "failed", "dropped"],
        error: str | None = None,
    ) -> None:
        receipt = DeliveryReceipt(
            self._name, message.notification.reason, time.time(), outcome, message.alarm_ids, error
        )
        kafka_record = (self._name.encode(), msgspec.json.encode(receipt), ())
        await self._kafka.publish(Topic.NOTIFICATIONS, NOTIFICATION_PARTITION, [kafka_record])
        if outcome != "failed":
            self._queue.remove_items(message.alarm_ids)

    async def _publish_status(self, error: str | None) -> None:
        if self._is_failing != (error is not None):
            await publish_events(self._kafka, [ReceiverStatus(time.time(), self._name, error)])
            self._is_failing = error is not None
