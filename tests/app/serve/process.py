"""`sitewatch serve --with-broker` as a child process, for the tests and the benchmark."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from paho.mqtt import client as mqtt

from domain.times import format_time
from tests.app.worker.process import ROOT, build_environment
from tests.servers import find_free_port
from tests.servers.install.cache import get_cache_directory
from tests.support.polling import wait_until


class ServeProcess:
    """An installation in `directory/sitewatch-data`. Leaving the context kills its processes.

    `executable` is an installed `sitewatch`, which downloads its own servers; by default the
    checkout runs with the tests' servers. `popen_options` apply to every command.
    """

    def __init__(self, directory, executable=None, **popen_options):
        self.directory = Path(directory)
        self.directory.mkdir(exist_ok=True)
        self.data_directory = self.directory / "sitewatch-data"
        self.port, self.broker_port = find_free_port(), find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        headers = {"X-User-Id": "1", "X-User-Role": "ADMIN"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("SITEWATCH_", "PYTHON"))
        } | build_environment({"api_port": self.port, "serve_broker_port": self.broker_port})
        self.env["HOME"] = str(self.directory)
        if executable is None:
            self.env["PYTHONPATH"] = str(ROOT)
            self.env["SITEWATCH_SERVE_PROGRAMS"] = str(get_cache_directory())
        self._executable = executable or Path(sys.executable).with_name("sitewatch")
        self._options = {"cwd": self.directory, "env": self.env, **popen_options}
        self._log_file = self.directory / "output"
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process and self.process.poll() is None:
            self.kill_all_processes()
        self.http.close()

    def run_command(self, *arguments, **options):
        command = [self._executable, *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, check=False, **self._options, **options
        )

    def start(self, *arguments):
        """Start `serve` with `arguments`, and return when it has printed the console's URL."""
        with self._log_file.open("w") as output:
            self.process = subprocess.Popen(
                [self._executable, "serve", *arguments],
                stdout=output,
                stderr=subprocess.STDOUT,
                **self._options,
            )
        self.wait_until(lambda: "Console:" in self.read_output() or self.process.poll() is not None)
        assert self.process.poll() is None, self.read_output()

    def read_output(self):
        return self._log_file.read_text()

    def wait_until(self, condition):
        return wait_until(condition, 240, self.read_output)

    def get_json(self, path, **parameters):
        return self.http.get(path, params=parameters).raise_for_status().json()

    def get_open_alarm_ids(self):
        return {
            alarm["id"] for alarm in self.get_json("/api/site/alarms", state="open", limit=1000)
        }

    def list_processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def find_kafka_process(self):
        return next(
            (process for process in self.list_processes() if process.name() == "java"), None
        )

    def kill_all_processes(self):
        processes = self.list_processes()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        wait_until(lambda: not any(map(is_alive, processes)))

    @contextmanager
    def connect_publisher(self, port=None):
        """Yield an MQTT client of the built-in broker, or of an anonymous one on `port`."""
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        if port is None:
            password = (self.data_directory / "mosquitto" / "password").read_text().strip()
            client.username_pw_set("sitewatch", password)
        client.connect("127.0.0.1", port or self.broker_port)
        client.loop_start()
        try:
            yield client
        finally:
            client.disconnect()
            client.loop_stop()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def publish_uplink(client, dev_eui, measured_at, **readings):
    """Publish a ChirpStack uplink at QoS 1, and return paho's `MQTTMessageInfo`."""
    payload = {
        "time": format_time(measured_at, "milliseconds"),
        "deviceInfo": {"devEui": dev_eui},
        "object": readings,
    }
    return client.publish(f"application/1/device/{dev_eui}/event/up", json.dumps(payload), qos=1)
