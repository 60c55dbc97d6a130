"""The EXPRESSION node, which becomes a condition once the room's parameters are known."""

import ast
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import ValidationInfo, field_validator

from domain.flows.conditions import DurationCondition, ThresholdCondition
from domain.flows.expression_condition import ExpressionCondition
from domain.flows.expressions import (
    DEW_POINT,
    CompiledExpression,
    compile_expression,
    parse_expression,
    validate_names,
)
from domain.flows.nodes import (
    CONDITION_METRICS,
    Condition,
    FlowNode,
    ValidationScope,
    WindowSeconds,
)
from domain.flows.spec import NotBlank
from domain.metrics import METRICS


class ExpressionNode(FlowNode):
    """TRUE if a comparison holds for any sensor that has its metrics, or else for the room."""

    expression: Annotated[str, NotBlank]
    """Arithmetic and one comparison, such as: temperature - dew_point < 3."""
    duration_sec: WindowSeconds | None = None
    """For how many seconds it must hold."""
    within_sec: WindowSeconds | None = None
    """If set, the duration counts in total over this many seconds."""
    clear_threshold: float | None = None
    """An open alarm clears only once the value is back past this too. Alerts ignore it."""

    @field_validator("expression")
    @classmethod
    def _check_expression(cls, text: str, info: ValidationInfo) -> str:
        expression = parse_expression(text)
        if scope := info.context:
            validate_names(expression, list_input_names(scope), scope.parameter_names)
        return text

    @field_validator("within_sec")
    @classmethod
    def _check_within(cls, seconds: int | None, info: ValidationInfo) -> int | None:
        if seconds is not None and "duration_sec" in info.data:
            if info.data["duration_sec"] is None:
                raise ValueError("needs durationSec")
            if seconds < info.data["duration_sec"]:
                raise ValueError("must not be shorter than durationSec")
        return seconds

    @field_validator("clear_threshold")
    @classmethod
    def _check_clear_threshold(cls, value: float | None, info: ValidationInfo) -> float | None:
        text = info.data.get("expression")
        if value is not None and text and parse_expression(text).operator in ("EQ", "NEQ"):
            raise ValueError("must be left out with == and !=")
        return value

    def build_condition(
        self, parameters: Mapping[str, float], added_metrics: Collection[str] = ()
    ) -> Condition:
        """Return the condition with `parameters` bound. `added_metrics` are the custom metrics.

        A comparison of one metric with a constant becomes a THRESHOLD or a DURATION.
        """
        metric_by_name = {metric.lower(): metric for metric in (*added_metrics, *CONDITION_METRICS)}
        compiled = compile_expression(
            self.expression, tuple(sorted(parameters.items())), frozenset(metric_by_name)
        )
        left_text = ast.unparse(compiled.left)
        fields: dict[str, Any] = {
            # Consumers of alerts know these two node types.
            "node_type": "DURATION" if self.duration_sec else "THRESHOLD",
            "measurement_type": left_text.upper() if left_text.isidentifier() else left_text,
            "operator": compiled.operator,
            "unit": _infer_unit(compiled),
            "threshold": compiled.constant_limit or 0.0,
            "clear_threshold": self.clear_threshold,
        }
        has_fixed_limit = compiled.constant_limit is not None
        if left_text in metric_by_name and has_fixed_limit and not self.within_sec:
            if self.duration_sec:
                return DurationCondition.model_construct(duration_sec=self.duration_sec, **fields)
            return ThresholdCondition.model_construct(**fields)
        return ExpressionCondition.model_construct(
            compiled=compiled,
            metric_by_input={
                name: metric_by_name[name] for name in compiled.inputs if name in metric_by_name
            },
            has_fixed_limit=has_fixed_limit,
            duration_sec=self.duration_sec,
            within_sec=self.within_sec,
            **fields,
        )


def list_input_names(scope: ValidationScope) -> list[str]:
    """Return the names of the measured values that an expression can read in `scope`."""
    names = [*CONDITION_METRICS, *map(str.lower, scope.added_metrics), DEW_POINT]
    return [*names, *(f"{prefix}_{name}" for prefix in scope.reference_names for name in names)]


def _infer_unit(compiled: CompiledExpression) -> str:
    """Return the unit of the left side if that only adds values of one unit, or else no unit."""
    nodes = list(ast.walk(compiled.left))
    if any(isinstance(node, ast.Mult | ast.Div) for node in nodes):
        return ""
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    units = {
        _get_unit(node.id) for node in nodes if isinstance(node, ast.Name) and node not in functions
    }
    return units.pop() if len(units) == 1 else ""


def _get_unit(name: str) -> str:
    """Return the unit of the metric `name`, which may have the prefix of a reference."""
    name = name.replace(DEW_POINT, "temperature")
    while name and name not in METRICS:
        name = name.partition("_")[2]
    return METRICS[name].unit if name else ""
