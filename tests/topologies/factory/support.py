"""A harness that drives the factory stage. Times are seconds after the harness's `start`."""

import json
import time

import msgspec

from app.simulation.factory import build_factory_message, build_factory_state, build_infra_state
from domain.records.messages import SITE_CLOCK, ClockTick, MqttMessage
from domain.settings.factory import FactorySettings
from domain.settings.stages import StageSettings
from domain.site.snapshot import Site
from domain.times import parse_time
from tables.factories import FactoryTableValue
from tables.state import Shard, State
from topologies.factory.stage import FactoryStage
from topologies.outputs import StageOutputs

START_TIME = parse_time("2026-06-01T10:00:00Z")
FACTORY_ID = "factory-a"


def to_json_value(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def get_payload(topic_and_payload):
    return json.loads(topic_and_payload[1])["payload"]


def build_site(factories=(), brokers=(), **factory_settings):
    return Site(
        settings=StageSettings(factory=FactorySettings(**factory_settings)),
        factories=factories,
        brokers=dict.fromkeys(brokers),
    )


class FactoryHarness:
    """Sends a tick for each elapsed minute, except those skipped by `skip_ticks_until`."""

    def __init__(
        self, site=None, start=START_TIME, factory_id=FACTORY_ID, source=SITE_CLOCK, shard=None
    ):
        self.site, self.start, self.factory_id, self.source = (
            site or Site(),
            start,
            factory_id,
            source,
        )
        self.shard = shard or Shard()
        self.table, self.changelog, self.outputs = State(), {}, StageOutputs()
        self.stage = FactoryStage(self.table, self.shard)
        self.next_tick_second = 60

    def process_record(self, record):
        self.stage.process_record(record, self.site, self.outputs)

    def advance_to(self, second):
        while self.next_tick_second <= second:
            self.process_record(ClockTick(self.start + self.next_tick_second, self.source))
            self.next_tick_second += 60

    def skip_ticks_until(self, second):
        self.next_tick_second = (second // 60 + 1) * 60

    def send_message(self, topic_and_payload, received_second, **flags):
        self.advance_to(received_second)
        self.process_record(
            MqttMessage(*topic_and_payload, self.start + received_second, self.source, **flags)
        )

    def send_factory_state(self, second, received_second=None, backlog=False, **values):
        topic_and_payload = build_factory_state(self.factory_id, self.start + second, **values)
        self.send_message(
            topic_and_payload,
            second if received_second is None else received_second,
            backlog=backlog,
        )

    def send_infra_state(self, second, received_second=None, backlog=False, **values):
        topic_and_payload = build_infra_state(self.factory_id, self.start + second, **values)
        self.send_message(
            topic_and_payload,
            second if received_second is None else received_second,
            backlog=backlog,
        )

    def send_custom_message(self, source_type, second, payload=None, /, **envelope):
        if payload is None:
            build = build_infra_state if source_type == "infra_state" else build_factory_state
            payload = get_payload(build(self.factory_id, self.start))
        self.send_message(
            build_factory_message(
                self.factory_id, source_type, self.start + second, payload, **envelope
            ),
            second,
        )

    def send_both_states(self, first_second, last_second=None, **values):
        """Send both state types every 10 s from `first_second` to `last_second` inclusive."""
        for second in range(first_second, (last_second or first_second) + 1, 10):
            self.send_infra_state(second)
            self.send_factory_state(second, **values)

    def save_checkpoint(self):
        for key in self.table.changed_keys:
            if key in self.table:
                self.changelog[key] = msgspec.json.encode(self.table[key])
            else:
                self.changelog.pop(key, None)
        self.table.changed_keys.clear()

    def restore_checkpoint(self):
        self.table = State()
        for key in sorted(self.changelog, reverse=True):
            self.table[key] = msgspec.json.decode(self.changelog[key], type=FactoryTableValue)
        self.stage = FactoryStage(self.table, self.shard)

    @property
    def history(self):
        return [
            to_json_value(event.latest) for event in self.outputs.factory_events if event.latest
        ]

    @property
    def latest(self):
        return to_json_value(
            next(event.latest for event in reversed(self.outputs.factory_events) if event.latest)
        )

    @property
    def risk_summary(self):
        risk = self.latest["risk"]
        return risk["score"], risk["level"], [gate["name"] for gate in risk["gates"]]

    @property
    def graphs(self):
        """The last version of each graph item, keyed by its start time as HH:MM."""
        items = [event.graph for event in self.outputs.factory_events if event.graph]
        return {item["bucket_start"][11:16]: item for item in items}

    @property
    def alerts(self):
        return [(alert.detected_at - self.start, alert.level) for alert in self.outputs.alerts]

    @property
    def alarms(self):
        """The (second, index of its id, state, severity) of each alarm record."""
        ids = list(dict.fromkeys(alarm.id for alarm in self.outputs.alarms))
        return [
            (alarm.at - self.start, ids.index(alarm.id), alarm.state, alarm.severity)
            for alarm in self.outputs.alarms
        ]

    @property
    def rejection_reasons(self):
        return [dead_letter.reason for dead_letter in self.outputs.dead_letters]


def get_recent_start():
    """Return a bucket start 20 to 25 minutes ago, so that items are past but unexpired."""
    return time.time() // 300 * 300 - 1200


def get_aws_settings(server):
    return {"url": server.url, "access_key": server.access_key, "secret_key": server.secret_key}


async def deliver_events(sink, events):
    await sink.connect()
    assert not await sink.write([sink.decode(msgspec.json.encode(event)) for event in events])
    await sink.close()
