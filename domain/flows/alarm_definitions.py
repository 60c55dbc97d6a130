"""The alarms that a flow can open: their scope, and the branches that decide them."""

from dataclasses import dataclass
from typing import NamedTuple

from domain.flows.compiler import CompiledFlow, FlowStep
from domain.flows.expression_condition import ExpressionCondition
from domain.flows.nodes import AlertNode, OrNode, SensorCondition
from domain.severity import Severity


class FinalBranch(NamedTuple):
    """A branch that leads to an ALERT with no further condition in between."""

    step: FlowStep
    is_true_branch: bool
    alert_step: FlowStep
    severity: Severity
    """The severity of the ALERT at `alert_step`."""
    upstream_conditions: tuple[FlowStep, ...]

    @property
    def bit(self) -> int:
        return self.step.true_bit if self.is_true_branch else self.step.false_bit


@dataclass(frozen=True, slots=True)
class AlarmDefinition:
    """The ALERTs of one flow that have the same `AlertNode.identity`."""

    alert: AlertNode
    alert_mask: int
    """The `true_bit` of each of those ALERTs."""
    final_branches: tuple[FinalBranch, ...]
    is_per_sensor: bool
    """True if each sensor has an alarm of its own, False if the room has one."""

    @property
    def combines_sensors(self) -> bool:
        """True if the room can have an alarm in spite of `is_per_sensor`.

        That is so when no single sensor has all the inputs of an expression.
        """
        return any(isinstance(it.step.node, ExpressionCondition) for it in self.final_branches)


def build_alarm_definitions(flow: CompiledFlow) -> dict[str, AlarmDefinition]:
    """Return the alarm definitions of `flow` by `AlertNode.identity`."""
    definitions: dict[str, AlarmDefinition] = {}
    for alert_step, alert in flow.alerts:
        branches = _find_final_branches(flow, alert_step, alert)
        definition = AlarmDefinition(
            alert, alert_step.true_bit, branches, _is_per_sensor(alert, branches)
        )
        if previous := definitions.get(alert.identity):
            definition = AlarmDefinition(
                alert,
                previous.alert_mask | definition.alert_mask,
                previous.final_branches + branches,
                previous.is_per_sensor and definition.is_per_sensor,
            )
        definitions[alert.identity] = definition
    return definitions


def _find_final_branches(
    flow: CompiledFlow, alert_step: FlowStep, alert: AlertNode
) -> tuple[FinalBranch, ...]:
    """Walk upstream from `alert_step`, through the TRUE branches of ORs."""
    severity, input_mask = flow.get_alert_severity(alert_step, alert), alert_step.input_mask
    branches = []
    for step in reversed(flow.steps):
        for is_true_branch, bit in ((True, step.true_bit), (False, step.false_bit)):
            if not input_mask & bit:
                continue
            if is_true_branch and isinstance(step.node, OrNode):
                input_mask |= step.input_mask
            else:
                upstream = tuple(other for other in flow.find_ancestors(step) if other.metric)
                branches.append(FinalBranch(step, is_true_branch, alert_step, severity, upstream))
    return tuple(branches)


def _is_per_sensor(alert: AlertNode, branches: tuple[FinalBranch, ...]) -> bool:
    """Return True if `alert` has sensor scope, which needs per-sensor results on all `branches`."""
    return alert.scope != "room" and all(
        isinstance(node := branch.step.node, SensorCondition)
        and (alert.scope == "sensor" or (branch.is_true_branch and node.is_per_sensor))
        for branch in branches
    )
