"""A cheap test that rules out a TRUE result of an expression, without building its outcomes."""

import math
from collections.abc import Iterable

from domain.flows.expressions import CompiledExpression
from domain.flows.nodes import Precheck
from domain.flows.series import Comparator, MetricWindows


def build_expression_precheck(
    expression: CompiledExpression,
    comparator: Comparator,
    first_windows: MetricWindows,
    last_windows: MetricWindows,
) -> Precheck:
    """Return the precheck of an `expression` with one or two inputs, given their windows."""
    evaluate_sides = expression.evaluate_sides
    first_readings, last_readings = first_windows.latest, last_windows.latest
    current_seconds = min(first_windows.current_seconds, last_windows.current_seconds)
    complete_at = -math.inf  # Some sensor has readings of all inputs from this time or later.

    def may_pass(now: float, dev_euis: Iterable[str]) -> bool:
        nonlocal complete_at
        for dev_eui in dev_euis:
            if dev_eui in first_readings and dev_eui in last_readings:
                first, last = first_readings[dev_eui], last_readings[dev_eui]
                try:
                    value, limit = evaluate_sides((first.value, last.value))
                except (ArithmeticError, ValueError):
                    continue
                if comparator(value, limit):
                    return True
                if now - complete_at > current_seconds:
                    complete_at = min(first.updated_at, last.updated_at)
        # If no sensor has all inputs current, the expression is evaluated on the room's values.
        return now - complete_at > current_seconds

    return may_pass
