"""The traffic of the `path` benchmark, in the order of its phases."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice

from benchmarks.support.traffic import SENSORS_PER_ROOM, build_site, generate_traffic
from domain.records.messages import MqttMessage
from tests.app.worker.stack import MqttPublisher

ROOM_COUNT = 500
STEADY_RATE = 200
SPARSE_RATE = 5


class MqttWorkload:
    """A warm-up, a backlog of `backlog_count` uplinks, then steady and sparse traffic.

    The sparse phase has only uplinks of rooms with high CO2, so that it yields enough alerts.
    """

    def __init__(self, seed: int, backlog_count: int, phase_seconds: int) -> None:
        traffic = generate_traffic(seed, ROOM_COUNT, 10**9, int(time.time()) - 86_400)
        messages = (record for record in traffic if isinstance(record, MqttMessage))
        self.warm_up = list(islice(messages, ROOM_COUNT * SENSORS_PER_ROOM))
        self.backlog = list(islice(messages, backlog_count))
        self.steady = list(islice(messages, STEADY_RATE * phase_seconds))
        high_co2_sensors = [
            sensor
            for room in build_site(ROOM_COUNT)["rooms"]
            if room["id"] % 5 == 0
            for sensor in room["sensors"]
        ]
        alerting = (it for it in messages if any(map(it.topic.__contains__, high_co2_sensors)))
        self.sparse = list(islice(alerting, SPARSE_RATE * phase_seconds))


def build_path_site(brokers: Sequence) -> dict:
    """Return the site without the door flow, whose alerts depend on the wall clock."""
    site = build_site(ROOM_COUNT, brokers=[it.url for it in brokers], alert_on_every_uplink=True)
    return site | {"flows": [flow for flow in site["flows"] if flow["id"] != "door-left-open"]}


def count_valid_messages(messages: Sequence[MqttMessage]) -> int:
    """Return how many of `messages` are not truncated."""
    return sum(message.payload.count(b"{") == message.payload.count(b"}") for message in messages)


@contextmanager
def open_publishers(brokers: Sequence) -> Iterator[Callable[[MqttMessage], None]]:
    """Yield a function that publishes a message to the broker of its building."""
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(MqttPublisher(broker))) for broker in brokers]
        yield lambda message: clients[message.source - 1].publish(message.topic, message.payload)
