"""Maintain the subscription to one broker across outages and configuration changes."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from bridges.common.polling import wait_until
from bridges.common.retry import retry_with_backoff
from bridges.common.tasks import cancel_tasks
from bridges.kafka.client import KafkaClient
from bridges.mqtt.connection import BrokerError, MqttConnection
from bridges.mqtt.filters import select_required_filters
from bridges.mqtt.flush_scheduler import FlushScheduler
from bridges.mqtt.message_buffer import MessageBuffer
from bridges.mqtt.probe import generate_client_id, supports_mqtt5_sessions
from bridges.mqtt.settings import MqttSettings
from domain.site.snapshot import BrokerConfig, Site

_FINAL_FLUSH_TIMEOUT_SECONDS = 2
_RESUBSCRIBE_SECONDS = 30
_MAX_IN_FLIGHT_MESSAGES = 500
_DELETE_SESSION_TIMEOUT_SECONDS = 600


class BrokerSubscriber:
    """Forwards the messages of one building's broker to Kafka."""

    def __init__(
        self,
        broker: BrokerConfig,
        kafka: KafkaClient,
        get_site: Callable[[], Site],
        settings: MqttSettings,
        *,
        holds_lease: Callable[[], bool],
        ephemeral: bool,
    ) -> None:
        """While `holds_lease` returns False, nothing is forwarded and no connection is opened.

        With `ephemeral`, the client id is random and the session is not persistent.
        """
        self._broker: BrokerConfig | None = broker
        self._settings = settings
        self._get_site = get_site
        self._monitor = kafka.monitor
        self._holds_lease = holds_lease
        self._ephemeral = ephemeral
        prefix = settings.client_prefix or kafka.settings.prefix
        self._client_id = generate_client_id() if ephemeral else f"{prefix}-{broker.building_id}"
        self._buffer = MessageBuffer(broker.building_id, kafka, get_site, settings.buffer_bytes)
        self._scheduler = FlushScheduler(self._buffer, holds_lease)
        self._task_group = asyncio.TaskGroup()
        self._broker_changed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._session_broker = broker
        self._session_filters = set(broker.topics)

    def update_broker(self, broker: BrokerConfig | None) -> None:
        """Apply a new configuration. If `broker` is None, `run` deletes the session and returns."""
        if broker != self._broker:
            self._broker = broker
            self._broker_changed.set_result(None)
            self._broker_changed = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        """Run until the broker is removed. Cancellation leaves the session at the broker."""
        try:
            async with self._task_group as tasks:
                scheduler_task = tasks.create_task(self._scheduler.run())
                while True:
                    if self._broker:
                        await self._serve_broker(self._broker)
                        continue
                    self._monitor.remove_component(self._buffer.component)
                    deletion_task = tasks.create_task(self._delete_session(self._session_broker))
                    await asyncio.wait(
                        (deletion_task, self._broker_changed), return_when="FIRST_COMPLETED"
                    )
                    if not self._broker:
                        scheduler_task.cancel()
                        return
        finally:
            self._buffer.count_unforwarded()
            self._monitor.remove_component(self._buffer.component)

    async def _serve_broker(self, broker: BrokerConfig) -> None:
        """Stay connected to `broker` until its URL or credentials change."""
        run_connection = partial(self._run_connection, broker)
        tasks = [
            self._task_group.create_task(self._scheduler.schedule_ticks()),
            self._task_group.create_task(
                retry_with_backoff(self._monitor, self._buffer.component, run_connection)
            ),
        ]
        try:
            while self._broker and _get_connection_key(self._broker) == _get_connection_key(broker):
                await asyncio.wait([self._broker_changed])
        finally:
            # Flush before disconnecting: the broker does not redeliver QoS 0 messages.
            if self._holds_lease():
                with suppress(TimeoutError):
                    await asyncio.wait_for(
                        self._buffer.stop_reading_and_flush(), _FINAL_FLUSH_TIMEOUT_SECONDS
                    )
            await cancel_tasks(*tasks)

    async def _run_connection(self, broker: BrokerConfig) -> None:
        await wait_until(lambda: self._holds_lease() and not self._buffer.is_full)
        self._buffer.set_filters((self._broker or broker).topics)
        try:
            if broker.error:
                raise BrokerError(broker.error)
            receive_maximum = await self._negotiate_window(broker)
            await wait_until(self._holds_lease)
            async with MqttConnection(
                broker,
                self._settings,
                self._client_id,
                clean_session=self._ephemeral,
                receive_maximum=receive_maximum,
                on_messages=self._buffer.add_messages,
            ) as connection:
                self._scheduler.mark_reachable()
                previous_broker, self._session_broker = self._session_broker, broker
                # If the session exists at the new URL, both URLs point to the same server.
                if previous_broker.url != broker.url and not connection.session_present:
                    self._task_group.create_task(self._delete_session(previous_broker))
                while not connection.disconnect_reason.done():
                    broker_changed = self._broker_changed
                    all_granted = await self._sync_filters(
                        connection, (self._broker or broker).topics
                    )
                    await asyncio.wait(
                        (connection.disconnect_reason, broker_changed),
                        timeout=None if all_granted else _RESUBSCRIBE_SECONDS,
                        return_when="FIRST_COMPLETED",
                    )
                raise BrokerError(connection.disconnect_reason.result())
        except BaseException as error:
            self._scheduler.mark_disconnected(failed=isinstance(error, Exception))
            raise

    async def _negotiate_window(self, broker: BrokerConfig) -> int | None:
        """Return the in-flight window to request with MQTT 5, or None to use MQTT 3.1.1.

        The broker may redeliver a whole window, which must fit in ingest's `repeat_memory`.
        """
        if self._ephemeral or not await supports_mqtt5_sessions(broker, self._settings):
            return None
        repeat_memory = self._get_site().settings.uplinks.repeat_memory
        return max(1, min(_MAX_IN_FLIGHT_MESSAGES, repeat_memory // 2))

    async def _sync_filters(self, connection: MqttConnection, filters: tuple[str, ...]) -> bool:
        """Make `filters` the session's subscriptions, and return whether all were granted.

        Raise `BrokerError` if the broker rejects all of them.
        """
        self._buffer.set_filters(filters)
        self._session_filters.update(filters)
        rejected_filters = select_required_filters(filters, await connection.add_filters(filters))
        if removed_filters := self._session_filters.difference(filters):
            await connection.remove_filters(removed_filters)
            self._session_filters -= removed_filters
        error_message = f"the broker refused the subscription to {', '.join(rejected_filters)}"
        if len(rejected_filters) == len(filters):
            raise BrokerError(error_message)
        self._scheduler.mark_subscribed(connection)
        if rejected_filters:
            self._monitor.mark_down(self._buffer.component, error_message)
        else:
            self._monitor.mark_up(self._buffer.component)
        return not rejected_filters

    async def _delete_session(self, broker: BrokerConfig) -> None:
        """Delete the session at `broker` with a clean-session connection, so it stops queueing."""

        async def connect_with_clean_session() -> None:
            await wait_until(self._holds_lease)
            if not (self._broker and self._broker.url == broker.url):
                async with MqttConnection(
                    broker, self._settings, self._client_id, clean_session=True
                ):
                    pass

        if self._ephemeral or broker.error:
            return
        component = f"{self._buffer.component}:removal"
        try:
            async with asyncio.timeout(_DELETE_SESSION_TIMEOUT_SECONDS):
                await retry_with_backoff(self._monitor, component, connect_with_clean_session)
        except TimeoutError:
            self._monitor.log_warning(
                component,
                "could not delete the MQTT session of client_id=%s within %d s",
                self._client_id,
                _DELETE_SESSION_TIMEOUT_SECONDS,
            )
        finally:
            self._monitor.remove_component(component)


def _get_connection_key(broker: BrokerConfig) -> tuple[str, str | None, str | None]:
    return broker.url, broker.username, broker.password
