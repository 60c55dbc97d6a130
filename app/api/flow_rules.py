"""Models, validation and access checks shared by the flow, schedule and template routes."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Connection

from app.api.authorization import authorize_rooms
from app.api.errors import ApiError
from app.api.models import ApiModel, FlowId, RoomId
from app.api.preconditions import compute_version
from app.api.services import ApiServices, InjectedServices
from bridges.control_store.flows import (
    StoredFlow,
    build_definition,
    find_room_over_flow_limit,
    get_flow,
)
from bridges.control_store.metrics import read_metrics
from bridges.control_store.sensors import read_room_metrics
from bridges.control_store.site_spec import read_parameter_names, read_reference_names
from domain.flows.nodes import ValidationScope
from domain.flows.plausibility import find_unsatisfiable_conditions
from domain.flows.spec import FlowSpec
from domain.flows.validation import FlowFault, validate_flow
from domain.metrics import METRICS, STATE_METRICS, Metric


class NodeResponse(ApiModel):
    node_id: int
    node_name: str
    node_type: str
    node_config: dict[str, Any]


class ConnectionResponse(ApiModel):
    connection_id: int
    source_node_id: int
    target_node_id: int
    branch_type: str


class SensorMetaInfo(ApiModel):
    measurement_type: str
    display_name: str
    description: str
    symbol: str


class FlowOptions(ApiModel):
    sensor_tags: list[str] | None = None
    parameters: dict[str, float] | None = None


def build_graph_response(flow: StoredFlow) -> dict[str, Any]:
    """Return the graph and `FlowOptions` of `flow`, with connection ids numbered from 1."""
    graph = flow.decode_graph()
    for connection_id, connection in enumerate(graph["connections"], 1):
        connection["connectionId"] = connection_id
    return graph | {"sensorTags": flow.row.sensor_tags, "parameters": flow.row.parameters}


def compute_flow_version(flow: StoredFlow) -> str:
    """Return the version of what the editor saves: everything but the rooms of `flow`."""
    return compute_version(flow.to_definition())


def describe_metric(metric: Metric) -> str:
    """Return the display name of `metric`, followed by its unit name if it has one."""
    return metric.display_name + (f" in {metric.unit_name}" if metric.unit_name else "")


def list_sensor_meta_infos(db: Connection, room_id: int) -> list[SensorMetaInfo]:
    """Return the metrics reported in `room_id` that a condition can evaluate."""
    reported_metrics = read_room_metrics(db, room_id)
    return [
        SensorMetaInfo(
            measurement_type=metric_name.upper(),
            display_name=metric.display_name,
            description=describe_metric(metric),
            symbol=metric.unit,
        )
        for metric_name, metric in read_metrics(db).items()
        if metric_name in reported_metrics
    ]


def build_validation_scope(
    services: ApiServices, db: Connection, room_id: int | None = None
) -> ValidationScope:
    """Return the limits and metrics for validating a flow in `room_id`, or in any room if None."""
    added_metrics = [metric for metric in read_metrics(db) if metric not in METRICS]
    reported_metrics = () if room_id is None else read_room_metrics(db, room_id)
    return ValidationScope(
        services.settings.flows,
        added_metrics,
        reported_metrics,
        reference_names=read_reference_names(db),
        parameter_names=read_parameter_names(db),
    )


def serialize_faults(faults: Iterable[FlowFault]) -> list[dict[str, Any]]:
    """Return `faults` in the format of the `errors` field of a response."""
    return [
        ({} if fault.node_id is None else {"nodeId": fault.node_id})
        | {"field": fault.field, "message": fault.message}
        for fault in faults
    ]


def raise_for_faults(faults: Sequence[FlowFault], code: str) -> None:
    """Raise `ApiError` (400) with the error code `code` if `faults` is not empty."""
    if faults:
        suffix = f", and {len(faults) - 1} more" if faults[1:] else ""
        raise ApiError(400, faults[0].message + suffix, code, serialize_faults(faults))


def validate_edited_flow(spec: FlowSpec, scope: ValidationScope) -> list[FlowFault]:
    """Return the errors that prevent saving `spec` through the API."""
    return validate_flow(spec, scope) or list(find_unsatisfiable_conditions(spec, STATE_METRICS))


def build_validated_definition(
    spec: FlowSpec, scope: ValidationScope, stored_flow: StoredFlow | None = None
) -> dict[str, Any]:
    """Validate `spec` in `scope` and return the definition to store.

    The schedules, sensor tags and parameters of `stored_flow` are kept unless `spec` sets them.
    Raise `ApiError` (400) if `spec` is invalid.
    """
    if stored_flow:
        stored_fields = {
            "schedules": list(stored_flow.schedules.values()),
            "sensor_tags": stored_flow.row.sensor_tags or [],
            "parameters": stored_flow.row.parameters or {},
        }
        omitted_names = stored_fields.keys() - spec.model_fields_set
        spec = spec.model_copy(update={name: stored_fields[name] for name in omitted_names})
    raise_for_faults(validate_edited_flow(spec, scope), "FLOW_VALIDATION_FAILED")
    return build_definition(spec)


def require_flow_capacity(services: ApiServices, db: Connection, room_ids: Collection[int]) -> None:
    """Raise `ApiError` (409) if any of `room_ids` has reached `max_active_flows`."""
    max_active_flows = services.settings.flows.max_active_flows
    if (
        full_room_id := find_room_over_flow_limit(
            db, room_ids, max_active_flows=max_active_flows - 1
        )
    ) is not None:
        message = f"room {full_room_id} already has {max_active_flows} active flows"
        raise ApiError(409, message, "ACTIVE_FLOW_LIMIT_EXCEEDED")


def get_flow_or_404(
    db: Connection, room_id: int | None, flow_id: int, code: str = "FLOW_NOT_FOUND"
) -> StoredFlow:
    """Return the flow `flow_id` of `room_id`, or of any room if `room_id` is None.

    Raise `ApiError` (404) with `code` if there is no such flow or it is a template.
    """
    flow = get_flow(db, flow_id)
    if flow is None or flow.row.is_template or room_id not in (None, *flow.room_ids):
        owner = "the site" if room_id is None else f"room {room_id}"
        raise ApiError(404, f"{owner} has no flow {flow_id}", code)
    return flow


async def authorize_flow_rooms(
    request: Request,
    services: ApiServices,
    room_id: int | None,
    flow_id: int,
    code: str = "FLOW_NOT_FOUND",
) -> None:
    """Raise `ApiError` (403) unless the user may manage every room of `flow_id`.

    A change to a flow affects all its rooms. `room_id` and `code` are as in `get_flow_or_404`.
    """

    def read_room_ids() -> list[int]:
        with services.store.begin_read() as db:
            return get_flow_or_404(db, room_id, flow_id, code).room_ids

    await authorize_rooms(request, await run_in_threadpool(read_room_ids))


async def require_flow_access(
    request: Request, services: InjectedServices, room_id: RoomId, flow_id: FlowId
) -> None:
    """Apply `authorize_flow_rooms` to the path parameters `room_id` and `flow_id`."""
    await authorize_flow_rooms(request, services, room_id, flow_id)
