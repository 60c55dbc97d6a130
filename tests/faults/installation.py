"""An installation that is driven through its external interfaces only.

Nothing here depends on the worker's code, so SITEWATCH_TEST_WORKER_SOURCE may name any release.
"""

import json
import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
from aiokafka.admin import NewPartitions, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from app.simulation.uplinks import build_uplink
from bridges.kafka.admin import delete_topics, describe_topics, open_admin_client
from bridges.kafka.raw_records import encode_raw_record
from domain.records.messages import MqttMessage
from domain.topics import Topic, get_partition
from tests.app.worker.process import WORKER_SOURCE, build_environment
from tests.app.worker.sites import build_co2_condition, build_linear_flow
from tests.app.worker.stack import WorkerStack
from tests.support.polling import wait_until

START_TIME = time.time() // 3600 * 3600 - 3 * 86_400
"""Second 0 of the records that tests write. It leaves room for a clock that is a day ahead."""
PATCHED_PYTHONPATH = os.pathsep.join(map(str, (Path(__file__).parent / "host", WORKER_SOURCE)))
"""The PYTHONPATH with which the variables of `host/sitecustomize.py` take effect."""
on_request = pytest.mark.skipif(
    not os.environ.get("SITEWATCH_TEST_WORKER_SOURCE"),
    reason="slow, and covered in process; SITEWATCH_TEST_WORKER_SOURCE=. runs it",
)
HIGH_CO2_FLOW = build_linear_flow("High", build_co2_condition("THRESHOLD", threshold=1000))


def build_dev_eui(room_id, index=0):
    return f"a1b2c3d4{room_id:04x}{index:04x}"


def build_room(room_id, building_id=1, sensor_count=1):
    sensors = [build_dev_eui(room_id, index) for index in range(sensor_count)]
    return {"id": room_id, "buildingId": building_id, "sensors": sensors}


def build_unused_broker(building_id):
    """Return a broker for a worker without the `bridge` role, which never connects to it."""
    return {"buildingId": building_id, "brokerUrl": f"mqtt://building-{building_id}.invalid"}


def build_co2_site(room_ids):
    """Return a site with one sensor and `HIGH_CO2_FLOW` in each room, for `write_co2`."""
    return {
        "brokers": [build_unused_broker(1)],
        "rooms": [build_room(room_id) for room_id in room_ids],
        "flows": [HIGH_CO2_FLOW | {"rooms": list(room_ids)}],
    }


def build_message_record(message, received_second, building_id=1):
    return encode_raw_record(MqttMessage(*message, START_TIME + received_second, building_id))


def build_uplink_record(dev_eui, second, values, building_id=1, clock_error_seconds=0):
    """Return the record of an uplink that arrives at `second`.

    The uplink has no time if `clock_error_seconds` is None.
    """
    measured_at = None if clock_error_seconds is None else START_TIME + second + clock_error_seconds
    uplink = build_uplink(dev_eui, measured_at, values, counter=second)
    return build_message_record(uplink, second, building_id)


def build_tick_record(second, building_id=1):
    tick = {"kind": "tick", "at": START_TIME + second, "source": building_id}
    return None, json.dumps(tick).encode(), [("kind", b"control")]


