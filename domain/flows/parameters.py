"""Parameters of a flow: named numbers with a default, which each room may override."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from domain.flows.expression_node import ExpressionNode
from domain.flows.expressions import parse_expression
from domain.flows.nodes import FlowNode
from domain.flows.registry import parse_node
from domain.flows.spec import FlowSpec, NodeSpec

_LIMIT_KEYS = ("threshold", "average", "clearThreshold")
"""The keys of a node's config whose value may be the name of a parameter."""


def find_parameter_keys(node: NodeSpec, parameters: Mapping[str, float]) -> dict[str, str]:
    """Return the name of the entry of `parameters` that each limit of `node` refers to, by key."""
    names = ((key, node.node_config.get(key)) for key in _LIMIT_KEYS)
    return {
        key: name.strip().lower()
        for key, name in names
        if isinstance(name, str) and name.strip().lower() in parameters
    }


def resolve_config(node: NodeSpec, parameters: Mapping[str, float]) -> dict[str, Any]:
    """Return the config of `node` with the values of `parameters` in place of their names."""
    names_by_key = find_parameter_keys(node, parameters)
    return node.node_config | {key: parameters[name] for key, name in names_by_key.items()}


def bind_node(
    node: NodeSpec, parameters: Mapping[str, float], added_metrics: Collection[str] = ()
) -> FlowNode:
    """Return the config of the valid `node` with `parameters` bound. It is no `ExpressionNode`."""
    config = parse_node(node.node_type, resolve_config(node, parameters))
    if isinstance(config, ExpressionNode):
        return config.build_condition(parameters, added_metrics)
    return config


def list_parameter_names(spec: FlowSpec) -> list[str]:
    """Return the names in the valid `spec` that a room's parameters could define."""
    return sorted({name for node in spec.nodes for name in _iter_names(node, spec.parameters)})


def _iter_names(node: NodeSpec, parameters: Mapping[str, float]) -> Iterator[str]:
    yield from find_parameter_keys(node, parameters).values()
    if node.node_type == "EXPRESSION":
        yield from parse_expression(str(node.node_config["expression"])).name_columns
