"""Evaluation of an expression against a room's readings and the site's references."""

import ast
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Self

from pydantic import InstanceOf

from domain.flows.expression_precheck import build_expression_precheck
from domain.flows.expression_series import ExpressionOutcome, ExpressionSeries
from domain.flows.expressions import CompiledExpression
from domain.flows.nodes import (
    ConditionResult,
    PendingReason,
    Precheck,
    SensorCondition,
    SensorEvaluator,
)
from domain.flows.series import InputSeries, MetricWindows, ReferenceSeries
from domain.metrics import STATE_METRICS
from domain.records.rooms import LatestReading

ROOM_SUBJECT = ""
"""Takes the place of a sensor id for an outcome that combines several sensors' readings."""

_UNDEFINED = "the expression has no value, as after a division by zero"

_Outcomes = dict[str, ConditionResult | str]


class ExpressionCondition(SensorCondition):
    """Built by `ExpressionNode`. `measurement_type` is the text of the left side."""

    compiled: InstanceOf[CompiledExpression]
    metric_by_input: dict[str, str]
    """The inputs that are the room's metrics. All others are references."""
    threshold: float
    has_fixed_limit: bool
    """True if `threshold` takes the place of the right side."""
    duration_sec: int | None
    within_sec: int | None

    @property
    def metrics(self) -> list[str]:
        """The room's metrics that it reads, state metrics last; if none, its first reference."""
        metrics = sorted(self.metric_by_input.values(), key=STATE_METRICS.__contains__)
        return metrics or [self.compiled.inputs[0] if self.compiled.inputs else "constant"]

    @property
    def identity(self) -> str:
        sides = ast.unparse(self.compiled.left), ast.unparse(self.compiled.right)
        return repr((*sides, self.operator, self.duration_sec, self.within_sec))

    def apply_clear_threshold(self) -> Self:
        if self.clear_threshold is None:
            return self
        return self.model_copy(update={"threshold": self.clear_threshold, "has_fixed_limit": True})

    def build_precheck(self, windows: MetricWindows) -> Precheck | None:
        """There is one if it reads one or two of the room's metrics and has no duration."""
        inputs, metric_by_input = self.compiled.inputs, self.metric_by_input
        if self.duration_sec or len(inputs) not in (1, 2) or len(metric_by_input) < len(inputs):
            return None
        first_windows = windows.windows_by_metric[metric_by_input[inputs[0]]]
        last_windows = windows.windows_by_metric[metric_by_input[inputs[-1]]]
        return build_expression_precheck(
            self.compiled, self.comparator, first_windows, last_windows
        )

    def watch_sensors(self, windows: MetricWindows) -> SensorEvaluator:
        if self.duration_sec:
            return _DurationEvaluator(self, windows, self.duration_sec).build_evaluator()
        return _ExpressionEvaluator(self, windows).build_evaluator()


def _build_outcome_function(
    condition: ExpressionCondition,
) -> Callable[[Sequence[float]], ExpressionOutcome | None]:
    evaluate_sides, comparator = condition.compiled.evaluate_sides, condition.comparator
    fixed_limit = condition.threshold if condition.has_fixed_limit else None
    isfinite = math.isfinite

    def evaluate_outcome(values: Sequence[float]) -> ExpressionOutcome | None:
        try:
            value, limit = evaluate_sides(values)
        except (ArithmeticError, ValueError):
            return None
        if fixed_limit is not None:
            limit = fixed_limit
        return (comparator(value, limit), value, limit) if isfinite(value - limit) else None

    return evaluate_outcome


