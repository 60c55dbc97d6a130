"""Checks of an edited flow that stored flows are exempt from, so that these keep loading."""

from collections.abc import Collection, Iterator

from domain.flows.conditions import DurationCondition, ThresholdCondition
from domain.flows.parameters import bind_node
from domain.flows.spec import FlowSpec
from domain.flows.validation import FlowFault
from domain.metrics import STATE_RANGE


def find_unsatisfiable_conditions(
    spec: FlowSpec, state_metrics: Collection[str]
) -> Iterator[FlowFault]:
    """Yield an error for each comparison of a state metric that neither 0 nor 1 passes.

    `spec` must have passed `validate_flow`.
    """
    state_types = {metric.upper() for metric in state_metrics}
    for index, node in enumerate(spec.nodes):
        key = "expression" if node.node_type == "EXPRESSION" else "threshold"
        condition = bind_node(node, spec.parameters, state_metrics)
        if (
            isinstance(condition, ThresholdCondition | DurationCondition)
            and condition.measurement_type in state_types
            and not any(condition.comparator(value, condition.limit) for value in STATE_RANGE)
        ):
            metric = condition.measurement_type.lower()
            message = (
                f"{metric} {condition.operator_symbol} {condition.limit:g} can never be true: "
                f"{metric} is 0 or 1"
            )
            path = ("nodes", index, "nodeConfig", key)
            yield FlowFault(f"nodeConfig.{key}", message, path, node.node_id)
