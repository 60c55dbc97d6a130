"""Route for stored readings, downsampled for charts."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.api.authorization import authorize_rooms, require_user
from app.api.errors import ApiError
from app.api.services import InjectedServices
from app.history import open_history
from app.reports.charts import ChartSeries, build_charts
from app.reports.scope import parse_period
from bridges.control_store.database import ControlStore
from bridges.control_store.sensors import get_sensors
from bridges.history.base import History, HistorySelection
from domain.site.fields import DevEui, Id, MetricName

MAX_CHART_HOURS = 10 * 366 * 24


@asynccontextmanager
async def _manage_history(api: FastAPI) -> AsyncIterator[None]:
    with closing(open_history(api.state.services.settings)) as api.state.history:
        yield


async def _get_history(request: Request) -> History:
    history: History = request.app.state.history
    return history


InjectedHistory = Annotated[History, Depends(_get_history)]

router = APIRouter(tags=["rooms"], dependencies=[Depends(require_user)], lifespan=_manage_history)


def _set_device_names(store: ControlStore, unnamed_series: list[ChartSeries]) -> None:
    """Name each of `unnamed_series` as the network server names its sensor."""
    with store.begin_read() as db:
        sensors = get_sensors(db, {series.dev_eui for series in unnamed_series})
    for series in unnamed_series:
        if sensor := sensors.get(series.dev_eui):
            series.name = sensor.device_name


@router.get("/api/site/history", response_model=dict[str, Any])
async def read_charts(
    request: Request,
    services: InjectedServices,
    history: InjectedHistory,
    room_ids: Annotated[tuple[Id, ...], Query(alias="roomId", max_length=100)] = (),
    dev_euis: Annotated[tuple[DevEui, ...], Query(alias="devEui", max_length=100)] = (),
    metrics: Annotated[tuple[MetricName, ...], Query(alias="metric", max_length=100)] = (),
    hours: Annotated[float, Query(ge=0.1, le=MAX_CHART_HOURS)] = 6,
    since: str | None = None,
    until: str | None = None,
    points: Annotated[int, Query(ge=1, le=500)] = 48,
    has_series: Annotated[bool, Query(alias="series")] = True,
) -> Response:
    """Return each sensor's readings in about `points` steps, with minimum, mean and maximum.

    The period is the last `hours`, or from `since` to `until`. `metric` defaults to all.
    With `series=false`, only the means of each room are returned.
    """
    if not (room_ids or dev_euis):
        raise ApiError(400, "roomId or devEui is required")
    if until and not since:
        raise ApiError(400, "until needs since")
    await authorize_rooms(request, room_ids)
    site, now = services.site(), time.time()
    period = parse_period(since, until, site.timezone) if since else (now - hours * 3600, now)
    selection = HistorySelection(room_ids, dev_euis, metrics)
    charts = await run_in_threadpool(build_charts, history, site, selection, period, points)
    if sensor_room_ids := {series.room_id for series in charts.series} - {None, *room_ids}:
        await authorize_rooms(request, filter(None, sensor_room_ids))
    if not has_series:
        charts.series.clear()
    if unnamed_series := [series for series in charts.series if series.name is None]:
        await run_in_threadpool(_set_device_names, services.store, unnamed_series)
    return Response(msgspec.json.encode(charts), media_type="application/json")
