"""The limits that a site's flows set on a sensor's readings, for charts and reports."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from domain.flows.compiler import CompiledFlow, FlowStep
from domain.flows.expression_condition import ExpressionCondition
from domain.flows.nodes import OPERATORS, Condition, OrNode
from domain.site.snapshot import Site

_COMPARATOR_BY_SYMBOL = dict(OPERATORS.values())
_NEGATED_SYMBOLS = {">": "<=", ">=": "<", "<": ">=", "<=": ">", "=": "!=", "!=": "="}


class Limit(NamedTuple):
    """A reading is outside the limit if `reading OPERATOR value` holds."""

    operator: str
    value: float
    rule: str | None = None
    """The name of the flow that sets the limit."""

    @property
    def comparator(self) -> Callable[[float, float], bool]:
        return _COMPARATOR_BY_SYMBOL[self.operator]


def find_limits(site: Site, room_id: int | None, dev_eui: str, metric: str) -> list[Limit]:
    """Return the limits on `metric` that apply at all times to `dev_eui` in `room_id`.

    A flow with a schedule sets none, nor does a condition that depends on another metric.
    """
    sensor_tags = site.get_sensor(dev_eui).tags
    return [
        *dict.fromkeys(
            limit
            for flow in (() if room_id is None else site.flows.get(room_id, ()))
            if metric in flow.metrics
            and not flow.schedule_intervals
            and flow.watches_sensor(sensor_tags)
            for alert_step, _ in flow.alerts
            for limit in _find_input_limits(flow, alert_step, metric)
        )
    ]


def _find_input_limits(flow: CompiledFlow, target: FlowStep, metric: str) -> Iterator[Limit]:
    """Yield the limits of the conditions that lead to `target`, directly or through ORs."""
    for step in flow.steps:
        node = step.node
        if isinstance(node, OrNode) and target.input_mask & step.true_bit:
            yield from _find_input_limits(flow, step, metric)
        elif (
            isinstance(node, Condition)
            and _compares_with_constant(node, metric)
            and not _depends_on_other_metric(flow, step)
        ):
            if target.input_mask & step.true_bit:
                yield Limit(node.operator_symbol, node.limit, flow.name)
            if target.input_mask & step.false_bit:
                yield Limit(_NEGATED_SYMBOLS[node.operator_symbol], node.limit, flow.name)


def _compares_with_constant(condition: Condition, metric: str) -> bool:
    """Return True if `condition` compares the value of `metric` itself with a constant."""
    if isinstance(condition, ExpressionCondition) and not condition.has_fixed_limit:
        return False
    return (
        condition.node_type in ("THRESHOLD", "DURATION", "AVERAGE")
        and condition.measurement_type == metric.upper()
    )


def _depends_on_other_metric(flow: CompiledFlow, step: FlowStep) -> bool:
    return any(
        ancestor.metric not in (None, step.metric)
        or (
            isinstance(ancestor.node, ExpressionCondition)
            and len(ancestor.node.compiled.inputs) > 1
        )
        for ancestor in flow.find_ancestors(step)
    )
