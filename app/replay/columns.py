"""Detects the column layout of a CSV file from its header."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta, timezone, tzinfo
from functools import cached_property
from operator import itemgetter
from typing import Literal

from app.replay.cells import TimestampParser
from app.replay.headings import SENSOR_HEADINGS, HeadingResolver
from topologies.ingest.classification.names import MAX_PATH_LENGTH, compact_text

_ON_CHANGE_HEADINGS = ("lastchanged", "lastchangedts", "lastupdated", "lastupdatedts")
_TIME_HEADINGS = ("datetime", "timestamp", "measuredat", *_ON_CHANGE_HEADINGS, "time", "date", "ts")
_KOREAN_TIME_HEADINGS = ("일시", "시간", "날짜")
_ROOM_HEADINGS = ("roomid", "room")
_METRIC_HEADINGS = (
    "metric",
    "field",
    "variable",
    "series",
    "key",
    "measurement",
    "entityid",
    "name",
)
_UNIT_HEADINGS = ("unit", "units", "unitofmeasurement")
_TYPED_VALUE_HEADINGS = ("dblv", "longv", "boolv", "strv")
"""ThingsBoard's tables have one value column per type."""
_CLIMATE_HEADINGS = {"temperature": "currenttemperature", "humidity": "currenthumidity"}

_TIMEZONE_PATTERN = re.compile(
    r"(?:UTC|GMT) ?(?:([-+])([01]?\d):?([0-5]\d)?)?(?![a-z\d])", re.IGNORECASE
)
_DATE_ORDER = re.compile(r"(?<![a-z])([dmy])\1*[-/.]([dm])\2*[-/.][dy]", re.IGNORECASE)
_BRACKETS = re.compile(r"[(\[].*")


@dataclass(frozen=True, eq=False)
class ColumnLayout:
    """Column indexes. A table is in long format if it has `value_indexes`."""

    headings: Sequence[str]
    time_indexes: tuple[int, ...]
    """One column, or a date and a time of day."""
    sensor_index: int | None
    room_index: int | None
    value_indexes: tuple[int, ...]
    name_indexes: tuple[int, ...]
    """In long format, the columns that may name the metric."""
    unit_index: int | None
    domain_index: int | None
    """The column with the part of a Home Assistant entity id before the dot."""
    climate_indexes: Mapping[str, int]
    """By metric, the column with the measurement of a Home Assistant climate entity."""

    @property
    def is_written_on_change(self) -> bool:
        return _normalize_heading(self.get_time_text(self.headings)) in _ON_CHANGE_HEADINGS

    @cached_property
    def has_entity_column(self) -> bool:
        """True if the same column names the sensor and the metric."""
        return self.sensor_index in self.name_indexes

    def parse_date_order(self) -> Literal["dmy", "mdy", "ymd"] | None:
        """Return the date order in the time heading (`Time (dd/mm/yyyy)`), or None."""
        match = _DATE_ORDER.search(self.get_time_text(self.headings))
        orders: dict[str, Literal["dmy", "mdy", "ymd"]] = {"dm": "dmy", "md": "mdy", "ym": "ymd"}
        return orders.get((match[1] + match[2]).lower()) if match else None

    def parse_timezone(self) -> tzinfo | None:
        """Return the time zone in the time heading (`Time (UTC)`, `Date, GMT+9`), or None."""
        match = _TIMEZONE_PATTERN.search(self.get_time_text(self.headings))
        if not match:
            return None
        offset = timedelta(hours=int(match[2] or 0), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)

    def get_time_text(self, row: Sequence[str]) -> str:
        if len(self.time_indexes) == 1 and self.time_indexes[0] < len(row):
            return row[self.time_indexes[0]].strip()
        return " ".join([row[index].strip() for index in self.time_indexes if index < len(row)])

    @cached_property
    def get_series(self) -> Callable[[Sequence[str]], Hashable]:
        """Returns the cells that are equal in all rows of the time series of a complete row."""
        optional_indexes = (self.sensor_index, self.room_index, *self.name_indexes)
        indexes = [index for index in optional_indexes if index is not None]
        return itemgetter(*indexes) if indexes else lambda _: ()

    def list_data_indexes(self) -> list[int]:
        """Return the columns with a heading that are not the time, the sensor or the room."""
        used_indexes = {*self.time_indexes, self.sensor_index, self.room_index}
        return [
            index
            for index, heading in enumerate(self.headings)
            if index not in used_indexes and heading.strip()
        ]


def _normalize_heading(heading: str) -> str:
    return compact_text(_BRACKETS.sub("", heading[:MAX_PATH_LENGTH]))


def find_layout(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]] | None,
    heading_resolver: HeadingResolver,
    timestamp_parser: TimestampParser,
) -> ColumnLayout | None:
    """Return the layout if `headings` is the header of `rows`, or None. Rows may be malformed.

    If `rows` is None, the time column must be identifiable by its heading.
    """
    # R writes row numbers in a first column that has no heading.
    for aligned_headings in (headings, ["", *headings]):
        layout = _classify_columns(aligned_headings)
        metric_indexes = [*layout.value_indexes, *layout.name_indexes] or [
            index
            for index, heading in enumerate(aligned_headings)
            if heading_resolver.may_hold_metric(heading)
        ]
        if not metric_indexes:
            return None
        if rows is None:
            return layout if layout.time_indexes else None
        if layout.time_indexes:
            time_index_options = [layout.time_indexes, *((index,) for index in layout.time_indexes)]
        else:
            used_indexes = {*metric_indexes, layout.sensor_index, layout.room_index}
            time_index_options = [
                (index,)
                for index in range(min(len(aligned_headings), 3))
                if index not in used_indexes
            ]
        for time_indexes in time_index_options:
            candidate = replace(layout, time_indexes=time_indexes)
            if any(any(timestamp_parser.parse_cell(candidate.get_time_text(row))) for row in rows):
                return candidate
    return None


def _classify_columns(headings: Sequence[str]) -> ColumnLayout:
    normalized_headings = [_normalize_heading(heading) for heading in headings]

    def find_indexes(*names: str) -> tuple[int, ...]:
        return tuple(
            normalized_headings.index(name) for name in names if name in normalized_headings
        )

    def find_index(*names: str) -> int | None:
        return next(iter(find_indexes(*names)), None)

    has_entities = "entityid" in normalized_headings
    climate_indexes = {
        metric: index
        for metric, name in _CLIMATE_HEADINGS.items()
        if has_entities and (index := find_index(name)) is not None
    }
    # In Home Assistant's exports `state` is the value column, not the door metric.
    value_indexes = (
        find_indexes("value", "mean", *(["state"] if has_entities else []))[:1]
        or find_indexes(*_TYPED_VALUE_HEADINGS)
        or tuple(climate_indexes.values())
    )
    name_indexes = find_indexes(*_METRIC_HEADINGS) if value_indexes else ()
    time_indexes = find_indexes("date", "날짜")[:1] + find_indexes("time", "시간")[:1]
    if len(time_indexes) < 2:
        time_indexes = find_indexes(*_TIME_HEADINGS, *_KOREAN_TIME_HEADINGS)[:1]
    return ColumnLayout(
        headings,
        time_indexes,
        find_index(*SENSOR_HEADINGS),
        find_index(*_ROOM_HEADINGS),
        value_indexes if name_indexes else (),
        name_indexes,
        find_index(*_UNIT_HEADINGS),
        find_index("domain") if has_entities else None,
        climate_indexes,
    )
