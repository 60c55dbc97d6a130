"""Routes for current room state. It is read from Kafka, so any worker can serve any room."""

import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response

from app.api.authorization import (
    DeniedRooms,
    require_room_visibility,
    require_user,
)
from app.api.explanation import FlowExplanation, explain_compiled_flow, explain_stored_flow
from app.api.flow_rules import get_flow_or_404
from app.api.models import FlowId, PageOffset, RoomId
from app.api.preconditions import InjectedPreconditions
from app.api.room_state import RoomAssessment, decode_status_summary, rank_alarm
from app.api.services import InjectedServices
from bridges.control_store.alarms import list_open_alarms
from bridges.control_store.flows import read_room_flows
from bridges.control_store.rooms import read_rooms, serialize_room
from bridges.control_store.sensors import count_sensors_by_room, find_sensors
from bridges.read_models.latest_values import LatestValueView
from domain.records.rooms import RoomStatus
from domain.topics import Topic


@asynccontextmanager
async def _init_status_view(api: FastAPI) -> AsyncIterator[None]:
    kafka = api.state.services.kafka
    api.state.room_statuses = (
        LatestValueView(kafka, Topic.ROOM_STATUS, RoomStatus) if kafka else None
    )
    yield


router = APIRouter(
    prefix="/api/site",
    tags=["state"],
    dependencies=[Depends(require_user)],
    lifespan=_init_status_view,
)


_STATUS_DECODER = msgspec.json.Decoder(RoomStatus)
_MAX_ALARMS_PER_PAGED_LIST = 3


async def _read_room_statuses(request: Request) -> Mapping[str, bytes]:
    view: LatestValueView | None = request.app.state.room_statuses
    # Copy the mapping: the route reads it in a thread while the event loop updates the view.
    return dict(await view.read_values()) if view else {}


InjectedStatuses = Annotated[Mapping[str, bytes], Depends(_read_room_statuses)]


def _decode_status(statuses: Mapping[str, bytes], room_id: int) -> RoomStatus | None:
    encoded_status = statuses.get(str(room_id))
    return _STATUS_DECODER.decode(encoded_status) if encoded_status else None


@router.get("/overview", response_model=dict[str, Any])
def get_overview(
    services: InjectedServices,
    denied_room_ids: DeniedRooms,
    statuses: InjectedStatuses,
    limit: Annotated[int | None, Query(ge=1, le=1000)] = None,
    offset: PageOffset = 0,
    search: Annotated[str, Query(max_length=255)] = "",
) -> Response:
    """Return the rooms whose name, id or tags contain `search`, with their values and alarms.

    With `limit`, return one page of rooms, the most urgent first, and only the worst few alarms of
    each list. Without it, return all rooms by id.
    """
    with services.store.begin_read() as db:
        rows = {row.id: row for row in read_rooms(db)}
        sensor_counts = Counter(count_sensors_by_room(db))
        alarms = [alarm for alarm in list_open_alarms(db) if alarm["roomId"] not in denied_room_ids]
    now, site = time.time(), services.site()
    room_ids = set(filter(None, (*rows, *sensor_counts))) - denied_room_ids
    alarms_by_room = defaultdict(list)
    for alarm in alarms:
        alarms_by_room[alarm["roomId"] if alarm["roomId"] in room_ids else None].append(alarm)
    rooms = [
        RoomAssessment(
            site,
            room_id,
            decode_status_summary(statuses.get(str(room_id))),
            alarms_by_room[room_id],
            now,
        )
        for room_id in sorted(room_ids)
        if not search or _matches_search(serialize_room(room_id, rows.get(room_id)), search)
    ]
    max_alarms = _MAX_ALARMS_PER_PAGED_LIST if limit else None
    if limit:
        rooms.sort(key=lambda room: room.rank_urgency(sensor_counts[room.room_id]))
    worst_alarm = min(alarms, key=rank_alarm, default=None)
    if worst_alarm and (room_id := worst_alarm["roomId"]):
        worst_alarm = worst_alarm | {"roomName": serialize_room(room_id, rows.get(room_id))["name"]}
    overview = {
        "now": now,
        "timezone": str(site.timezone),
        "isProgressing": services.monitor.is_progressing(),
        "roomCount": len(rooms),
        "rooms": [
            serialize_room(room.room_id, rows.get(room.room_id))
            | room.serialize(sensor_counts[room.room_id], max_alarms)
            for room in rooms[offset:][:limit]
        ],
        "unassignedSensorCount": sensor_counts[None],
        "alarmCount": len(alarms),
        "worstAlarm": worst_alarm,
        "otherAlarms": sorted(alarms_by_room[None], key=rank_alarm)[:max_alarms],
    }
    return Response(msgspec.json.encode(overview), media_type="application/json")


def _matches_search(room: Mapping[str, Any], search: str) -> bool:
    texts = (room["name"], str(room["roomId"]), *room["tags"])
    return any(search.strip().casefold() in text.casefold() for text in texts)


@router.get("/rooms/{roomId}/state", dependencies=[Depends(require_room_visibility)])
def get_room_state(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    room_id: RoomId,
    statuses: InjectedStatuses,
) -> dict[str, Any]:
    """Return the values, sensors, open alarms and the verdict of each flow and rule of `roomId`."""
    with services.store.begin_read() as db:
        row = next(iter(read_rooms(db, room_id)), None)
        if row is None:
            preconditions.check_rooms_exist(db, [room_id])
        alarms, flows = list_open_alarms(db, room_id), read_room_flows(db, room_id)
        sensors = find_sensors(db, room_id=room_id)
    now, site, status = time.time(), services.site(), _decode_status(statuses, room_id)
    summary = decode_status_summary(statuses.get(str(room_id)))
    room = RoomAssessment(site, room_id, summary, alarms, now)
    attached_keys = {flow.row.key for flow in flows}
    return {
        **serialize_room(room_id, row),
        **room.serialize(len(sensors)),
        "now": now,
        "isProgressing": services.monitor.is_progressing(),
        "sensors": [{"devEui": it.dev_eui, "name": it.name or it.device_name} for it in sensors],
        "readings": room.serialize_readings(),
        "flows": [
            {"flowName": flow.row.name, "description": flow.row.description}
            | _dump_verdict(explain_stored_flow(flow, site, room_id, status, now))
            for flow in flows
        ],
        "rules": [
            {"flowName": flow.name} | _dump_verdict(explain_compiled_flow(flow, site, status, now))
            for flow in site.flows.get(room_id, ())
            if flow.id not in attached_keys
        ],
    }


def _dump_verdict(explanation: FlowExplanation) -> dict[str, Any]:
    return explanation.model_dump(by_alias=True, exclude={"steps"})


@router.get("/rooms/{roomId}/flows/{flowId}/why", dependencies=[Depends(require_room_visibility)])
def explain_flow(
    services: InjectedServices, room_id: RoomId, flow_id: FlowId, statuses: InjectedStatuses
) -> FlowExplanation:
    """Return the current verdict of `flowId` in `roomId`, with the trace that explains it."""
    with services.store.begin_read() as db:
        flow = get_flow_or_404(db, room_id, flow_id)
    status = _decode_status(statuses, room_id)
    return explain_stored_flow(flow, services.site(), room_id, status, time.time())