def read_metric(worker, name, **labels):
    """Return the sum of the samples of `name` with `labels` at /metrics, or None without any."""
    values = [
        sample.value
        for family in text_string_to_metric_families(worker.send_request("/metrics")[1])
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(values) if values else None


def list_open_alarm_rooms(worker):
    """Return the sorted room ids of the open alarms in the API."""
    return sorted(it["roomId"] for it in worker.send_request("/api/site/alarms?state=open")[1])


def get_component(worker, name):
    """Return the health entry `name` of `worker`, or an empty dict."""
    return next((it for it in worker.get_health()["components"] if it["name"] == name), {})


def start_unless_refused(worker):
    """Start `worker`. Return its log if it exits with status 2, or "" once it is ready."""
    worker.start(wait=False)
    wait_until(
        lambda: not worker.running or worker.send_request("/health/ready")[0] == 200,
        describe=worker.read_log,
    )
    if worker.running:
        return ""
    assert worker.stop() == 2, worker.read_log()
    return worker.read_log()


class Installation(WorkerStack):
    """A `WorkerStack` whose workers omit the bridge by default, so that tests write all ticks."""

    def __init__(self, directory, site, kafka, partition_count=1, **servers):
        super().__init__(directory, site, kafka, **servers)
        self.set_partition_count(partition_count)
        self.settings |= {
            "roles": "api,agents,sinks",
            "kafka_checkpoint_seconds": 0.1,
            "store_poll_seconds": 0.2,
        }

    def set_partition_count(self, partition_count):
        self.settings["kafka_partitions"] = partition_count
        self.kafka_settings = self.kafka_settings.model_copy(update={"partitions": partition_count})

    def run_command(self, *arguments, environment=None, check=True, **settings):
        """Run `sitewatch` with `arguments` and return its standard output."""
        project = tomllib.loads((WORKER_SOURCE / "pyproject.toml").read_text())["project"]
        module, function = project["scripts"]["sitewatch"].split(":")
        process = subprocess.run(
            [sys.executable, "-c", f"from {module} import {function}; {function}()", *arguments],
            env={"PYTHONPATH": str(WORKER_SOURCE), **(environment or {})}
            | build_environment(self.settings | settings),
            cwd=self.directory,
            capture_output=True,
            text=True,
            check=False,
        )
        assert not (check and process.returncode), process.stdout + process.stderr
        return process.stdout

    def apply_site(self, site, *options):
        path = self.directory / "edited-site.json"
        path.write_text(json.dumps(site))
        self.run_command("apply", path, *options)

    def write_records(self, topic, records, key=1):
        """Write `records` to the partition of `key`: a building, room or factory id."""
        partition = get_partition(key, self.kafka_settings.partitions)
        self.run_with_kafka(lambda client: client.publish(topic, partition, records))

    def write_co2(self, room_ids, co2, seconds):
        """Write an uplink with `co2` for each room of `build_co2_site` at each of `seconds`."""
        records = [
            build_uplink_record(build_dev_eui(room_id), second, {"co2": co2})
            for second in seconds
            for room_id in room_ids
        ]
        self.write_records(Topic.UPLINKS, records)

    def wait_until_drained(self):
        wait_until(self.are_agents_drained, describe=lambda: "the agents have unprocessed input")

    def read_values(self, topic, **fields):
        """Return the JSON values of `topic` that have `fields`."""
        values = (json.loads(record.value) for record in self.read_records(topic))
        return [value for value in values if fields.items() <= value.items()]

    def read_latest_values(self, topic):
        """Return the last value of each key in the compacted `topic`, without deleted keys."""
        values = {record.key.decode(): record.value for record in self.read_records(topic)}
        return {key: value for key, value in values.items() if value is not None}

    def delete_topics(self, *topics):
        self.run_with_kafka(lambda client: delete_topics(client, topics))

    def recreate_topics(self, *topics):
        async def create_topics(client):
            names = map(client.qualify_name, topics)
            async with open_admin_client(client) as admin:
                await admin.create_topics([NewTopic(it, client.partition_count, 1) for it in names])

        self.delete_topics(*topics)
        self.run_with_kafka(create_topics)
        wait_until(lambda: self._describe_topics().keys() >= set(topics))

    def add_partitions(self, partition_count):
        """Grow all topics to `partition_count`, and change the setting to match."""

        async def create_partitions(client):
            async with open_admin_client(client) as admin:
                names = map(client.qualify_name, await describe_topics(client, admin))
                await admin.create_partitions({it: NewPartitions(partition_count) for it in names})

        self.run_with_kafka(create_partitions)
        self.set_partition_count(partition_count)
        wait_until(
            lambda: (
                {it.partition_count for it in self._describe_topics().values()} == {partition_count}
            )
        )

    def _describe_topics(self):
        async def describe(client):
            async with open_admin_client(client) as admin:
                return await describe_topics(client, admin)

        return self.run_with_kafka(describe)
