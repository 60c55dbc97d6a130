"""Sensor and metric routes under `/api/processing`, which other services call."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Query
from pydantic import Field

from app.api.audit import skip_audit
from app.api.authorization import DeniedRooms, require_admin, require_user
from app.api.errors import ApiError
from app.api.flow_rules import describe_metric
from app.api.models import ApiModel, BuildingId, RoomId
from app.api.services import ApiServices, InjectedServices
from bridges.control_store.metrics import read_metrics
from bridges.control_store.rooms import read_rooms
from bridges.control_store.sensors import assign_sensors, find_sensors, get_sensors
from bridges.control_store.statements import AnyRow
from domain.metrics import Metric, MetricCategory
from domain.sensor_ids import normalize_sensor_id
from domain.site.fields import Id

router = APIRouter(prefix="/api/processing", tags=["sensors"])

_USER_ACCESS, _ADMIN_ACCESS = [Depends(require_user)], [Depends(require_admin)]

AnyDevEui = Annotated[str, Field(min_length=1, max_length=255)]


class SensorInfo(ApiModel):
    room_id: int
    dev_eui: str
    device_name: str | None
    measurement: dict[str, str]
    """Each metric's unit symbol."""


class SensorSummary(ApiModel):
    dev_eui: str
    building_id: int
    room_id: int | None
    device_name: str | None
    location: str | None
    point: str | None


class RoomAssignment(ApiModel):
    dev_eui: AnyDevEui
    building_id: Id
    room_id: Id | None = None


class MetricType(ApiModel):
    metric_code: str
    display_name: str
    metric_kind: Literal["GAUGE", "COUNTER", "STATE"]
    status: Literal["ACTIVE"] = "ACTIVE"
    description: str
    ucum_code: str
    unit_display_name: str
    symbol: str


def _build_metric_type(metric: Metric) -> MetricType:
    return MetricType(
        metric_code=metric.code,
        display_name=metric.display_name,
        metric_kind=metric.kind,
        description=describe_metric(metric),
        ucum_code=metric.ucum_code,
        unit_display_name=metric.unit_name,
        symbol=metric.unit,
    )


def _get_environment_metrics(sensor: AnyRow | None, catalog: Mapping[str, Metric]) -> list[Metric]:
    """Return the environment metrics that `sensor` has reported; these routes omit the rest."""
    reported_metrics = (
        catalog.get(metric_name) for metric_name in (sensor and sensor.metrics) or ()
    )
    return [
        metric
        for metric in reported_metrics
        if metric and metric.category is MetricCategory.ENVIRONMENT
    ]


def _list_sensor_summaries(services: ApiServices, **filters: Any) -> list[SensorSummary]:
    with services.store.begin_read() as db:
        return [SensorSummary.model_validate(row._asdict()) for row in find_sensors(db, **filters)]


def _read_metric_types(
    services: ApiServices, dev_euis: Collection[str]
) -> dict[str, list[MetricType]]:
    with services.store.begin_read() as db:
        catalog, sensors_by_dev_eui = (
            read_metrics(db),
            get_sensors(db, {_normalize_id(dev_eui) for dev_eui in dev_euis}),
        )
    metric_types = {
        metric_name: _build_metric_type(metric) for metric_name, metric in catalog.items()
    }
    return {
        dev_eui: [
            metric_types[metric.code]
            for metric in _get_environment_metrics(
                sensors_by_dev_eui.get(_normalize_id(dev_eui)), catalog
            )
        ]
        for dev_eui in dev_euis
    }


@router.get("/sensors", dependencies=_USER_ACCESS)
def list_room_sensors(
    services: InjectedServices,
    room_id: Annotated[Id | None, Query(alias="roomId")] = None,
    deprecated_room_id: Annotated[Id | None, Query(alias="room-id", deprecated=True)] = None,
) -> list[SensorInfo]:
    if (room_id := room_id or deprecated_room_id) is None:
        raise ApiError(400, "roomId is required")
    with services.store.begin_read() as db:
        catalog, rows = read_metrics(db), find_sensors(db, room_id=room_id)
    return [
        SensorInfo(
            room_id=room_id,
            dev_eui=row.dev_eui,
            device_name=row.device_name,
            measurement={
                metric.code: metric.unit for metric in _get_environment_metrics(row, catalog)
            },
        )
        for row in rows
    ]


