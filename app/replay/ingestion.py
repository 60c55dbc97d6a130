"""The first half of a replay: the clock, and the stages that read raw input."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any

from msgspec import Struct

from app.replay.cells import MAX_TIMESTAMP
from app.replay.clock import ReplayClock
from app.replay.records import IgnoredInput, RejectedInput, ReplayInput, SensorSample
from domain.factory_keys import get_factory_id
from domain.records.messages import ClockTick, MqttMessage
from domain.records.readings import ReadingsRecord, SensorReadings
from domain.site.snapshot import Site
from tables.state import State
from topologies.factory.envelope import parse_source_timestamp
from topologies.ingest.classification.classifier import get_classifier
from topologies.ingest.parsing.plain import build_uplink_from_row
from topologies.ingest.parsing.uplink import get_uplink_parser
from topologies.outputs import StageOutputs
from topologies.pipeline import FACTORY, INGEST

TICK_LINE = 0
"""The `line` of the step of a clock tick."""

_MAX_LOOKAHEAD_INPUTS = 100
"""Maximum number of inputs searched for the clock's start time."""


class ReplayStep(Struct, gc=False):
    """What the ingest and factory stages made of one input or clock tick."""

    line: int
    now: float
    readings: list[ReadingsRecord]
    """The input of the rule engine."""
    events: Sequence[list[Any]] = ()
    """The contents of `get_event_buffers`, unless all of them are empty."""
    skipped_inputs: Sequence[IgnoredInput | RejectedInput] = ()


def get_event_buffers(outputs: StageOutputs) -> tuple[list[Any], ...]:
    """Return the lists of `outputs` whose records are results, in the order of reporting."""
    return (
        outputs.factory_events,
        outputs.anomalies,
        [] if outputs.traces is None else outputs.traces,
        outputs.failures,
        outputs.alerts,
        outputs.alarms,
    )


