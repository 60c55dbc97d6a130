"""Routes for flows across rooms, node type schemas and draft validation."""

from collections.abc import Collection
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Connection

from app.api.audit import skip_audit
from app.api.authorization import DeniedRooms, authorize_rooms, require_admin, require_room_access
from app.api.errors import ApiError
from app.api.flow_rules import (
    authorize_flow_rooms,
    build_validation_scope,
    get_flow_or_404,
    require_flow_capacity,
    serialize_faults,
    validate_edited_flow,
)
from app.api.models import ApiModel, FlowId, RoomId
from app.api.preconditions import InjectedPreconditions, Preconditions, compute_version
from app.api.services import ApiServices, InjectedServices
from bridges.control_store import flows
from bridges.control_store.rooms import read_rooms, serialize_room
from bridges.control_store.sensors import read_metrics_by_room
from domain.flows.registry import build_node_schemas
from domain.flows.spec import FlowSpec
from domain.site.fields import Id

router = APIRouter(prefix="/api/site", tags=["flows"], dependencies=[Depends(require_admin)])


class SiteFlow(ApiModel):
    flow_id: int
    flow_key: str
    """Its `id` in a site file, and the `flowId` of its alerts."""
    flow_name: str
    is_active: bool
    room_ids: list[int]
    rooms_version: str


class DraftValidationResult(ApiModel):
    valid: bool
    errors: list[dict[str, Any]]


async def _require_site_flow_access(
    request: Request, services: InjectedServices, flow_id: FlowId
) -> None:
    await authorize_flow_rooms(request, services, None, flow_id)


@router.get("/flows")
def list_site_flows(services: InjectedServices, denied_room_ids: DeniedRooms) -> list[SiteFlow]:
    """List the flows, except those that run only in rooms that Core denies the caller."""
    with services.store.begin_read() as db:
        rows, room_ids_by_flow = flows.list_flows(db), flows.read_rooms_by_flow(db)
    return [
        SiteFlow(
            flow_id=row.id,
            flow_key=row.key,
            flow_name=row.name,
            is_active=row.is_active,
            room_ids=[room_id for room_id in room_ids if room_id not in denied_room_ids],
            rooms_version=compute_version(room_ids),
        )
        for row in rows
        if not (room_ids := room_ids_by_flow.get(row.id, [])) or set(room_ids) - denied_room_ids
    ]


@router.put(
    "/flows/{flowId}/rooms", status_code=204, dependencies=[Depends(_require_site_flow_access)]
)
async def attach_flow(
    request: Request,
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    flow_id: FlowId,
    room_ids: Annotated[set[Id], Body(alias="roomIds", embed=True, max_length=100_000)],
) -> None:
    """Run `flowId` in exactly the rooms `roomIds`, with separate state in each."""
    await authorize_rooms(request, room_ids)
    await run_in_threadpool(_set_flow_rooms, services, preconditions, flow_id, room_ids)


def _set_flow_rooms(
    services: ApiServices, preconditions: Preconditions, flow_id: int, room_ids: Collection[int]
) -> None:
    with services.store.begin_write() as db:
        flow = get_flow_or_404(db, None, flow_id)
        added_room_ids = set(room_ids).difference(flow.room_ids)
        preconditions.check_version(compute_version(flow.room_ids))
        preconditions.check_rooms_exist(db, added_room_ids)
        _require_reported_metrics(db, flow, added_room_ids)
        if flow.row.is_active:
            require_flow_capacity(services, db, added_room_ids)
        flows.set_flow_rooms(db, {flow_id: room_ids})
        flows.update_flow(db, flow_id)


def _require_reported_metrics(
    db: Connection, flow: flows.StoredFlow, room_ids: Collection[int]
) -> None:
    """Raise `ApiError` (400) if creating `flow` in one of `room_ids` would fail for a metric."""
    metrics_by_room = read_metrics_by_room(db)
    configs = [node["nodeConfig"] for node in flow.decode_graph()["nodes"]]
    required_types = {
        config["measurementType"] for config in configs if "measurementType" in config
    }
    for room_id in sorted(room_ids):
        reported_types = set(map(str.upper, metrics_by_room.get(room_id, ())))
        if reported_types and (missing_types := required_types - reported_types):
            name = serialize_room(room_id, next(iter(read_rooms(db, room_id)), None))["name"]
            message = f"no sensor in {name!r} reports {min(missing_types).lower()}"
            raise ApiError(400, message, "FLOW_VALIDATION_FAILED")


@router.delete(
    "/flows/{flowId}", status_code=204, dependencies=[Depends(_require_site_flow_access)]
)
def delete_site_flow(services: InjectedServices, flow_id: FlowId) -> None:
    """Delete `flowId` from all its rooms."""
    with services.store.begin_write() as db:
        flows.delete_flows(db, [flow_id])


@router.get("/node-types")
def list_node_types(services: InjectedServices) -> dict[str, dict[str, Any]]:
    """Return the JSON Schema of each node type's `nodeConfig`."""
    with services.store.begin_read() as db:
        return build_node_schemas(build_validation_scope(services, db))


@router.post(
    "/rooms/{roomId}/validate-flow",
    dependencies=[Depends(require_room_access), Depends(skip_audit)],
)
def validate_draft(
    services: InjectedServices, room_id: RoomId, spec: FlowSpec
) -> DraftValidationResult:
    """Return the validation errors that saving the draft flow in `roomId` would report."""
    with services.store.begin_read() as db:
        scope = build_validation_scope(services, db, room_id)
    faults = validate_edited_flow(spec, scope)
    return DraftValidationResult(valid=not faults, errors=serialize_faults(faults))
