"""Routes for the flows of a room."""

from datetime import datetime, tzinfo
from typing import Annotated, Any
from uuid import uuid4

from fastapi import APIRouter, Body, Depends, Response

from app.api.audit import skip_audit
from app.api.authorization import require_room_access
from app.api.errors import ApiError
from app.api.flow_rules import (
    ConnectionResponse,
    FlowOptions,
    NodeResponse,
    SensorMetaInfo,
    build_graph_response,
    build_validated_definition,
    build_validation_scope,
    compute_flow_version,
    get_flow_or_404,
    list_sensor_meta_infos,
    require_flow_access,
    require_flow_capacity,
)
from app.api.models import ApiModel, FlowId, RoomId
from app.api.preconditions import InjectedPreconditions, set_entity_tag
from app.api.services import InjectedServices
from bridges.control_store import flows
from bridges.control_store.statements import AnyRow
from domain.flows.registry import NODE_TYPES
from domain.flows.spec import FlowSpec
from domain.flows.validation import validate_node_config

router = APIRouter(
    prefix="/api/rule/rooms/{roomId}", tags=["flows"], dependencies=[Depends(require_room_access)]
)


class FlowRequest(FlowSpec):
    is_active: bool


class FlowForm(ApiModel):
    room_id: int
    sensor_meta_info_list: list[SensorMetaInfo]


class FlowCreated(ApiModel):
    flow_id: int


class FlowMetadata(FlowCreated):
    flow_name: str
    description: str | None = None
    is_active: bool
    created_at: str
    updated_at: str


class FlowSummary(FlowMetadata):
    schedule_count: int


class FlowList(ApiModel):
    flow_response_list: list[FlowSummary]


class FlowDetail(FlowMetadata, FlowOptions):
    room_id: int
    nodes: list[NodeResponse]
    connections: list[ConnectionResponse]
    sensor_meta_infos: list[SensorMetaInfo]


class ConfigFieldError(ApiModel):
    field: str
    detail_message: str


class ConfigValidationResult(ApiModel):
    valid: bool
    message: str
    errors: list[ConfigFieldError]


def _build_metadata_fields(row: AnyRow, timezone: tzinfo) -> dict[str, Any]:
    def format_local_time(timestamp: float) -> str:
        return f"{datetime.fromtimestamp(timestamp, timezone):%Y-%m-%dT%H:%M:%S.%f}"

    return {
        "flow_id": row.id,
        "flow_name": row.name,
        "description": row.description,
        "is_active": row.is_active,
        "created_at": format_local_time(row.created_at),
        "updated_at": format_local_time(row.updated_at),
    }


@router.get("/flows/form")
def get_form(services: InjectedServices, room_id: RoomId) -> FlowForm:
    """Return the metrics that flows in `roomId` can evaluate."""
    with services.store.begin_read() as db:
        return FlowForm(room_id=room_id, sensor_meta_info_list=list_sensor_meta_infos(db, room_id))


@router.post("/flows", status_code=201)
def create_flow(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    room_id: RoomId,
    spec: FlowRequest,
) -> FlowCreated:
    with services.store.begin_write() as db:
        preconditions.check_rooms_exist(db, [room_id])
        if spec.is_active:
            require_flow_capacity(services, db, [room_id])
        definition = build_validated_definition(spec, build_validation_scope(services, db, room_id))
        [flow_id] = flows.add_flows(db, {str(uuid4()): definition})
        flows.set_flow_rooms(db, {flow_id: [room_id]})
    return FlowCreated(flow_id=flow_id)


@router.get("/flows", response_model_exclude_none=True)
def list_flows(services: InjectedServices, room_id: RoomId) -> FlowList:
    with services.store.begin_read() as db:
        rows = flows.list_flows(db, room_id)
    timezone = services.site().timezone
    return FlowList(
        flow_response_list=[
            FlowSummary(**_build_metadata_fields(row, timezone), schedule_count=row.schedule_count)
            for row in rows
        ]
    )


@router.get("/flows/{flowId}", response_model_exclude_none=True)
def get_flow(
    services: InjectedServices, response: Response, room_id: RoomId, flow_id: FlowId
) -> FlowDetail:
    with services.store.begin_read() as db:
        flow = get_flow_or_404(db, room_id, flow_id)
        set_entity_tag(response, compute_flow_version(flow))
        return FlowDetail(
            **_build_metadata_fields(flow.row, services.site().timezone),
            **build_graph_response(flow),
            room_id=room_id,
            sensor_meta_infos=list_sensor_meta_infos(db, room_id),
        )


@router.put("/flows/{flowId}", status_code=204, dependencies=[Depends(require_flow_access)])
def replace_flow(
    services: InjectedServices,
    response: Response,
    preconditions: InjectedPreconditions,
    room_id: RoomId,
    flow_id: FlowId,
    spec: FlowRequest,
) -> None:
    """Replace `flowId` in all its rooms. Its schedules are kept unless `schedules` is sent."""
    with services.store.begin_write() as db:
        flow = get_flow_or_404(db, room_id, flow_id)
        preconditions.check_version(compute_flow_version(flow))
        definition = build_validated_definition(
            spec, build_validation_scope(services, db, room_id), flow
        )
        if spec.is_active and not flow.row.is_active:
            require_flow_capacity(services, db, flow.room_ids)
        flows.replace_flows(db, [(flow, definition)])
        set_entity_tag(response, compute_flow_version(get_flow_or_404(db, room_id, flow_id)))


@router.patch(
    "/flows/{flowId}/active", status_code=204, dependencies=[Depends(require_flow_access)]
)
def activate_flow(
    services: InjectedServices,
    room_id: RoomId,
    flow_id: FlowId,
    active: Annotated[bool, Body(alias="isActive", embed=True)],
) -> None:
    with services.store.begin_write() as db:
        flow = get_flow_or_404(db, room_id, flow_id)
        if active != flow.row.is_active:
            if active:
                require_flow_capacity(services, db, flow.room_ids)
            flows.update_flow(db, flow_id, is_active=active)


@router.delete("/flows/{flowId}", status_code=204)
def delete_flow(services: InjectedServices, room_id: RoomId, flow_id: FlowId) -> None:
    """Remove `flowId` from `roomId`, and delete the flow if it has no other room."""
    with services.store.begin_write() as db:
        if other_room_ids := set(get_flow_or_404(db, room_id, flow_id).room_ids) - {room_id}:
            flows.set_flow_rooms(db, {flow_id: other_room_ids})
            flows.update_flow(db, flow_id)
        else:
            flows.delete_flows(db, [flow_id])


@router.post("/validate-config", name="validate_node_config", dependencies=[Depends(skip_audit)])
def validate_node(
    services: InjectedServices,
    room_id: RoomId,
    config: Annotated[dict[str, Any] | None, Body(alias="nodeConfig", embed=True)] = None,
) -> ConfigValidationResult:
    """Validate `nodeConfig`. An invalid config gives status 200 with `valid` set to false."""
    if config is None:
        raise ApiError(400, "nodeConfig is required", "INVALID_NODE")
    if str(config.get("nodeType")).strip().upper() not in NODE_TYPES:
        message = f"nodeType must be one of {', '.join(NODE_TYPES)}"
        raise ApiError(404, message, "NODE_TYPE_NOT_FOUND")
    with services.store.begin_read() as db:
        faults = validate_node_config(config, build_validation_scope(services, db, room_id))
    return ConfigValidationResult(
        valid=not faults,
        message=faults[0].message if faults else "the config is valid",
        errors=[
            ConfigFieldError(field=fault.field, detail_message=fault.message) for fault in faults
        ],
    )