class ReplayIngestion:
    """Runs the ingest and factory stages of one replay of `site`.

    `discard_counts` receives the counts of repaired or discarded fields.
    """

    def __init__(self, site: Site, discard_counts: Counter[str]) -> None:
        self._site = site
        self._parse_message = get_uplink_parser(site).parse_message
        self._classifier = get_classifier(site)
        self._outputs = StageOutputs(discard_counts=discard_counts)
        self._event_buffers = get_event_buffers(self._outputs)
        self._sensor_states: State[Any] = State()
        self._factory_states: State[Any] = State()
        self._ingest_stage = INGEST.create_stage(self._sensor_states)
        self._factory_stage = FACTORY.create_stage(self._factory_states)
        self._offsets = count(1)
        self._sample_room_ids: dict[str, int | None] | None = None
        """Set by the first sample. Samples specify their room, so the sensors listed in the site
        are not expected to report."""

    def iter_steps(
        self, inputs: Iterator[ReplayInput], until: float | None
    ) -> Iterator[ReplayStep | IgnoredInput | RejectedInput]:
        """Yield the steps of `inputs` and of the ticks between them, then the ticks up to `until`.

        The last step is empty, and has the final time.
        """
        lookahead: list[ReplayInput] = []
        start_time = None
        for record in inputs:
            lookahead.append(record)
            start_time = self._get_input_timestamp(record)
            if start_time is not None or len(lookahead) == _MAX_LOOKAHEAD_INPUTS:
                break
        if start_time is None:
            start_time = time.time() if until is None else until
        clock = ReplayClock(start_time, self._site)

        for record in chain(lookahead, inputs):
            if isinstance(record, SensorSample):
                if minutes := clock.advance_to(record.measured_at):
                    yield from self._process_ticks(minutes)
                self._process_sample(record)
                yield self._collect_line_step(record.line, clock.now)
            elif isinstance(record, MqttMessage):
                yield from self._process_message(record, clock)
            else:
                yield record
        if until is not None:
            yield from self._process_ticks(clock.advance_to(until))
        yield self._collect_step(TICK_LINE, clock.now)

    def _get_input_timestamp(self, record: ReplayInput) -> float | None:
        timestamp: float | None = None
        if isinstance(record, SensorSample):
            timestamp = record.measured_at
        elif isinstance(record, MqttMessage):
            if not math.isnan(record.received_at):
                timestamp = record.received_at
            elif get_factory_id(record.topic, self._site) is not None:
                timestamp = parse_source_timestamp(record.payload)
            elif uplink := self._parse_message(record, StageOutputs()):
                timestamp = uplink.reported_at
        return timestamp if timestamp is not None and 0 <= timestamp < MAX_TIMESTAMP else None

    def _process_message(
        self, mqtt_message: MqttMessage, clock: ReplayClock
    ) -> Iterator[ReplayStep]:
        site, outputs, line = self._site, self._outputs, mqtt_message.offset
        is_factory = get_factory_id(mqtt_message.topic, site) is not None
        uplink = None
        if math.isnan(mqtt_message.received_at):
            if is_factory:
                reported_at = parse_source_timestamp(mqtt_message.payload)
            else:
                uplink = self._parse_message(mqtt_message, outputs)
                reported_at = uplink.reported_at if uplink else None
            is_plausible = reported_at is not None and clock.is_plausible(reported_at)
            mqtt_message.received_at = (
                reported_at if reported_at is not None and is_plausible else clock.now
            )
            if reported_at is not None and not is_plausible:
                outputs.discard_counts["own_time_ignored"] += 1
        elif not is_factory:
            uplink = self._parse_message(mqtt_message, outputs)

        if minutes := clock.advance_to(mqtt_message.received_at):
            yield from self._process_ticks(minutes)
        # The rule engine treats a non-increasing offset as a duplicate.
        mqtt_message.offset = next(self._offsets)
        if is_factory:
            self._factory_stage.process_record(mqtt_message, site, outputs)
        elif uplink:
            uplink.received_at = mqtt_message.received_at
            self._ingest_stage.process_record(uplink, site, outputs)
            if mqtt_message.received_at < clock.now:
                # Otherwise the room would appear idle since `received_at`, and could expire.
                for record in outputs.readings:
                    if isinstance(record, SensorReadings):
                        record.received_at = clock.now
        yield self._collect_line_step(line, clock.now)

    def _process_sample(self, sample: SensorSample) -> None:
        classification = self._classifier.classify_metrics(sample.values)
        classification.has_battery_unit = sample.has_battery_unit
        uplink = build_uplink_from_row(
            sample.dev_eui, sample.measured_at, classification, next(self._offsets)
        )
        uplink.is_periodic = sample.is_periodic
        self._sample_room_ids = {sample.dev_eui: sample.room_id}
        self._ingest_stage.process_record(uplink, self._site, self._outputs, self._sample_room_ids)

    def _process_ticks(self, minutes: Iterable[int]) -> Iterator[ReplayStep]:
        site, outputs = self._site, self._outputs
        for minute in minutes:
            tick = ClockTick(float(minute))
            if self._sensor_states:
                self._ingest_stage.process_record(tick, site, outputs, self._sample_room_ids)
            if self._factory_states or site.factories:
                self._factory_stage.process_record(tick, site, outputs)
            yield self._collect_step(TICK_LINE, tick.at)
        # A replay has no checkpoint to clear `changed_keys`, which would grow without bound.
        self._sensor_states.changed_keys.clear()
        self._factory_states.changed_keys.clear()

    def _collect_line_step(self, line: int, now: float) -> ReplayStep:
        outputs, step = self._outputs, self._collect_step(line, now)
        if outputs.ignored_reasons or outputs.dead_letters:
            step.skipped_inputs = _drain_skipped_inputs(outputs, line)
        return step

    def _collect_step(self, line: int, now: float) -> ReplayStep:
        """Move the readings and events that the stages have emitted into a new step."""
        step = ReplayStep(line, now, self._outputs.readings)
        self._outputs.readings = []
        if any(self._event_buffers):
            step.events = [records.copy() for records in self._event_buffers]
            for records in self._event_buffers:
                records.clear()
        return step


def _drain_skipped_inputs(outputs: StageOutputs, line: int) -> list[IgnoredInput | RejectedInput]:
    skipped_inputs: list[IgnoredInput | RejectedInput] = [
        *(IgnoredInput(line, reason) for reason in outputs.ignored_reasons),
        *(RejectedInput(line, it.reason, it.detail) for it in outputs.dead_letters),
    ]
    outputs.ignored_reasons.clear()
    outputs.dead_letters.clear()
    return skipped_inputs
