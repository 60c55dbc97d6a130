"""Routes for templates: flows without a room, from which new flows are copied."""

from typing import Annotated, Any
from uuid import uuid4

from fastapi import APIRouter, Depends, Path
from sqlalchemy import Connection

from app.api.authorization import require_admin, require_room_access
from app.api.errors import ApiError
from app.api.flow_rules import (
    ConnectionResponse,
    FlowOptions,
    NodeResponse,
    SensorMetaInfo,
    build_graph_response,
    build_validated_definition,
    build_validation_scope,
    list_sensor_meta_infos,
)
from app.api.models import AnyId, ApiModel, RoomId
from app.api.services import InjectedServices
from bridges.control_store import flows
from bridges.control_store.sensors import find_sensors, read_room_metrics
from domain.flows.spec import FlowSpec, ScheduleSpec

router = APIRouter(prefix="/api/rule", tags=["templates"], dependencies=[Depends(require_admin)])

TemplateId = Annotated[AnyId, Path(alias="templateId")]


class TemplateCreated(ApiModel):
    template_flow_id: int


class TemplateMetadata(ApiModel):
    template_id: int
    template_name: str
    description: str | None = None


class TemplateSummary(TemplateMetadata):
    measurement_types: list[str]


class TemplateList(ApiModel):
    template_response_list: list[TemplateSummary]


class RoomTemplateList(ApiModel):
    room_template_response_list: list[TemplateSummary]


class TemplateDetail(TemplateMetadata, FlowOptions):
    schedules: list[ScheduleSpec] | None = None
    nodes: list[NodeResponse]
    connections: list[ConnectionResponse]


class RoomTemplate(FlowOptions):
    schedules: list[ScheduleSpec] | None = None
    template_name: str
    description: str | None = None
    nodes: list[NodeResponse]
    connections: list[ConnectionResponse]
    sensor_meta_infos: list[SensorMetaInfo]


def _get_template_or_404(db: Connection, template_id: int) -> flows.StoredFlow:
    template = flows.get_flow(db, template_id)
    if template is None:
        raise ApiError(404, f"there is no template {template_id}", "FLOW_NOT_FOUND")
    if not template.row.is_template:
        raise ApiError(400, f"{template_id} is a flow, not a template", "INVALID_FLOW")
    return template


def _build_metadata_fields(template: flows.StoredFlow) -> dict[str, Any]:
    return {"template_name": template.row.name, "description": template.row.description}


def _list_template_summaries(db: Connection) -> list[TemplateSummary]:
    return [
        TemplateSummary(
            **_build_metadata_fields(template),
            template_id=template.row.id,
            measurement_types=template.row.measurement_types,
        )
        for template in flows.list_templates(db)
    ]


@router.post("/templates", status_code=201)
def create_template(services: InjectedServices, spec: FlowSpec) -> TemplateCreated:
    with services.store.begin_write() as db:
        definition = build_validated_definition(spec, build_validation_scope(services, db))
        [template_id] = flows.add_flows(db, {str(uuid4()): definition}, is_template=True)
    return TemplateCreated(template_flow_id=template_id)


@router.get("/templates", response_model_exclude_none=True)
def list_templates(services: InjectedServices) -> TemplateList:
    with services.store.begin_read() as db:
        return TemplateList(template_response_list=_list_template_summaries(db))


@router.get("/templates/{templateId}", response_model_exclude_none=True)
def get_template(services: InjectedServices, template_id: TemplateId) -> TemplateDetail:
    with services.store.begin_read() as db:
        template = _get_template_or_404(db, template_id)
    return TemplateDetail(
        **_build_metadata_fields(template),
        **build_graph_response(template),
        schedules=list(template.schedules.values()) or None,
        template_id=template_id,
    )


@router.put("/templates/{templateId}", status_code=204)
def replace_template(services: InjectedServices, template_id: TemplateId, spec: FlowSpec) -> None:
    with services.store.begin_write() as db:
        template = _get_template_or_404(db, template_id)
        definition = build_validated_definition(
            spec, build_validation_scope(services, db), template
        )
        flows.replace_flows(db, [(template, definition)])


@router.delete("/templates/{templateId}", status_code=204)
def delete_template(services: InjectedServices, template_id: TemplateId) -> None:
    with services.store.begin_write() as db:
        _get_template_or_404(db, template_id)
        flows.delete_flows(db, [template_id])


@router.get(
    "/rooms/{roomId}/flow-templates",
    response_model_exclude_none=True,
    dependencies=[Depends(require_room_access)],
)
def recommend_templates(services: InjectedServices, room_id: RoomId) -> RoomTemplateList:
    """List the templates that use only metrics reported in `roomId`, and its sensors' tags."""
    with services.store.begin_read() as db:
        reported_metrics = {metric.upper() for metric in read_room_metrics(db, room_id)}
        tags = {tag for row in find_sensors(db, room_id=room_id) for tag in row.tags or ()}
        unmatched_ids = {
            template.row.id
            for template in flows.list_templates(db)
            if template.row.sensor_tags and tags.isdisjoint(template.row.sensor_tags)
        }
        matching_templates = [
            summary
            for summary in _list_template_summaries(db)
            if reported_metrics.issuperset(summary.measurement_types)
            and summary.template_id not in unmatched_ids
        ]
    return RoomTemplateList(room_template_response_list=matching_templates)


@router.get(
    "/rooms/{roomId}/flow-templates/{templateId}",
    response_model_exclude_none=True,
    dependencies=[Depends(require_room_access)],
)
def get_room_template(
    services: InjectedServices, room_id: RoomId, template_id: TemplateId
) -> RoomTemplate:
    with services.store.begin_read() as db:
        template = _get_template_or_404(db, template_id)
        sensor_meta_infos = list_sensor_meta_infos(db, room_id)
    return RoomTemplate(
        **_build_metadata_fields(template),
        **build_graph_response(template),
        schedules=list(template.schedules.values()) or None,
        sensor_meta_infos=sensor_meta_infos,
    )
