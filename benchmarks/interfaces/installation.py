"""A running installation with rules, alarms, deliveries and history."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import insert

from app.settings import AppSettings
from app.simulation.uplinks import build_uplink
from benchmarks.campus import build_site_document
from benchmarks.history import SENSORS_PER_ROOM, copy_into_past, fill_history, get_dev_eui
from benchmarks.support.measurement import find_or_start_server
from bridges.control_store.alarms import record_alarms
from bridges.control_store.database import open_store
from bridges.control_store.schema import deliveries
from domain.records.alarms import AlarmRecord
from tests.app.worker.process import WorkerProcess
from tests.app.worker.sites import start_subscribed_worker
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.servers import KafkaServer, MosquittoServer
from tests.support.polling import wait_until
from tests.support.receivers import SmtpReceiver

_INTERVAL_SECONDS = 3600
_ALARMS_PER_SENSOR = 5


def _build_site(room_count: int, broker_url: str, receiver_url: str) -> dict[str, Any]:
    site = build_site_document(room_count)
    for index, room in enumerate(site["rooms"]):
        first_index = index * SENSORS_PER_ROOM
        room["sensors"] = list(map(get_dev_eui, range(first_index, first_index + SENSORS_PER_ROOM)))
    return site | {
        "brokers": [{"brokerUrl": broker_url}],
        "notifications": {
            "receivers": {"facilities": {"url": receiver_url}},
            "routes": [{"receivers": ["facilities"]}],
        },
    }


def _store_alarms(settings: AppSettings, sensor_count: int, day_count: int) -> None:
    """Store cleared alarms that are spread over `day_count` days, each with one delivery."""
    alarm_count, now = sensor_count * _ALARMS_PER_SENSOR, time.time()
    records, delivery_rows = [], []
    for index in range(alarm_count):
        alarm_id, sensor_index = f"alarm-{index}", index % sensor_count
        opened_at = now - 3600 - index / alarm_count * day_count * 86_400
        subject = (sensor_index // SENSORS_PER_ROOM + 1, get_dev_eui(sensor_index))
        records += [
            AlarmRecord(alarm_id, "SENSOR_SILENT", state, at, opened_at, "Silent", *subject)
            for state, at in (("open", opened_at), ("cleared", opened_at + 600))
        ]
        delivery_rows.append({"id": alarm_id, "alarm_id": alarm_id, "at": opened_at})
    with closing(open_store(settings.store, settings.data)) as store, store.begin_write() as db:
        record_alarms(db, records)
        statement = insert(deliveries).values(
            receiver="facilities", reason="opened", outcome="delivered"
        )
        db.execute(statement, delivery_rows)


@contextmanager
def run_installation(room_count: int, day_count: int) -> Iterator[WorkerProcess]:
    """Yield a worker that has processed a current uplink of every sensor."""
    sensor_count = room_count * SENSORS_PER_ROOM
    with (
        TemporaryDirectory(prefix="sitewatch-interfaces-") as directory_name,
        find_or_start_server(KafkaServer) as kafka,
        MosquittoServer() as broker,
        SmtpReceiver() as receiver,
    ):
        directory = Path(directory_name)
        settings = AppSettings(_env_file=None, data=directory / "data")
        _store_alarms(settings, sensor_count, day_count)
        fill_history(settings, sensor_count, 1, _INTERVAL_SECONDS)
        copy_into_past(settings.data, 1, day_count)
        site = _build_site(room_count, broker.url, receiver.get_url("facilities@example.org"))
        with WorkerStack(directory, site, kafka) as stack:
            worker = start_subscribed_worker(stack.create_worker(data=settings.data))
            values = {"temperature": 21.5, "humidity": 45, "co2": 600}
            uplinks = [
                build_uplink(get_dev_eui(index), time.time(), values)
                for index in range(sensor_count)
            ]
            (directory / "uplink.json").write_bytes(uplinks[0][1])
            publish_messages(broker, uplinks)
            wait_until(
                lambda: worker.get_health()["records"].get("sink:history", 0) >= sensor_count, 300
            )
            yield worker
