"""Routes for reports and CSV exports."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import chain
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.api.authorization import DeniedRooms, authorize_rooms, require_user
from app.api.routes.history import InjectedHistory
from app.api.services import InjectedServices
from app.reports.documents import DocumentName, generate_document
from app.reports.report import ReportOptions
from app.reports.scope import DEFAULT_SINCE, ReportRequest, resolve_scope
from domain.site.fields import DevEui, Id

_MEDIA_TYPES = {"html": "text/html", "json": "application/json", "csv": "text/csv"}
_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


@asynccontextmanager
async def _init_report_lock(api: FastAPI) -> AsyncIterator[None]:
    api.state.report_lock = asyncio.Lock()
    yield


router = APIRouter(
    prefix="/api/site/reports",
    tags=["reports"],
    dependencies=[Depends(require_user)],
    lifespan=_init_report_lock,
)


@router.get("/{document}", response_class=StreamingResponse)
async def read_report(
    request: Request,
    services: InjectedServices,
    history: InjectedHistory,
    denied_room_ids: DeniedRooms,
    document: DocumentName,
    room_ids: Annotated[tuple[Id, ...], Query(alias="roomId", max_length=1000)] = (),
    dev_euis: Annotated[tuple[DevEui, ...], Query(alias="devEui", max_length=1000)] = (),
    tags: Annotated[tuple[str, ...], Query(alias="tag", max_length=100)] = (),
    metrics: Annotated[tuple[str, ...], Query(alias="metric", max_length=100)] = (),
    since: str = DEFAULT_SINCE,
    until: str | None = None,
    minimum: Annotated[float | None, Query(alias="min")] = None,
    maximum: Annotated[float | None, Query(alias="max")] = None,
    max_gap_minutes: Annotated[int | None, Query(alias="maxGap", ge=1, le=2880)] = None,
) -> StreamingResponse:
    """Return a report, or the readings or alarms as CSV, for any `roomId`, `devEui` and `tag`.

    `since` and `until` are ages such as `7d`, or ISO 8601 dates or times in the site's time zone.
    """
    site = services.site()
    if denied_room_ids and not (room_ids or dev_euis or tags):
        room_ids = tuple(site.rooms.keys() - denied_room_ids or denied_room_ids)
    await authorize_rooms(request, room_ids)
    report_request = ReportRequest(room_ids, dev_euis, tags, metrics, since, until, denied_room_ids)
    scope = await run_in_threadpool(resolve_scope, report_request, site, services.store, history)
    await authorize_rooms(request, scope.list_room_ids())
    options = ReportOptions(minimum, maximum, max_gap_minutes and max_gap_minutes * 60)
    chunks = generate_document(document, scope, options)
    # One report at a time, because it shares the interpreter with the pipeline. Computing the
    # first chunk here turns an error into a status code.
    async with request.app.state.report_lock:
        first_chunk = await run_in_threadpool(next, chunks)
    extension = document.rpartition(".")[2]
    disposition = "attachment" if extension == "csv" else "inline"
    return StreamingResponse(
        chain([first_chunk], chunks),
        media_type=_MEDIA_TYPES[extension],
        headers={
            "Content-Disposition": f'{disposition}; filename="{document}"',
            "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
            "Cache-Control": "no-store",
        },
    )
