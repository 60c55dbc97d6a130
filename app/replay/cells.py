"""Parses timestamps and numbers in the formats that spreadsheets and databases export.

Some cells are ambiguous (01/02/2024, 1,234). The parsers return both candidates, so that the
convention can be chosen after the whole file has been read.
"""

import math
import re
from collections.abc import Hashable
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Literal

from domain.errors import InputError

CellCandidates = tuple[float | None, float | None]
"""A cell's value under each of two conventions; None where the cell is invalid."""

MAX_TIMESTAMP = 7_258_118_400.0
"""The year 2200. A later timestamp is a data error and must not advance the replay clock."""

_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_ISO_YEAR = re.compile(r"\d{4}-")
_UNIX_TIME = re.compile(r"\d{9,19}([.,]\d+)?|\d\.\d{9,}[eE]\+?\d\d?")
_SPREADSHEET_SERIAL = re.compile(r"[3-7]\d{4}([.,]\d+)?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.년] ?(\d\d?)[-/.월] ?(\d\d?)[.일,]?(.*)")
_SHORT_YEAR_FIRST = re.compile(r"\d\d[-/.]")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d),?(.*)")
_NAMED_OFFSET = re.compile(r"(?:Z|UTC|GMT) ?(?=[-+]\d)|(?<=[-+]\d{4}) \(?[A-Za-z ]+\)?$")
_KOREAN_AM_PM = re.compile(r"(오전|오후) ?([\d:]+)")
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)

_TO_ASCII = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,", " \u00a0\u202f'\u2019")
_UNAMBIGUOUS_NUMBER = re.compile(r"-?[0-9]++(?:[.,](?:[0-9]{4,}+|[0-9][0-9]?+))?")
"""At most one separator, which is a decimal mark because it does not precede three digits."""
_DECIMAL_POINT_NUMBER = re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?")
_DECIMAL_COMMA_NUMBER = re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?")


class TimestampParser:
    """Parses one file's timestamps, in file order. Naive timestamps are in `timezone`.

    `date_order` is that of dates whose year has two digits or comes last, if it is known.
    """

    def __init__(
        self, timezone: tzinfo, date_order: Literal["dmy", "mdy", "ymd"] | None = None
    ) -> None:
        self._timezone = timezone
        self._date_order = date_order
        self._series: tuple[Hashable, bool] = None, False
        """The series of the current cell, and whether it is being read as month-first."""
        self._last_steps: dict[Hashable, tuple[float, float]] = {}
        """By series: its last naive timestamp, and the difference from the one before."""

    def parse_cell(self, text: str, series: Hashable = None) -> CellCandidates:
        """Return the Unix time of `text` read as day-first and as month-first.

        `series` identifies the rows of one time series, in which no time occurs twice.
        """
        text, self._series = text.strip(), (series, False)
        if len(text) > 64:
            return None, None
        if _ISO_YEAR.match(text):
            iso_timestamp = self._parse_text(text)
            return iso_timestamp, iso_timestamp
        if self._date_order == "ymd" and _SHORT_YEAR_FIRST.match(text):
            text = f"20{text}"
        if _UNIX_TIME.fullmatch(text) and not (len(text) in (12, 14) and text.startswith("20")):
            timestamp: float | None = _normalize_unix_time(float(text.replace(",", ".")))
        elif _SPREADSHEET_SERIAL.fullmatch(text):
            seconds = round(float(text.replace(",", ".")) * 86400)
            timestamp = self._to_timestamp(_SPREADSHEET_EPOCH + timedelta(seconds=seconds))
        elif match := _YEAR_LAST.fullmatch(text):
            first, separator, second, year, time_text = match.groups()
            first, second = first.zfill(2), second.zfill(2)
            year = year if len(year) == 4 else f"20{year}"
            if self._date_order == "mdy":
                first, second = second, first
            timestamp = self._parse_text(f"{year}-{second}-{first}{time_text}")
            if separator != "." and self._date_order not in ("dmy", "mdy"):
                self._series = series, True
                return timestamp, self._parse_text(f"{year}-{first}-{second}{time_text}")
        else:
            timestamp = self._parse_text(text)
        return timestamp, timestamp

    def _parse_text(self, text: str) -> float | None:
        try:
            return self._to_timestamp(datetime.fromisoformat(text))
        except ValueError:
            pass
        try:
            date_time = self._parse_non_iso(text)
            return self._to_timestamp(date_time) if date_time else None
        except (ValueError, ArithmeticError):
            return None

    def _parse_non_iso(self, text: str) -> datetime | None:
        if match := _YEAR_FIRST.fullmatch(text):
            text = "{}-{:0>2}-{:0>2} {}".format(*match.groups()).replace(" T", " ")
            if int(match[2]) > 12:
                return None
        elif not (_MONTH_NAME.search(text) or (text.isdecimal() and len(text) in (12, 14))):
            return None
        from dateutil import parser

        # dateutil follows POSIX and would read UTC+9 as nine hours behind UTC.
        text = _NAMED_OFFSET.sub("", text)
        text = _KOREAN_AM_PM.sub(
            lambda match: f"{match[2]} {'AM' if match[1] == '오전' else 'PM'}", text
        )
        return parser.parse(text, default=datetime.min, tzinfos=self._resolve_zone_offset)  # noqa: DTZ901

    def _resolve_zone_offset(self, name: str | None, offset: int | None) -> int | None:
        """Return the UTC offset in seconds.

        Raise `ValueError` unless `name` is an abbreviation of the site's time zone: others, such as
        CST, are ambiguous.
        """
        if offset is not None or name is None:
            return offset
        for month in (1, 7):
            date_time = datetime(2025, month, 15, tzinfo=self._timezone)
            if date_time.tzname() == name:
                return int((date_time.utcoffset() or timedelta()).total_seconds())
        raise ValueError(name)

    def _to_timestamp(self, date_time: datetime) -> float | None:
        if not 1970 <= date_time.year < 2200:
            return None
        if date_time.tzinfo:
            return date_time.timestamp()
        local_time = datetime.combine(date_time, date_time.time(), self._timezone)
        timestamp = second_occurrence = local_time.timestamp()
        if _has_offset_change(date_time.date(), self._timezone):
            second_occurrence = local_time.replace(fold=1).timestamp()
        previous, step = self._last_steps.get(self._series, (0.0, 0.0))
        if second_occurrence > timestamp:
            # At the end of DST an hour occurs twice: the order of the rows decides.
            if self._series[0] is not None and step < 0:
                is_second = second_occurrence < previous
            elif self._series[0] is not None and (step > 0 or timestamp == previous):
                is_second = timestamp <= previous
            else:
                is_second = abs(second_occurrence - previous) <= abs(timestamp - previous)
            timestamp = second_occurrence if is_second else timestamp
        self._last_steps[self._series] = timestamp, (previous and timestamp - previous) or step
        return timestamp


