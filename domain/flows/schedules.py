"""Matching of a local time against schedules, which flows and notification routes share."""

from collections.abc import Container, Iterable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from domain.flows.spec import DAY_SECONDS, WEEKDAY_INDEXES, DayOfWeek, ScheduleSpec


class ScheduleInterval(NamedTuple):
    day_of_week: DayOfWeek
    start: int
    end: int
    """Seconds since the start of the interval's first day; over a day if it crosses midnight."""

    def starts_on(self, day: date, holidays: Container[date]) -> bool:
        if self.day_of_week == "HOLIDAY":
            return day in holidays
        return day.weekday() in WEEKDAY_INDEXES[self.day_of_week] and not (
            self.day_of_week == "WEEKDAYS" and day in holidays
        )


class Schedule(tuple[ScheduleInterval, ...]):
    """The intervals in which something is active. An empty schedule is always active."""

    __slots__ = ()

    def matches(self, local_time: datetime, holidays: Container[date] = ()) -> bool:
        """Return True if `local_time`, in the site's time zone, lies within an interval."""
        day = local_time.date()
        second = local_time.hour * 3600 + local_time.minute * 60 + local_time.second
        for interval in self:
            if interval.start <= second < interval.end and interval.starts_on(day, holidays):
                return True
            if second + DAY_SECONDS < interval.end and interval.starts_on(
                day - timedelta(days=1), holidays
            ):
                return True
        return not self


def compile_schedule(specs: Iterable[ScheduleSpec]) -> Schedule:
    return Schedule(ScheduleInterval(spec.day_of_week, *spec.get_day_interval()) for spec in specs)
