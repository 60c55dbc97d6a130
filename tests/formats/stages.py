"""The pipeline with its real tables and encodings, and lists instead of Kafka."""

import json
import math
from collections import defaultdict
from types import SimpleNamespace

from aiokafka import TopicPartition

from bridges.common.monitor import HealthMonitor
from bridges.kafka.client import KafkaClient
from bridges.kafka.raw_records import decode_raw_record
from bridges.kafka.settings import KafkaSettings
from domain.records.messages import MqttMessage
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec, compile_site
from domain.topics import Topic
from tables.changelog import declare_table
from topologies.ingest.parsing.uplink import parse_uplink
from topologies.outputs import StageOutputs
from topologies.pipeline import FACTORY, INGEST, RULE_ENGINE, STAGES
from topologies.runtime.faust_app import CheckpointedApp
from topologies.runtime.publisher import OutputPublisher


def encode_headers(headers):
    return [(name, value.encode()) for name, value in headers]


def is_new_cause_alert(alert):
    return alert.get("newCauses") and alert["level"] == alert["previousLevel"]


class PipelineHarness:
    def __init__(self, site, changelogs):
        self._site = compile_site(SiteSpec.model_validate(site), StageSettings(), {})
        self._kafka = KafkaClient(KafkaSettings(partitions=1), HealthMonitor())
        app = CheckpointedApp(self._kafka)
        self.tables = [declare_table(app, definition.table) for definition in STAGES]
        self._stages = {}
        for table, definition in zip(self.tables, STAGES, strict=True):
            rows = changelogs.get(table.name, ())
            latest_records = {
                key.encode(): (value.encode(), encode_headers(headers))
                for key, value, headers in rows
                if value
            }
            state, stored_offset = table.restore_partition(0, latest_records)
            if stored_offset:
                self.offset = stored_offset.offset
            self._stages[definition.name] = definition.create_stage(state)

    def process_records(self, raw_records, first_offset):
        site, outputs = self._site, StageOutputs()
        ingest, rule_engine, factory = (
            self._stages[stage.name] for stage in (INGEST, RULE_ENGINE, FACTORY)
        )
        for offset, (topic, _, value, headers) in enumerate(raw_records, first_offset):
            kafka_record = SimpleNamespace(
                value=value.encode(),
                headers=encode_headers(headers),
                offset=offset,
                timestamp=math.inf,
            )
            decoded = decode_raw_record(kafka_record)
            if topic == Topic.FACTORY:
                factory.process_record(decoded, site, outputs)
            elif (
                record := parse_uplink(decoded, site, outputs)
                if isinstance(decoded, MqttMessage)
                else decoded
            ):
                ingest.process_record(record, site, outputs)
        for readings in outputs.readings:
            rule_engine.process_record(readings, site, outputs)
        RULE_ENGINE.before_checkpoint(rule_engine, outputs)
        publisher, topics = OutputPublisher(self._kafka), defaultdict(list)
        publisher.add_outputs(outputs, "test", TopicPartition("uplinks", 0))
        for (topic, _), records in publisher.kafka_records.items():
            topics[topic] += records
        return topics

    def collect_changelogs(self, offset):
        return {table.name: table.collect_changes(0, offset) for table in self.tables}

    def list_events(self, topics):
        """Omit a factory's alerts and alarms for new causes, which 0.1.0 does not raise."""
        alerts = [
            key.decode()
            for key, value, _ in topics[Topic.ALERTS]
            if not is_new_cause_alert(json.loads(value))
        ]
        alarms = [
            f"{key.decode()} {alarm['state']}"
            for key, value, _ in topics[Topic.ALARMS]
            if not (alarm := json.loads(value))["title"].startswith("Factory factory-a:")
        ]
        return sorted(alerts + alarms)
