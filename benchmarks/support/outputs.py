"""The reference outputs of the job, and their comparison with an engine's outputs."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import click

from app.worker.interpreter import tune_interpreter
from benchmarks.support import job
from benchmarks.support.traffic import TrafficRecords
from bridges.kafka.raw_records import encode_raw_record
from domain.site.snapshot import Site
from domain.topics import Topic, get_partition
from topologies.outputs import StageOutputs

_BATCH_RECORDS = 8000
_DASHBOARD_MEASUREMENT_PREFIX = b"sitewatch_"
"""Names and alarms for Grafana, which only sitewatch writes, in requests of their own."""


class ReferenceJob:
    """The job with no I/O: from the records' bytes to the outputs' bytes, with state in memory."""

    def __init__(self, site: Site) -> None:
        self._ingest_partitions = [
            job.IngestPartition(site, partition, {}) for partition in range(job.PARTITION_COUNT)
        ]
        self._rule_engine_partitions = [
            job.RuleEnginePartition(site, partition, {}) for partition in range(job.PARTITION_COUNT)
        ]
        self._offsets: Counter[int] = Counter()
        self.records: defaultdict[Topic, list[tuple[Any, Any]]] = defaultdict(list)
        self.lines: list[str] = []

    def process_traffic(self, traffic: TrafficRecords) -> float:
        """Collect the outputs of `traffic`, and return the CPU seconds spent on processing."""
        partitions: list[list[job.InputRecord]] = [[] for _ in self._ingest_partitions]
        for record in traffic:
            partition = get_partition(record.source, job.PARTITION_COUNT)
            _, value, headers = encode_raw_record(record)
            partitions[partition].append(job.InputRecord(value, headers, self._offsets[partition]))
            self._offsets[partition] += 1
        tune_interpreter()
        started_at = time.process_time()
        for start in range(0, max(map(len, partitions)), _BATCH_RECORDS):
            for ingest, records in zip(self._ingest_partitions, partitions, strict=True):
                outputs = StageOutputs()
                ingest.process_batch(records[start : start + _BATCH_RECORDS], outputs)
                for partition, readings in job.group_by_partition(job.partition_readings(outputs)):
                    self._rule_engine_partitions[partition].process_batch(readings, outputs)
                self._collect_outputs(outputs)
        outputs = StageOutputs()
        for rule_engine in self._rule_engine_partitions:
            rule_engine.flush_outputs(outputs)
        self._collect_outputs(outputs)
        return time.process_time() - started_at

    def _collect_outputs(self, outputs: StageOutputs) -> None:
        self.lines += job.encode_influx_lines(outputs)
        for topic, key, value, _ in job.encode_outputs(outputs):
            self.records[topic].append((key, value))

    def count_outputs(self) -> dict[str, int]:
        """Return output counts by topic, except room statuses, which depend on checkpoints."""
        topics = [topic for topic in job.OUTPUT_TOPICS if not topic.is_compacted]
        lines = sum(chunk.count("\n") + 1 for chunk in self.lines)
        return {"lines": lines} | {topic: len(self.records[topic]) for topic in topics}


def assert_same_items(label: str, expected: Iterable[Any], actual: Iterable[Any]) -> None:
    """Raise `ClickException`, naming `label`, unless `actual` equals `expected` in any order."""
    expected_counts, actual_counts = Counter(expected), Counter(actual)
    if expected_counts != actual_counts:
        missing, extra = expected_counts - actual_counts, actual_counts - expected_counts
        raise click.ClickException(
            f"{label} differ: {missing.total()} missing, such as {list(missing)[:1]!s:.600}; "
            f"{extra.total()} unexpected, such as {list(extra)[:1]!s:.600}"
        )


class LineReceiver(ThreadingHTTPServer):
    """A mock InfluxDB write endpoint that stores request bodies for exact comparison."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _WriteRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies: list[tuple[int, bytes]] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def count_lines(self) -> int:
        return sum(line_count for line_count, _ in self.bodies)

    def get_lines(self) -> list[str]:
        return [line for _, body in self.bodies for line in body.decode().split("\n")]

    def handle_error(self, *_: object) -> None:
        """Ignore the connection resets caused by killing an engine."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _WriteRequestHandler(BaseHTTPRequestHandler):
    server: LineReceiver
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).strip()
        if body and not body.startswith(_DASHBOARD_MEASUREMENT_PREFIX):
            self.server.bodies.append((body.count(b"\n") + 1, body))
        self.send_response_only(204)
        self.end_headers()
