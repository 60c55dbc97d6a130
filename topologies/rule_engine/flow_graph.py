"""Evaluation of a compiled flow against one room's windows."""

from collections.abc import Callable, Iterable, Mapping
from typing import NoReturn

from msgspec import Struct

from domain.flows.compiler import CompiledFlow, FlowStep
from domain.flows.conditions import AverageCondition, GradientCondition
from domain.flows.nodes import (
    Condition,
    ConditionEvaluator,
    ConditionResult,
    SensorCondition,
    SensorEvaluator,
    select_outcome,
)
from domain.flows.series import MetricWindows
from domain.structs import use_direct_assignment


@use_direct_assignment
class FlowEvaluation(Struct, gc=False):
    """The outcome of one evaluation. A reached ALERT counts as having taken its TRUE branch."""

    timestamp: float
    taken_mask: int
    unknown_mask: int
    """Branches of NO_DATA nodes and their descendants. Other branches not taken are blocked."""
    results: dict[int, ConditionResult | str]
    """The result or NO_DATA reason of each evaluated condition, by its `true_bit`."""
    sensor_results: dict[int, Mapping[str, ConditionResult | str]]
    """The outcomes by sensor that have been computed, by the condition's `true_bit`."""
    queried_mask: int = 0
    """The conditions whose `sensor_results` were read with `FlowGraph.get_sensor_outcomes`."""
    reached_alarm_keys: set[str] | None = None
    """The alarms whose cause `AlarmTracker.open_alarms` found in this evaluation."""

    def get_result(self, step: FlowStep) -> ConditionResult | None:
        """Return the result of `step`, or None if it was not evaluated or had no data."""
        result = self.results.get(step.true_bit)
        return result if isinstance(result, ConditionResult) else None

    def select_sensor(self, dev_eui: str | None) -> "FlowEvaluation":
        """Return a copy in which the last conditions have the outcomes of sensor `dev_eui`."""
        if dev_eui is None or not self.queried_mask:
            return self
        results = dict(self.results)
        for true_bit, outcomes in self.sensor_results.items():
            if true_bit & self.queried_mask and dev_eui in outcomes:
                results[true_bit] = outcomes[dev_eui]
        return FlowEvaluation(self.timestamp, self.taken_mask, self.unknown_mask, results, {})


