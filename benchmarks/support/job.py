"""Building blocks of the benchmark job, which every engine runs.

Other engines import this module in their own environments, without Faust or the test tools.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from app.settings import AppSettings
from app.site_file import load_site_file
from bridges.common.monitor import HealthMonitor
from bridges.control_store.alarm_sink import AlarmHistorySink
from bridges.control_store.apply import apply_if_changed
from bridges.control_store.database import open_store
from bridges.control_store.sensor_sink import SensorRegistrySink
from bridges.kafka.raw_records import decode_raw_record, encode_dead_letter
from bridges.sinks.influx_writer import InfluxWriter
from bridges.sinks.line_protocol import format_anomaly_line, format_reading_lines
from domain.records.alarms import AlarmRecord
from domain.records.messages import ClockTick, MqttMessage
from domain.records.readings import ReadingsRecord, SensorReadings
from domain.site.snapshot import Site
from domain.site.spec import compile_site
from domain.topics import Topic, get_partition
from tables.state import Shard, State
from topologies.ingest.parsing.uplink import parse_uplink
from topologies.outputs import StageOutputs
from topologies.pipeline import INGEST, RULE_ENGINE, StageDefinition

PARTITION_COUNT = 4
CHECKPOINT_SECONDS = 5
OUTPUT_TOPICS = (
    *(Topic.ROOMS, Topic.ALERTS, Topic.ALARMS, Topic.ANOMALIES),
    *(Topic.DEAD_LETTERS, Topic.ROOM_STATUS),
)
_BATCH_RECORDS = 1000

OutputRecord = tuple[Topic, bytes | None, bytes | None, Sequence[tuple[str, bytes]]]
"""Topic, key, value and headers."""

encode_json = msgspec.json.Encoder().encode


class InputRecord(msgspec.Struct, gc=False):
    """The fields of a Kafka record that `decode_raw_record` reads."""

    value: bytes | None
    headers: Sequence[tuple[str, bytes]]
    offset: int
    timestamp: float = math.inf


class _StagePartition:
    """One partition of a stage, restored from `snapshot` (the results of `drain_changes`)."""

    definition: StageDefinition[Any]

    def __init__(self, site: Site, partition: int, snapshot: Mapping[str, bytes]) -> None:
        self.site = site
        self.state: State[Any] = State()
        decode = msgspec.json.Decoder(self.definition.table.value_type).decode
        self.state.update({key: decode(value) for key, value in snapshot.items()})
        self._stage = self.definition.create_stage(self.state, Shard(partition, PARTITION_COUNT))

    def drain_changes(self) -> list[tuple[str, bytes | None]]:
        """Return and reset the changed keys with their encoded values; None marks a deletion."""
        state = self.state
        changes = [
            (key, encode_json(state[key]) if key in state else None) for key in state.changed_keys
        ]
        state.changed_keys.clear()
        return changes

    def process_record(self, record: Any, outputs: StageOutputs) -> None:
        self._stage.process_record(record, self.site, outputs)

    def process_batch(self, records: list[Any], outputs: StageOutputs) -> None:
        for record in records:
            self.process_record(record, outputs)

    def flush_outputs(self, outputs: StageOutputs) -> None:
        """Append to `outputs` the records that are published once per checkpoint."""
        if self.definition.before_checkpoint:
            self.definition.before_checkpoint(self._stage, outputs)


class IngestPartition(_StagePartition):
    definition = INGEST

    def process_record(self, record: Any, outputs: StageOutputs) -> None:
        parsed: Any = decode_raw_record(record)
        if isinstance(parsed, MqttMessage):
            parsed = parse_uplink(parsed, self.site, outputs)
        if parsed:
            self._stage.process_record(parsed, self.site, outputs)


class RuleEnginePartition(_StagePartition):
    definition = RULE_ENGINE

    def process_batch(self, records: list[Any], outputs: StageOutputs) -> None:
        self._stage.process_records(records, self.site, outputs)


StagePartition = IngestPartition | RuleEnginePartition


def partition_readings(
    outputs: StageOutputs,
) -> Iterator[tuple[int, ReadingsRecord]]:
    """Yield `(partition, record)` for each rule engine input in `outputs`; ticks go to all."""
    for record in outputs.readings:
        if isinstance(record, ClockTick):
            yield from ((partition, record) for partition in range(PARTITION_COUNT))
        else:
            yield get_partition(record.room_id or 0, PARTITION_COUNT), record


def group_by_partition(pairs: Iterable[tuple[int, Any]]) -> list[tuple[int, list[Any]]]:
    """Group `(partition, record)` pairs by partition, omitting empty partitions."""
    groups: list[list[Any]] = [[] for _ in range(PARTITION_COUNT)]
    for partition, record in pairs:
        groups[partition].append(record)
    return [(partition, group) for partition, group in enumerate(groups) if group]


def encode_outputs(outputs: StageOutputs) -> list[OutputRecord]:
    records: list[OutputRecord] = [
        (Topic.ROOMS, b"%d" % room.room_id, encode_json(room), ()) for room in outputs.room_messages
    ]
    for status in outputs.room_statuses:
        records.append((Topic.ROOM_STATUS, b"%d" % status.room_id, encode_json(status), ()))
    for alert in outputs.alerts:
        records.append((Topic.ALERTS, alert.event_id.encode(), encode_json(alert), ()))
    for alarm in outputs.alarms:
        records.append((Topic.ALARMS, alarm.id.encode(), encode_json(alarm), ()))
    for anomaly in outputs.anomalies:
        records.append((Topic.ANOMALIES, anomaly.dev_eui.encode(), encode_json(anomaly), ()))
    for dead_letter in outputs.dead_letters:
        records.append((Topic.DEAD_LETTERS, *encode_dead_letter(dead_letter)))
    return records


def encode_influx_lines(outputs: StageOutputs) -> list[str]:
    lines = [
        format_reading_lines(record)
        for record in outputs.readings
        if isinstance(record, SensorReadings)
    ]
    for anomaly in outputs.anomalies:
        if anomaly.status != "NO_RULE_DEFINED":
            lines.append(format_anomaly_line(anomaly, "sensor_anomaly"))
    return lines


class StoreWriters:
    """InfluxDB, the sensor registry and the alarm history, written with sitewatch's own writers."""

    def __init__(self, settings: AppSettings) -> None:
        assert settings.site
        spec = load_site_file(settings.site, settings)
        self.site = compile_site(spec, settings, {})
        store = open_store(settings.store, settings.data)
        apply_if_changed(store, spec, settings)
        self.influxdb = InfluxWriter(settings.influxdb)
        self._sensor_registry = SensorRegistrySink(store, lambda: self.site, HealthMonitor())
        self._alarm_history = AlarmHistorySink(store)
        self._lines: list[str] = []
        self._readings: list[SensorReadings] = []
        self._alarms: list[AlarmRecord] = []

    def buffer_outputs(self, outputs: StageOutputs) -> bool:
        """Buffer the records in `outputs`. Return True if a full batch is ready to flush."""
        if outputs.readings:
            self._lines += encode_influx_lines(outputs)
            self._readings += [
                record for record in outputs.readings if isinstance(record, SensorReadings)
            ]
        self._alarms += outputs.alarms
        return len(self._lines) >= _BATCH_RECORDS

    async def flush(self) -> None:
        lines, readings, alarms = self._lines, self._readings, self._alarms
        self._lines, self._readings, self._alarms = [], [], []
        if lines:
            await self.influxdb.write(lines)
        if readings:
            await self._sensor_registry.write(readings)
        if alarms:
            await self._alarm_history.write(alarms)
