"""Message count and latency of notifications during an outage of many sensors."""

import json
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import psutil

from benchmarks.support.measurement import find_or_start_server
from tests import servers
from tests.app.worker.stack import WorkerStack
from tests.app.worker.test_notifications import APP, publish_alarms
from tests.support.notifications import build_alarm
from tests.support.polling import wait_until
from tests.support.receivers import HttpReceiver

_IDLE_SECONDS = 10


@click.command()
@click.option("--sensors", type=click.IntRange(1, 50_000), default=2000, show_default=True)
def command(sensors: int) -> None:
    """Open an alarm for each of SENSORS, then a critical one, while one receiver hangs.

    Latency runs from the start of the critical alarm's publication to its arrival.
    """
    with ExitStack() as exit_stack:
        directory = Path(exit_stack.enter_context(TemporaryDirectory(prefix="sitewatch-notify-")))
        kafka = exit_stack.enter_context(find_or_start_server(servers.KafkaServer))
        http = exit_stack.enter_context(HttpReceiver())
        schemes = {"chat": "json", "hook": "http", "hang": "json"}
        receivers = {name: {"url": f"{it}://{http.address}/{name}"} for name, it in schemes.items()}
        site = {"notifications": {"receivers": receivers}}
        stack = exit_stack.enter_context(WorkerStack(directory, site, kafka))
        worker = stack.create_worker(APP).start()

        def measure_latencies(alarm_id: str) -> dict[str, float]:
            started_at, latencies = time.time(), {}
            publish_alarms(stack, build_alarm(alarm_id, at=started_at, severity="critical"))

            def record_arrivals() -> bool:
                for request in http.requests:
                    if alarm_id in str(request.body):
                        latencies.setdefault(request.path[1:], round(time.time() - started_at, 2))
                return len(latencies) == 2

            wait_until(record_arrivals, describe=worker.read_log)
            return latencies

        measure_latencies("warm-up")
        process = psutil.Process(worker.pid)
        cpu_seconds = sum(process.cpu_times()[:2])
        time.sleep(_IDLE_SECONDS)
        idle_cpu_share = (sum(process.cpu_times()[:2]) - cpu_seconds) / _IDLE_SECONDS
        now = time.time()
        alarms = [build_alarm(f"s{it}", at=now, type="SENSOR_SILENT") for it in range(sensors)]
        publish_alarms(stack, *alarms)
        latencies = measure_latencies("during-outage")
        timeline_path = f"/api/site/alarms/s{sensors - 1}/notifications"
        wait_until(lambda: "'chat'" in str(worker.send_request(timeline_path)))
        result = {
            "sensors": sensors,
            "chat_messages_for_outage": len(http.get_bodies("/chat")) - 2,
            "critical_latency_seconds": latencies,
            "idle_worker_cpu_share": round(idle_cpu_share, 3),
        }
        click.echo(json.dumps(result))
