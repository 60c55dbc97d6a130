"""Send traffic at a steady rate and measure alert latency."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import quantiles

from benchmarks.support.traffic import TrafficRecords
from domain.records.messages import ClockTick, MqttMessage


@contextmanager
def run_in_thread(target: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run `target` in a thread. It must return when its event is set, at the end of the block."""
    stop_event = threading.Event()
    thread = threading.Thread(target=target, args=[stop_event])
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


class LatencyRecorder:
    """Matches an alert to its uplink by `detectedAt`, the uplink's unique timestamp."""

    def __init__(self) -> None:
        self._sent_at: dict[int, float] = {}
        self._latency_seconds: list[float] = []

    def send_at_rate(
        self, traffic: TrafficRecords, rate: float, send: Callable[[MqttMessage | ClockTick], None]
    ) -> None:
        started_at = time.monotonic()
        for index, record in enumerate(traffic):
            time.sleep(max(0, started_at + index / rate - time.monotonic()))
            if isinstance(record, MqttMessage):
                self._sent_at[round(record.received_at * 1000)] = time.monotonic()
            send(record)

    def record_alert(self, body: bytes) -> None:
        now = time.monotonic()
        if sent_at := self._sent_at.get(round(json.loads(body)["detectedAt"] * 1000)):
            self._latency_seconds.append(now - sent_at)

    def summarize_latencies(self) -> dict[str, float]:
        percentiles = quantiles(self._latency_seconds, n=100, method="inclusive")
        return {
            "alerts": len(self._latency_seconds),
            "p50_ms": round(percentiles[49] * 1000, 1),
            "p99_ms": round(percentiles[98] * 1000, 1),
        }
