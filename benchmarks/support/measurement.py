"""One engine's run on one workload, with fresh topics, stores and state."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.support import job
from benchmarks.support.engines import BenchmarkEngine
from benchmarks.support.outputs import LineReceiver, ReferenceJob, assert_same_items
from benchmarks.support.topics import BenchmarkTopics
from benchmarks.support.traffic import TrafficRecords, count_uplinks, split_traffic
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec, compile_site
from domain.topics import Topic
from tests.servers.shared import ServerT, find_shared_server


@contextmanager
def find_or_start_server(server_class: type[ServerT]) -> Iterator[ServerT]:
    """Yield the `server_class` instance listed in SITEWATCH_TEST_SERVERS, or start a new one."""
    with ExitStack() as stack:
        yield find_shared_server(server_class) or stack.enter_context(server_class())


class BenchmarkWorkload:
    """A site, its warm-up and measured traffic, and the expected outputs of both."""

    def __init__(self, site: dict[str, Any], traffic: TrafficRecords, warm_up_count: int) -> None:
        self.site = site
        self.warm_up_traffic, self.traffic = split_traffic(traffic, warm_up_count)
        self.uplink_count = count_uplinks(self.traffic)
        self.run_without_io()

    def run_without_io(self) -> float:
        """Compute the expected outputs, and return the CPU seconds spent on measured traffic."""
        self.expected = ReferenceJob(
            compile_site(SiteSpec.model_validate(self.site), StageSettings(), {})
        )
        self.expected.process_traffic(self.warm_up_traffic)
        self.warm_up_counts = self.expected.count_outputs()
        seconds = self.expected.process_traffic(self.traffic)
        self.output_counts = self.expected.count_outputs()
        return seconds


class BacklogCost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    """Measured until the last output, which precedes the last checkpoint."""
    resident_mb: float


@dataclass
class BenchmarkTrial:
    workload: BenchmarkWorkload
    directory: Path
    topics: BenchmarkTopics
    receiver: LineReceiver

    @cached_property
    def settings(self) -> dict[str, Any]:
        site = self.directory / "site.yaml"
        site.write_text(json.dumps(self.workload.site))
        return {
            "site": site,
            "data": self.directory,
            "roles": "agents,sinks,api",
            "kafka_url": self.topics.url,
            "kafka_prefix": self.topics.prefix,
            "influxdb_url": self.receiver.url,
        }

    def warm_up_engine(self, engine: BenchmarkEngine) -> None:
        self.topics.send_traffic(self.workload.warm_up_traffic)
        engine.wait_until(lambda: self.has_outputs(self.workload.warm_up_counts))

    def measure_backlog(self, engine: BenchmarkEngine) -> BacklogCost:
        """Measure a backlog, from its first record until the state after its last is saved."""
        with engine.suspend_processes():
            self.topics.send_traffic(self.workload.traffic)
            cpu_before, started_at = engine.get_cpu_seconds(), time.monotonic()
        engine.wait_until(lambda: self.has_outputs(self.workload.output_counts))
        seconds = time.monotonic() - started_at
        engine.wait_until_checkpointed(self.topics)
        return BacklogCost(engine.get_cpu_seconds() - cpu_before, seconds, engine.get_resident_mb())

    def has_outputs(self, counts: Mapping[str, int]) -> bool:
        return self.receiver.count_lines() >= counts["lines"] and all(
            self.topics.count_records(Topic(name)) >= count
            for name, count in counts.items()
            if name != "lines"
        )

    def verify_outputs(self, engine: BenchmarkEngine) -> None:
        """Raise `ClickException` unless the outputs match the reference bytes, exactly once."""
        name, expected = type(engine).__name__, self.workload.expected
        lines = "\n".join(expected.lines).split("\n")
        assert_same_items(f"{name}'s lines", lines, self.receiver.get_lines())
        for topic in job.OUTPUT_TOPICS:
            expected_records, actual_records = (
                expected.records[topic],
                self.topics.read_records(topic),
            )
            if topic.is_compacted:
                assert_same_items(
                    f"{name}'s {topic}",
                    dict(expected_records).items(),
                    dict(actual_records).items(),
                )
            else:
                assert_same_items(f"{name}'s {topic}", expected_records, actual_records)
        alarm_ids = {key.decode() for key, _ in expected.records[Topic.ALARMS]}
        assert_same_items(
            f"{name}'s alarm history", alarm_ids, self._query_control_store("SELECT id FROM alarms")
        )
        dev_euis = {line.partition("dev_eui=")[2].partition(",")[0] for line in expected.lines}
        registered_dev_euis = self._query_control_store(
            "SELECT dev_eui FROM sensors WHERE registered_at"
        )
        assert_same_items(f"{name}'s sensor registry", dev_euis, registered_dev_euis)

    def _query_control_store(self, query: str) -> list[str]:
        with closing(sqlite3.connect(self.directory / "control.db")) as store:
            return [value for (value,) in store.execute(query)]


@contextmanager
def create_trial(kafka_url: str, workload: BenchmarkWorkload) -> Iterator[BenchmarkTrial]:
    with (
        TemporaryDirectory(prefix="sitewatch-bench-") as directory,
        closing(BenchmarkTopics(kafka_url)) as topics,
        closing(LineReceiver()) as receiver,
    ):
        yield BenchmarkTrial(workload, Path(directory), topics, receiver)
