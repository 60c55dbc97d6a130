"""Routes for the site's time zone and holidays."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Depends, Response
from pydantic import ConfigDict
from sqlalchemy import Connection, update

from app.api.authorization import require_admin, require_user
from app.api.models import ApiModel
from app.api.preconditions import InjectedPreconditions, compute_version, set_entity_tag
from app.api.services import InjectedServices
from bridges.control_store import schema
from bridges.control_store.entries import read_general_spec
from bridges.control_store.sections import replace_section
from bridges.control_store.statements import increment_revision
from domain.site.fields import Timezone
from domain.site.holidays import HolidaysSpec, compile_holidays, list_holiday_regions
from domain.site.spec import SiteSpec

router = APIRouter(prefix="/api/site/settings", tags=["site"])


class SiteSettings(ApiModel):
    timezone: str
    holidays: HolidaysSpec


class HolidaysChange(HolidaysSpec):
    model_config = ConfigDict(extra="forbid")


class SiteSettingsChange(ApiModel):
    """A partial update: an omitted field is unchanged, and null restores a field's default."""

    model_config = ConfigDict(extra="forbid")

    timezone: Timezone | None = None
    holidays: HolidaysChange | None = None


def _read_settings(db: Connection) -> SiteSettings:
    return SiteSettings.model_validate(read_general_spec(db))


@router.get("", dependencies=[Depends(require_user)])
def get_site_settings(services: InjectedServices, response: Response) -> SiteSettings:
    with services.store.begin_read() as db:
        settings = _read_settings(db)
    set_entity_tag(response, compute_version(settings))
    return settings


@router.get("/holiday-regions", dependencies=[Depends(require_admin)])
def get_holiday_regions() -> dict[str, list[str]]:
    """Return the valid values of `holidays.subdivision`, by `holidays.country`."""
    return list_holiday_regions()


@router.get("/upcoming-holidays", dependencies=[Depends(require_admin)])
def list_upcoming_holidays(services: InjectedServices) -> list[date]:
    """List the site's holidays in the 365 days from today."""
    with services.store.begin_read() as db:
        settings = _read_settings(db)
    calendar = compile_holidays(settings.holidays)
    today = datetime.now(ZoneInfo(settings.timezone)).date()
    return [day for offset in range(365) if (day := today + timedelta(offset)) in calendar]


@router.patch("", dependencies=[Depends(require_admin)])
def update_site_settings(
    services: InjectedServices,
    response: Response,
    preconditions: InjectedPreconditions,
    change: SiteSettingsChange,
) -> SiteSettings:
    """Set the time zone or the holidays, which all schedules follow."""
    spec = SiteSpec.model_validate(change.model_dump())
    with services.store.begin_write() as db:
        preconditions.check_version(compute_version(_read_settings(db)))
        if "timezone" in change.model_fields_set:
            db.execute(update(schema.site).values(timezone=spec.timezone))
            increment_revision(db, "general")
        if "holidays" in change.model_fields_set:
            replace_section(db, "holidays", spec)
    return get_site_settings(services, response)
