"""An SMTP server and an HTTP receiver on loopback, each in its own thread."""

import json
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from aiosmtpd.controller import Controller

from tests.servers.network import LOOPBACK, find_free_port


class SmtpReceiver:
    """Accepts mail for every address that does not start with `unknown`."""

    def __init__(self):
        self.port, self.is_down, self.messages = find_free_port(), False, []
        self._controller = Controller(self, LOOPBACK, self.port, server_hostname="localhost")

    def get_url(self, *addresses):
        return (
            f"mailto://{LOOPBACK}:{self.port}?from=sitewatch@example.org&to={','.join(addresses)}"
        )

    def get_subjects(self, address):
        return [message["Subject"] for message in self.messages if message["To"] == address]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.is_down:
            return "451 Try again later"
        if address.startswith("unknown"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()


class ReceivedRequest(NamedTuple):
    path: str
    headers: Any
    body: Any


class HttpReceiver:
    """Answers with `status`, and records the requests that it accepts. `/hang` never answers."""

    def __init__(self):
        self.status, self.requests, self.refused_count = 200, [], 0
        self._closed = threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def handle_request(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.path.startswith("/hang"):
                    receiver._closed.wait()
                    return
                if (status := receiver.status) == 200:
                    request = ReceivedRequest(self.path, self.headers, json.loads(body or "null"))
                    receiver.requests.append(request)
                else:
                    receiver.refused_count += 1
                self.send_response(status)
                self.send_header("Content-Length", "2")
                self.end_headers()
                self.wfile.write(b"{}")

            do_GET = do_POST = handle_request

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self.address = f"{LOOPBACK}:{self._server.server_port}"

    def get_bodies(self, path):
        return [request.body for request in self.requests if request.path == path]

    def get_delivery_ids(self, path):
        return [it.headers["X-Sitewatch-Delivery"] for it in self.requests if it.path == path]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