class _ExpressionEvaluator:
    """Evaluates `condition` on current readings. `windows` is any of the flow's windows."""

    def __init__(self, condition: ExpressionCondition, windows: MetricWindows) -> None:
        self._evaluate_outcome = _build_outcome_function(condition)
        self._input_names = condition.compiled.inputs
        self._room_inputs: list[tuple[int, MetricWindows]] = []
        self._references: list[tuple[int, ReferenceSeries]] = []
        for index, name in enumerate(self._input_names):
            if metric := condition.metric_by_input.get(name):
                self._room_inputs.append((index, windows.windows_by_metric[metric]))
            else:
                self._references.append((index, windows.references[name]))
        self._newest_reference = 0.0, ROOM_SUBJECT
        self._values = [0.0] * len(self._input_names)
        """The arguments of the evaluation in progress."""
        self._current_seconds = [0.0] * len(self._input_names)
        """For each reference among them, how long its reading is current."""

    def build_evaluator(self) -> SensorEvaluator:
        """Return the evaluator. It runs for every uplink, so it uses local variables."""
        values, references, build_result = self._values, self._references, self._build_result
        inputs = [
            (index, windows.latest, windows.current_seconds, windows.get_current_seconds)
            for index, windows in self._room_inputs
        ]
        candidates = inputs[0][1] if inputs else {}

        def evaluate_sensors(now: float) -> _Outcomes:
            if references and (reason := self._load_references(now)):
                return {ROOM_SUBJECT: reason}
            outcomes: _Outcomes = {}
            for dev_eui in candidates:
                newest_at = 0.0
                for index, latest_readings, current_seconds, get_current_seconds in inputs:
                    if dev_eui not in latest_readings:
                        break
                    latest = latest_readings[dev_eui]
                    updated_at, values[index] = latest.updated_at, latest.value
                    age_seconds = now - updated_at
                    if age_seconds > current_seconds and age_seconds > get_current_seconds(dev_eui):
                        break
                    if updated_at > newest_at:
                        newest_at = updated_at
                else:
                    outcomes[dev_eui] = build_result(dev_eui, dev_eui, newest_at, now)
            return outcomes or self._evaluate_room(now)

        return evaluate_sensors

    def _load_references(self, now: float) -> str | None:
        """Store the references' values at `now` as arguments. Return a NO_DATA reason, if any."""
        self._newest_reference = 0.0, ROOM_SUBJECT
        for index, series in self._references:
            position = series.find_current_index(now)
            if position is None:
                return f"no current value of {self._input_names[index]}"
            self._values[index] = series.values[position]
            dev_eui, self._current_seconds[index] = series.origins[position]
            reading = series.timestamps[position], dev_eui
            self._newest_reference = max(self._newest_reference, reading)
        return None

    def _evaluate_room(self, now: float) -> _Outcomes:
        """Return the outcome on the room's newest reading of each metric."""
        values = self._values
        measured_at, sensor = (0.0, ROOM_SUBJECT) if self._room_inputs else self._newest_reference
        for index, windows in self._room_inputs:
            latest = _find_newest_reading(windows, now)
            if latest is None:
                return {ROOM_SUBJECT: f"no current reading of {self._input_names[index]}"}
            values[index] = latest.value
            measured_at, sensor = max(measured_at, latest.updated_at), sensor or latest.dev_eui
        return {ROOM_SUBJECT: self._build_result(ROOM_SUBJECT, sensor, measured_at, now)}

    def _build_result(
        self, subject: str, sensor: str, measured_at: float, now: float
    ) -> ConditionResult | str:
        """Return the outcome at `now` of `subject`, whose inputs are all current."""
        outcome = self._evaluate_outcome(self._values)
        if outcome is None:
            return _UNDEFINED
        return ConditionResult(outcome[0], measured_at, sensor, outcome[1], outcome[2])


def _find_newest_reading(windows: MetricWindows, now: float) -> LatestReading | None:
    current_readings = (
        latest
        for dev_eui, latest in windows.latest.items()
        if now - latest.updated_at <= windows.get_current_seconds(dev_eui)
    )
    return max(current_readings, key=lambda it: (it.updated_at, it.dev_eui), default=None)


class _DurationEvaluator(_ExpressionEvaluator):
    """Requires the comparison to hold for `duration_seconds`, unbroken or within a window."""

    def __init__(
        self, condition: ExpressionCondition, windows: MetricWindows, duration_seconds: int
    ) -> None:
        super().__init__(condition, windows)
        self._duration_seconds, self._within_seconds = duration_seconds, condition.within_sec
        all_windows = [windows for _, windows in self._room_inputs]
        self._extends_to_now = bool(all_windows) and all(it.is_state for it in all_windows)
        # As for a DURATION: a run's last reading and its first gap may each be this long.
        gap_seconds = min(it.max_current_seconds for it in all_windows or [windows])
        self._horizon_seconds = (condition.within_sec or duration_seconds) + 2 * gap_seconds
        self._sensor_series, self._room_series = {}, {}
        for index, input_windows in self._room_inputs:
            seconds = self._horizon_seconds + input_windows.max_current_seconds
            self._sensor_series[index] = input_windows.get_sensor_aggregates(
                seconds, InputSeries, seconds
            )
            if len(all_windows) > 1:
                self._room_series[index] = input_windows.get_room_aggregate(
                    seconds, InputSeries, seconds
                )
        self._series_by_subject: dict[str, ExpressionSeries] = {}

    def _build_result(
        self, subject: str, sensor: str, measured_at: float, now: float
    ) -> ConditionResult | str:
        series = self._update_series(subject, now)
        index = bisect_right(series.timestamps, now) - 1
        if index < 0 or (outcome := (sample := series.samples[index]).outcome) is None:
            return _UNDEFINED
        if self._within_seconds:
            seconds = series.get_passing_seconds(now - self._within_seconds, now)
        else:
            end = now if self._extends_to_now else series.timestamps[index]
            seconds = end - sample.run_start if sample.passed else 0.0
        if seconds >= self._duration_seconds:
            outcome = sample.last_passing_outcome or outcome
        elif sample.passed:
            return PendingReason(f"passing for only {int(seconds)} of {self._duration_seconds} s")
        return ConditionResult(outcome[0], measured_at, sensor, outcome[1], outcome[2])

    def _update_series(self, subject: str, now: float) -> ExpressionSeries:
        if subject not in self._series_by_subject:
            room_series = self._room_series
            if subject != ROOM_SUBJECT:
                room_series = {index: it[subject] for index, it in self._sensor_series.items()}
            inputs: dict[int, InputSeries] = {**dict(self._references), **room_series}
            self._series_by_subject[subject] = ExpressionSeries(
                self._evaluate_outcome,
                [inputs[index] for index in sorted(inputs)],
                list((room_series or inputs).values()),
            )
        current_seconds = self._current_seconds.copy()
        for index, windows in self._room_inputs:
            dev_euis = windows.latest if subject == ROOM_SUBJECT else [subject]
            current_seconds[index] = max(map(windows.get_current_seconds, dev_euis))
        series = self._series_by_subject[subject]
        series.update_samples(current_seconds, now - self._horizon_seconds)
        return series
