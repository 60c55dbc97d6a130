"""Routes that create, read, update and delete rooms."""

from fastapi import APIRouter, Depends

from app.api.authorization import (
    DeniedRooms,
    require_admin,
    require_room_access,
    require_room_visibility,
    require_user,
)
from app.api.errors import ApiError
from app.api.models import ApiModel, RoomId
from app.api.new_rooms import RoomChange, insert_room
from app.api.preconditions import InjectedPreconditions, compute_version
from app.api.services import InjectedServices
from bridges.control_store import rooms
from bridges.control_store.statements import AnyRow
from domain.site.spec import RoomSpec

router = APIRouter(prefix="/api/site/rooms", tags=["rooms"], dependencies=[Depends(require_user)])

_ROOM_ACCESS = [Depends(require_room_access)]


class RoomResponse(ApiModel):
    room_id: int
    name: str
    building_id: int | None
    tags: list[str]
    parameters: dict[str, float]
    muted_until: float | None
    version: str


def _build_room_response(row: AnyRow) -> RoomResponse:
    version = compute_version([row.name, row.building_id, row.tags, row.parameters])
    return RoomResponse.model_validate(rooms.serialize_room(row.id, row) | {"version": version})


@router.get("")
def list_rooms(services: InjectedServices, denied_room_ids: DeniedRooms) -> list[RoomResponse]:
    with services.store.begin_read() as db:
        return [
            _build_room_response(row)
            for row in rooms.read_rooms(db)
            if row.id not in denied_room_ids
        ]


@router.post("", status_code=201, dependencies=[Depends(require_admin)])
def add_room(services: InjectedServices, room: RoomChange) -> RoomResponse:
    """Add a room with the next unused id. To choose the id, use PUT."""
    with services.store.begin_write() as db:
        room_id = insert_room(db, room)
        return _build_room_response(rooms.read_rooms(db, room_id)[0])


@router.get("/{roomId}", dependencies=[Depends(require_room_visibility)])
def get_room(services: InjectedServices, room_id: RoomId) -> RoomResponse:
    with services.store.begin_read() as db:
        if rows := rooms.read_rooms(db, room_id):
            return _build_room_response(rows[0])
    raise ApiError(404, f"there is no room {room_id}")


@router.put("/{roomId}", dependencies=_ROOM_ACCESS)
def put_room(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    room_id: RoomId,
    room: RoomChange,
) -> RoomResponse:
    """Create the room `roomId`, or replace it. Omitted `tags` and `parameters` are kept."""
    fields = room.model_dump()
    with services.store.begin_write() as db:
        preconditions.check_rooms_exist(db, [room_id])
        row = next(iter(rooms.read_rooms(db, room_id)), None)
        preconditions.check_version(_build_room_response(row).version if row else None)
        if row:
            kept_names = {"tags", "parameters"} - room.model_fields_set
            fields |= rooms.build_room_spec(row).model_dump(include=kept_names)
        rooms.upsert_rooms(db, [RoomSpec(id=room_id, **fields)])
        return _build_room_response(rooms.read_rooms(db, room_id)[0])


@router.delete("/{roomId}", status_code=204, dependencies=_ROOM_ACCESS)
def delete_room(services: InjectedServices, room_id: RoomId) -> None:
    """Delete `roomId` and unassign its sensors. Its flows remain in the site and other rooms."""
    with services.store.begin_write() as db:
        rooms.delete_rooms(db, [room_id])
