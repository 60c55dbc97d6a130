"""Readings and alarms as streamed CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from functools import cache, lru_cache, partial
from itertools import islice

from app.reports.alarms import read_alarms
from app.reports.scope import ReportScope
from domain.metrics import get_unit

_ROWS_PER_CHUNK = 2000
_FORMULA_PREFIXES = ("=", "+", "-", "@")
_READING_COLUMNS = "time utc_offset room_id room sensor_id sensor metric unit value"
_ALARM_COLUMNS = (
    "opened opened_utc_offset cleared cleared_utc_offset acknowledged acknowledged_utc_offset "
    "room_id id type severity title room sensor_id sensor factory_id clear_reason "
    "acknowledged_by note"
)

_Cell = str | float | None


def export_readings(scope: ReportScope) -> Iterator[bytes]:
    """Yield the CSV of the readings in `scope`, oldest first, one row per value."""
    since, until = scope.period
    format_time = lru_cache(maxsize=1)(partial(_format_local_time, timezone=scope.site.timezone))

    @cache
    def describe_series(room_id: int | None, dev_eui: str, metric: str) -> tuple[_Cell, ...]:
        names = (scope.get_room_name(room_id), dev_eui, scope.get_sensor_name(dev_eui), metric)
        return room_id, *map(_escape_formula, names), get_unit(metric)

    points = scope.history.read_points(scope.selection, since, until)
    rows = (
        (*format_time(measured_at), *describe_series(room_id, dev_eui, metric), value)
        for measured_at, room_id, dev_eui, metric, value in points
        if measured_at < until
    )
    return _encode_rows(_READING_COLUMNS.split(), rows)


def export_alarms(scope: ReportScope) -> Iterator[bytes]:
    """Yield the CSV of the alarms that were open during the period of `scope`, oldest first."""
    timezone = scope.site.timezone
    rows = (
        (
            *_format_local_time(alarm.opened_at, timezone),
            *_format_local_time(alarm.cleared_at, timezone),
            *_format_local_time(alarm.acknowledged_at, timezone),
            alarm.room_id,
            *map(_escape_formula, (alarm.id, alarm.type, alarm.severity, alarm.title)),
            *map(_escape_formula, (alarm.room_name, alarm.dev_eui, alarm.sensor_name)),
            *map(_escape_formula, (alarm.factory_id, alarm.clear_reason)),
            *map(_escape_formula, (alarm.acknowledged_by, alarm.note)),
        )
        for alarm in read_alarms(scope)
    )
    return _encode_rows(_ALARM_COLUMNS.split(), rows)


def _encode_rows(columns: Sequence[str], rows: Iterable[Sequence[_Cell]]) -> Iterator[bytes]:
    """Yield chunks of CSV. The first one follows the first query, so it raises in an outage."""
    row_iterator = iter(rows)
    # Without a byte order mark, Excel assumes the system's code page.
    header = f"\N{BYTE ORDER MARK}{','.join(columns)}\r\n"
    while (chunk := list(islice(row_iterator, _ROWS_PER_CHUNK))) or header:
        buffer = io.StringIO()
        csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(chunk)
        yield (header + buffer.getvalue()).encode()
        header = ""


def _format_local_time(timestamp: float | None, timezone: tzinfo) -> tuple[str, str]:
    """Return the local time, and its UTC offset: a spreadsheet reads no time that includes one."""
    if timestamp is None:
        return "", ""
    text = datetime.fromtimestamp(timestamp, timezone).isoformat(" ", "seconds")
    return text[:19], f"UTC{text[19:]}"


def _escape_formula(text: str | None) -> str | None:
    """Prefix `text` with an apostrophe if a spreadsheet could evaluate it."""
    return f"'{text}" if text and text.lstrip().startswith(_FORMULA_PREFIXES) else text
