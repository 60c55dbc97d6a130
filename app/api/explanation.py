"""Explanation of a flow's current verdict in a room, derived from its latest trace."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field
from pydantic.alias_generators import to_camel

from app.api.models import ApiModel
from bridges.control_store.flows import StoredFlow
from domain.flows.compiler import CompiledFlow, FlowStep
from domain.flows.expression_condition import ExpressionCondition
from domain.flows.nodes import Condition
from domain.flows.spec import FlowSpec
from domain.metrics import METRICS
from domain.records.rooms import FlowTrace, RoomStatus, StatusReading, TraceStep
from domain.site.catalog import get_catalog
from domain.site.room_flows import CompileContext, ParameterizedFlow
from domain.site.snapshot import Site

FlowVerdict = Literal[
    "inactive", "waiting", "failing", "stale", "unscheduled", "firing", "no_data", "quiet"
]

_ALERT_OUTCOMES = ("FIRED", "HELD", "REACHED")
_WAITING_SUMMARY = "There is no run of this version yet; the room's next uplink brings one."
_RELATIONS = {
    ">": "above",
    ">=": "at or above",
    "<": "below",
    "<=": "at or below",
    "=": "equal to",
    "!=": "different from",
}
_SUBJECT_PREFIXES = {"AVERAGE": "average ", "GRADIENT": "the change of "}
_STATE_PHRASES = {
    "door": ("the door is closed", "the door is open"),
    "leak": ("it is dry", "it is wet"),
    "occupancy": ("the room is vacant", "the room is occupied"),
}


class FlowExplanation(ApiModel):
    flow_id: int | None = None
    """None for a rule, or a flow that selects the room by a tag."""
    flow_key: str
    verdict: FlowVerdict
    summary: str
    at: float | None = None
    """The room's event time at its last evaluation."""
    last_alert_at: float | None = None
    cooldown_until: float | None = None
    alarms: list[dict[str, Any]] = Field(default_factory=list)
    """The flow's open alarms. Missing data does not clear them."""
    steps: list[dict[str, Any]] = Field(default_factory=list)
    """One for each node, with the `nodeId` that the flow's own route gives it."""


def explain_stored_flow(
    flow: StoredFlow, site: Site, room_id: int, room_status: RoomStatus | None, now: float
) -> FlowExplanation:
    """Like `explain_compiled_flow`, for the stored `flow`, which may be newer than `site`."""
    identity = {"flow_id": flow.row.id, "flow_key": flow.row.key}
    if not flow.row.is_active:
        return FlowExplanation(**identity, verdict="inactive", summary="The flow is switched off.")
    room, context = site.rooms.get(room_id), CompileContext(frozenset(get_catalog(site).metrics))
    try:
        spec = FlowSpec.model_validate(flow.to_definition())
        compiled = ParameterizedFlow(flow.row.key, spec, context).bind_parameters(
            room.parameters if room else {}
        )
    except (ValueError, KeyError):
        summary = "The stored flow cannot be read. Open it and save it again."
        return FlowExplanation(**identity, verdict="failing", summary=summary)
    return explain_compiled_flow(compiled, site, room_status, now).model_copy(update=identity)


def explain_compiled_flow(
    flow: CompiledFlow, site: Site, room_status: RoomStatus | None, now: float
) -> FlowExplanation:
    """Return the verdict of the active `flow` at `now`, in the room that `room_status` describes.

    `room_status` is None if the room has published no status.
    """
    explanation = FlowExplanation(flow_key=flow.id, verdict="waiting", summary=_WAITING_SUMMARY)
    statuses = room_status.flows if room_status else ()
    status = next((entry for entry in statuses if entry.flow_id == flow.id), None)
    if room_status is None or status is None:
        return explanation
    explanation.at = room_status.timestamp
    explanation.last_alert_at = status.last_alert_at
    explanation.cooldown_until = status.cooldown_until
    explanation.alarms = [_to_camel_case_dict(alarm) for alarm in status.alarms]
    if status.trace is None:
        explanation.summary = "It runs, but the room has too many nodes for a trace of every flow."
    elif _is_trace_current(status.trace, flow):
        explanation.steps = [_to_camel_case_dict(step) for step in status.trace.steps]
        explanation.verdict, explanation.summary = _determine_verdict(
            status.trace, status.scheduled, room_status.readings, site, now
        )
    if not status.healthy:
        explanation.verdict = "failing"
        explanation.summary = f"Its last run failed: {status.last_error}"
    return explanation


