"""Base classes of node configs, and the START, OR and ALERT nodes."""

import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self

from msgspec import Struct
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from domain import metrics
from domain.flows.series import MetricWindows
from domain.flows.spec import CaseInsensitive, FlowBaseModel, NotBlank, ShortName
from domain.settings.flows import FlowSettings
from domain.severity import Severity

CONDITION_METRICS = tuple(
    metric_name
    for metric_name, metric in metrics.METRICS.items()
    if metric.category is not metrics.MetricCategory.NETWORK_QUALITY
)
"""The built-in metrics that a condition may use."""


def _is_not_close(value: float, limit: float) -> bool:
    return not math.isclose(value, limit)


OPERATORS: dict[str, tuple[str, Callable[[float, float], bool]]] = {
    "GT": (">", operator.gt),
    "GTE": (">=", operator.ge),
    "LT": ("<", operator.lt),
    "LTE": ("<=", operator.le),
    "EQ": ("=", math.isclose),
    "NEQ": ("!=", _is_not_close),
}

_NEGATED_OPERATORS = {"GT": "LTE", "GTE": "LT", "LT": "GTE", "LTE": "GT", "EQ": "NEQ", "NEQ": "EQ"}


@dataclass(frozen=True)
class ValidationScope:
    """The site and room context in which a flow is validated."""

    settings: FlowSettings = field(default_factory=FlowSettings)
    added_metrics: Collection[str] = ()
    """The site's custom metrics, which conditions may also use."""
    room_metrics: Collection[str] = ()
    """The metrics that the room has reported. If not empty, other metrics are rejected."""
    forbid_unknown: bool = False
    """Whether an unknown key in a node's config is an error."""
    reference_names: Collection[str] = ()
    parameter_names: Collection[str] = ()
    """The parameters that rooms define. `validate_flow` adds those of the flow."""


def _check_window_limit(seconds: int, info: ValidationInfo) -> int:
    if info.context and seconds > (max_seconds := info.context.settings.max_window_seconds):
        raise ValueError(f"must be at most {max_seconds}")
    return seconds


WindowSeconds = Annotated[int, Field(ge=10), AfterValidator(_check_window_limit)]


class ConditionResult(Struct, order=True, gc=False):
    """The result of a condition that has data."""

    passed: bool
    measured_at: float
    """Measurement time of the newest reading used."""
    sensor: str
    """The devEui of the sensor that sent that reading."""
    value: float
    limit: float | None = None
    """What `value` was compared with, if that is not the condition's `limit`."""

    def get_limit(self, default: float) -> float:
        return default if self.limit is None else self.limit


class PendingReason(str):
    """A NO_DATA reason: the latest reading passes, but has not passed for long enough."""

    __slots__ = ()


SensorEvaluator = Callable[[float], Mapping[str, ConditionResult | str]]
"""Takes the evaluation time. Returns a result or NO_DATA reason for each sensor with readings."""

ConditionEvaluator = Callable[[float], ConditionResult | str]
"""Takes the evaluation time. Returns a result, or the reason for NO_DATA as a string."""

Precheck = Callable[[float, Iterable[str]], bool]
"""Takes the evaluation time, and the sensors that reported since it last returned False, or else
all sensors. Returns False only if the condition cannot be TRUE."""


class FlowNode(FlowBaseModel):
    """Base class of node configs. Validate with a `ValidationScope` as the pydantic context."""

    incoming: ClassVar[tuple[int, float]] = (1, 1)
    outgoing: ClassVar[tuple[int, float]] = (1, math.inf)
    """Minimum and maximum connection counts."""

    node_type: Annotated[str, CaseInsensitive]
    x: int | None = None
    y: int | None = None

    @field_validator("x", "y", mode="before")
    @classmethod
    def _round_coordinate(cls, value: Any) -> Any:
        return round(value) if isinstance(value, float) and math.isfinite(value) else value


class StartNode(FlowNode):
    """Where every run begins."""

    incoming = (0, 0)


class OrNode(FlowNode):
    """TRUE if a path arrives at any of its inputs."""

    incoming = (1, math.inf)


AlertType = Annotated[Literal["COMFORT_LIMIT_EXCEEDED", "VENTILATION_RECOMMEND"], CaseInsensitive]
AlarmScope = Literal["sensor", "room"]

LowerCase = BeforeValidator(
    lambda value: value.strip().lower() if isinstance(value, str) else value
)


class AlertNode(FlowNode):
    """Sends an alert and opens an alarm."""

    outgoing = (0, 0)

    alert_title: Annotated[str, Field(max_length=255), NotBlank]
    """What people are told."""
    alert_type: AlertType
    """COMFORT_LIMIT_EXCEEDED is urgent; VENTILATION_RECOMMEND goes into a digest."""
    dedup_window_sec: Annotated[int, Field(ge=1, lt=2**31)]
    """Seconds before the same cause is reported again."""
    severity: Annotated[Severity | None, LowerCase] = None
    """By default critical after a condition on LEAK, info for VENTILATION_RECOMMEND, or warning."""
    scope: Annotated[AlarmScope | None, LowerCase] = None
    """One alarm per sensor that passes the last condition, or one for the room."""

    @property
    def identity(self) -> str:
        """The alarm key: ALERTs of one flow with equal type and title share an alarm."""
        return f"{self.alert_type} {self.alert_title}"


