"""How alerts and traces describe a condition, computed once when its flow is compiled."""

from typing import NamedTuple

from domain.flows.expression_condition import ExpressionCondition
from domain.flows.nodes import Condition


class Comparison(NamedTuple):
    measurement_type: str
    unit: str
    operator_symbol: str
    negated_operator_symbol: str
    limit: float
    subject: str
    """The metric, or the left side of an expression."""
    fixed_limit: float | None
    """`limit`, or None if the right side of an expression varies."""


def describe_comparison(condition: Condition, metric: str) -> Comparison:
    """Return the description of `condition`, whose first input is `metric`."""
    subject, has_fixed_limit = metric, True
    if isinstance(condition, ExpressionCondition):
        has_fixed_limit = condition.has_fixed_limit
        if condition.measurement_type.lower() != metric.lower():
            subject = condition.measurement_type.lower()
    return Comparison(
        condition.measurement_type,
        condition.value_unit,
        condition.operator_symbol,
        condition.negated_operator_symbol,
        condition.limit,
        subject,
        condition.limit if has_fixed_limit else None,
    )
