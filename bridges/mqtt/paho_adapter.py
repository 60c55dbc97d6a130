"""Adapter for paho-mqtt: the only module that uses its private names.

paho-mqtt is pinned to a minor version, and tests/bridges/test_adapters.py checks each name.
"""

import io
import struct
import time
from collections.abc import Callable, Collection

import msgspec
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

_READ_SIZE_BYTES = 64 * 1024
_PACKET_TYPE_MASK = 0xF0
_PUBACK_PACKET = struct.Struct("!BBH")
_NEVER_EXPIRES = 0xFFFFFFFF
_RETAIN_FLAG, _QOS_1_FLAG, _QOS_2_FLAG, _DUP_FLAG = 1, 2, 4, 8


class ReceivedMessage(msgspec.Struct, gc=False):
    """The fields of a PUBLISH packet."""

    topic: str
    payload: bytes
    qos: int
    message_id: int
    retained: bool
    redelivered: bool


def _decode_variable_integer(data: bytes, index: int) -> tuple[int, int]:
    """Return MQTT's variable byte integer at `index` of `data`, and the index after it.

    Raises `IndexError` if it is incomplete, and `ConnectionError` if it exceeds four bytes.
    """
    value = 0
    for shift in (0, 7, 14, 21):
        byte = data[index]
        index += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, index
    raise ConnectionError("the broker sent an invalid packet length")


class PahoClient(paho.Client):
    """An MQTT client with buffered reads, batched acknowledgements and explicit pings."""

    def __init__(
        self,
        client_id: str,
        *,
        clean_session: bool,
        use_websockets: bool,
        receive_maximum: int | None,
        on_pings_answered: Callable[[], None],
    ) -> None:
        """Use MQTT 5 with the in-flight window `receive_maximum`, or MQTT 3.1.1 if it is None.

        `on_pings_answered` is called when the last outstanding PINGREQ gets its PINGRESP.
        """
        super().__init__(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if receive_maximum else clean_session,
            protocol=paho.MQTTv5 if receive_maximum else paho.MQTTv311,
            transport="websockets" if use_websockets else "tcp",
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self.received_messages: list[ReceivedMessage] = []
        """Filled by `read_packets`. The caller removes the messages that it consumes."""
        self.pending_ping_count = 0
        self._on_pings_answered = on_pings_answered
        self._unparsed = bytearray()
        self._awaited_byte_count = 0
        """The length of the incomplete packet in `_unparsed`, as far as it is known."""
        self._read_buffer = io.BytesIO()
        """The one packet that paho's `_packet_read` is given."""
        self._is_session_clean = clean_session
        self._receive_maximum = receive_maximum

    def open_connection(self, host: str, port: int, keepalive_seconds: int) -> None:
        """Open the socket and queue the CONNECT packet. Blocks, and raises what `connect` does."""
        if not self._receive_maximum:
            self.connect(host, port, keepalive_seconds)
            return
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.ReceiveMaximum = self._receive_maximum
        properties.SessionExpiryInterval = 0 if self._is_session_clean else _NEVER_EXPIRES
        self.connect(
            host, port, keepalive_seconds, clean_start=self._is_session_clean, properties=properties
        )

    def read_packets(self) -> None:
        """Read the socket once and handle every complete packet.

        Replaces `loop_read`, which makes four system calls per message. Raise `BlockingIOError`
        if no data is available, and `ConnectionError` on end of stream or a protocol error.
        """
        chunk = super()._sock_recv(_READ_SIZE_BYTES)
        if not chunk:
            raise ConnectionError("the broker closed the connection")
        self._last_bytes_received = time.monotonic()  # read by the keepalive check
        self._unparsed += chunk
        try:
            self._parse_packets()
        except IndexError:
            raise ConnectionError("the broker sent a truncated PUBLISH packet") from None

    def _parse_packets(self) -> None:
        """Handle the complete packets in `_unparsed`, and keep the rest."""
        if len(self._unparsed) < self._awaited_byte_count:
            return
        data, start = bytes(self._unparsed), 0
        while True:
            try:
                body_length, body_start = _decode_variable_integer(data, start + 1)
            except IndexError:
                end = len(data) + 1
                break
            if (end := body_start + body_length) > len(data):
                break
            if data[start] & _PACKET_TYPE_MASK == paho.PUBLISH:
                self.received_messages.append(self._decode_publish(data, start, body_start, end))
            else:
                self._read_buffer = io.BytesIO(data[start:end])
                if (error_code := self._packet_read()) > 0:
                    raise ConnectionError(paho.error_string(error_code))
            start = end
        del self._unparsed[:start]
        self._awaited_byte_count = end - start

    def _decode_publish(
        self, data: bytes, start: int, body_start: int, end: int
    ) -> ReceivedMessage:
        """Decode the packet `data[start:end]`; paho would build a lock and a property table."""
        flags = data[start]
        topic_end = body_start + 2 + (data[body_start] << 8 | data[body_start + 1])
        qos = 1 if flags & _QOS_1_FLAG else 0
        payload_start = message_id_end = topic_end + 2 * qos
        if self._receive_maximum:
            property_bytes, payload_start = _decode_variable_integer(data, payload_start)
            payload_start += property_bytes
        if flags & _QOS_2_FLAG or payload_start > end:  # subscriptions have QoS 1
            raise ConnectionError("the broker sent an invalid PUBLISH packet")
        return ReceivedMessage(
            data[body_start + 2 : topic_end].decode(errors="replace"),
            data[payload_start:end],
            qos,
            int.from_bytes(data[topic_end:message_id_end]),
            flags & _RETAIN_FLAG != 0,
            flags & _DUP_FLAG != 0,
        )

    def acknowledge_messages(self, message_ids: Collection[int]) -> None:
        """Queue a PUBACK for each of `message_ids` as one write; `ack` makes one write per id."""
        packets = b"".join([_PUBACK_PACKET.pack(paho.PUBACK, 2, mid) for mid in message_ids])
        self._packet_queue(paho.PUBACK, packets, 0, 1)

    def send_ping(self) -> None:
        """Queue a PINGREQ regardless of the keepalive interval."""
        self._send_pingreq()

    def reset_ping_timeout(self) -> None:
        """Keep `loop_misc` from closing the connection over an unanswered PINGREQ."""
        self._ping_t = 0

    def close_socket(self) -> None:
        """Close the socket without sending DISCONNECT. Must not be called from a callback."""
        self._sock_close()

    def _sock_recv(self, bufsize: int) -> bytes:
        if data := self._read_buffer.read(bufsize):
            return data
        raise BlockingIOError

    def _send_pingreq(self) -> MQTTErrorCode:
        self.pending_ping_count += 1
        return super()._send_pingreq()

    def _handle_pingresp(self) -> MQTTErrorCode:
        self.pending_ping_count -= 1
        if self.pending_ping_count <= 0:
            self._on_pings_answered()
        return super()._handle_pingresp()
