"""Runs the pipeline stages on recorded inputs, with the results in the order of the inputs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from app.replay.ingestion import TICK_LINE, ReplayIngestion, ReplayStep, get_event_buffers
from app.replay.notifier import ReplayNotifier
from app.replay.records import IgnoredInput, RejectedInput, ReplayInput, ReplayResult, SensorSample
from domain.chunks import read_ahead
from domain.flows.run_statistics import FlowRunStatistics
from domain.records.readings import SensorReadings
from domain.site.snapshot import Site
from tables.state import State
from topologies.outputs import StageOutputs
from topologies.pipeline import RULE_ENGINE


class ReplayEngine:
    """A single replay of `site`. With `traces`, each flow evaluation yields a `FlowTrace`.

    `run_statistics`, which has an entry for each flow id, receives the totals of the flows' runs.
    """

    def __init__(
        self,
        site: Site,
        traces: bool = False,
        run_statistics: dict[str, FlowRunStatistics] | None = None,
    ) -> None:
        self._site = site
        self._outputs = StageOutputs(
            traces=[] if traces else None, run_statistics=run_statistics, skips_uplink_messages=True
        )
        self._event_buffers = get_event_buffers(self._outputs)
        self.discard_counts: Counter[str] = self._outputs.discard_counts
        """Counts of repaired or discarded fields in accepted inputs, by reason code."""
        self._ingestion = ReplayIngestion(site, self.discard_counts)
        self._room_states: State[Any] = State()
        self._rule_engine_stage = RULE_ENGINE.create_stage(self._room_states)
        self._notifier = ReplayNotifier(site)

    def run(
        self, inputs: Iterable[ReplayInput], until: float | None = None
    ) -> Iterator[ReplayResult]:
        """Yield the results of `inputs` in order, then those of the ticks up to `until`."""
        inputs = iter(inputs)
        first_input = next(inputs, None)
        while isinstance(first_input, IgnoredInput | RejectedInput):
            yield first_input
            first_input = next(inputs, None)
        if first_input is not None:
            inputs = chain([first_input], inputs)
        if isinstance(first_input, SensorSample):
            steps = read_ahead(self._ingestion.iter_steps(read_ahead(inputs), until))
        else:
            # MQTT traffic may arrive live, so a result must not wait for later input.
            steps = self._ingestion.iter_steps(inputs, until)

        for step in steps:
            if isinstance(step, ReplayStep):
                yield from self._process_step(step)
            else:
                yield step
        yield from self._notifier.finish()

    def _process_step(self, step: ReplayStep) -> list[ReplayResult]:
        """Run the rule engine and the notifier on `step`, and return all its results."""
        outputs = self._outputs
        results: list[ReplayResult] = [*self._notifier.advance_to(step.now)]
        if step.events:
            for records, earlier_records in zip(self._event_buffers, step.events, strict=True):
                records += earlier_records
        for record in step.readings:
            self._rule_engine_stage.process_record(record, self._site, outputs)
            if isinstance(record, SensorReadings):
                record.offset = step.line
                results.append(record)
        if any(self._event_buffers):
            results += self._drain_events()
        results += step.skipped_inputs
        if step.line == TICK_LINE:
            # A replay has no checkpoint to clear these, which would grow without bound.
            self._room_states.changed_keys.clear()
        outputs.room_messages.clear()
        return results

    def _drain_events(self) -> list[ReplayResult]:
        alarms = self._outputs.alarms
        notifications = self._notifier.process_alarms(alarms) if alarms else []
        events: list[ReplayResult] = []
        for records in self._event_buffers:
            events += records
            records.clear()
        return [*events, *notifications]
