"""Builders of node configs and flows for tests."""

from domain.flows.compiler import compile_flow
from domain.flows.nodes import ValidationScope
from domain.flows.spec import FlowSpec
from domain.flows.validation import validate_flow

START = {"nodeType": "START"}
OR = {"nodeType": "OR"}


def _build_condition(node_type, metric, operator, **fields):
    return {
        "nodeType": node_type,
        "measurementType": metric,
        "operator": operator,
        "unit": "u",
        **fields,
    }


def build_threshold(metric, operator, limit, **extra_fields):
    return _build_condition("THRESHOLD", metric, operator, threshold=limit, **extra_fields)


def build_average(metric, operator, limit, seconds, **extra_fields):
    return _build_condition(
        "AVERAGE", metric, operator, average=limit, windowSec=seconds, **extra_fields
    )


def build_duration(metric, operator, limit, seconds, **extra_fields):
    return _build_condition(
        "DURATION", metric, operator, threshold=limit, durationSec=seconds, **extra_fields
    )


def build_gradient(metric, operator, limit, seconds, **extra_fields):
    return _build_condition(
        "GRADIENT", metric, operator, gradient=limit, windowSec=seconds, **extra_fields
    )


def build_alert(title="Act", cooldown_seconds=600, **extra_fields):
    return {
        "nodeType": "ALERT",
        "alertTitle": title,
        "alertType": "VENTILATION_RECOMMEND",
        "dedupWindowSec": cooldown_seconds,
        **extra_fields,
    }


def build_flow_spec(connection_text, schedules=(), **nodes):
    """`connection_text` "start>a a!b" connects start to a on TRUE, and a to b on FALSE."""
    connections = []
    for connection in connection_text.split():
        source, target = connection.replace("!", ">").split(">")
        branch = "FALSE" if "!" in connection else "TRUE"
        connections.append({"sourceNodeId": source, "targetNodeId": target, "branchType": branch})
    return FlowSpec.model_validate(
        {
            "flowName": "Test",
            "nodes": [
                {
                    "nodeId": node_id,
                    "nodeName": node_id,
                    "nodeType": node["nodeType"],
                    "nodeConfig": node,
                }
                for node_id, node in {"start": START, **nodes}.items()
            ],
            "connections": connections,
            "schedules": [parse_schedule(text) for text in schedules],
        }
    )


def parse_schedule(text):
    return dict(zip(("dayOfWeek", "startTime", "endTime"), text.split(), strict=True))


def build_flow(connection_text, schedules=(), flow_id="f", **nodes):
    spec = build_flow_spec(connection_text, schedules, **nodes)
    assert validate_flow(spec, ValidationScope()) == []
    return compile_flow(flow_id, spec)


def build_true_flow(condition, cooldown_seconds=600, **flow_options):
    """Return a flow with `condition` and an ALERT on its TRUE branch."""
    return build_flow(
        "start>if if>then",
        **{"if": condition},
        then=build_alert(cooldown_seconds=cooldown_seconds),
        **flow_options,
    )


def build_false_flow(condition):
    return build_flow("start>if if!then", **{"if": condition}, then=build_alert())
