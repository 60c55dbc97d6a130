"""The site of the scenario, and a thread that publishes its uplinks and factory messages."""

import threading
import time

from app.simulation.factory import build_factory_state, build_infra_state
from app.simulation.uplinks import ENVELOPE_FORMATS, build_uplink
from benchmarks.chaos import scenario
from tests.app.worker.sites import build_co2_condition, build_linear_flow
from tests.app.worker.stack import MqttPublisher, publish_messages

FACTORY_IDS = ["factory-a", "factory-b", "factory-c"]
_START_DAYS_AGO = 20
_EMPTY_UPLINK_INTERVAL_SECONDS = 60


def build_site(broker_urls, revision=0):
    """Return the site file for `broker_urls`, by building.

    `revision` changes room names and adds or removes a flow that never alerts, so that every room
    is rebuilt and the expected outputs stay the same.
    """
    conditions = {
        "high": build_co2_condition("THRESHOLD", threshold=scenario.CO2_LIMIT),
        "sustained": build_co2_condition(
            "DURATION",
            threshold=scenario.CO2_LIMIT,
            durationSec=60 * scenario.FLOW_DELAY_MINUTES["sustained"],
        ),
    }
    if revision % 2:
        conditions["extreme"] = build_co2_condition("AVERAGE", average=5000, windowSec=1800)
    return {
        "brokers": [{"buildingId": key, "brokerUrl": url} for key, url in broker_urls.items()],
        "rooms": [
            {
                "id": room_id,
                "name": f"Room {room_id}, revision {revision}",
                "buildingId": scenario.get_building_id(room_id),
                "sensors": [scenario.format_dev_eui(room_id)],
            }
            for room_id in scenario.ROOM_IDS
        ],
        "flows": [
            build_linear_flow(name, condition) | {"id": name, "rooms": scenario.ROOM_IDS}
            for name, condition in conditions.items()
        ],
        "factories": FACTORY_IDS,
    }


class TrafficGenerator(threading.Thread):
    """Each round of uplinks is one simulated minute."""

    def __init__(self, brokers, rate):
        super().__init__(daemon=True)
        self.start_timestamp = int(time.time()) - _START_DAYS_AGO * 86_400
        self.minute_count = 0
        self._brokers = brokers
        self._rate = rate
        self._stop_requested = threading.Event()

    @property
    def uplink_count(self):
        return self.minute_count * len(scenario.ROOM_IDS)

    def get_minute(self, timestamp):
        """Return the simulated minute of the measurement time `timestamp`."""
        return (timestamp - self.start_timestamp) / 60

    def run(self):
        publishers = {key: MqttPublisher(broker) for key, broker in self._brokers.items()}
        started_at = time.monotonic()
        while not self._stop_requested.is_set():
            for index, room_id in enumerate(scenario.ROOM_IDS):
                publishers[scenario.get_building_id(room_id)].publish(*self._build_uplink(room_id))
                if index % 20 == 0:
                    due_at = started_at + (self.uplink_count + index) / self._rate
                    time.sleep(max(0, due_at - time.monotonic()))
            self.minute_count += 1
        for publisher in publishers.values():
            publisher.close()

    def stop(self):
        """Return once the brokers have acknowledged everything."""
        self._stop_requested.set()
        self.join()

    def _build_uplink(self, room_id):
        return build_uplink(
            scenario.format_dev_eui(room_id),
            self.start_timestamp + 60 * self.minute_count,
            scenario.get_values(room_id, self.minute_count),
            counter=self.minute_count,
            envelope=ENVELOPE_FORMATS[room_id % len(ENVELOPE_FORMATS)],
        )


def publish_empty_uplinks(brokers, stop_event):
    """Send an uplink without values from every sensor each minute, until `stop_event` is set.

    Each is dated before the scenario, and has no effect other than that its sensor is heard.
    """
    while not stop_event.wait(_EMPTY_UPLINK_INTERVAL_SECONDS):
        measured_at = int(time.time()) - (_START_DAYS_AGO + 1) * 86_400
        for building_id, broker in brokers.items():
            uplinks = [
                build_uplink(scenario.format_dev_eui(room_id), measured_at, {})
                for room_id in scenario.ROOM_IDS
                if scenario.get_building_id(room_id) == building_id
            ]
            publish_messages(broker, uplinks)


def publish_factory_messages(broker, payloads, stop_event):
    """Report healthy factories in real time until `stop_event` is set; append to `payloads`."""
    publisher = MqttPublisher(broker)
    while not stop_event.wait(2):
        second = int(time.time())
        for factory_id in FACTORY_IDS:
            for topic, payload in (
                build_factory_state(factory_id, second, temperature=24 + second % 10 / 10),
                build_infra_state(factory_id, second - second % 5),  # intentional duplicates
            ):
                payloads.append(payload)
                publisher.publish(topic, payload)
    publisher.close()
