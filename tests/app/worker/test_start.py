"""Worker behaviour with invalid settings and unreachable servers."""

import json
import signal
import socket

import pytest

from app.simulation.uplinks import build_uplink
from domain.topics import Topic
from tests.app.worker.process import WorkerProcess
from tests.app.worker.sites import DEV_EUI, build_one_room_site, start_subscribed_worker
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.servers import KafkaServer, find_free_port
from tests.support.polling import wait_until


def run_until_startup_error(worker):
    worker.start(wait=False)
    try:
        wait_until(lambda: not worker.running, describe=worker.read_log)
        assert worker.stop() == 2
    finally:
        worker.kill()
    assert "Traceback" not in worker.read_log()
    return worker.read_log()


def test_error_names_each_invalid_setting(tmp_path):
    settings = {"kafka_partitions": "many", "redis_url": "http://:hunter2@x", "influxdb_uri": "x"}
    log = run_until_startup_error(WorkerProcess(tmp_path, settings))
    for name in settings:
        assert f"SITEWATCH_{name.upper()}" in log
    assert "hunter2" not in log


def test_site_file_error_includes_line_and_column(tmp_path):
    (tmp_path / "site.yaml").write_text("rooms:\n  - id: 12\n    sensor: [a1b2c3d4e5f60001]\n")
    log = run_until_startup_error(
        WorkerProcess(tmp_path, {"site": "site.yaml", "kafka_url": f"127.0.0.1:{find_free_port()}"})
    )
    assert "site.yaml:3:5" in log


def test_port_in_use_error_names_the_setting(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        settings = {
            "api_port": listener.getsockname()[1],
            "kafka_url": f"127.0.0.1:{find_free_port()}",
        }
        assert "SITEWATCH_API_PORT" in run_until_startup_error(WorkerProcess(tmp_path, settings))


def test_changed_partition_count_is_rejected(tmp_path, kafka):
    with WorkerStack(tmp_path, {}, kafka) as stack:
        first = stack.create_worker().start()
        assert first.send_request("/table/sensors/")[0] == 404
        assert first.stop() == 0
        assert "SITEWATCH_KAFKA_PARTITIONS" in run_until_startup_error(
            stack.create_worker(kafka_partitions=6)
        )


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_worker_waits_for_kafka_and_stops_on_signal(tmp_path, signal_number):
    worker = WorkerProcess(tmp_path, {"kafka_url": f"127.0.0.1:{find_free_port()}", "logs": "json"})
    worker.start(wait=False)
    try:
        wait_until(lambda: "kafka is down" in worker.read_log(), describe=worker.read_log)
        wait_until(lambda: worker.send_request("/health/live")[0] == 200)
        status, health = worker.send_request("/health/ready")
        assert (status, health["status"]) == (503, "unready")
        assert 'sitewatch_component_up{component="kafka"} 0.0' in worker.send_request("/metrics")[1]
        assert worker.stop(signal_number) == 0
    finally:
        worker.kill()
    assert worker.read_log().count('"message":"kafka is down') == 1


def test_worker_recovers_from_kafka_crash(tmp_path, start_server, broker):
    def build_uplinks(first, last):
        return [
            build_uplink(DEV_EUI, None, {"co2": counter}, counter=counter)
            for counter in range(first, last)
        ]

    def read_co2_values():
        values = (json.loads(record.value) for record in stack.read_records(Topic.ROOMS))
        return {message["metrics"][0]["value"] for message in values}

    kafka = start_server(KafkaServer())
    with WorkerStack(tmp_path, build_one_room_site(broker), kafka) as stack:
        worker = start_subscribed_worker(stack.create_worker())
        publish_messages(broker, build_uplinks(500, 600))
        kafka.kill()
        publish_messages(broker, build_uplinks(600, 700))
        wait_until(lambda: worker.send_request("/health/ready")[0] == 503)
        assert worker.send_request("/health/live")[0] == 200
        kafka.start()
        worker.wait_until_ready()
        wait_until(lambda: read_co2_values() == set(range(500, 700)), describe=worker.read_log)
        assert len(worker.read_log().splitlines()) < 80
