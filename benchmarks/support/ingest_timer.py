"""A program that times the ingest stage of the source tree on its `PYTHONPATH`.

It reads a workload as one line of JSON from standard input, and prints its measurement,
until the input ends. The tree may be release 0.1.0, so nothing of it is imported by a
statement, and each class is called with positional arguments.
"""

import sys
import time
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, NamedTuple

import msgspec

_FLUSH_THRESHOLD_RECORDS = 64
"""As in a worker."""


class Workload(msgspec.Struct):
    site: dict[str, Any]
    """The content of a site file."""
    records: list[tuple[str | None, bytes, float, int]]
    """Topic, payload, arrival time and source. The topic of a clock tick is None."""


class Measurement(msgspec.Struct):
    microseconds: float
    """CPU time per uplink."""
    output_count: int
    """The records for the `readings` topic."""


class _StageApi(NamedTuple):
    """The qualified names of the parts of the ingest stage in one version."""

    site_module: str
    state_module: str
    settings: str
    message: str
    tick: str
    outputs: str
    stage: str
    process_record: str


_CURRENT_API = _StageApi(
    "domain.site.spec",
    "tables.state",
    "domain.settings.stages:StageSettings",
    "domain.records.messages:MqttMessage",
    "domain.records.messages:ClockTick",
    "topologies.outputs:StageOutputs",
    "topologies.ingest.stage:IngestStage",
    "topologies.ingest.stage:IngestStage.process_record",
)
_RELEASE_0_1_API = _StageApi(
    "domain.site_spec",
    "domain.state",
    "domain.tuning:Tuning",
    "domain.records:Message",
    "domain.records:Tick",
    "domain.outbox:Outbox",
    "domain.uplinks.ingest:Ingest",
    "domain.uplinks.ingest:Ingest.handle",
)


def _parse_records(records: list[Any], tick_type: type, site: Any, outputs: Any) -> Any:
    """Parse `records` as the ingest agent does: a chunk at a time."""
    parser = resolve_name("topologies.ingest.parsing.uplink:get_uplink_parser")(site)
    return resolve_name("domain.chunks:read_ahead")(
        it if type(it) is tick_type else parser.parse_message(it, outputs) for it in records
    )


def _parse_records_0_1(records: list[Any], tick_type: type, site: Any, outputs: Any) -> Any:
    """Parse `records` as the ingest agent of release 0.1.0 does: one at a time."""
    parse = resolve_name("domain.uplinks.parse:parse")
    return (it if type(it) is tick_type else parse(it, site, outputs) for it in records)


def measure_stage(workload: Workload) -> Measurement:
    """Time parsing, the stage with its ticks, and the encoding of its readings and final state."""
    is_release_0_1 = find_spec("domain.site_spec") is not None
    parse_records = _parse_records_0_1 if is_release_0_1 else _parse_records
    api: Any = _StageApi(*map(resolve_name, _RELEASE_0_1_API if is_release_0_1 else _CURRENT_API))
    spec = api.site_module.SiteSpec.model_validate(workload.site)
    site = api.site_module.compile_site(spec, api.settings(), None)
    records = [
        api.tick(timestamp, source)
        if topic is None
        else api.message(topic, payload, timestamp, source, offset)
        for offset, (topic, payload, timestamp, source) in enumerate(workload.records)
    ]
    state, outputs = api.state_module.State(), api.outputs()
    stage = api.stage(state, api.state_module.Shard())
    process_record = api.process_record
    encode = msgspec.json.Encoder().encode
    output_count = 0

    def flush_outputs() -> None:
        nonlocal output_count
        output_count += len([encode(readings) for readings in outputs.readings])
        outputs.clear()

    start = time.process_time()
    for parsed in parse_records(records, api.tick, site, outputs):
        if parsed:
            process_record(stage, parsed, site, outputs)
        if len(outputs.readings) >= _FLUSH_THRESHOLD_RECORDS:
            flush_outputs()
    flush_outputs()
    for value in state.values():
        encode(value)
    seconds = time.process_time() - start
    uplink_count = sum(type(record) is not api.tick for record in records)
    return Measurement(seconds / uplink_count * 1e6, output_count)


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        measurement = measure_stage(msgspec.json.decode(line, type=Workload))
        print(msgspec.json.encode(measurement).decode(), flush=True)
