"""The models of a test file."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from domain.durations import Duration, parse_duration
from domain.flows.nodes import LowerCase
from domain.flows.spec import CaseInsensitive
from domain.records.notifications import Reason
from domain.severity import Severity
from domain.site.fields import Id, Label, MetricName
from domain.site.model import SiteFileModel

MAX_SERIES_LENGTH = 100_000

_NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
_TERM = re.compile(rf"(?:_|([+-]?{_NUMBER})([+-]{_NUMBER}(?=x))?)(?:x(\d{{1,9}}))?", re.ASCII)


def _expand_series(series: object) -> list[float | None]:
    """Return the values of a series such as `20 21x3 _x2 20+0.5x4`. None is a missing reading."""
    terms = series if isinstance(series, list) else str(series).split()
    values: list[float | None] = []
    for term in terms:
        if not (match := _TERM.fullmatch(str(term).lower())):
            raise ValueError(f"{term!s:.50} must be a number, or a term like 21x3, 20+0.5x4 or _x2")
        start, step, count = match[1], float(match[2] or 0), int(match[3] or 1)
        if len(values) + count > MAX_SERIES_LENGTH:
            raise ValueError(f"must have at most {MAX_SERIES_LENGTH:,} values")
        values += (
            round(float(start) + index * step, 9) if start else None for index in range(count)
        )
    return values


Series = Annotated[list[float | None], BeforeValidator(_expand_series)]
StartTime = Annotated[datetime, Field(description="In the site's time zone, unless it has one.")]


class InputSeriesSpec(SiteFileModel):
    sensor: Label
    """An id, or the name that the site gives it."""
    offset: Duration = "0"
    """The time of its first reading, after the test's start."""
    values: dict[MetricName, Series] = Field(min_length=1, max_length=64)


class ExpectedAlarm(SiteFileModel):
    """An omitted field matches any value."""

    at: Duration | None = None
    state: Annotated[Literal["open", "cleared"], LowerCase] = "open"
    rule: Label | None = None
    type: Annotated[Label | None, CaseInsensitive] = None
    room: Id | None = None
    sensor: Label | None = None
    severity: Annotated[Severity | None, LowerCase] = None


class ExpectedNotification(SiteFileModel):
    """An omitted field matches any value."""

    at: Duration | None = None
    receiver: Label | None = None
    reason: Annotated[Reason, LowerCase] = "opened"
    contains: Label | None = None


class RuleTestSpec(SiteFileModel):
    name: Label
    start: StartTime | None = None
    interval: Duration = "5m"
    """The time between the values of a series."""
    until: Duration = "0"
    """For how long after the start the clock runs, if that is beyond the last reading."""
    series: list[InputSeriesSpec] = Field(min_length=1, max_length=100)
    alarms: list[ExpectedAlarm] = Field(max_length=1000)
    notifications: Annotated[list[ExpectedNotification], Field(max_length=1000)] | None = None
    """If omitted, notifications are not compared."""

    @model_validator(mode="after")
    def _validate_times(self) -> Self:
        if parse_duration(self.interval) < 1:
            raise ValueError("interval must be at least 1s")
        lengths = (len(values) for series in self.series for values in series.values.values())
        if max(lengths) * parse_duration(self.interval) > 366 * 86_400:
            raise ValueError("a series must span at most a year")
        return self


class RuleTestFileSpec(SiteFileModel):
    site: Annotated[str, Field(max_length=1024)]
    """The path of the site file, relative to the test file."""
    start: StartTime = datetime.fromisoformat("2026-01-07T09:00")  # a Wednesday
    tests: list[RuleTestSpec] = Field(min_length=1, max_length=10_000)
