"""Compilation of a validated `FlowSpec` into a `CompiledFlow`.

Sets of branches are bit masks. The step at index `i` owns bit `2i` for its TRUE branch and bit `2i
+ 1` for its FALSE branch.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Container
from dataclasses import dataclass, field
from datetime import date, datetime, tzinfo
from functools import lru_cache, partial, reduce
from graphlib import TopologicalSorter
from operator import and_, or_

from domain.flows.comparisons import Comparison, describe_comparison
from domain.flows.expression_condition import ExpressionCondition
from domain.flows.nodes import AlertNode, Condition, FlowNode
from domain.flows.parameters import bind_node
from domain.flows.schedules import Schedule, compile_schedule
from domain.flows.spec import FlowSpec
from domain.ids import derive_id
from domain.severity import Severity, get_default_severity, get_highest_severity


@dataclass(frozen=True, slots=True)
class FlowStep:
    """A node with the bit masks that describe its position in the graph."""

    node_id: int | str
    name: str
    node: FlowNode
    metric: str | None
    """The first of `metrics`. The step is a condition if it has one."""
    metrics: tuple[str, ...]
    true_bit: int
    false_bit: int
    input_mask: int
    """The branches connected to this node's inputs."""
    dominator_mask: int
    """The branches on every path from START to this node."""
    ancestor_mask: int
    """The branches on at least one such path."""
    comparison: Comparison | None = field(compare=False)
    """The description of `node`, if that is a condition."""


@dataclass(frozen=True, slots=True)
class AlertCause:
    """A reached ALERT and the `path` of steps that led to it."""

    step: FlowStep
    alert: AlertNode
    path: tuple[FlowStep, ...]
    cooldown_key: str
    """Derived only from the ALERT's identity, the conditions in `path` and their branches."""


@dataclass(frozen=True, slots=True)
class CompiledFlow:
    """An immutable flow that rooms share. Flows compiled from the same spec are equal."""

    id: str
    name: str
    steps: tuple[FlowStep, ...] = field(repr=False)
    """In topological order, breadth first from START."""
    schedule_intervals: Schedule
    metrics: frozenset[str]
    find_causes: Callable[[int], tuple[AlertCause, ...]] = field(repr=False, compare=False)
    """Returns the causes of the ALERTs reached, given an evaluation's `taken_mask`."""
    sensor_tags: frozenset[str] = frozenset()
    """If not empty, the flow receives only the readings of sensors that have one of them."""
    holidays: Container[date] = ()

    @property
    def conditions(self) -> list[Condition]:
        return [step.node for step in self.steps if isinstance(step.node, Condition)]

    @property
    def reference_inputs(self) -> set[str]:
        """The values of reference sensors that it reads, such as `outdoor_temperature`."""
        return {
            name
            for condition in self.conditions
            if isinstance(condition, ExpressionCondition)
            for name in condition.compiled.inputs
            if name not in condition.metric_by_input
        }

    @property
    def alerts(self) -> list[tuple[FlowStep, AlertNode]]:
        return [(step, step.node) for step in self.steps if isinstance(step.node, AlertNode)]

    @property
    def severity(self) -> Severity:
        """The highest severity of the flow's ALERTs."""
        return get_highest_severity(self.get_alert_severity(*alert) for alert in self.alerts)

    def get_alert_severity(self, alert_step: FlowStep, alert: AlertNode) -> Severity:
        """Return the severity of the alarms that `alert`, the node of `alert_step`, opens."""
        if alert.severity:
            return alert.severity
        if any("leak" in step.metrics for step in self.find_ancestors(alert_step)):
            return "critical"
        return get_default_severity(alert.alert_type)

    def find_ancestors(self, descendant: FlowStep) -> list[FlowStep]:
        """Return the steps on any path from START to `descendant`, in topological order."""
        ancestor_mask = descendant.ancestor_mask
        return [step for step in self.steps if (step.true_bit | step.false_bit) & ancestor_mask]

    def is_scheduled(self, timestamp: float, timezone: tzinfo) -> bool:
        """Return True if `timestamp`, converted to `timezone`, is within the flow's schedule."""
        if not self.schedule_intervals:
            return True
        local_time = datetime.fromtimestamp(timestamp, timezone)
        return self.schedule_intervals.matches(local_time, self.holidays)

    def watches_sensor(self, tags: frozenset[str]) -> bool:
        """Return True if the flow receives the readings of a sensor that has `tags`."""
        return not self.sensor_tags or not self.sensor_tags.isdisjoint(tags)


