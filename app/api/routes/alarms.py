"""Routes for alarm history, acknowledgement, closing and mutes."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Depends, Path, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import AwareDatetime

from app.api.authorization import (
    ApiUser,
    DeniedRooms,
    authorize_rooms,
    require_admin,
    require_room_access,
    require_sensor_access,
    require_user,
)
from app.api.errors import ApiError
from app.api.models import ApiModel, PageOffset, RoomId, SensorPath
from app.api.preconditions import InjectedPreconditions
from app.api.services import ApiServices, InjectedServices
from bridges.control_store.acknowledgements import acknowledge_alarm
from bridges.control_store.alarm_closing import close_alarm
from bridges.control_store.alarms import AlarmQuery, StoredAlarm, find_alarms
from bridges.control_store.deliveries import StoredDelivery, read_deliveries
from bridges.control_store.mutes import read_critical_muted_rooms, read_mutes, set_mute
from bridges.control_store.rooms import ensure_rooms
from bridges.control_store.sensors import get_sensors
from domain.severity import Severity
from domain.site.fields import DevEui, Id

router = APIRouter(prefix="/api/site", tags=["alarms"], dependencies=[Depends(require_user)])


class MuteResponse(ApiModel):
    room_id: int | None = None
    dev_eui: str | None = None
    until: float
    include_critical: bool | None = None


async def _parse_mute_end(until: Annotated[AwareDatetime, Body(embed=True)]) -> float:
    if until.timestamp() <= time.time():
        raise ApiError(400, "until: must be in the future")
    return until.timestamp()


MuteEnd = Annotated[float, Depends(_parse_mute_end)]


def _query_alarms(services: ApiServices, query: AlarmQuery) -> list[StoredAlarm]:
    with services.store.begin_read() as db:
        return find_alarms(db, query)


async def _get_authorized_alarm(
    request: Request, services: InjectedServices, alarm_id: Annotated[str, Path(alias="alarmId")]
) -> StoredAlarm:
    for alarm in await run_in_threadpool(_query_alarms, services, AlarmQuery(id=alarm_id)):
        await authorize_rooms(request, [alarm.room_id] if alarm.room_id else [])
        return alarm
    raise ApiError(404, f"there is no alarm {alarm_id}")


@router.get("/alarms")
async def list_alarms(
    request: Request,
    services: InjectedServices,
    denied_room_ids: DeniedRooms,
    room_id: Annotated[Id | None, Query(alias="roomId")] = None,
    dev_eui: Annotated[DevEui | None, Query(alias="devEui")] = None,
    alarm_type: Annotated[str | None, Query(alias="type")] = None,
    state: Literal["open", "cleared"] | None = None,
    severity: Severity | None = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    limit: Annotated[int, Query(ge=1, le=1_000)] = 100,
    offset: PageOffset = 0,
) -> list[StoredAlarm]:
    """List the alarms that were open between `since` and `until`, most recently opened first."""
    query = AlarmQuery(
        room_id=room_id,
        dev_eui=dev_eui,
        type=alarm_type,
        state=state,
        severity=severity,
        since=since.timestamp() if since else None,
        until=until.timestamp() if until else None,
        excluded_room_ids=denied_room_ids,
        limit=limit,
        offset=offset,
    )
    await authorize_rooms(request, [room_id] if room_id else [])
    return await run_in_threadpool(_query_alarms, services, query)


@router.get("/alarms/{alarmId}")
async def get_alarm(alarm: Annotated[StoredAlarm, Depends(_get_authorized_alarm)]) -> StoredAlarm:
    return alarm


@router.post("/alarms/{alarmId}/acknowledge", status_code=204, name="acknowledge_alarm")
def acknowledge_stored_alarm(
    services: InjectedServices,
    alarm: Annotated[StoredAlarm, Depends(_get_authorized_alarm)],
    user: Annotated[ApiUser, Depends(require_user)],
    note: Annotated[str | None, Body(embed=True, max_length=500)] = None,
) -> None:
    """Stop the reminders and escalation of `alarmId`, which stays open; record who did it."""
    with services.store.begin_write() as db:
        acknowledge_alarm(db, alarm.id, user.id, user.name, note)


@router.post(
    "/alarms/{alarmId}/close",
    status_code=204,
    name="close_alarm",
    dependencies=[Depends(require_admin)],
)
def close_stored_alarm(
    services: InjectedServices,
    alarm: Annotated[StoredAlarm, Depends(_get_authorized_alarm)],
    user: Annotated[ApiUser, Depends(require_admin)],
) -> None:
    """Clear `alarmId` if it is open. A new alarm opens if its cause lasts."""
    with services.store.begin_write() as db:
        close_alarm(db, alarm.id, user.id)


@router.get("/alarms/{alarmId}/notifications")
def list_alarm_notifications(
    services: InjectedServices, alarm: Annotated[StoredAlarm, Depends(_get_authorized_alarm)]
) -> list[StoredDelivery]:
    """List who was notified of `alarmId`, when, and which attempts failed; oldest first."""
    with services.store.begin_read() as db:
        return read_deliveries(db, alarm.id)


@router.get("/mutes", response_model_exclude_none=True)
def list_mutes(services: InjectedServices, denied_room_ids: DeniedRooms) -> list[MuteResponse]:
    """List the room and sensor mutes that have not expired."""
    with services.store.begin_read() as db:
        room_mutes, sensor_mutes = read_mutes(db, ending_after=time.time())
        critical_rooms = read_critical_muted_rooms(db)
        sensors = get_sensors(db, sensor_mutes)
    return [
        *(
            MuteResponse(
                room_id=room_id, until=until, include_critical=room_id in critical_rooms or None
            )
            for room_id, until in room_mutes.items()
            if room_id not in denied_room_ids
        ),
        *(
            MuteResponse(dev_eui=dev_eui, until=until)
            for dev_eui, until in sensor_mutes.items()
            if sensors[dev_eui].room_id not in denied_room_ids
        ),
    ]


@router.put("/mutes/rooms/{roomId}", status_code=204, dependencies=[Depends(require_room_access)])
def mute_room(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    room_id: RoomId,
    until: MuteEnd,
    include_critical: Annotated[bool, Body(alias="includeCritical")] = False,
) -> None:
    """Defer the notifications of `roomId` up to `until`; critical ones only if requested."""
    with services.store.begin_write() as db:
        preconditions.check_rooms_exist(db, [room_id])
        ensure_rooms(db, [room_id])
        set_mute(db, room_id, until, include_critical)


@router.delete(
    "/mutes/rooms/{roomId}", status_code=204, dependencies=[Depends(require_room_access)]
)
def unmute_room(services: InjectedServices, room_id: RoomId) -> None:
    with services.store.begin_write() as db:
        set_mute(db, room_id, None)


def _require_known_sensor(services: InjectedServices, dev_eui: SensorPath) -> None:
    with services.store.begin_read() as db:
        if not get_sensors(db, [dev_eui]):
            raise ApiError(404, f"there is no sensor {dev_eui}")


_SENSOR_ACCESS = [Depends(require_sensor_access), Depends(_require_known_sensor)]


@router.put("/mutes/sensors/{devEui}", status_code=204, dependencies=_SENSOR_ACCESS)
def mute_sensor(services: InjectedServices, dev_eui: SensorPath, until: MuteEnd) -> None:
    """Defer the notifications of `devEui`, critical ones too, up to `until`."""
    with services.store.begin_write() as db:
        set_mute(db, dev_eui, until)


@router.delete("/mutes/sensors/{devEui}", status_code=204, dependencies=_SENSOR_ACCESS)
def unmute_sensor(services: InjectedServices, dev_eui: SensorPath) -> None:
    with services.store.begin_write() as db:
        set_mute(db, dev_eui, None)
