"""Descriptions of evaluated nodes, for an alert's `nodeResults` and for traces."""

from domain.flows.compiler import FlowStep
from domain.flows.nodes import ConditionResult
from domain.records.alarms import NodeResult
from domain.records.rooms import TraceStep
from topologies.rule_engine.flow_graph import FlowEvaluation


def build_node_result(step: FlowStep, evaluation: FlowEvaluation) -> NodeResult:
    """Return the `nodeResults` entry of `step`, which took a branch in `evaluation`."""
    node_type, comparison = step.node.node_type, step.comparison
    branch = "TRUE" if evaluation.taken_mask & step.true_bit else "FALSE"
    if not (comparison and (result := evaluation.get_result(step))):
        return NodeResult(node_type, branch=branch)
    return NodeResult(
        node_type,
        comparison.measurement_type,
        # Consumers print the comparison as a fact, and some ignore `branch`.
        comparison.operator_symbol if result.passed else comparison.negated_operator_symbol,
        comparison.unit,
        result.get_limit(comparison.limit),
        result.value,
        branch,
        result.sensor,
    )


def build_trace_step(step: FlowStep, evaluation: FlowEvaluation) -> TraceStep:
    """Return the trace entry of `step` in `evaluation`.

    The caller sets the outcome of a reached ALERT, which depends on its cooldown.
    """
    trace_step = TraceStep(step.node_id, step.name, step.node.node_type, "BLOCKED")
    if comparison := step.comparison:
        trace_step.metric, trace_step.unit = comparison.subject, comparison.unit
        trace_step.operator = comparison.operator_symbol
        trace_step.threshold = comparison.fixed_limit
    outcome = evaluation.results.get(step.true_bit)
    if isinstance(outcome, ConditionResult):
        trace_step.outcome = "TRUE" if outcome.passed else "FALSE"
        trace_step.value, trace_step.dev_eui = outcome.value, outcome.sensor
        trace_step.measured_at = outcome.measured_at
        if outcome.limit is not None:
            trace_step.threshold = outcome.limit
    elif outcome is not None:
        trace_step.outcome, trace_step.reason = "NO_DATA", str(outcome)
    elif evaluation.taken_mask & step.true_bit:
        trace_step.outcome = "TRUE"
    elif evaluation.taken_mask & step.false_bit:
        trace_step.outcome = "FALSE"
    elif evaluation.unknown_mask & step.true_bit:
        trace_step.outcome = "UNKNOWN"
    return trace_step
