"""Registry of node types, keyed by `nodeType`."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from domain.flows.conditions import (
    AverageCondition,
    DurationCondition,
    GradientCondition,
    ThresholdCondition,
)
from domain.flows.expression_node import ExpressionNode
from domain.flows.nodes import (
    CONDITION_METRICS,
    AlertNode,
    Condition,
    FlowNode,
    OrNode,
    StartNode,
    ValidationScope,
)

NODE_TYPES: dict[str, type[FlowNode]] = {
    "START": StartNode,
    "THRESHOLD": ThresholdCondition,
    "AVERAGE": AverageCondition,
    "DURATION": DurationCondition,
    "GRADIENT": GradientCondition,
    "EXPRESSION": ExpressionNode,
    "OR": OrNode,
    "ALERT": AlertNode,
}

_MAX_NAME_LENGTH = 50
"""The limit of `NodeSpec.node_type`."""


def register_node_type(name: str, node_class: type[FlowNode]) -> None:
    """Add `node_class` to `NODE_TYPES` under `name`, converted to upper case.

    Repeating a registration has no effect. Raises `ValueError` if `name` is invalid or registered
    for another class, or if `node_class` is not a complete subclass of `Condition`.
    """
    type_name = name.strip().upper()
    if not 0 < len(type_name) <= _MAX_NAME_LENGTH:
        raise ValueError(f"name must have 1 to {_MAX_NAME_LENGTH} characters, got {name!r}")
    if not (inspect.isclass(node_class) and issubclass(node_class, Condition)):
        raise ValueError(f"node_class must be a subclass of Condition, got {node_class!r}")
    if inspect.isabstract(node_class):
        method_names = ", ".join(sorted(node_class.__abstractmethods__))
        raise ValueError(f"{node_class.__name__} must implement {method_names}")
    if node_class.limit_field not in node_class.model_fields:
        raise ValueError(
            f"{node_class.__name__} must have the field named by "
            f"limit_field={node_class.limit_field!r}"
        )
    registered_class = NODE_TYPES.setdefault(type_name, node_class)
    if registered_class is not node_class:
        raise ValueError(f"node type {type_name} is already registered for {registered_class!r}")


def parse_node(
    node_type: str, config: Mapping[str, Any], scope: ValidationScope | None = None
) -> FlowNode:
    """Return `config` as an instance of the class registered for `node_type`.

    Checks that depend on the site run only if `scope` is given. Raises pydantic's `ValidationError`
    for an invalid `config`.
    """
    return NODE_TYPES[node_type].model_validate(
        {**config, "nodeType": node_type},
        context=scope,
        extra="forbid" if scope and scope.forbid_unknown else "ignore",
        by_name=False,
    )


def build_node_schemas(scope: ValidationScope) -> dict[str, dict[str, Any]]:
    """Return each node type's JSON Schema, with the metrics and limits of `scope`.

    The console builds its forms from these, so it shows the node classes' docstrings to users.
    """
    schemas = {
        type_name: node_class.model_json_schema() for type_name, node_class in NODE_TYPES.items()
    }
    for type_name, schema in schemas.items():
        schema["title"] = re.sub(r"(?<=.)(Condition|Node)$", "", schema["title"])
        properties = schema["properties"]
        properties["nodeType"]["const"] = type_name
        if "measurementType" in properties:
            metrics = dict.fromkeys((*CONDITION_METRICS, *scope.added_metrics))
            properties["measurementType"]["enum"] = [metric.upper() for metric in metrics]
        for field_name in properties.keys() & {"windowSec", "durationSec", "withinSec"}:
            field_schema = properties[field_name]
            field_schema.get("anyOf", [field_schema])[0]["maximum"] = (
                scope.settings.max_window_seconds
            )
    return schemas
