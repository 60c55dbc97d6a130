"""Inputs, profiles and the HTTP input, through a live worker."""

import json
import time

import httpx

from app.simulation.uplinks import build_uplink
from domain.topics import Topic
from tests.app.worker.sites import DEV_EUI, build_linear_flow, start_subscribed_worker
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.support.polling import wait_until

INPUT_TOKEN = "input-token-0123456789"


def build_threshold_flow(metric, threshold):
    condition = {"nodeType": "THRESHOLD", "measurementType": metric, "operator": "GT", "unit": "-"}
    return build_linear_flow(metric, condition | {"threshold": threshold}) | {"rooms": [1]}


def test_zigbee_door_and_profiled_probe_raise_alarms(tmp_path, kafka, broker):
    site = {
        "brokers": [{"brokerUrl": broker.url}],
        "rooms": [{"id": 1, "buildingId": 1, "sensors": ["Hall/door", DEV_EUI]}],
        "inputs": [{"preset": "zigbee2mqtt"}],
        "profiles": {"probe": {"metrics": {"temperature": {"path": "probe.t", "unit": "degF"}}}},
        "sensors": {DEV_EUI: {"profile": "probe"}},
        "flows": [build_threshold_flow("DOOR", 0), build_threshold_flow("TEMPERATURE", 8)],
    }
    with WorkerStack(tmp_path, site, kafka) as stack:
        worker = start_subscribed_worker(stack.create_worker(api_input_token=INPUT_TOKEN))
        publish_messages(broker, [("zigbee2mqtt/Hall/door", b'{"contact":false,"linkquality":87}')])
        uplink = build_uplink(DEV_EUI, time.time(), {"probe": {"t": 50}, "temperature": 4})
        response = httpx.post(
            f"http://127.0.0.1:{worker.port}/api/input/uplinks?event=up",
            content=uplink.payload,
            headers={"Authorization": f"Bearer {INPUT_TOKEN}"},
            timeout=30,
            trust_env=False,
        )
        assert response.status_code == 204
        assert uplink.payload in [record.value for record in stack.read_records(Topic.UPLINKS)]

        def read_alarms():
            alarms = (json.loads(record.value) for record in stack.read_records(Topic.ALARMS))
            return {(alarm["title"], alarm.get("dev_eui")) for alarm in alarms}

        expected = {("DOOR", "Hall/door"), ("TEMPERATURE", DEV_EUI)}
        wait_until(lambda: read_alarms() == expected, describe=worker.read_log)
        path = "/api/site/sensors/Hall%2Fdoor/unmapped-keys"
        (key,) = wait_until(lambda: worker.send_request(path)[1])
        assert (key["key"], key["rawValue"]) == ("linkquality", "87")
