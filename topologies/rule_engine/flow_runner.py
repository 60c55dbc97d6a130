"""Runs, alerts, cooldowns and failures of one flow in one room."""

from collections.abc import Iterable, Mapping
from copy import copy
from datetime import tzinfo
from functools import partial
from typing import Any

from msgspec import to_builtins

from domain.flows.compiler import AlertCause, CompiledFlow
from domain.flows.series import MetricWindows
from domain.ids import derive_id
from domain.records.alarms import AlertEvent
from domain.records.messages import FailureRecord
from domain.records.rooms import FlowStatus, FlowTrace
from domain.settings.flows import FlowSettings
from tables.cooldowns import AlertCooldown, is_in_cooldown, start_cooldown
from tables.rooms import FlowErrorState, FlowState, RoomTableValue
from tables.state import State
from topologies.outputs import StageOutputs
from topologies.rule_engine.alarm_tracker import AlarmTracker, TraceBuilder
from topologies.rule_engine.flow_graph import FlowEvaluation, FlowGraph
from topologies.rule_engine.precheck import build_prechecks
from topologies.rule_engine.tracing import build_node_result, build_trace_step


class FlowRunner:
    """Evaluates `flow` against a room's windows and keeps its `flow_state` up to date.

    `dev_euis` is a live view of the room's sensors.
    """

    def __init__(
        self,
        flow: CompiledFlow,
        windows_by_metric: Mapping[str, MetricWindows],
        dev_euis: Iterable[str],
        flow_state: FlowState,
        state: State[RoomTableValue],
        settings: FlowSettings,
        timezone: tzinfo,
    ) -> None:
        self.flow, self.flow_state = flow, flow_state
        self._state, self._settings, self._timezone = state, settings, timezone
        self._graph = FlowGraph(flow, windows_by_metric)
        self._prechecks, self._dev_euis = build_prechecks(flow, windows_by_metric), dev_euis
        self._is_ruled_out = False
        """No precheck passed in the last run, so the next checks only the sensor that reported."""
        self.alarm_tracker = AlarmTracker(
            flow, self._graph, windows_by_metric, flow_state, settings.clear_hold_seconds
        )
        self.runs_each_minute = any(
            windows_by_metric[metric].is_state for metric in flow.metrics
        ) or any(condition.runs_each_minute for condition in flow.conditions)
        """Whether the result can change without a new reading, so that ticks run the flow."""
        self._all_alerts_mask = sum(step.true_bit for step, _ in flow.alerts)

    def run_flow(self, now: float, outputs: StageOutputs, new_dev_euis: Iterable[str] = ()) -> None:
        """Evaluate the flow at `now` and append its alerts and alarms to `outputs`.

        `new_dev_euis` are the sensors that reported since the last run. If `now` is outside the
        schedule, it can only clear alarms. An exception is recorded as a failure of this flow and
        is not raised.
        """
        flow_state = self.flow_state
        unchecked_dev_euis = new_dev_euis if self._is_ruled_out else self._dev_euis
        self._is_ruled_out = False
        try:
            is_due = not self.flow.schedule_intervals or self.flow.is_scheduled(now, self._timezone)
            if not is_due and not flow_state.alarms:
                return
            statistics = outputs.run_statistics[self.flow.id] if outputs.run_statistics else None
            if (
                self._prechecks
                and not (flow_state.alarms or flow_state.is_failing)
                and outputs.traces is None
                and not (statistics and statistics.no_data_reasons)
            ):
                for may_pass in self._prechecks:
                    if may_pass(now, unchecked_dev_euis):
                        break
                else:
                    self._is_ruled_out = True
                    if statistics:
                        statistics.run_count += 1
                    return
            evaluation = self._graph.evaluate_flow(now)
            fired_mask = 0
            if is_due and evaluation.taken_mask & self._all_alerts_mask:
                fired_mask = self._process_reached_alerts(evaluation, outputs)
            if flow_state.alarms and self.alarm_tracker.clear_recovered_alarms(
                evaluation, self._build_alarm_trace, outputs
            ):
                self._save_state()
            if outputs.traces is not None and is_due:
                outputs.traces.append(self._build_trace(evaluation, fired_mask))
            if statistics and is_due:
                statistics.run_count += 1
                if statistics.no_data_reasons:
                    statistics.add_results(self.flow, evaluation.results)
        except Exception as error:
            self._record_failure(error, now, outputs)
        else:
            if flow_state.is_failing:
                flow_state.is_failing = False
                self._save_state()

    def is_cause_present(self, alarm_key: str, now: float) -> bool:
        """Return True if an evaluation at `now` shows the cause of open alarm `alarm_key`."""
        try:
            evaluation = self._graph.evaluate_flow(now)
            evidence = self.alarm_tracker.find_alarm_evidence(alarm_key, self._graph, evaluation)
        except Exception:  # `run_flow` reports it. A failure is no evidence of recovery.
            return True
        return evidence == "present"

    def get_status(self, now: float, include_trace: bool) -> FlowStatus:
        """Return the flow's status at `now`, with a new evaluation if `include_trace` is set."""
        flow_state, cooldowns = self.flow_state, self.flow_state.cooldowns.values()
        alarms = [copy(alarm) for alarm in flow_state.alarms.values()]
        status = FlowStatus(self.flow.id, self.flow.name, not flow_state.is_failing, False, alarms)
        if cooldowns:
            status.last_alert_at = max([cooldown.fired_at for cooldown in cooldowns])
            ends_at = max([cooldown.fired_at + cooldown.duration_seconds for cooldown in cooldowns])
            status.cooldown_until = ends_at if ends_at > now else None
        if flow_state.last_error:
            status.last_error = flow_state.last_error.message
            status.last_error_at = flow_state.last_error.failed_at
        try:
            status.scheduled = self.flow.is_scheduled(now, self._timezone)
            if include_trace:
                evaluation = self._graph.evaluate_flow(now)
                fired_mask = sum(
                    cause.step.true_bit
                    for cause in self.flow.find_causes(evaluation.taken_mask)
                    if (cooldown := flow_state.cooldowns.get(cause.cooldown_key))
                    and cooldown.fired_at == now
                )
                status.trace = self._build_trace(evaluation, fired_mask)
        except Exception as error:
            status.healthy = False
            status.last_error, status.last_error_at = _format_error(error), now
        return status

    def _process_reached_alerts(self, evaluation: FlowEvaluation, outputs: StageOutputs) -> int:
        """Emit unsuppressed alerts and open new alarms. Return the mask of ALERTs that fired."""
        fired_mask = 0
        for cause in self.flow.find_causes(evaluation.taken_mask):
            if not self._get_suppression_reason(cause, evaluation):
                self._emit_alert(cause, evaluation, outputs)
                fired_mask |= cause.step.true_bit
        build_trace: TraceBuilder = self._build_alarm_trace
        if fired_mask:
            build_trace = partial(self._build_alarm_trace, fired_mask=fired_mask)
        if self.alarm_tracker.open_alarms(evaluation, build_trace, outputs):
            self._save_state()
        return fired_mask

    def _get_suppression_reason(self, cause: AlertCause, evaluation: FlowEvaluation) -> str | None:
        """Return why the alert for `cause` is suppressed, or None if it may be sent."""
        cooldown = self.flow_state.cooldowns.get(cause.cooldown_key)
        if cooldown is None:
            return None
        if is_in_cooldown(cooldown.fired_at, evaluation.timestamp, cause.alert.dedup_window_sec):
            return "in cooldown"
        if self._graph.get_newest_reading_time(cause.path, evaluation) <= cooldown.measured_at:
            return "no newer reading since the last alert"
        return None

    def _emit_alert(
        self, cause: AlertCause, evaluation: FlowEvaluation, outputs: StageOutputs
    ) -> None:
        room_id, cooldowns, alert = self.flow_state.room_id, self.flow_state.cooldowns, cause.alert
        outputs.alerts.append(
            AlertEvent(
                room_id=room_id,
                alert_type=alert.alert_type,
                alert_title=alert.alert_title,
                node_results=[build_node_result(step, evaluation) for step in cause.path],
                detected_at=evaluation.timestamp,
                event_id=derive_id(
                    "alert", room_id, self.flow.id, cause.cooldown_key, evaluation.timestamp
                ),
                flow_id=self.flow.id,
            )
        )
        cooldown = AlertCooldown(
            evaluation.timestamp,
            self._graph.get_newest_reading_time(cause.path, evaluation),
            alert.dedup_window_sec,
        )
        if start_cooldown(cooldowns, cause.cooldown_key, cooldown, self._settings.max_cooldowns):
            outputs.discard_counts["cooldown_dropped"] += 1
        self._save_state()

    def _build_alarm_trace(
        self, evaluation: FlowEvaluation, fired_mask: int = 0
    ) -> list[dict[str, Any]]:
        steps: list[dict[str, Any]] = to_builtins(self._build_trace(evaluation, fired_mask).steps)
        return steps

    def _build_trace(self, evaluation: FlowEvaluation, fired_mask: int) -> FlowTrace:
        steps = {step.true_bit: build_trace_step(step, evaluation) for step in self.flow.steps}
        for cause in self.flow.find_causes(evaluation.taken_mask):
            trace_step = steps[cause.step.true_bit]
            if fired_mask & cause.step.true_bit:
                trace_step.outcome = "FIRED"
            else:
                trace_step.reason = self._get_suppression_reason(cause, evaluation)
                trace_step.outcome = "HELD" if trace_step.reason else "REACHED"
            if cooldown := self.flow_state.cooldowns.get(cause.cooldown_key):
                trace_step.cooldown_until = cooldown.fired_at + cause.alert.dedup_window_sec
        return FlowTrace(
            self.flow_state.room_id,
            self.flow.id,
            self.flow.name,
            evaluation.timestamp,
            [*steps.values()],
        )

    def _record_failure(self, error: Exception, now: float, outputs: StageOutputs) -> None:
        flow_state = self.flow_state
        outputs.discard_counts["flow_failed"] += 1
        reported_at = flow_state.last_error.reported_at if flow_state.last_error else None
        if reported_at is None or now - reported_at >= self._settings.failure_report_seconds:
            reported_at = now
            outputs.failures.append(
                FailureRecord(
                    component="flow",
                    failed_at=now,
                    exception_type=type(error).__name__,
                    message=str(error)[:1000],
                    room_id=flow_state.room_id,
                    flow_id=self.flow.id,
                    flow_name=self.flow.name,
                    payload_updated_at=now,
                )
            )
        flow_state.is_failing = True
        flow_state.last_error = FlowErrorState(_format_error(error), now, reported_at)
        self._save_state()

    def _save_state(self) -> None:
        self._state.put(self.flow_state.key, self.flow_state)


def _format_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:200]
