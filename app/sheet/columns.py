"""Finds a sheet's heading row, and determines what each column holds."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from app.sheet.files import MAX_COLUMNS, MAX_ROWS, Cell, Table
from domain.errors import InputError

_MAX_TITLE_ROWS = 50

ColumnRole = Literal[
    "room id",
    "room name",
    "building",
    "room tags",
    "sensor id",
    "sensor name",
    "sensor tags",
    "profile",
    "reference",
    "parameter",
]

_HEADINGS: dict[str, str] = {
    heading: role
    for role, headings in {
        "room id": "roomid",
        "room name": "roomname",
        "building": "building buildingid buildingno buildingnumber",
        "room tags": "roomtags roomtag roomtype",
        "sensor id": "sensorid sensorids deveui deveuis eui deviceeui sensoreui sensordeveui",
        "sensor name": "sensorname devicename sensorlabel",
        "sensor tags": "sensortags sensortag devicetags",
        "profile": "profile sensorprofile",
        "reference": "reference",
        # Their roles depend on the other columns:
        "room": "room rooms roomno roomnr roomnumber",
        "sensor": "sensor sensors device devices deviceid",
        "name": "name label",
        "tags": "tags tag",
        "id": "id",
    }.items()
    for heading in headings.split()
}
_SUBJECT_HEADINGS = {"room id", "room name", "room", "sensor id", "sensor"}
_PARAMETER_PREFIX = re.compile(r"param(?:eter)?s?\s*[:. ]\s*", re.IGNORECASE)
_PARAMETER_SUFFIX = re.compile(r"(?:^|_)(?:limit|threshold|min|max|setpoint)(?:_|$)")
_REMARK = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


@dataclass(frozen=True)
class Vocabulary:
    """The names that a site already uses, which decide the meaning of ambiguous headings."""

    parameter_names: Collection[str] = ()
    room_tags: Collection[str] = ()
    sensor_tags: Collection[str] = ()


class SheetColumn(NamedTuple):
    position: int
    heading: str
    role: str
    """A `ColumnRole`, or empty if the column is not read."""
    parameter_name: str = ""


class SheetRow(NamedTuple):
    number: int
    cells: Sequence[Cell]

    def get_cell(self, column: SheetColumn) -> Cell:
        """Return the cell in `column`, stripped, or None if it is empty."""
        cell = self.cells[column.position] if column.position < len(self.cells) else None
        return (cell.strip() or None) if isinstance(cell, str) else cell


class Sheet(NamedTuple):
    columns: list[SheetColumn]
    rows: list[SheetRow]
    """The rows under the headings that are not empty."""
    delimiter: str | None


def split_tags(cell: Cell) -> list[str]:
    return [tag.strip() for tag in re.split(r"[,;|\n]", str(cell)) if tag.strip()]


def find_sheet(tables: Iterable[Table], vocabulary: Vocabulary) -> Sheet:
    """Return the one of `tables` that has the most known headings, with its columns resolved.

    Raise `InputError` if there is none, or if a heading is ambiguous.
    """
    candidates = []
    for table in tables:
        rows = (SheetRow(number, cells) for number, cells in enumerate(table.rows, 1))
        first_rows = list(islice(rows, _MAX_TITLE_ROWS))
        heading_row = max(first_rows, key=_count_known_headings, default=None)
        if heading_row and _count_known_headings(heading_row):
            remaining_rows = first_rows[heading_row.number :]
            candidates.append((heading_row, remaining_rows, rows, table.delimiter))
    if not candidates:
        raise InputError("no row has the heading Room id, Room name or Sensor id")
    heading_row, data_rows, rows, delimiter = max(
        candidates, key=lambda candidate: _count_known_headings(candidate[0])
    )
    if delimiter is None and len(candidates) > 1:
        raise InputError(f"{len(candidates)} worksheets list rooms or sensors; keep or show one")
    data_rows += islice(rows, MAX_ROWS + 1)
    if len(data_rows) > MAX_ROWS or len(heading_row.cells) > MAX_COLUMNS:
        raise InputError(f"a sheet has at most {MAX_ROWS:,} rows and {MAX_COLUMNS} columns")
    data_rows = [
        row
        for row in data_rows
        if row.cells != heading_row.cells
        and any(cell is not None and str(cell).strip() for cell in row.cells)
    ]
    return Sheet(_resolve_columns(heading_row, data_rows, vocabulary), data_rows, delimiter)


def _split_words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", _REMARK.sub("", unicodedata.normalize("NFKC", heading)).lower())


def _get_heading_role(cell: Cell) -> str:
    return _HEADINGS.get("".join(_split_words(cell[:200])), "") if isinstance(cell, str) else ""


def _count_known_headings(row: SheetRow) -> int:
    roles = set(map(_get_heading_role, row.cells[:MAX_COLUMNS])) - {""}
    return len(roles) if roles & _SUBJECT_HEADINGS or {"id", "name"} <= roles else 0


def _resolve_columns(
    heading_row: SheetRow, rows: list[SheetRow], vocabulary: Vocabulary
) -> list[SheetColumn]:
    columns = [
        SheetColumn(position, str(cell or "").strip()[:200], _get_heading_role(cell))
        for position, cell in enumerate(heading_row.cells)
    ]
    # In this order, because each decision uses the earlier ones.
    for general_role in ("room", "sensor", "id", "name", "tags", ""):
        for column in columns:
            if column.role == general_role:
                cells = [cell for row in rows if (cell := row.get_cell(column)) is not None]
                columns[column.position] = _resolve_column(column, columns, cells, vocabulary)
    first_columns: dict[tuple[str, str], SheetColumn] = {}
    for column in columns:
        first_column = first_columns.setdefault((column.role, column.parameter_name), column)
        if column.role and first_column is not column:
            raise InputError(
                f"the columns {first_column.heading!r} and {column.heading!r} both hold the "
                f"{column.role} {column.parameter_name}".rstrip()
            )
    return columns


def _resolve_column(
    column: SheetColumn, columns: list[SheetColumn], cells: Sequence[Cell], vocabulary: Vocabulary
) -> SheetColumn:
    roles = {other.role for other in columns}
    match column.role:
        case "room":
            is_numeric = all(str(cell).removesuffix(".0").isdecimal() for cell in cells)
            has_ids = roles.isdisjoint(("room id", "id")) and (is_numeric or "room name" in roles)
            return column._replace(role="room id" if has_ids else "room name")
        case "sensor":
            return column._replace(role="sensor name" if "sensor id" in roles else "sensor id")
        case "id":
            if "room id" not in roles and (column.position == 0 or "sensor id" not in roles):
                return column._replace(role="room id")
            return column._replace(role="")
        case "name" | "tags":
            subject = _find_subject(column, columns, cells, vocabulary)
            return column._replace(role=f"{subject} {column.role}")
    name = _find_parameter_name(column.heading, vocabulary)
    return column._replace(role="parameter", parameter_name=name) if name else column


def _find_subject(
    column: SheetColumn, columns: list[SheetColumn], cells: Sequence[Cell], vocabulary: Vocabulary
) -> Literal["room", "sensor"]:
    """Return whose name or tags `column` holds. Raise `InputError` if that is ambiguous."""
    roles = {other.role for other in columns}
    if "sensor id" not in roles or f"sensor {column.role}" in roles:
        return "room"
    if roles.isdisjoint(("room id", "room name")) or f"room {column.role}" in roles:
        return "sensor"
    if column.role == "tags":
        tags = {tag.lower() for cell in cells for tag in split_tags(cell)}
        has_room_tag = not tags.isdisjoint(vocabulary.room_tags)
        if has_room_tag == tags.isdisjoint(vocabulary.sensor_tags):
            return "room" if has_room_tag else "sensor"
    subjects = [
        "sensor" if other.role == "sensor id" else "room"
        for other in columns[: column.position]
        if other.role in ("room id", "room name", "sensor id")
    ]
    if subjects and (len(set(subjects)) == 1 or column.role == "name" or not cells):
        return "room" if subjects[-1] == "room" else "sensor"
    raise InputError(
        f"the column {column.heading!r} could describe rooms or sensors; "
        f"rename it to 'Room {column.role}' or 'Sensor {column.role}'"
    )


def _find_parameter_name(heading: str, vocabulary: Vocabulary) -> str | None:
    if prefix := _PARAMETER_PREFIX.match(heading):
        heading = heading[prefix.end() :]
    name = heading.lower() if heading.isidentifier() else "_".join(_split_words(heading))
    for known_name in (name, *vocabulary.parameter_names):
        if known_name in vocabulary.parameter_names and (
            known_name.replace("_", "") == name.replace("_", "")
        ):
            return known_name
    return name if prefix or _PARAMETER_SUFFIX.search(name) else None
