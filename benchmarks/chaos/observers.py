"""Observe the installation from outside: its notifications, and its health against its progress."""

import json
import logging
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.support.rabbitmq import count_queued_messages
from tests.servers.network import LOOPBACK

_MAX_STALL_SECONDS = 60
_PROBE_INTERVAL_SECONDS = 3

logging.getLogger("aiormq").setLevel(logging.CRITICAL)  # probes of a stopped RabbitMQ fail


class WebhookReceiver(ThreadingHTTPServer):
    """Collects the body of each request in `alarms`."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), _WebhookHandler)
        self.url = f"http://{LOOPBACK}:{self.server_port}/alarms"
        self.alarms = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """Ignore the connection resets caused by killing a worker."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _WebhookHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.alarms.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response_only(204)
        self.end_headers()


class HealthAuditor(threading.Thread):
    """Counts the probes in which a worker says "ok" after a minute with no new sensor message."""

    def __init__(self, rabbitmq_url, queue_name, workers):
        super().__init__(daemon=True)
        self.message_count = 0
        self.stalled_probe_count = 0
        self.false_ok_count = 0
        self.longest_stall_seconds = 0
        self._queue = rabbitmq_url, queue_name
        self._workers = workers
        self._stop_requested = threading.Event()

    def run(self):
        progressed_at = time.monotonic()
        while not self._stop_requested.wait(_PROBE_INTERVAL_SECONDS):
            # Health is read first, so that a recovery between the two reads is not an error.
            is_stalled = time.monotonic() - progressed_at > _MAX_STALL_SECONDS
            is_ok = is_stalled and any(
                worker.get_health().get("status") == "ok" for worker in list(self._workers)
            )
            with suppress(Exception):  # RabbitMQ is down, so there is no progress
                if (message_count := count_queued_messages(*self._queue)) != self.message_count:
                    self.message_count = message_count
                    progressed_at, is_stalled = time.monotonic(), False
            self.stalled_probe_count += is_stalled
            if is_stalled and is_ok:
                print(f"{time.strftime('%X')} a worker says ok without progress", flush=True)
                self.false_ok_count += 1
            stall_seconds = round(time.monotonic() - progressed_at)
            self.longest_stall_seconds = max(self.longest_stall_seconds, stall_seconds)

    def stop(self):
        self._stop_requested.set()
        self.join()
