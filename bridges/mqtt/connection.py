"""An asyncio MQTT connection with manual acknowledgements and back-pressure.

aiomqtt offers neither, so this module drives paho through its socket callbacks.
"""

import asyncio
import socket
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar, cast
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import error_string
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from bridges.common.tls import create_tls_context
from bridges.mqtt.paced_replay import PacedReplayDetector
from bridges.mqtt.paho_adapter import PahoClient, ReceivedMessage
from bridges.mqtt.settings import MqttSettings
from domain.site.snapshot import BrokerConfig

T = TypeVar("T")

_DEFAULT_PORTS = {
    "tcp": 1883,
    "mqtt": 1883,
    "ssl": 8883,
    "tls": 8883,
    "mqtts": 8883,
    "ws": 80,
    "wss": 443,
}
_TLS_SCHEMES = ("ssl", "tls", "mqtts", "wss")
_MAX_FILTERS_PER_REQUEST = 8  # AWS IoT Core disconnects a client that sends more


class BrokerError(Exception):
    """The broker is unreachable or rejected a request. The message contains no credentials."""


def _discard_messages(connection: "MqttConnection", messages: list[ReceivedMessage]) -> None:
    messages.clear()


def _split_filters(filters: Sequence[str]) -> list[list[str]]:
    starts = range(0, len(filters), _MAX_FILTERS_PER_REQUEST)
    return [list(filters[start : start + _MAX_FILTERS_PER_REQUEST]) for start in starts]


