"""Routes for schedules: the weekly time ranges in which a flow runs."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request
from pydantic import Discriminator, Field, Tag
from sqlalchemy import Connection

from app.api.authorization import require_room_access
from app.api.errors import ApiError
from app.api.flow_rules import (
    authorize_flow_rooms,
    get_flow_or_404,
    raise_for_faults,
    require_flow_access,
)
from app.api.models import ApiModel, FlowId, RoomId
from app.api.services import InjectedServices
from bridges.control_store import flows
from domain.flows.spec import ScheduleSpec
from domain.flows.validation import FlowFault, validate_schedules

router = APIRouter(
    prefix="/api/rule/rooms/{roomId}/flows/{flowId}/schedules",
    tags=["schedules"],
    dependencies=[Depends(require_room_access)],
)

MAX_SCHEDULES = 1_000
_NOT_FOUND_CODE = "FLOW_SCHEDULE_NOT_FOUND"

ScheduleId = Annotated[int, Path(alias="scheduleId")]


class ScheduleBatch(ApiModel):
    flow_schedule_request_list: list[ScheduleSpec] = Field(min_length=1, max_length=MAX_SCHEDULES)


def _get_request_tag(body: Any) -> str:
    return "one" if isinstance(body, dict) and "dayOfWeek" in body else "list"


ScheduleRequest = Annotated[
    Annotated[ScheduleBatch, Tag("list")] | Annotated[ScheduleSpec, Tag("one")],
    Discriminator(_get_request_tag),
]


class SchedulesCreated(ApiModel):
    schedule_ids: list[int] | None = None
    schedule_id: int | None = None
    """Replaces `scheduleIds` if the request body was a single range instead of a list."""


class ScheduleResponse(ApiModel):
    schedule_id: int
    day_of_week: str
    start_time: str
    end_time: str


class ScheduleList(ApiModel):
    flow_id: int
    schedules: list[ScheduleResponse]


def _get_schedule_or_404(
    db: Connection, room_id: int, flow_id: int, schedule_id: int
) -> ScheduleResponse:
    spec = get_flow_or_404(db, room_id, flow_id, _NOT_FOUND_CODE).schedules.get(schedule_id)
    if spec is None:
        raise ApiError(404, f"flow {flow_id} has no schedule {schedule_id}", _NOT_FOUND_CODE)
    return ScheduleResponse(schedule_id=schedule_id, **spec.model_dump())


async def _require_schedule_access(
    request: Request, services: InjectedServices, room_id: RoomId, flow_id: FlowId
) -> None:
    await authorize_flow_rooms(request, services, room_id, flow_id, _NOT_FOUND_CODE)


@router.post(
    "",
    status_code=201,
    response_model_exclude_none=True,
    dependencies=[Depends(require_flow_access)],
)
def add_schedules(
    services: InjectedServices, room_id: RoomId, flow_id: FlowId, body: ScheduleRequest
) -> SchedulesCreated:
    """Add the ranges atomically. A range with `endTime` before `startTime` crosses midnight."""
    new_schedules = body.flow_schedule_request_list if isinstance(body, ScheduleBatch) else [body]
    with services.store.begin_write() as db:
        stored_schedules = list(get_flow_or_404(db, room_id, flow_id).schedules.values())
        if len(stored_schedules) + len(new_schedules) > MAX_SCHEDULES:
            faults = [FlowFault("FlowSchedule", f"a flow has at most {MAX_SCHEDULES} ranges", ())]
        else:
            faults = validate_schedules(new_schedules, stored_schedules)
        raise_for_faults(faults, "FLOW_SCHEDULE_VALIDATION_FAILED")
        schedule_ids = flows.add_schedules(
            db, {flow_id: [spec.model_dump() for spec in new_schedules]}
        )
        flows.update_flow(db, flow_id)
    if isinstance(body, ScheduleBatch):
        return SchedulesCreated(schedule_ids=schedule_ids)
    return SchedulesCreated(schedule_id=schedule_ids[0])


@router.get("")
def list_schedules(services: InjectedServices, room_id: RoomId, flow_id: FlowId) -> ScheduleList:
    with services.store.begin_read() as db:
        stored_schedules = get_flow_or_404(db, room_id, flow_id).schedules
    schedules = [
        ScheduleResponse(schedule_id=schedule_id, **spec.model_dump())
        for schedule_id, spec in stored_schedules.items()
    ]
    return ScheduleList(flow_id=flow_id, schedules=schedules)


@router.get("/{scheduleId}")
def get_schedule(
    services: InjectedServices, room_id: RoomId, flow_id: FlowId, schedule_id: ScheduleId
) -> ScheduleResponse:
    with services.store.begin_read() as db:
        return _get_schedule_or_404(db, room_id, flow_id, schedule_id)


@router.delete("/{scheduleId}", status_code=204, dependencies=[Depends(_require_schedule_access)])
def delete_schedule(
    services: InjectedServices, room_id: RoomId, flow_id: FlowId, schedule_id: ScheduleId
) -> None:
    with services.store.begin_write() as db:
        _get_schedule_or_404(db, room_id, flow_id, schedule_id)
        flows.delete_schedules(db, [schedule_id])
        flows.update_flow(db, flow_id)