@router.get("/sensors/buildings/{buildingId}", dependencies=_USER_ACCESS)
def list_building_sensors(
    services: InjectedServices, building_id: BuildingId, denied_room_ids: DeniedRooms
) -> list[SensorSummary]:
    return _list_sensor_summaries(
        services, building_id=building_id, excluded_room_ids=denied_room_ids
    )


@router.get("/sensors/buildings/{buildingId}/unassigned", dependencies=_USER_ACCESS)
def list_unassigned_sensors(
    services: InjectedServices, building_id: BuildingId
) -> list[SensorSummary]:
    return _list_sensor_summaries(services, building_id=building_id, unassigned=True)


@router.get("/sensors/buildings/{buildingId}/rooms/{roomId}", dependencies=_USER_ACCESS)
def list_building_room_sensors(
    services: InjectedServices, building_id: BuildingId, room_id: RoomId
) -> list[SensorSummary]:
    return _list_sensor_summaries(services, building_id=building_id, room_id=room_id)


@router.patch("/sensors/rooms", status_code=204, dependencies=_ADMIN_ACCESS)
def assign_rooms(services: InjectedServices, assignments: list[RoomAssignment]) -> None:
    """Assign sensors to rooms.

    A null `roomId` unassigns the sensor. A `devEui` is skipped unless `buildingId` is its
    building, that of its broker or that of `roomId`.
    """
    with services.store.begin_write() as db:
        sensors_by_dev_eui = get_sensors(
            db, {_normalize_id(assignment.dev_eui) for assignment in assignments}
        )
        building_ids = {row.id: row.building_id for row in read_rooms(db)}
        room_id_by_sensor = {
            sensor.dev_eui: assignment.room_id
            for assignment in assignments
            if (sensor := sensors_by_dev_eui.get(_normalize_id(assignment.dev_eui)))
            and (
                sensor.building_id is None
                or assignment.building_id
                in (
                    sensor.building_id,
                    sensor.broker_building_id,
                    building_ids.get(assignment.room_id),
                )
            )
        }
        assign_sensors(db, room_id_by_sensor)


@router.delete("/rooms/{roomId}/sensors", status_code=204, dependencies=_ADMIN_ACCESS)
@router.delete(
    "/sensors/rooms/{roomId}", status_code=204, dependencies=_ADMIN_ACCESS, deprecated=True
)
def unassign_room(services: InjectedServices, room_id: RoomId) -> None:
    with services.store.begin_write() as db:
        assign_sensors(db, {row.dev_eui: None for row in find_sensors(db, room_id=room_id)})


@router.get("/metric_type")
@router.get("/metric-type", deprecated=True, operation_id="get_metric_types_older")
def get_metric_types(
    services: InjectedServices, dev_eui: Annotated[AnyDevEui, Query(alias="devEui")]
) -> dict[str, list[MetricType]]:
    return _read_metric_types(services, [dev_eui])


@router.get("/internal/metric-catalog")
def list_metric_types(services: InjectedServices) -> list[MetricType]:
    with services.store.begin_read() as db:
        return [_build_metric_type(metric) for metric in read_metrics(db).values()]


@router.post(
    "/internal/sensors/batch", name="get_metric_types_of_many", dependencies=[Depends(skip_audit)]
)
def get_metric_types_batch(
    services: InjectedServices,
    dev_euis: Annotated[list[AnyDevEui], Body(alias="devEuis", embed=True, max_length=10_000)],
) -> dict[str, list[MetricType]]:
    """Return the metrics of each of `devEuis`, keyed by the devEui as it was sent."""
    return _read_metric_types(services, dev_euis)


def _normalize_id(text: str) -> str:
    return normalize_sensor_id(text) or text
