"""Routes that import and export the sheet of rooms and sensors."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool

from app.api.authorization import DeniedRooms, authorize_rooms, require_admin
from app.api.errors import ApiError
from app.api.models import ApiModel
from app.api.services import InjectedServices
from app.sheet.files import MAX_BYTES
from app.sheet.store import SheetFormat, export_sheet, import_sheet
from bridges.control_store.rooms import read_rooms

_MAX_LISTED_ISSUES = 200
_MEDIA_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


async def _require_access_to_all_rooms(request: Request, services: InjectedServices) -> None:
    def read_room_ids() -> list[int]:
        with services.store.begin_read() as db:
            return [row.id for row in read_rooms(db)]

    if request.app.state.core:
        await authorize_rooms(request, await run_in_threadpool(read_room_ids))


router = APIRouter(prefix="/api/site/sheet", tags=["rooms"], dependencies=[Depends(require_admin)])


class ColumnResponse(ApiModel):
    heading: str
    role: str
    """What the column was read as, such as `room id`; empty if it was not read."""


class ImportResponse(ApiModel):
    applied: bool
    columns: list[ColumnResponse]
    changes: list[dict[str, Any]]
    warnings: list[dict[str, Any]]


@router.get("", response_class=Response)
def download_sheet(
    services: InjectedServices,
    denied_room_ids: DeniedRooms,
    sheet_format: Annotated[SheetFormat, Query(alias="format")] = "csv",
) -> Response:
    """Return the caller's rooms and sensors as a sheet that the import reads back."""
    with services.store.begin_read() as db:
        content = export_sheet(db, sheet_format, denied_room_ids)
    headers = {"Content-Disposition": f'attachment; filename="rooms.{sheet_format}"'}
    return Response(content, media_type=_MEDIA_TYPES[sheet_format], headers=headers)


@router.post("/upload", dependencies=[Depends(_require_access_to_all_rooms)])
def upload_sheet(
    services: InjectedServices,
    file: UploadFile,
    dry_run: Annotated[bool, Query(alias="dryRun")] = False,
    encoding: Literal["utf-8-sig", "utf-16", "cp1252", "cp949"] = "utf-8-sig",
) -> ImportResponse:
    """Import the CSV or XLSX `file`: all of it or, if a row has an error, nothing."""
    data = file.file.read(MAX_BYTES + 1)
    sheet, changes = import_sheet(
        services.store, data, encoding, services.settings, dry_run=dry_run
    )
    if sheet.errors:
        errors = [issue._asdict() for issue in sheet.errors[:_MAX_LISTED_ISSUES]]
        raise ApiError(400, sheet.errors[0].format_line(), "SHEET_INVALID", errors)
    return ImportResponse(
        applied=not dry_run,
        columns=[ColumnResponse.model_validate(it._asdict()) for it in sheet.columns if it.heading],
        changes=[change._asdict() for change in changes],
        warnings=[issue._asdict() for issue in sheet.warnings[:_MAX_LISTED_ISSUES]],
    )
