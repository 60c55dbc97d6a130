"""Routes that change several sensors at once: bulk assignment and replacement."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import ConfigDict, Field, ValidationError

from app.api.authorization import authorize_rooms, require_admin
from app.api.errors import ApiError
from app.api.models import ApiModel
from app.api.new_rooms import RoomChange, insert_room
from app.api.preconditions import InjectedPreconditions
from app.api.sensor_changes import SensorChange, apply_sensor_changes, write_sensor_changes
from app.api.services import ApiServices, InjectedServices
from bridges.control_store.replacement import replace_sensor
from bridges.control_store.sensors import get_sensors
from domain.flows.fields import Tags
from domain.site.fields import DevEui

router = APIRouter(prefix="/api/site", tags=["sensors"], dependencies=[Depends(require_admin)])


class BulkSensorChange(SensorChange):
    dev_eui: DevEui


class SensorUpdate(ApiModel):
    """One change for several sensors."""

    model_config = ConfigDict(extra="forbid")

    dev_euis: list[DevEui] = Field(min_length=1, max_length=10_000)
    change: SensorChange = SensorChange()
    new_room: RoomChange | None = None
    """A room to create and to put the sensors in."""
    add_tags: Tags = Field(default_factory=list)
    remove_tags: Tags = Field(default_factory=list)

    def build_change(self, stored_tags: list[str], new_room_id: int | None) -> SensorChange:
        """Return the change for a sensor that has `stored_tags`."""
        fields = self.change.model_dump(exclude_unset=True)
        if new_room_id:
            fields["room_id"] = new_room_id
        if self.add_tags or self.remove_tags:
            tags = [*(fields.get("tags", stored_tags) or ()), *self.add_tags]
            fields["tags"] = [tag for tag in tags if tag not in self.remove_tags]
        try:
            return SensorChange.model_validate(fields)
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None


class SensorUpdateResponse(ApiModel):
    new_room_id: int | None


class SensorReplacement(ApiModel):
    old_dev_eui: DevEui
    new_dev_eui: DevEui


@router.patch("/sensors", status_code=204)
async def update_sensors(
    request: Request,
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    changes: Annotated[list[BulkSensorChange], Body(max_length=10_000)],
) -> None:
    """Apply each of `changes` to the sensor that it names: all of them, or none."""
    changes_by_sensor = {change.dev_eui: change for change in changes}
    if len(changes_by_sensor) < len(changes):
        duplicate = next(it for it in changes if changes_by_sensor[it.dev_eui] is not it)
        raise ApiError(400, f"sensor {duplicate.dev_eui} is listed twice")
    room_ids = await run_in_threadpool(_read_room_ids, services, list(changes_by_sensor))
    await authorize_rooms(request, room_ids.union(it.room_id for it in changes if it.room_id))
    await run_in_threadpool(apply_sensor_changes, services, preconditions, changes_by_sensor)


@router.post("/sensor-updates", status_code=201)
async def apply_sensor_update(
    request: Request,
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    update: SensorUpdate,
) -> SensorUpdateResponse:
    """Apply `update` to each of its sensors. If that fails for one, `newRoom` is not created."""
    target_room_id = update.change.room_id
    if update.new_room and target_room_id:
        raise ApiError(400, "newRoom and change.roomId exclude each other")
    room_ids = await run_in_threadpool(_read_room_ids, services, update.dev_euis)
    await authorize_rooms(request, filter(None, {*room_ids, target_room_id}))

    def write_update() -> SensorUpdateResponse:
        with services.store.begin_write() as db:
            new_room_id = insert_room(db, update.new_room) if update.new_room else None
            stored_tags = {key: row.tags for key, row in get_sensors(db, update.dev_euis).items()}
            changes = {
                dev_eui: update.build_change(stored_tags.get(dev_eui) or [], new_room_id)
                for dev_eui in update.dev_euis
            }
            write_sensor_changes(db, services.settings, preconditions, changes)
        return SensorUpdateResponse(new_room_id=new_room_id)

    return await run_in_threadpool(write_update)


@router.post("/sensor-replacements", status_code=204, name="replace_sensor")
async def create_replacement(
    request: Request, services: InjectedServices, replacement: SensorReplacement
) -> None:
    """Give the new sensor the room and settings of the old one, whose alarms then clear."""
    old_id, new_id = replacement.old_dev_eui, replacement.new_dev_eui
    room_ids = await run_in_threadpool(_read_room_ids, services, [old_id, new_id])
    await authorize_rooms(request, room_ids)

    def write_replacement() -> None:
        with services.store.begin_write() as db:
            if not get_sensors(db, [old_id]):
                raise ApiError(404, f"there is no sensor {old_id}")
            replace_sensor(db, old_id, new_id)

    await run_in_threadpool(write_replacement)


def _read_room_ids(services: ApiServices, dev_euis: list[str]) -> set[int]:
    with services.store.begin_read() as db:
        return {row.room_id for row in get_sensors(db, dev_euis).values() if row.room_id}