def compile_flow(flow_id: str, spec: FlowSpec, added_metrics: Collection[str] = ()) -> CompiledFlow:
    """Compile `spec`, which must have passed `validate_flow`.

    Cooldowns, alarms and alert ids are keyed by `flow_id`, so it must be stable across edits.
    `added_metrics` gives the exact spelling of the site's custom metrics.
    """
    nodes = {str(node.node_id): node for node in spec.nodes}
    metric_by_upper_name = {metric.upper(): metric for metric in added_metrics}
    sources = defaultdict(list)
    for connection in spec.connections:
        source = (str(connection.source_node_id), connection.branch_type)
        sources[str(connection.target_node_id)].append(source)
    parents = {node_key: [source for source, _ in sources[node_key]] for node_key in nodes}

    steps: dict[str, FlowStep] = {}
    for index, node_key in enumerate(TopologicalSorter(parents).static_order()):
        node = bind_node(nodes[node_key], spec.parameters, added_metrics)
        metrics = []
        if isinstance(node, ExpressionCondition):
            metrics = node.metrics
        elif isinstance(node, Condition):
            metric_type = node.measurement_type
            metrics = [metric_by_upper_name.get(metric_type, metric_type.lower())]
        edges = [
            (steps[source], steps[source].true_bit if branch == "TRUE" else steps[source].false_bit)
            for source, branch in sources[node_key]
        ]
        steps[node_key] = FlowStep(
            node_id=nodes[node_key].node_id,
            name=nodes[node_key].node_name,
            node=node,
            metric=metrics[0] if metrics else None,
            metrics=tuple(metrics),
            true_bit=1 << 2 * index,
            false_bit=2 << 2 * index,
            input_mask=reduce(or_, (bit for _, bit in edges), 0),
            dominator_mask=reduce(
                and_, [source.dominator_mask | bit for source, bit in edges] or [0]
            ),
            ancestor_mask=reduce(or_, (source.ancestor_mask | bit for source, bit in edges), 0),
            comparison=(
                describe_comparison(node, metrics[0]) if isinstance(node, Condition) else None
            ),
        )
    return CompiledFlow(
        id=flow_id,
        name=spec.flow_name,
        steps=tuple(steps.values()),
        schedule_intervals=compile_schedule(spec.schedules),
        metrics=frozenset(metric for step in steps.values() for metric in step.metrics),
        sensor_tags=frozenset(spec.sensor_tags),
        find_causes=lru_cache(maxsize=256)(partial(_find_causes, tuple(steps.values()))),
    )


def _find_causes(steps: tuple[FlowStep, ...], taken_mask: int) -> tuple[AlertCause, ...]:
    causes = []
    for alert_step in steps:
        if isinstance(alert_step.node, AlertNode) and taken_mask & alert_step.true_bit:
            path = _find_path(alert_step, steps, taken_mask)
            condition_outcomes = {
                f"{step.node.identity} {bool(taken_mask & step.true_bit)}"
                for step in path
                if isinstance(step.node, Condition)
            }
            causes.append(
                AlertCause(
                    alert_step,
                    alert_step.node,
                    path,
                    derive_id(alert_step.node.identity, *sorted(condition_outcomes)),
                )
            )
    return tuple(causes)


def _find_path(
    alert_step: FlowStep, steps: tuple[FlowStep, ...], taken_mask: int
) -> tuple[FlowStep, ...]:
    """Return the steps that led to `alert_step` under `taken_mask`, excluding START."""
    path = []
    traversed_mask = alert_step.input_mask
    # No taken branch enters a FALSE OR, so its path lists the evaluated conditions upstream of it.
    cited_mask = 0
    for step in reversed(steps[1:]):
        branch_mask = step.true_bit | step.false_bit
        if taken_mask & traversed_mask & branch_mask:
            path.append(step)
            traversed_mask |= step.input_mask
            if not taken_mask & step.input_mask:
                cited_mask |= step.ancestor_mask
        elif step.metric and taken_mask & branch_mask and cited_mask & branch_mask:
            path.append(step)
    return tuple(reversed(path))