class Condition(FlowNode):
    """Base class of nodes that compare a metric with a limit: TRUE, FALSE or NO_DATA."""

    limit_field: ClassVar[str] = "threshold"
    """Name of the field that holds the limit."""

    measurement_type: Annotated[ShortName, CaseInsensitive]
    """What is measured."""
    operator: Annotated[Literal["GT", "GTE", "LT", "LTE", "EQ", "NEQ"], CaseInsensitive]
    """How the measured value, on the left, is compared."""
    unit: ShortName
    """A label. Values are never converted."""
    clear_threshold: float | None = None
    """An open alarm clears only once the value is back past this too. Alerts ignore it."""

    @field_validator("measurement_type")
    @classmethod
    def _check_metric(cls, measurement_type: str, info: ValidationInfo) -> str:
        if scope := info.context:
            known_metrics = dict.fromkeys(
                metric.upper() for metric in (*CONDITION_METRICS, *scope.added_metrics)
            )
            if measurement_type not in known_metrics:
                raise ValueError(f"must be one of {', '.join(known_metrics)}")
            if scope.room_metrics and measurement_type not in map(str.upper, scope.room_metrics):
                raise ValueError(
                    f"must be a metric of this room, and none reports {measurement_type}"
                )
        return measurement_type

    @field_validator("clear_threshold")
    @classmethod
    def _check_clear_threshold(cls, value: float | None, info: ValidationInfo) -> float | None:
        if value is not None and info.data.get("operator") in ("EQ", "NEQ"):
            raise ValueError("must be left out with EQ and NEQ")
        return value

    @property
    def limit(self) -> float:
        return float(getattr(self, self.limit_field))

    @property
    def operator_symbol(self) -> str:
        return OPERATORS[self.operator][0]

    @property
    def negated_operator_symbol(self) -> str:
        """The symbol of the comparison that holds when the condition is FALSE."""
        return OPERATORS[_NEGATED_OPERATORS[self.operator]][0]

    @property
    def comparator(self) -> Callable[[float, float], bool]:
        """The function `(value, limit) -> bool` for `operator`."""
        return OPERATORS[self.operator][1]

    @property
    def value_unit(self) -> str:
        """The unit of `ConditionResult.value`."""
        return self.unit

    @property
    def runs_each_minute(self) -> bool:
        """Whether ticks run the flow, as they do for any condition on a state metric."""
        return False

    @property
    def identity(self) -> str:
        """The fields that affect alerts, without those for display or clearing.

        It is part of stored cooldown keys, so renaming a field resets its cooldowns.
        """
        identity_fields = self.model_dump(
            exclude={"x", "y", "unit", "clear_threshold"}, exclude_none=True
        )
        return repr(sorted(identity_fields.items()))

    def apply_clear_threshold(self) -> Self:
        """Return a copy with `clear_threshold` as its limit, or `self` if there is none."""
        if self.clear_threshold is None:
            return self
        return self.model_copy(update={self.limit_field: self.clear_threshold})

    @abstractmethod
    def watch(self, windows: MetricWindows) -> ConditionEvaluator:
        """Return the evaluator for the room whose readings of the metric are in `windows`.

        Calling the evaluator must not change its later results.
        """

    def build_precheck(self, windows: MetricWindows) -> Precheck | None:
        """Return a test that is cheaper than the evaluator of `watch`, or None if there is none.

        It is used only for the class that defines it: a subclass may have other semantics.
        """
        return None


class SensorCondition(Condition):
    """Base class of conditions that judge each sensor separately, so each can have an alarm."""

    no_data_reason: ClassVar[str] = "no current reading"
    """The NO_DATA reason of the room if no sensor has an outcome."""

    @property
    def is_per_sensor(self) -> bool:
        """Whether the room's result is that of one sensor. If so, ALERTs default to that scope."""
        return self.selects_outcome

    @property
    def selects_outcome(self) -> bool:
        """Whether `watch` only applies `select_outcome` to the outcomes of `watch_sensors`."""
        return type(self).watch is SensorCondition.watch

    @abstractmethod
    def watch_sensors(self, windows: MetricWindows) -> SensorEvaluator:
        """Like `watch`, but the evaluator returns the outcome of each sensor."""

    def watch(self, windows: MetricWindows) -> ConditionEvaluator:
        evaluate_sensors, limit = self.watch_sensors(windows), self.limit
        no_data_reason = self.no_data_reason
        return lambda now: select_outcome(evaluate_sensors(now), limit) or no_data_reason


def select_outcome(
    outcomes: Mapping[str, ConditionResult | str], limit: float
) -> ConditionResult | str | None:
    """Return the room's outcome from its sensors' `outcomes`: TRUE beats NO_DATA beats FALSE.

    TRUE names the sensor furthest beyond `limit`, with the time of the newest passing reading.
    FALSE names the sensor that reported last. Return None if `outcomes` is empty.
    """
    reason = failing_result = furthest = None
    max_distance = newest_at = -math.inf
    for outcome in outcomes.values():
        if isinstance(outcome, str):
            if reason is None or (len(outcome), outcome) > (len(reason), reason):
                reason = outcome  # Independent of the order of `outcomes`.
        elif outcome.passed:
            distance = abs(outcome.value - outcome.get_limit(limit))
            if furthest is None or (distance, outcome) > (max_distance, furthest):
                max_distance, furthest = distance, outcome
            if outcome.measured_at > newest_at:
                newest_at = outcome.measured_at
        elif failing_result is None or outcome > failing_result:
            failing_result = outcome
    if furthest is None:
        return reason or failing_result
    return ConditionResult(True, newest_at, furthest.sensor, furthest.value, furthest.limit)
