"""Creation of a room with the next unused id."""

from pydantic import Field
from sqlalchemy import Connection

from app.api.errors import ApiError
from app.api.models import MAX_ID, ApiModel
from bridges.control_store import rooms
from domain.flows.fields import Parameters, Tags
from domain.site.fields import Id, Label
from domain.site.spec import RoomSpec


class RoomChange(ApiModel):
    name: Label | None = None
    building_id: Id | None = None
    tags: Tags = Field(default_factory=list)
    parameters: Parameters = Field(default_factory=dict)


def insert_room(db: Connection, room: RoomChange) -> int:
    """Insert `room` and return its id. Raise `ApiError` (409) if no higher id is left."""
    if (room_id := rooms.get_next_room_id(db)) > MAX_ID:
        raise ApiError(409, "the highest room id is taken; choose an id with PUT")
    rooms.upsert_rooms(db, [RoomSpec(id=room_id, **room.model_dump())])
    return room_id
