"""Opens, raises and clears the alarms of one flow in one room from its evaluations."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from domain.flows.alarm_definitions import AlarmDefinition, FinalBranch, build_alarm_definitions
from domain.flows.compiler import CompiledFlow
from domain.flows.expression_condition import ROOM_SUBJECT
from domain.flows.nodes import ConditionResult
from domain.flows.series import MetricWindows
from domain.records.rooms import OpenFlowAlarm
from domain.severity import get_default_severity, get_highest_severity, is_more_severe
from tables.rooms import FlowState
from topologies.alarms import RECOVERED, build_raised_alarm
from topologies.outputs import StageOutputs
from topologies.rule_engine.alarm_evidence import (
    Evidence,
    RecoveryEvidence,
    combine_evidence,
    find_evidence,
)
from topologies.rule_engine.flow_alarms import (
    allocate_alarm_id,
    build_flow_alarm,
    clear_flow_alarm,
    get_alarm_key,
)
from topologies.rule_engine.flow_graph import FlowEvaluation, FlowGraph

TraceBuilder = Callable[[FlowEvaluation], list[dict[str, Any]]]


class AlarmTracker:
    """Keeps `flow_state.alarms` up to date. Methods return True if they changed `flow_state`."""

    def __init__(
        self,
        flow: CompiledFlow,
        graph: FlowGraph,
        windows_by_metric: Mapping[str, MetricWindows],
        flow_state: FlowState,
        hold_seconds: float,
    ) -> None:
        self.definitions = build_alarm_definitions(flow)
        self._flow_state, self._hold_seconds = flow_state, hold_seconds
        self._graph, self._clearing_graph = graph, None
        self._taken_mask = 0
        self._reached_alarms: list[tuple[str, AlarmDefinition, list[FinalBranch]]] = []
        """The identity, definition and taken branches of the alarms that `_taken_mask` reaches."""
        if any(condition.clear_threshold is not None for condition in flow.conditions):
            self._clearing_graph = FlowGraph(flow, windows_by_metric, use_clear_thresholds=True)
        for definition in self.definitions.values():
            for branch in definition.final_branches if definition.is_per_sensor else ():
                graph.watch_sensors(branch.step)
                if self._clearing_graph:
                    self._clearing_graph.watch_sensors(branch.step)

    def open_alarms(
        self, evaluation: FlowEvaluation, build_trace: TraceBuilder, outputs: StageOutputs
    ) -> bool:
        """Open the alarms of the ALERTs that `evaluation` reached, or raise their severity."""
        changed = False
        evaluation.reached_alarm_keys = reached_keys = set()
        if evaluation.taken_mask != self._taken_mask:
            self._set_taken_mask(evaluation.taken_mask)
        alarms = self._flow_state.alarms
        for identity, definition, taken_branches in self._reached_alarms:
            for dev_eui, branches in self._find_causes(definition, taken_branches, evaluation):
                key = get_alarm_key(identity, dev_eui)
                reached_keys.add(key)
                if key not in alarms or not _is_up_to_date(alarms[key], branches):
                    changed |= self._open_alarm(
                        key, definition, dev_eui, branches, evaluation, build_trace, outputs
                    )
        return changed

    def clear_recovered_alarms(
        self, evaluation: FlowEvaluation, build_trace: TraceBuilder, outputs: StageOutputs
    ) -> bool:
        """Clear the alarms whose causes have been absent in readings that span the hold time."""
        changed = False
        clearing_evaluation = None
        reached_keys = evaluation.reached_alarm_keys or ()
        for key, alarm in sorted(self._flow_state.alarms.items()):
            if key in reached_keys and alarm.clear_pending_since is None:
                continue
            evidence = self.find_alarm_evidence(key, self._graph, evaluation)
            if self._clearing_graph and evidence != "present":
                if clearing_evaluation is None:
                    clearing_evaluation = self._clearing_graph.evaluate_flow(evaluation.timestamp)
                evidence = combine_evidence(
                    [
                        evidence,
                        self.find_alarm_evidence(key, self._clearing_graph, clearing_evaluation),
                    ]
                )
            if isinstance(evidence, RecoveryEvidence):
                if alarm.clear_pending_since is None:
                    alarm.clear_pending_since, changed = evidence.measured_at, True
                if evidence.confirmed_until - alarm.clear_pending_since >= self._hold_seconds:
                    trace = build_trace(evaluation.select_sensor(self._get_sensor(key)))
                    clear_flow_alarm(
                        self._flow_state, key, evaluation.timestamp, RECOVERED, trace, outputs
                    )
                    changed = True
            elif evidence == "present" and alarm.clear_pending_since is not None:
                alarm.clear_pending_since, changed = None, True
        return changed

    def find_alarm_evidence(
        self, key: str, graph: FlowGraph, evaluation: FlowEvaluation
    ) -> Evidence:
        """Return what `evaluation` of `graph` shows about the causes of open alarm `key`.

        A branch on a metric that never caused this alarm counts only while it is taken, so that an
        OR with an input that has no data can still clear.
        """
        alarm, dev_eui = self._flow_state.alarms[key], self._get_sensor(key)
        evidence = []
        for branch in self.definitions[alarm.identity].final_branches:
            branch_evidence = find_evidence(graph, evaluation, branch, dev_eui)
            if branch_evidence == "present":
                return branch_evidence
            if (branch.step.metric or "") in alarm.metrics:
                evidence.append(branch_evidence)
        return combine_evidence(evidence)

    def _get_sensor(self, key: str) -> str | None:
        """Return the sensor of open alarm `key`, or None if it is the room's alarm."""
        alarm = self._flow_state.alarms[key]
        return None if key == alarm.identity else alarm.dev_eui

    def _set_taken_mask(self, taken_mask: int) -> None:
        self._taken_mask = taken_mask
        self._reached_alarms = [
            (identity, definition, [it for it in definition.final_branches if taken_mask & it.bit])
            for identity, definition in self.definitions.items()
            if taken_mask & definition.alert_mask
        ]

    def _find_causes(
        self, definition: AlarmDefinition, branches: list[FinalBranch], evaluation: FlowEvaluation
    ) -> Iterable[tuple[str | None, list[FinalBranch]]]:
        """Return each sensor (None: the room) that is in alarm, with the `branches` it took."""
        if not definition.is_per_sensor:
            return [(None, branches)]
        branches_by_sensor: dict[str, list[FinalBranch]] = {}
        for branch in branches:
            for dev_eui, result in self._graph.get_sensor_outcomes(branch.step, evaluation).items():
                if isinstance(result, ConditionResult) and result.passed == branch.is_true_branch:
                    branches_by_sensor.setdefault(dev_eui, []).append(branch)
        return [
            (None if dev_eui == ROOM_SUBJECT else dev_eui, sensor_branches)
            for dev_eui, sensor_branches in sorted(branches_by_sensor.items())
        ]

    def _open_alarm(
        self,
        key: str,
        definition: AlarmDefinition,
        dev_eui: str | None,
        branches: list[FinalBranch],
        evaluation: FlowEvaluation,
        build_trace: TraceBuilder,
        outputs: StageOutputs,
    ) -> bool:
        flow_state, alert, now = self._flow_state, definition.alert, evaluation.timestamp
        alarm = flow_state.alarms.get(key)
        severity = get_highest_severity(branch.severity for branch in branches)
        metrics = {branch.step.metric or "" for branch in branches}
        evaluation = evaluation.select_sensor(dev_eui)
        if alarm:
            changed = not metrics.issubset(alarm.metrics)
            alarm.metrics = tuple(sorted(metrics.union(alarm.metrics)))
            if not is_more_severe(severity, alarm.severity or get_default_severity(alarm.type)):
                return changed
            alarm.severity = severity
            record = build_flow_alarm(flow_state, alarm, build_trace(evaluation))
            outputs.alarms.append(build_raised_alarm(record, now, severity))
            return True

        steps = [step for branch in branches for step in (branch.step, *branch.upstream_conditions)]
        if key in flow_state.closed_reading_times:
            final_steps = [branch.step for branch in branches]
            reading_time = self._graph.get_newest_reading_time(final_steps, evaluation)
            if reading_time <= flow_state.closed_reading_times[key]:
                return False
            del flow_state.closed_reading_times[key]
        sensors = (result.sensor for step in steps if (result := evaluation.get_result(step)))
        trace = build_trace(evaluation)
        alarm = flow_state.alarms[key] = OpenFlowAlarm(
            id=allocate_alarm_id(flow_state, alert.identity, now),
            type=alert.alert_type,
            title=alert.alert_title,
            opened_at=now,
            dev_eui=dev_eui or next(sensors, None),
            severity=severity,
            metrics=tuple(sorted(metrics)),
        )
        outputs.alarms.append(build_flow_alarm(flow_state, alarm, trace))
        return True


def _is_up_to_date(alarm: OpenFlowAlarm, branches: Iterable[FinalBranch]) -> bool:
    """Return True if `alarm` has the severity and the metric of each of `branches`."""
    for branch in branches:  # A loop, because this runs per uplink during an incident.
        if branch.severity != alarm.severity or (branch.step.metric or "") not in alarm.metrics:
            return False
    return True