class FlowGraph:
    """A flow bound to a room's windows.

    With `use_clear_thresholds`, each condition's clear threshold replaces its limit.
    """

    def __init__(
        self,
        flow: CompiledFlow,
        windows_by_metric: Mapping[str, MetricWindows],
        *,
        use_clear_thresholds: bool = False,
    ) -> None:
        self._start_mask = flow.steps[0].true_bit
        self._windows_by_metric = windows_by_metric
        self._use_clear_thresholds = use_clear_thresholds
        self._evaluators = {
            step.true_bit: self._build_evaluator(step, step.node)
            for step in flow.steps
            if isinstance(step.node, Condition)
        }
        self._sensor_evaluators: dict[int, SensorEvaluator] = {}
        self._selections: dict[int, tuple[float, str]] = {}
        """The limit and NO_DATA reason of conditions that select among their sensors' outcomes."""
        self._plan = [
            (
                self._evaluators.get(step.true_bit),
                step.input_mask,
                step.dominator_mask,
                step.true_bit,
                step.false_bit,
            )
            for step in flow.steps[1:]
        ]

    def watch_sensors(self, step: FlowStep) -> None:
        """Enable `get_sensor_outcomes` for `step`. Call it before the windows are filled."""
        assert isinstance(step.node, SensorCondition)
        try:
            condition = (
                step.node.apply_clear_threshold() if self._use_clear_thresholds else step.node
            )
            evaluator = condition.watch_sensors(self._get_windows(step))
            if condition.selects_outcome:
                self._selections[step.true_bit] = condition.limit, condition.no_data_reason
        except Exception as error:
            evaluator = _build_failing_evaluator(error)
        self._sensor_evaluators[step.true_bit] = evaluator

    def evaluate_flow(self, now: float) -> FlowEvaluation:
        """Evaluate each reachable node at `now`. Exceptions from conditions propagate."""
        taken_mask, unknown_mask = self._start_mask, 0
        results: dict[int, ConditionResult | str] = {}
        sensor_results: dict[int, Mapping[str, ConditionResult | str]] = {}
        for evaluator, input_mask, dominator_mask, true_bit, false_bit in self._plan:
            if taken_mask & input_mask:
                if evaluator is None:
                    taken_mask |= true_bit
                    continue
                if true_bit in self._selections:
                    limit, no_data_reason = self._selections[true_bit]
                    sensor_results[true_bit] = outcomes = self._sensor_evaluators[true_bit](now)
                    results[true_bit] = result = select_outcome(outcomes, limit) or no_data_reason
                else:
                    results[true_bit] = result = evaluator(now)
                if isinstance(result, str):
                    unknown_mask |= true_bit | false_bit
                else:
                    taken_mask |= true_bit if result.passed else false_bit
            elif unknown_mask & input_mask:
                unknown_mask |= true_bit | false_bit
            elif taken_mask & dominator_mask == dominator_mask:
                # Only an OR gets here: the single input of any other node is a dominator.
                taken_mask |= false_bit
        return FlowEvaluation(now, taken_mask, unknown_mask, results, sensor_results)

    def get_sensor_outcomes(
        self, step: FlowStep, evaluation: FlowEvaluation
    ) -> Mapping[str, ConditionResult | str]:
        """Return the outcome of `step` for each sensor at the time of `evaluation`."""
        evaluation.queried_mask |= step.true_bit
        outcomes = evaluation.sensor_results.get(step.true_bit)
        if outcomes is None:
            outcomes = self._sensor_evaluators[step.true_bit](evaluation.timestamp)
            evaluation.sensor_results[step.true_bit] = outcomes
        return outcomes

    def get_outcome(
        self, step: FlowStep, evaluation: FlowEvaluation, dev_eui: str | None
    ) -> ConditionResult | str | None:
        """Return the outcome of `step`, reached or not, for sensor `dev_eui` (None: the room)."""
        if dev_eui is not None:
            return self.get_sensor_outcomes(step, evaluation).get(dev_eui)
        true_bit = step.true_bit
        return evaluation.results.get(true_bit) or self._evaluators[true_bit](evaluation.timestamp)

    def get_steady_outcome(
        self, step: FlowStep, now: float, dev_eui: str | None
    ) -> ConditionResult | str | None:
        """Return the outcome of `step`'s window if its state metric stays as last reported.

        Such a window runs empty when the state stops changing. Return None for any other `step`.
        """
        node = step.node
        if not isinstance(node, AverageCondition | GradientCondition):
            return None
        windows = self._get_windows(step)
        limit = (node.apply_clear_threshold() if self._use_clear_thresholds else node).limit
        results = {}
        for sensor, latest in windows.latest.items() if windows.is_state else ():
            is_current = now - latest.updated_at <= windows.get_current_seconds(sensor)
            if is_current and dev_eui in (None, sensor):
                value = node.compute_steady_value(latest.value)
                passed = node.comparator(value, limit)
                results[sensor] = ConditionResult(passed, latest.updated_at, sensor, value)
        return select_outcome(results, limit)

    def get_confirmation_time(
        self, step: FlowStep, result: ConditionResult, evaluation: FlowEvaluation
    ) -> float:
        """Return the time of `result`. A state metric counts as measured at the evaluation time."""
        return evaluation.timestamp if self._get_windows(step).is_state else result.measured_at

    def get_newest_reading_time(
        self, steps: Iterable[FlowStep], evaluation: FlowEvaluation
    ) -> float:
        """Return the latest confirmation time among the results of `steps` in `evaluation`."""
        newest_at = None
        for step in steps:
            if step.metric and (result := evaluation.get_result(step)):
                confirmed_at = self.get_confirmation_time(step, result, evaluation)
                if newest_at is None or confirmed_at > newest_at:
                    newest_at = confirmed_at
        return evaluation.timestamp if newest_at is None else newest_at

    def _get_windows(self, step: FlowStep) -> MetricWindows:
        assert step.metric
        return self._windows_by_metric[step.metric]

    def _build_evaluator(self, step: FlowStep, node: Condition) -> ConditionEvaluator:
        try:
            condition = node.apply_clear_threshold() if self._use_clear_thresholds else node
            return condition.watch(self._get_windows(step))
        except Exception as error:
            return _build_failing_evaluator(error)


def _build_failing_evaluator(error: Exception) -> Callable[[float], NoReturn]:
    """Defer `error` until the flow runs, where it is reported without affecting other flows."""

    def raise_error(now: float) -> NoReturn:
        raise error.with_traceback(None)

    return raise_error