class MqttConnection:
    """An async context manager for one connection. Entering it may raise `BrokerError`.

    An instance never reconnects, so an acknowledgement cannot be sent on a later connection.
    """

    def __init__(
        self,
        broker: BrokerConfig,
        settings: MqttSettings,
        client_id: str,
        *,
        clean_session: bool,
        receive_maximum: int | None = None,
        on_messages: Callable[["MqttConnection", list[ReceivedMessage]], None] = _discard_messages,
    ) -> None:
        """`on_messages` removes the messages that it consumes from the list that it is passed.

        If it leaves any, it must call `pause_reading`; `resume_reading` passes them again.
        `receive_maximum` selects MQTT 5 with that in-flight window.
        """
        url = urlsplit(broker.url)
        if url.scheme not in _DEFAULT_PORTS or not url.hostname:
            raise BrokerError(
                f"the address must be {', '.join(_DEFAULT_PORTS)} followed by ://host"
            )
        self._host, self._port = url.hostname, url.port or _DEFAULT_PORTS[url.scheme]
        self._settings = settings
        self._uses_mqtt5 = receive_maximum is not None
        self._on_messages = on_messages
        self._loop = asyncio.get_running_loop()
        self.session_present = False
        """Whether the broker resumed an existing session, which may have queued messages."""
        self.disconnect_reason: asyncio.Future[str] = self._loop.create_future()
        """Resolved when the connection ends."""
        self.supports_qos2 = False
        """Whether the broker announced QoS 2, which only MQTT 5 reports."""
        self.is_paused = False
        self._replay_detector = PacedReplayDetector()
        self._has_received_data = False
        self._connack: asyncio.Future[None] = self._loop.create_future()
        self._drain_result: asyncio.Future[bool] | None = None
        self._pending_requests: dict[int, asyncio.Future[list[ReasonCode]]] = {}

        self._client = client = PahoClient(
            client_id,
            clean_session=clean_session,
            use_websockets=url.scheme in ("ws", "wss"),
            receive_maximum=receive_maximum,
            on_pings_answered=lambda: self._set_drain_result(True),
        )
        if username := broker.username or unquote(url.username or ""):
            client.username_pw_set(username, broker.password or unquote(url.password or "") or None)
        if url.scheme in _TLS_SCHEMES:
            client.tls_set_context(
                create_tls_context(settings.ca_file, settings.cert_file, settings.key_file)
            )
        client.ws_set_options((url.path or "/mqtt") + (url.query and f"?{url.query}"))
        client.connect_timeout = settings.timeout_seconds
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = client.on_unsubscribe = self._on_request_acknowledged
        # With this callback set, `connect` queues CONNECT instead of sending it from its thread.
        client.on_socket_register_write = lambda *_: None

    async def __aenter__(self) -> Self:
        client, loop = self._client, self._loop
        await self._open_socket()
        self._socket = cast(Any, client.socket())
        # paho's WebSocket wrapper has no `setsockopt`, so go through the file descriptor.
        with socket.socket(fileno=socket.dup(self._socket.fileno())) as tcp_socket:
            tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_socket_close = self._on_socket_close
        client.on_socket_register_write = self._on_socket_register_write
        client.on_socket_unregister_write = self._on_socket_unregister_write
        loop.add_reader(self._socket.fileno(), self._read_socket)
        self._keepalive_task = loop.create_task(self._run_keepalive())
        try:
            client.loop_write()
            await self._wait_for_response(self._connack)
        except BaseException:
            self.close("no CONNACK received")
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._client.disconnect()
        self._client.loop_write()
        self.close("closed")

    def close(self, reason: str) -> None:
        """Close the socket, and set `disconnect_reason` to `reason` unless it is already set."""
        self._set_disconnect_reason(reason)
        self._client.close_socket()

    async def add_filters(self, filters: Sequence[str]) -> list[str]:
        """Subscribe to `filters` at QoS 1 and return those that the broker rejected.

        Raise `BrokerError` if the connection is lost or times out.
        """
        reason_codes = []
        for chunk in _split_filters(filters):
            request = self._client.subscribe([(topic_filter, 1) for topic_filter in chunk])
            reason_codes += await self._wait_for_acknowledgement(*request)
        return [name for name, code in zip(filters, reason_codes, strict=True) if code.is_failure]

    async def remove_filters(self, filters: Collection[str]) -> None:
        """Unsubscribe from `filters`. Raise `BrokerError` as `add_filters` does."""
        for chunk in _split_filters(list(filters)):
            await self._wait_for_acknowledgement(*self._client.unsubscribe(chunk))

    def acknowledge_messages(self, message_ids: Collection[int]) -> None:
        """Acknowledge `message_ids` in one write. No effect after the connection has ended."""
        if message_ids and not self.disconnect_reason.done():
            self._client.acknowledge_messages(message_ids)

    async def drain_messages(self) -> bool:
        """Ping the broker; return True once `on_messages` has consumed all that preceded the reply.

        Return False if reading is paused first. Raise `BrokerError` as `add_filters` does.
        """
        if self.is_paused:
            return False
        self._drain_result = self._loop.create_future()
        self._client.send_ping()
        is_drained = await self._wait_for_response(self._drain_result)
        return is_drained and not self._client.received_messages

    def is_replay_paced(self) -> bool:
        """Return True while a resumed session's messages arrive as AWS IoT Core replays them."""
        return (
            self.session_present and not self.supports_qos2 and self._replay_detector.is_replaying()
        )

    def pause_reading(self) -> None:
        """Stop reading the socket, so that TCP flow control blocks the broker."""
        if not self.is_paused and not self.disconnect_reason.done():
            self.is_paused = True
            self._loop.remove_reader(self._socket.fileno())
            self._set_drain_result(False)

    def resume_reading(self) -> None:
        """Undo `pause_reading`, and pass any unconsumed messages to `on_messages` again."""
        if self.is_paused and not self.disconnect_reason.done():
            self.is_paused, self._has_received_data = False, True
            self._loop.add_reader(self._socket.fileno(), self._read_socket)
            self._deliver_messages()

    async def _open_socket(self) -> None:
        # A dedicated thread: a few unresponsive brokers would exhaust the default executor.
        executor = ThreadPoolExecutor(1, "mqtt-connect")
        connect_future = executor.submit(
            self._client.open_connection, self._host, self._port, self._settings.keepalive_seconds
        )
        executor.shutdown(wait=False)
        try:
            await asyncio.wrap_future(connect_future)
        except (OSError, ValueError) as error:
            raise BrokerError(f"cannot connect to {self._host}:{self._port}: {error}") from None
        except asyncio.CancelledError:
            connect_future.add_done_callback(lambda _: self._client.close_socket())
            raise

    def _read_socket(self) -> None:
        self._has_received_data = True
        try:
            while not self.disconnect_reason.done():
                self._client.read_packets()
                # Bytes that TLS has already decrypted do not make the socket readable.
                if not (hasattr(self._socket, "pending") and self._socket.pending()):
                    break
        except BlockingIOError:
            pass
        except Exception as error:
            self.close(str(error))
        self._deliver_messages()

    def _deliver_messages(self) -> None:
        if messages := self._client.received_messages:
            offered_messages = messages[:]
            self._on_messages(self, messages)
            del offered_messages[len(offered_messages) - len(messages) :]
            self._replay_detector.observe_messages(offered_messages)

    def _set_disconnect_reason(self, reason: str) -> None:
        """Use instead of `close` in paho callbacks, which hold a lock that `close` acquires."""
        if not self.disconnect_reason.done():
            self.disconnect_reason.set_result(reason)

    def _set_drain_result(self, is_drained: bool) -> None:
        if self._drain_result and not self._drain_result.done():
            self._drain_result.set_result(is_drained)

    async def _run_keepalive(self) -> None:
        while not self.disconnect_reason.done():
            await asyncio.sleep(max(1, self._client.keepalive) / 4)  # an MQTT 5 broker may set it
            if self.is_paused:
                # PINGRESP packets are not read while paused, which is not a broker failure.
                self._client.reset_ping_timeout()
            self._client.loop_misc()

    async def _wait_for_acknowledgement(
        self, error_code: MQTTErrorCode, message_id: int | None
    ) -> list[ReasonCode]:
        """Return the reason codes of the SUBACK or UNSUBACK for `message_id`."""
        if error_code or message_id is None:
            self.close(error_string(error_code))
            raise BrokerError(self.disconnect_reason.result())
        response: asyncio.Future[list[ReasonCode]] = self._loop.create_future()
        self._pending_requests[message_id] = response
        try:
            return await self._wait_for_response(response)
        finally:
            del self._pending_requests[message_id]

    async def _wait_for_response(self, response: asyncio.Future[T]) -> T:
        """Return the result of `response`, or close the connection and raise `BrokerError`.

        `timeout_seconds` is an idle timeout, because the response may follow a long backlog.
        """
        timeout_seconds = self._settings.timeout_seconds
        try:
            while True:
                self._has_received_data = False
                await asyncio.wait(
                    (response, self.disconnect_reason),
                    timeout=timeout_seconds,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if response.done():
                    return response.result()
                if self.disconnect_reason.done() or not (self._has_received_data or self.is_paused):
                    break
        finally:
            response.cancel()
        self.close(f"no answer in {timeout_seconds:g} s")
        raise BrokerError(self.disconnect_reason.result())

    def _on_connect(
        self, client: Any, userdata: Any, flags: Any, code: Any, properties: Any
    ) -> None:
        if code.is_failure:
            self._set_disconnect_reason(f"the broker refused the login: {code}")
        elif not self._connack.done():
            self.session_present = flags.session_present
            self.supports_qos2 = self._uses_mqtt5 and getattr(properties, "MaximumQoS", 2) == 2
            self._connack.set_result(None)

    def _on_disconnect(self, client: Any, userdata: Any, flags: Any, code: Any, *_: Any) -> None:
        self._set_disconnect_reason(f"the connection was lost: {code}")

    def _on_request_acknowledged(
        self, client: Any, userdata: Any, message_id: int, reason_codes: Any, *_: Any
    ) -> None:
        response = self._pending_requests.get(message_id)
        if response and not response.done():
            response.set_result(reason_codes)

    def _on_socket_register_write(self, *_: Any) -> None:
        try:
            self._loop.add_writer(self._socket.fileno(), self._client.loop_write)
        except RuntimeError:
            # After a socket error uvloop calls the reader once, which may still receive data, and
            # then closes its poll handle.
            self._set_disconnect_reason("the connection was lost: socket error")

    def _on_socket_unregister_write(self, *_: Any) -> None:
        self._loop.remove_writer(self._socket.fileno())

    def _on_socket_close(self, *_: Any) -> None:
        if (file_descriptor := self._socket.fileno()) >= 0:
            self._loop.remove_reader(file_descriptor)
        self._keepalive_task.cancel()
