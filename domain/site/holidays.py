"""The site's holidays, on which HOLIDAY schedules replace WEEKDAYS schedules."""

from collections.abc import Container
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Annotated, Self

from pydantic import Field, model_validator

from domain.flows.fields import OneOrMore
from domain.flows.spec import CaseInsensitive, ShortName
from domain.site.model import SiteFileModel


class HolidaysSpec(SiteFileModel):
    country: Annotated[ShortName, CaseInsensitive] | None = None
    """An ISO 3166-1 code, such as KR. Its public holidays apply."""
    subdivision: ShortName | None = None
    """An ISO 3166-2 code within `country`, such as BY."""
    dates: OneOrMore[date] = Field(default_factory=list, max_length=10_000)
    """Additional holidays."""

    @model_validator(mode="after")
    def _validate_region(self) -> Self:
        if self.country:
            _load_public_holidays(self.country, self.subdivision, 2000)
        elif self.subdivision:
            raise ValueError("subdivision needs a country")
        return self


@dataclass(frozen=True, slots=True)
class HolidayCalendar:
    """Supports `day in calendar`, for a date in the site's time zone."""

    country: str | None = None
    subdivision: str | None = None
    dates: frozenset[date] = frozenset()

    def __contains__(self, day: object) -> bool:
        return day in self.dates or (
            self.country is not None
            and isinstance(day, date)
            and day in _load_public_holidays(self.country, self.subdivision, day.year)
        )


def compile_holidays(spec: HolidaysSpec) -> HolidayCalendar:
    return HolidayCalendar(spec.country, spec.subdivision, frozenset(spec.dates))


def list_holiday_regions() -> dict[str, list[str]]:
    """Return the subdivision codes of each country that has a calendar, by ISO alpha-2 code."""
    import holidays

    return holidays.list_supported_countries(include_aliases=False)


@lru_cache(maxsize=16)
def _load_public_holidays(country: str, subdivision: str | None, year: int) -> Container[date]:
    """Raise `ValueError` if `country` or `subdivision` is unknown."""
    import holidays

    try:
        return frozenset(holidays.country_holidays(country, subdivision, years=year))
    except NotImplementedError:
        subdivisions = holidays.list_supported_countries().get(country)
    if subdivisions is None:
        raise ValueError(f"country {country} has no calendar; expected an ISO code such as KR")
    raise ValueError(f"subdivision must be one of {', '.join(subdivisions) or 'none'} in {country}")
