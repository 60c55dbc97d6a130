"""Sinks that publish sensor messages, alerts, alarms and flow failures to RabbitMQ."""

from collections.abc import Mapping, Sequence

import msgspec
from aiormq.abc import AbstractChannel, FieldTable
from aiormq.exceptions import ChannelAccessRefused
from xxhash import xxh3_128_hexdigest

from bridges.common.monitor import HealthMonitor, describe_error
from bridges.sinks.aiormq_adapter import AmqpMessage
from bridges.sinks.amqp import AmqpPublisher, UndeliverableError
from bridges.sinks.settings import RabbitSettings
from domain.ids import derive_id
from domain.records.messages import FailureRecord
from domain.records.notifications import Notification, decode_outbox_record
from domain.site.notifications import RABBITMQ_RECEIVER
from domain.topics import Topic

_DEFAULT_EXCHANGE = ""
_URGENT_ALERT_TYPES = ("SENSOR_ANOMALY", "COMFORT_LIMIT_EXCEEDED")
_DIGEST_ALERT_TYPES = ("VENTILATION_RECOMMEND",)


class _RoomMessageFields(msgspec.Struct, gc=False):
    device: msgspec.Raw = msgspec.Raw()


_decode_room_message = msgspec.json.Decoder(_RoomMessageFields).decode


class RabbitSensorSink(AmqpPublisher):
    """Publishes the room messages that were caused by an uplink, which have a `device`."""

    name = "rabbitmq-sensors"
    topic = Topic.ROOMS
    linger_seconds = 0.5

    def __init__(self, settings: RabbitSettings) -> None:
        super().__init__(settings, settings.sensor_exchange)

    def decode(self, value: bytes) -> AmqpMessage | None:
        if not _decode_room_message(value).device:
            return None
        return AmqpMessage(self._settings.sensor_key, value, xxh3_128_hexdigest(value))


class _AlertFields(msgspec.Struct, rename="camel"):
    """The routing fields that all alert records share. The record is published unchanged."""

    alert_type: str
    event_id: str


class RabbitAlertSink(AmqpPublisher):
    """Publishes alerts, and sends unroutable ones to `settings.fallback_queue`."""

    name = "rabbitmq-alerts"
    topic = Topic.ALERTS
    linger_seconds = 0.0

    def __init__(self, settings: RabbitSettings, monitor: HealthMonitor) -> None:
        super().__init__(settings, settings.alert_exchange)
        self._monitor = monitor
        self._fallback_error: str | None = None
        self._is_fallback_visible = True
        self._prefixes = dict.fromkeys(_URGENT_ALERT_TYPES, settings.urgent_prefix)
        self._prefixes |= dict.fromkeys(_DIGEST_ALERT_TYPES, settings.digest_prefix)

    def decode(self, value: bytes) -> AmqpMessage:
        alert = msgspec.json.decode(value, type=_AlertFields)
        prefix = self._prefixes.get(alert.alert_type, self._settings.own_prefix)
        return AmqpMessage.create_validated(f"{prefix}.{alert.alert_type}", value, alert.event_id)

    async def connect(self) -> None:
        """Connect and declare the fallback queue; without permission, publish routable alerts."""
        await super().connect()
        component = f"sink:{self.name}:fallback"
        try:
            await self._check_write_permission(_DEFAULT_EXCHANGE)
            is_missing = await self._is_missing(self._find_fallback_queue)
            self._is_fallback_visible = is_missing is not None
            if is_missing:
                queue_arguments: FieldTable = {"x-max-length": self._settings.fallback_length}
                await (await self._open_channel()).queue_declare(
                    self._settings.fallback_queue, durable=True, arguments=queue_arguments
                )
        except ChannelAccessRefused as error:
            self._fallback_error = f"unroutable alerts cannot be parked: {describe_error(error)}"
            self._monitor.mark_down(component, self._fallback_error)
        else:
            self._fallback_error = None
            self._monitor.remove_component(component)

    async def check_permissions(self) -> None:
        await super().check_permissions()
        await self._check_write_permission(_DEFAULT_EXCHANGE)
        if await self._is_missing(self._find_fallback_queue):
            await (await self._open_channel()).queue_delete(
                self._settings.fallback_queue, if_unused=True, if_empty=True
            )

    async def _find_fallback_queue(self, channel: AbstractChannel) -> None:
        await channel.queue_declare(self._settings.fallback_queue, passive=True)

    async def _publish_and_confirm(
        self, records: Sequence[AmqpMessage]
    ) -> Mapping[str, BaseException]:
        errors, returned_ids = await self._send_messages(self._exchange, records, mandatory=True)
        if not returned_ids:
            return errors
        unroutable_records = [record for record in records if record.message_id in returned_ids]
        return errors | await self._park_messages(unroutable_records)

    async def _park_messages(self, records: Sequence[AmqpMessage]) -> dict[str, BaseException]:
        """Publish `records` to the fallback queue; return the failures by message id."""
        queue, exchange = self._settings.fallback_queue, self._exchange
        causes = {
            record.message_id: (
                f"no queue is bound to exchange {exchange} for routing key {record.routing_key}"
            )
            for record in records
        }
        if self._fallback_error:
            return {
                message_id: UndeliverableError(f"{cause}, and {self._fallback_error}")
                for message_id, cause in causes.items()
            }
        parked_records = [
            record._replace(
                routing_key=queue,
                headers=(("exchange", exchange), ("routing_key", record.routing_key)),
            )
            for record in records
        ]
        errors, returned_ids = await self._send_messages(
            _DEFAULT_EXCHANGE, parked_records, mandatory=True
        )
        # A visible queue was deleted, and the next `connect` declares it.
        error_type = LookupError if self._is_fallback_visible else UndeliverableError
        for message_id, cause in causes.items():
            if message_id in returned_ids:
                errors[message_id] = error_type(f"{cause}, and the queue {queue} does not exist")
            elif message_id not in errors:
                self._monitor.discards.labels(f"sink:{self.name}", "parked").inc()
                self._monitor.log_warning(
                    "unrouted alert", "%s; alerts are parked in %s", cause, queue
                )
        return errors


class RabbitAlarmSink(AmqpPublisher):
    """Publishes each opening and clearing of an alarm that the notification stage releases."""

    name = RABBITMQ_RECEIVER
    topic = Topic.NOTIFICATIONS
    linger_seconds = 0.0

    def __init__(self, settings: RabbitSettings) -> None:
        super().__init__(settings, settings.alert_exchange)

    def decode(self, value: bytes) -> AmqpMessage | None:
        record = decode_outbox_record(value)
        if record.receiver != self.name or not isinstance(record, Notification):
            return None
        (item,) = record.items
        routing_key = f"{self._settings.own_prefix}.alarm.{item.alarm.state}.{item.alarm.type}"
        body = msgspec.json.encode(item.alarm)
        return AmqpMessage.create_validated(routing_key, body, item.delivery_id)


class RabbitFlowFailureSink(AmqpPublisher):
    """Publishes the records of the errors topic that have a `flow_id`."""

    name = "rabbitmq-flow-failures"
    topic = Topic.ERRORS
    linger_seconds = 0.0

    def __init__(self, settings: RabbitSettings) -> None:
        super().__init__(settings, settings.alert_exchange)

    def decode(self, value: bytes) -> AmqpMessage | None:
        failure = msgspec.json.decode(value, type=FailureRecord)
        if failure.flow_id is None:
            return None
        event_id = derive_id("failure", failure.room_id, failure.flow_id, failure.failed_at)
        return AmqpMessage(f"{self._settings.own_prefix}.flow.failure", value, event_id)
