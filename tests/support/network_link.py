"""A loopback TCP proxy between clients and a server, which can be slowed or cut."""

import socket
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.servers.network import LOOPBACK, find_free_port

_CHUNK_BYTES = 65_536


def _encode_address(port):
    """Return the loopback address with `port` as Kafka's protocol encodes it."""
    return LOOPBACK.encode() + port.to_bytes(4, "big")


class NetworkLink(ThreadingTCPServer):
    """Forwards connections to `server` until it is closed.

    Kafka's responses name the link as the broker, so that a client keeps using it.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, server, bytes_per_second=None):
        self.port = find_free_port()
        super().__init__((LOOPBACK, self.port), _ConnectionHandler)
        self.name = server.name
        self.upstream_address = server.host, server.port
        self._encoded_addresses = _encode_address(server.port), _encode_address(self.port)
        self.bytes_per_second = bytes_per_second
        """The rate limit of each connection and direction."""
        self.is_connected = threading.Event()
        """While it is clear, no byte passes and no connection is closed."""
        self.is_connected.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def rewrite_url(self, url):
        """Return `url` with the server's address replaced by that of this link."""
        return url.replace("{}:{}".format(*self.upstream_address), f"{LOOPBACK}:{self.port}")

    def copy_bytes(self, source, destination):
        destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while chunk := source.recv(4096 if self.bytes_per_second else _CHUNK_BYTES):
                if rate := self.bytes_per_second:
                    time.sleep(len(chunk) / rate)
                self.is_connected.wait()
                destination.sendall(chunk.replace(*self._encoded_addresses))
        self.is_connected.wait()
        with suppress(OSError):
            destination.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _ConnectionHandler(BaseRequestHandler):
    def handle(self):
        link = self.server
        link.is_connected.wait()
        with suppress(OSError), socket.create_connection(link.upstream_address) as upstream:
            responses = threading.Thread(
                target=link.copy_bytes, args=(upstream, self.request), daemon=True
            )
            responses.start()
            link.copy_bytes(self.request, upstream)
            responses.join()
