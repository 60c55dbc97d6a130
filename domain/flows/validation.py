"""Flow validation that reports all errors in one pass."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from pydantic import ValidationError

from domain.flows.expression_condition import ExpressionCondition
from domain.flows.expression_node import ExpressionNode
from domain.flows.nodes import AlertNode, Condition, FlowNode, StartNode, ValidationScope
from domain.flows.parameters import bind_node, find_parameter_keys, resolve_config
from domain.flows.registry import NODE_TYPES, parse_node
from domain.flows.spec import FlowSpec, NodeSpec, ScheduleSpec


class FlowFault(NamedTuple):
    """One validation error."""

    field: str
    """The field name in the API, such as `nodeConfig.windowSec` or `incoming`."""
    message: str
    path: tuple[str | int, ...]
    """The keys and indexes of the field in the JSON. The last key may be absent there."""
    node_id: int | str | None = None


def validate_flow(spec: FlowSpec, scope: ValidationScope) -> list[FlowFault]:
    """Return all node, graph and schedule errors of `spec` in `scope`. If none, it compiles."""
    if len(spec.nodes) > scope.settings.max_nodes:
        message = f"a flow has at most {scope.settings.max_nodes} nodes, not {len(spec.nodes)}"
        return [FlowFault("nodes", message, ("nodes",))]
    scope = replace(scope, parameter_names={*scope.parameter_names, *spec.parameters})
    return [
        *_check_node_set(spec),
        *_check_configs(spec, scope),
        *_check_connection_endpoints(spec),
        *_check_degrees(spec),
        *_check_directions(spec),
        *_check_graph_structure(spec),
        *validate_schedules(spec.schedules),
    ]


def validate_node_config(config: Mapping[str, Any], scope: ValidationScope) -> list[FlowFault]:
    """Return the errors of `config` in `scope`. Its `nodeType` key selects the node class."""
    node_type = str(config.get("nodeType")).strip().upper()
    if node_type not in NODE_TYPES:
        return [FlowFault("nodeConfig.nodeType", _format_unknown_type_message(), ("nodeType",))]
    try:
        parse_node(node_type, config, scope)
    except ValidationError as error:
        return [
            FlowFault(
                f"nodeConfig.{details['loc'][0]}", _format_field_error(details), details["loc"][:1]
            )
            for details in error.errors()
        ]
    return []


def validate_schedules(
    schedules: Sequence[ScheduleSpec], stored_schedules: Sequence[ScheduleSpec] = ()
) -> list[FlowFault]:
    """Return the errors of `schedules`, including overlaps with each other.

    An overlap with one of `stored_schedules` is an error too.
    """
    faults = []
    earlier_schedules = list(stored_schedules)
    for index, schedule in enumerate(schedules):
        path = ("schedules", index)
        if schedule.start_time in (schedule.end_time, "24:00:00"):
            message = "startTime must differ from endTime and lie before 24:00:00"
            faults.append(FlowFault(f"flowScheduleRequestList[{index}]", message, path))
            continue
        if other_schedule := next(filter(schedule.overlaps, earlier_schedules), None):
            message = f"{_format_schedule(schedule)} overlaps {_format_schedule(other_schedule)}"
            faults.append(FlowFault("FlowSchedule", message, path))
        earlier_schedules.append(schedule)
    return faults


def normalize_flow(spec: FlowSpec) -> FlowSpec:
    """Return the valid `spec` with each node config in canonical form, without unknown keys."""
    nodes = []
    for node in spec.nodes:
        parsed_node = parse_node(node.node_type, resolve_config(node, spec.parameters))
        config = parsed_node.model_dump(exclude_none=True) | find_parameter_keys(
            node, spec.parameters
        )
        nodes.append(node.model_copy(update={"node_config": config}))
    return spec.model_copy(update={"nodes": nodes})


def _format_schedule(schedule: ScheduleSpec) -> str:
    return f"{schedule.day_of_week} {schedule.start_time}-{schedule.end_time}"


def _format_unknown_type_message() -> str:
    return f"nodeType must be one of {', '.join(NODE_TYPES)}"


def _format_field_error(error: Mapping[str, Any]) -> str:
    field_name = error["loc"][0]
    if error["type"] == "extra_forbidden":
        return f"{field_name} is not a setting of this node type"
    if error["type"] == "missing" or error["input"] is None:
        return f"{field_name} is required"
    text = error["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("String ")
    return f"{field_name} {text.partition(', unable to parse')[0]}"


def _has_node_class(node: NodeSpec, *node_classes: type[FlowNode]) -> bool:
    return issubclass(NODE_TYPES.get(node.node_type, FlowNode), node_classes)


def _check_node_set(spec: FlowSpec) -> Iterator[FlowFault]:
    seen_ids = set()
    for index, node in enumerate(spec.nodes):
        if str(node.node_id) in seen_ids:
            message = f"nodeId {node.node_id} is used twice"
            yield FlowFault("nodeId", message, ("nodes", index, "nodeId"), node.node_id)
        seen_ids.add(str(node.node_id))
    for is_satisfied, requirement in (
        (len(spec.nodes) >= 3, "at least 3 nodes"),
        (sum(_has_node_class(node, StartNode) for node in spec.nodes) == 1, "exactly one START"),
        (
            any(_has_node_class(node, Condition, ExpressionNode) for node in spec.nodes),
            "at least one condition",
        ),
        (any(_has_node_class(node, AlertNode) for node in spec.nodes), "at least one ALERT"),
    ):
        if not is_satisfied:
            yield FlowFault("nodes", f"a flow needs {requirement}", ("nodes",))


def _check_configs(spec: FlowSpec, scope: ValidationScope) -> Iterator[FlowFault]:
    for index, node in enumerate(spec.nodes):
        if node.node_type not in NODE_TYPES:
            yield FlowFault(
                "nodeType",
                _format_unknown_type_message(),
                ("nodes", index, "nodeType"),
                node.node_id,
            )
            continue
        config = {"nodeType": node.node_type, **resolve_config(node, spec.parameters)}
        if str(config["nodeType"]).strip().upper() != node.node_type:
            message = f"nodeConfig.nodeType must be {node.node_type}, as the node's is"
            faults = [FlowFault("nodeConfig.nodeType", message, ("nodeType",))]
        else:
            faults = validate_node_config(config, scope) or list(_check_clear_threshold(spec, node))
        for field, message, path, _ in faults:
            yield FlowFault(field, message, ("nodes", index, "nodeConfig", *path), node.node_id)


def _check_clear_threshold(spec: FlowSpec, node: NodeSpec) -> Iterator[FlowFault]:
    """Reject a `clearThreshold` on the alerting side of the limit, where it has no effect."""
    config = bind_node(node, spec.parameters)
    if not isinstance(config, Condition) or config.clear_threshold in (None, config.limit):
        return
    if isinstance(config, ExpressionCondition) and not config.has_fixed_limit:
        return
    passes = config.comparator(config.apply_clear_threshold().limit, config.limit)
    connected_branches = {
        connection.branch_type
        for connection in spec.connections
        if str(connection.source_node_id) == str(node.node_id)
    }
    if connected_branches == {"TRUE" if passes else "FALSE"}:
        side = "below" if config.apply_clear_threshold().limit > config.limit else "above"
        message = f"clearThreshold must lie {side} {config.limit:g}, on the non-alerting side"
        yield FlowFault("nodeConfig.clearThreshold", message, ("clearThreshold",))


def _check_connection_endpoints(spec: FlowSpec) -> Iterator[FlowFault]:
    node_ids = {str(node.node_id) for node in spec.nodes}
    seen_connections = set()
    for index, connection in enumerate(spec.connections):
        path = ("connections", index)
        source, target = connection.source_node_id, connection.target_node_id
        for field, node_id in (("sourceNodeId", source), ("targetNodeId", target)):
            if str(node_id) not in node_ids:
                yield FlowFault(field, f"there is no node {node_id}", (*path, field), node_id)
        if str(source) == str(target):
            yield FlowFault("connection", "a node cannot be connected to itself", path, source)
        if (key := (str(source), str(target), connection.branch_type)) in seen_connections:
            yield FlowFault("connection", f"{source} is connected to {target} twice", path, source)
        seen_connections.add(key)


def _count_degrees(spec: FlowSpec) -> tuple[Counter[str], Counter[str]]:
    return (
        Counter(str(connection.target_node_id) for connection in spec.connections),
        Counter(str(connection.source_node_id) for connection in spec.connections),
    )


def _check_degrees(spec: FlowSpec) -> Iterator[FlowFault]:
    incoming, outgoing = _count_degrees(spec)
    for index, node in enumerate(spec.nodes):
        if (node_class := NODE_TYPES.get(node.node_type)) is None:
            continue
        for field, count, (min_count, max_count) in (
            ("incoming", incoming[str(node.node_id)], node_class.incoming),
            ("outgoing", outgoing[str(node.node_id)], node_class.outgoing),
        ):
            if not min_count <= count <= max_count:
                requirement = (
                    "no" if max_count == 0 else "exactly one" if max_count == 1 else "at least one"
                )
                message = (
                    f"{node.node_type} takes {requirement} {field} connection, and has {count}"
                )
                yield FlowFault(field, message, ("nodes", index), node.node_id)


def _check_directions(spec: FlowSpec) -> Iterator[FlowFault]:
    start_ids = {str(node.node_id) for node in spec.nodes if _has_node_class(node, StartNode)}
    alert_ids = {str(node.node_id) for node in spec.nodes if _has_node_class(node, AlertNode)}
    for index, connection in enumerate(spec.connections):
        source, target = connection.source_node_id, connection.target_node_id
        is_false_branch = connection.branch_type == "FALSE"
        for is_invalid, field, message, node_id in (
            (
                is_false_branch and str(source) in start_ids,
                "branchType",
                "only TRUE leaves START",
                source,
            ),
            (str(source) in alert_ids, "sourceNodeId", "no connection leaves an ALERT", source),
            (str(target) in start_ids, "targetNodeId", "no connection enters START", target),
        ):
            if is_invalid:
                yield FlowFault(field, message, ("connections", index, field), node_id)


def _check_graph_structure(spec: FlowSpec) -> Iterator[FlowFault]:
    incoming, outgoing = _count_degrees(spec)
    for index, node in enumerate(spec.nodes):
        if not incoming[str(node.node_id)] and not outgoing[str(node.node_id)]:
            yield FlowFault("nodes", "the node has no connection", ("nodes", index), node.node_id)
    if (root_count := sum(not incoming[str(node.node_id)] for node in spec.nodes)) != 1:
        message = f"exactly one node must have no incoming connection, not {root_count}"
        yield FlowFault("nodes", message, ("nodes",))
    graph: TopologicalSorter[str] = TopologicalSorter()
    for connection in spec.connections:
        graph.add(str(connection.target_node_id), str(connection.source_node_id))
    try:
        graph.prepare()
    except CycleError as cycle:
        message = f"connections form a cycle: {' -> '.join(cycle.args[1])}"
        yield FlowFault("connections", message, ("connections",))
