"""Routes that configure individual sensors."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Connection

from app.api.authorization import DeniedRooms, authorize_rooms, require_admin, require_sensor_access
from app.api.errors import ApiError
from app.api.models import (
    ApiModel,
    MetricPath,
    PageOffset,
    RangeChange,
    RangeCheckedMetric,
    SensorPath,
)
from app.api.preconditions import InjectedPreconditions
from app.api.sensor_changes import (
    SensorChange,
    apply_sensor_changes,
    check_sensor_preconditions,
    compute_sensor_version,
)
from app.api.services import InjectedServices
from bridges.control_store import sensors
from bridges.control_store.metrics import protect_used_metrics
from bridges.control_store.statements import AnyRow
from domain.site.fields import Id
from domain.site.spec import RangeSpec, SensorSpec

router = APIRouter(
    prefix="/api/site/sensors", tags=["sensors"], dependencies=[Depends(require_admin)]
)

_SENSOR_ACCESS = [Depends(require_sensor_access)]


class SensorResponse(ApiModel):
    dev_eui: str
    building_id: int | None
    room_id: int | None
    name: str | None
    tags: list[str]
    profile: str | None
    reference: str | None
    replaced_by: str | None
    device_name: str | None
    location: str | None
    point: str | None
    metrics: list[str]
    ranges: dict[str, RangeSpec]
    interval_sec: float | None
    muted_until: float | None
    registered_at: float | None
    """The time of the sensor's first uplink, or null if it has sent none."""
    version: str


def _build_sensor_response(row: AnyRow) -> SensorResponse:
    derived_fields = {
        "version": compute_sensor_version(row),
        "metrics": row.metrics or [],
        "ranges": row.ranges or {},
        "tags": row.tags or [],
    }
    return SensorResponse.model_validate(row._asdict() | derived_fields)


def _read_sensor_spec(db: Connection, dev_eui: str) -> SensorSpec:
    row = sensors.get_sensors(db, [dev_eui]).get(dev_eui)
    return sensors.build_sensor_spec(row) if row else SensorSpec()


@router.get("")
def list_sensors(
    services: InjectedServices,
    denied_room_ids: DeniedRooms,
    building_id: Annotated[Id | None, Query(alias="buildingId")] = None,
    room_id: Annotated[Id | None, Query(alias="roomId")] = None,
    unassigned: bool = False,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1_000,
    offset: PageOffset = 0,
) -> list[SensorResponse]:
    """List the sensors that match the filters, ordered by `devEui`."""
    with services.store.begin_read() as db:
        rows = sensors.find_sensors(
            db,
            building_id=building_id,
            room_id=room_id,
            unassigned=unassigned,
            excluded_room_ids=denied_room_ids,
            limit=limit,
            offset=offset,
        )
    return [_build_sensor_response(row) for row in rows]


@router.get("/{devEui}", dependencies=_SENSOR_ACCESS)
def get_sensor(services: InjectedServices, dev_eui: SensorPath) -> SensorResponse:
    with services.store.begin_read() as db:
        if row := sensors.get_sensors(db, [dev_eui]).get(dev_eui):
            return _build_sensor_response(row)
    raise ApiError(404, f"there is no sensor {dev_eui}")


@router.patch("/{devEui}", status_code=204, name="change_sensor", dependencies=_SENSOR_ACCESS)
async def update_sensor(
    request: Request,
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    dev_eui: SensorPath,
    change: SensorChange,
) -> None:
    """Set the room or the settings of `devEui`, even before its first uplink."""
    await authorize_rooms(request, [change.room_id] if change.room_id else [])
    await run_in_threadpool(apply_sensor_changes, services, preconditions, {dev_eui: change})


@router.delete("/{devEui}", status_code=204, dependencies=_SENSOR_ACCESS)
def delete_sensor(services: InjectedServices, dev_eui: SensorPath) -> None:
    """Delete `devEui`. Its next uplink registers it again, without a room."""
    with services.store.begin_write() as db, protect_used_metrics(db):
        sensors.delete_sensors(db, [dev_eui])


@router.put("/{devEui}/ranges/{metric:path}", status_code=204, dependencies=_SENSOR_ACCESS)
def set_sensor_range(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    dev_eui: SensorPath,
    metric: RangeCheckedMetric,
    bounds: RangeChange,
) -> None:
    """Override the range of `metric` for the sensor `devEui`."""
    with services.store.begin_write() as db:
        check_sensor_preconditions(db, preconditions, [dev_eui])
        sensor_spec = _read_sensor_spec(db, dev_eui)
        sensor_spec.ranges[metric] = bounds
        sensors.upsert_sensor_specs(db, {dev_eui: sensor_spec})


@router.delete("/{devEui}/ranges/{metric:path}", status_code=204, dependencies=_SENSOR_ACCESS)
def delete_sensor_range(
    services: InjectedServices, dev_eui: SensorPath, metric: MetricPath
) -> None:
    with services.store.begin_write() as db, protect_used_metrics(db):
        sensor_spec = _read_sensor_spec(db, dev_eui)
        if sensor_spec.ranges.pop(metric, None):
            sensors.upsert_sensor_specs(db, {dev_eui: sensor_spec})
