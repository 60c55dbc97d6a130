"""`faust -A app worker` as a child process, for the tests and the benchmarks."""

import json
import os
import signal
import sys
import urllib.error
import urllib.request
from pathlib import Path

from tests.servers import find_free_port
from tests.servers.process import ChildProcess, ProcessCommand
from tests.support.polling import wait_until

ADMIN_HEADERS = {"X-User-Id": "1", "X-User-Role": "ADMIN", "Content-Type": "application/json"}
ROOT = Path(__file__).parents[3]
WORKER_SOURCE = Path(os.environ.get("SITEWATCH_TEST_WORKER_SOURCE") or ROOT).resolve()


def build_environment(settings):
    """Convert `settings` to environment variables: `kafka_url` becomes `SITEWATCH_KAFKA_URL`."""
    return {f"SITEWATCH_{name.upper()}": str(value) for name, value in settings.items()}


def send_request(url, body=None, method=None):
    """Send `body` to `url` as an admin and return the status code and the JSON or text response.

    Return `(0, None)` if the connection fails.
    """
    data = None if body is None else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(
            urllib.request.Request(url, data, ADMIN_HEADERS, method=method), timeout=30
        )
    except urllib.error.HTTPError as error:
        response = error
    except OSError:
        return 0, None
    with response:
        text = response.read().decode()
        is_json = text and "json" in response.headers.get("Content-Type", "")
        return response.status, json.loads(text) if is_json else text


class WorkerProcess:
    def __init__(self, directory, settings, app="app", source_directory=WORKER_SOURCE):
        """`settings` uses lowercase names without the prefix. Workers may share `directory`.

        `source_directory` is the worker's PYTHONPATH, and `app` is the argument of `faust -A`.
        """
        self.directory = Path(directory)
        self.port = find_free_port()
        self.settings = {"api_port": self.port, **settings}
        self.environment = {"PYTHONPATH": str(source_directory)}
        """The variables that `start` sets besides `settings`."""
        self.log_path = self.directory / f"worker-{self.port}.log"
        self._app = app
        self._child = None

    def start(self, wait=True):
        command = ProcessCommand(
            [sys.executable, "-m", "faust", "-A", self._app, "worker"],
            self.environment | build_environment(self.settings),
        )
        self._child = ChildProcess(command, self.directory, self.log_path, as_nobody=False)
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self):
        wait_until(
            lambda: not self.running or self.send_request("/health/ready")[0] == 200,
            describe=self.read_log,
        )
        assert self.running, self.read_log()

    @property
    def running(self):
        return self._child is not None and self._child.running

    @property
    def pid(self):
        return self._child.pid

    def read_log(self):
        return self.log_path.read_text(errors="replace")

    def send_request(self, path, body=None, method=None):
        return send_request(f"http://127.0.0.1:{self.port}{path}", body, method)

    def get_health(self):
        return self.send_request("/api/site/health")[1] or {
            "records": {},
            "lag": {},
            "components": [],
        }

    def send_signal(self, signal_number):
        os.kill(self.pid, signal_number)

    def stop(self, signal_number=signal.SIGTERM):
        """Send `signal_number`, wait for the process to exit and return its exit code."""
        if self.running:
            self.send_signal(signal_number)
        exit_code = self._child.wait(60)
        self.kill()
        return exit_code

    def kill(self):
        if self._child:
            self._child.kill()
            self._child = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()