def _determine_verdict(
    trace: FlowTrace, is_scheduled: bool, readings: list[StatusReading], site: Site, now: float
) -> tuple[FlowVerdict, str]:
    evaluated_steps = [
        step for step in trace.steps if step.metric and step.outcome in ("TRUE", "FALSE")
    ]
    current_seconds = {(it.dev_eui, it.metric): it.current_seconds for it in readings}
    for step in evaluated_steps:
        measured_at, metric = step.measured_at or trace.timestamp, str(step.metric)
        max_age_seconds = current_seconds.get((str(step.dev_eui), metric))
        if now - min(measured_at, trace.timestamp) > (
            max_age_seconds or site.settings.flows.get_current_seconds(metric.lower())
        ):
            since = f"{datetime.fromtimestamp(measured_at, site.timezone):%Y-%m-%d %H:%M %Z}"
            return "stale", f"Nothing is known now: “{step.name}” has had no reading since {since}."
    comparisons = "; ".join(dict.fromkeys(map(_describe_step, evaluated_steps)))
    if not is_scheduled:
        return "unscheduled", f"It is outside its schedule{comparisons and ': '}{comparisons}."
    for step in trace.steps:
        if step.outcome in _ALERT_OUTCOMES:
            note = f" The alert is held: {step.reason}." if step.outcome == "HELD" else ""
            return "firing", f"It reaches “{step.name}”: {comparisons}.{note}"
    for step in trace.steps:
        if step.outcome == "NO_DATA" and step.metric:
            return "no_data", f"“{step.name}” cannot be judged: {step.reason}."
    return "quiet", f"No alert: {comparisons}."


def _describe_step(step: TraceStep) -> str:
    metric = str(step.metric)
    if metric in _STATE_PHRASES and step.node_type in ("THRESHOLD", "DURATION"):
        return _STATE_PHRASES[metric][bool(step.value)]
    subject = METRICS[metric].display_name.lower() if metric in METRICS else metric
    prefix = _SUBJECT_PREFIXES.get(step.node_type, "")
    unit = "" if step.unit in (None, "", "-") else f" {step.unit}"
    relation = f"{'' if step.outcome == 'TRUE' else 'not '}{_RELATIONS[str(step.operator)]}"
    return f"{prefix}{subject} is {step.value:g}{unit}, {relation} {step.threshold:g}"


def _is_trace_current(trace: FlowTrace, flow: CompiledFlow) -> bool:
    """Return True if `trace` matches the nodes and fixed limits of `flow`.

    A trace recorded before an edit would show removed nodes or the result of an old threshold.
    """
    traced_steps = {step.node_id: step for step in trace.steps}
    return traced_steps.keys() == {step.node_id for step in flow.steps} and all(
        _is_step_current(traced_steps[step.node_id], step) for step in flow.steps
    )


def _is_step_current(traced: TraceStep, step: FlowStep) -> bool:
    node = step.node
    if (traced.name, traced.node_type) != (step.name, node.node_type):
        return False
    if not isinstance(node, Condition):
        return True
    has_variable_limit = isinstance(node, ExpressionCondition) and not node.has_fixed_limit
    return traced.operator == node.operator_symbol and (
        has_variable_limit or traced.threshold == node.limit
    )


def _to_camel_case_dict(record: Any) -> dict[str, Any]:
    fields = ((name, getattr(record, name)) for name in record.__struct_fields__)
    return {to_camel(name): value for name, value in fields if value is not None}