@lru_cache(maxsize=4096)
def _has_offset_change(day: date, timezone: tzinfo) -> bool:
    """Return True if the UTC offset of `timezone` changes during `day`."""
    first_time, last_time = time.min, time.max.replace(fold=1)
    return (
        len({datetime.combine(day, it, timezone).utcoffset() for it in (first_time, last_time)}) > 1
    )


def _normalize_unix_time(number: float) -> float | None:
    """Convert `number` to seconds, inferring its unit (s, ms, µs or ns) from its magnitude."""
    for units_per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 <= number / units_per_second < MAX_TIMESTAMP:
            return round(number / units_per_second, 6)
    return None


def parse_number_cell(text: str) -> CellCandidates:
    """Return the value of `text` read with a decimal point and with a decimal comma."""
    if len(text) > 64:
        return None, None
    if _UNAMBIGUOUS_NUMBER.fullmatch(text):
        number = float(text.replace(",", "."))
        return None if "," in text else number, None if "." in text else number
    text = text.translate(_TO_ASCII)
    point_value = (
        _parse_finite_float(text.replace(",", ""))
        if _DECIMAL_POINT_NUMBER.fullmatch(text)
        else None
    )
    comma_match = _DECIMAL_COMMA_NUMBER.fullmatch(text)
    return point_value, _parse_finite_float(
        text.replace(".", "").replace(",", ".")
    ) if comma_match else None


def _parse_finite_float(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


class ConventionDetector:
    """Infers which of two conventions a file uses from the cells that are valid in only one."""

    def __init__(self) -> None:
        self._has_evidence = [False, False]
        self._first_ambiguous_cell: tuple[int, str] | None = None
        """Line number and text of the first cell whose two candidates are valid and differ."""

    def observe_cell(self, candidates: CellCandidates, line: int, text: str) -> CellCandidates:
        """Record and return `candidates`. If only one is valid, it is returned at both indexes."""
        first, second = candidates
        if first == second:
            return candidates
        if first is None or second is None:
            self._has_evidence[first is None] = True
            return (second, second) if first is None else (first, first)
        self._first_ambiguous_cell = self._first_ambiguous_cell or (line, text)
        return candidates

    def choose_index(self, error_hint: str) -> int:
        """Return the index of the file's convention in `CellCandidates`.

        Raise `InputError` with `error_hint` if a cell is ambiguous and the evidence is missing or
        contradictory.
        """
        if self._first_ambiguous_cell is None:
            return 0
        if self._has_evidence[0] == self._has_evidence[1]:
            raise InputError("line {}: {!r} {}".format(*self._first_ambiguous_cell, error_hint))
        return self._has_evidence.index(True)
