"""A TCP reset behind unread data, after which uvloop stops polling the socket."""

import asyncio
import socket
import struct

import pytest
import uvloop

from bridges.mqtt.connection import BrokerError, MqttConnection
from bridges.mqtt.settings import MqttSettings
from domain.site.snapshot import BrokerConfig
from tests.servers.network import LOOPBACK

CONNACK = b"\x20\x02\x00\x00"
PUBLISH = b"\x32\x06\x00\x01t\x00\x01x"


async def reset_and_ping(listener):
    def accept_client():
        peer, _ = listener.accept()
        peer.recv(1024)
        peer.sendall(CONNACK)
        return peer

    received = asyncio.Event()
    broker = BrokerConfig(1, "", f"mqtt://{LOOPBACK}:{listener.getsockname()[1]}", ("t",))
    accept_task = asyncio.create_task(asyncio.to_thread(accept_client))
    async with MqttConnection(
        broker, MqttSettings(), "test", clean_session=True, on_messages=lambda *_: received.set()
    ) as connection:
        with await accept_task as peer:
            peer.sendall(PUBLISH)
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        await received.wait()
        with pytest.raises(BrokerError, match="connection was lost"):
            await connection.drain_messages()


def test_reset_is_reported_as_a_lost_connection():
    with socket.create_server((LOOPBACK, 0)) as listener:
        listener.settimeout(60)
        uvloop.run(asyncio.wait_for(reset_and_ping(listener), 60))
