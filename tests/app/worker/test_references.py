"""A reference sensor through a real worker."""

import json
import time

from app.simulation.uplinks import build_uplink
from domain.topics import Topic, get_partition
from tests.app.worker.sites import start_subscribed_worker
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.support.polling import wait_until

REFERENCE_EUI = "a1b2c3d4e5f6ffff"


def test_reference_reaches_rooms_in_every_partition(tmp_path, kafka, broker):
    rooms = [{"id": index, "sensors": [f"a1b2c3d4e5f6{index:04x}"]} for index in range(1, 13)]
    site = {
        "brokers": [{"brokerUrl": broker.url}],
        "rooms": rooms,
        "sensors": {REFERENCE_EUI: {"reference": "outdoor"}},
        "rules": [{"id": "cooling", "when": "temperature > outdoor_temperature + 5"}],
    }
    with WorkerStack(tmp_path, site, kafka) as stack:
        partition_count = stack.kafka_settings.partitions
        assert len({get_partition(room["id"], partition_count) for room in rooms}) > 1
        worker = start_subscribed_worker(stack.create_worker())
        now = time.time()
        uplinks = [build_uplink(REFERENCE_EUI, now - 1, {"temperature": 18})]
        uplinks += [build_uplink(room["sensors"][0], now, {"temperature": 26}) for room in rooms]
        publish_messages(broker, uplinks)

        def read_alert_thresholds():
            alerts = (json.loads(record.value) for record in stack.read_records(Topic.ALERTS))
            return {alert["roomId"]: alert["nodeResults"][0]["threshold"] for alert in alerts}

        expected = {room["id"]: 23 for room in rooms}
        wait_until(lambda: read_alert_thresholds() == expected, describe=worker.read_log)
