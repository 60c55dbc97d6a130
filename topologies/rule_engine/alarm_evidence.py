"""What one evaluation of a flow shows about the cause of an alarm."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from domain.flows.alarm_definitions import FinalBranch
from domain.flows.compiler import FlowStep
from domain.flows.nodes import ConditionResult, PendingReason
from topologies.rule_engine.flow_graph import FlowEvaluation, FlowGraph


class RecoveryEvidence(NamedTuple):
    """The readings that show that a cause is absent."""

    measured_at: float
    confirmed_until: float
    """`measured_at`, or the evaluation time for a state metric, which holds until it changes."""


Evidence = RecoveryEvidence | Literal["present", "no_data"]


def find_evidence(
    graph: FlowGraph, evaluation: FlowEvaluation, branch: FinalBranch, dev_eui: str | None
) -> Evidence:
    """Return whether the cause on `branch` is present for sensor `dev_eui` (None: the room).

    It is absent if the branch's own condition, or one upstream, has a result that rules it out.
    The own condition counts even below a NO_DATA node, so a dead sensor upstream does not keep an
    alarm open.
    """
    step = branch.step
    step_mask = step.true_bit | step.false_bit
    is_reached = bool(evaluation.taken_mask & (step.input_mask | step_mask))
    is_unknown = bool(evaluation.unknown_mask & step_mask)
    recoveries = []
    if step.metric:
        result = graph.get_outcome(step, evaluation, dev_eui)
        if not isinstance(result, ConditionResult):
            result = graph.get_steady_outcome(step, evaluation.timestamp, dev_eui) or result
        if isinstance(result, ConditionResult):
            if result.passed != branch.is_true_branch:
                recoveries.append(_build_recovery(graph, evaluation, step, result))
            elif is_reached:
                return "present"
        elif is_reached and branch.is_true_branch and isinstance(result, PendingReason):
            return "present"
        is_blocked = not (is_reached or is_unknown)
    elif evaluation.taken_mask & branch.bit:
        return "present"
    else:
        is_blocked = not is_unknown
    if is_blocked:
        recoveries += _find_upstream_recoveries(graph, evaluation, branch)
    return max(recoveries, key=lambda recovery: recovery.confirmed_until, default="no_data")


def combine_evidence(evidence: Iterable[Evidence]) -> Evidence:
    """Return the evidence for an alarm that has several causes, all of which must be absent."""
    evidence = list(evidence)
    if "present" in evidence:
        return "present"
    recoveries = [entry for entry in evidence if isinstance(entry, RecoveryEvidence)]
    if not recoveries or len(recoveries) < len(evidence):
        return "no_data"
    return RecoveryEvidence(
        max(recovery.measured_at for recovery in recoveries),
        min(recovery.confirmed_until for recovery in recoveries),
    )


def _find_upstream_recoveries(
    graph: FlowGraph, evaluation: FlowEvaluation, branch: FinalBranch
) -> list[RecoveryEvidence]:
    """Return the evidence of the upstream conditions whose results keep `branch` from being taken.

    For the FALSE branch of an OR, that may be any of them.
    """
    untaken_mask = branch.step.ancestor_mask & ~evaluation.taken_mask if branch.step.metric else -1
    return [
        _build_recovery(graph, evaluation, step, result)
        for step in branch.upstream_conditions
        if untaken_mask & (step.true_bit | step.false_bit)
        and (result := evaluation.get_result(step))
    ]


def _build_recovery(
    graph: FlowGraph, evaluation: FlowEvaluation, step: FlowStep, result: ConditionResult
) -> RecoveryEvidence:
    return RecoveryEvidence(
        result.measured_at, graph.get_confirmation_time(step, result, evaluation)
    )
