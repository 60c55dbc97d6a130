"""Cheap tests that rule out an ALERT, so that most uplinks need no evaluation of the flow.

If no FALSE branch of a flow is connected, every path to an ALERT needs a TRUE result from a node
that follows START.
"""

from collections.abc import Mapping

from domain.flows.compiler import CompiledFlow
from domain.flows.nodes import Condition, Precheck
from domain.flows.series import MetricWindows


def build_prechecks(
    flow: CompiledFlow, windows_by_metric: Mapping[str, MetricWindows]
) -> list[Precheck]:
    """Return the prechecks of the nodes after START, or [] if they cannot rule out an ALERT."""
    false_mask = sum(step.false_bit for step in flow.steps)
    if any(step.input_mask & false_mask for step in flow.steps):
        return []
    prechecks = []
    for step in flow.steps:
        if not step.input_mask & flow.steps[0].true_bit:
            continue
        if not (
            step.metric
            and isinstance(step.node, Condition)
            and Condition.build_precheck.__name__ in vars(type(step.node))
            and (precheck := step.node.build_precheck(windows_by_metric[step.metric]))
        ):
            return []
        prechecks.append(precheck)
    return prechecks
