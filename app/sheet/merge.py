"""Merges a sheet into a site's rooms and sensors.

A sheet defines the columns that it has, for the rooms and sensors that it lists: an empty cell
clears a setting. All other settings, rooms and sensors stay unchanged.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from app.sheet.cells import parse_cell
from app.sheet.columns import Sheet, SheetColumn, SheetRow, Vocabulary
from domain.errors import InputError
from domain.flows.fields import MAX_PARAMETERS
from domain.site.spec import RoomSpec, SensorSpec, SiteSpec

_ROOM_FIELDS = {"room name": "name", "building": "building_id", "room tags": "tags"}
_SENSOR_FIELDS = {
    "sensor name": "name",
    "sensor tags": "tags",
    "profile": "profile",
    "reference": "reference",
}


class RowIssue(NamedTuple):
    row: int
    column: str
    """The heading, or empty if the issue concerns the whole row."""
    message: str

    def format_line(self) -> str:
        return f"row {self.row}{self.column and ', '}{self.column}: {self.message}"


class MergedSheet(NamedTuple):
    spec: SiteSpec
    """Unchanged if there are `errors`."""
    columns: list[SheetColumn]
    errors: list[RowIssue]
    warnings: list[RowIssue]


class _RowValue(NamedTuple):
    row: int
    value: Any


_ValuesByColumn = dict[SheetColumn, _RowValue]


def merge_sheet(spec: SiteSpec, sheet: Sheet, next_room_id: int | None = None) -> MergedSheet:
    """Return `spec` with the rooms and sensors of `sheet`.

    New rooms that have only a name are numbered from `next_room_id`; if that is None, they are
    errors. Raise `InputError` if `sheet` has too many parameter columns.
    """
    merger = _SheetMerger(spec, sheet, next_room_id)
    for row in sheet.rows:
        merger.add_row(row)
    if not merger.errors:
        spec = merger.build_spec()
    return MergedSheet(spec, sheet.columns, merger.errors, merger.warnings)


def build_vocabulary(spec: SiteSpec) -> Vocabulary:
    flows: list[Any] = [*spec.rules, *spec.flows]
    return Vocabulary(
        {name for owner in (*flows, *spec.rooms) for name in owner.parameters},
        {tag for flow in flows for tag in flow.room_tags}.union(
            *(room.tags for room in spec.rooms)
        ),
        {tag for flow in flows for tag in flow.sensor_tags}.union(
            *(sensor.tags for sensor in spec.sensors.values())
        ),
    )


class _SheetMerger:
    def __init__(self, spec: SiteSpec, sheet: Sheet, next_room_id: int | None) -> None:
        self._spec, self._sheet = spec, sheet
        self._columns = [column for column in sheet.columns if column.role]
        self._column_by_role = {column.role: column for column in self._columns}
        self._room_column = self._column_by_role.get("room id") or self._column_by_role.get(
            "room name"
        )
        if sum(column.role == "parameter" for column in self._columns) > MAX_PARAMETERS:
            raise InputError(f"a sheet has at most {MAX_PARAMETERS} parameter columns")
        self._room_values: defaultdict[int, _ValuesByColumn] = defaultdict(dict)
        self._sensor_values: defaultdict[str, _ValuesByColumn] = defaultdict(dict)
        self._assignments: dict[str, _RowValue] = {}
        self.errors: list[RowIssue] = []
        self.warnings: list[RowIssue] = []

        self._rooms_by_name: defaultdict[str, dict[int, int | None]] = defaultdict(dict)
        """The building of each room, by casefolded name and room id."""
        for room in spec.rooms:
            self._rooms_by_name[(room.name or f"Room {room.id}").casefold()][room.id] = (
                room.building_id
            )
        self._new_room_ids: Iterator[int] | None = None
        if next_room_id is not None:
            id_column = self._column_by_role.get("room id")
            cells = (str(row.get_cell(id_column)) for row in sheet.rows) if id_column else ()
            listed_ids = [int(cell) + 1 for cell in cells if cell.isdecimal() and len(cell) < 19]
            self._new_room_ids = count(max([next_room_id, *listed_ids]))

    def add_row(self, row: SheetRow) -> None:
        error_count = len(self.errors)
        values = self._parse_row(row)
        if len(self.errors) > error_count:
            return
        by_role = {column.role: value for column, value in values.items()}
        try:
            room_id = self._find_room_id(by_role)
        except ValueError as error:
            self.errors.append(
                RowIssue(row.number, self._column_by_role["room name"].heading, str(error))
            )
            return
        dev_euis = by_role.get("sensor id", [])
        if room_id is not None:
            self._room_values.setdefault(room_id, {})
        for dev_eui in dev_euis:
            self._add_sensor(row, dev_eui, room_id, "reference" in by_role)
        for column, value in values.items():
            if column.role in _SENSOR_FIELDS:
                targets, subject = [self._sensor_values[dev_eui] for dev_eui in dev_euis], "sensor"
            elif column.role in _ROOM_FIELDS or column.role == "parameter":
                targets, subject = [] if room_id is None else [self._room_values[room_id]], "room"
            else:
                continue
            if not targets and column.role != "building":
                message = f"the row has no {subject} to which this belongs"
                self.errors.append(RowIssue(row.number, column.heading, message))
            for target in targets:
                earlier = target.setdefault(column, _RowValue(row.number, value))
                if column.role.endswith("tags"):
                    tags = list(dict.fromkeys([*earlier.value, *value]))
                    target[column] = earlier._replace(value=tags)
                elif earlier.value != value:
                    message = (
                        f"row {earlier.row} gives this {subject} {earlier.value!r}, not {value!r}"
                    )
                    self.errors.append(RowIssue(row.number, column.heading, message))

    def _parse_row(self, row: SheetRow) -> dict[SheetColumn, Any]:
        if any(str(cell or "").strip() for cell in row.cells[len(self._sheet.columns) :]):
            message = "it has more cells than there are headings; put a list in quotes"
            self.errors.append(RowIssue(row.number, "", message))
        values = {}
        for column in self._columns:
            if (cell := row.get_cell(column)) is not None:
                try:
                    values[column] = parse_cell(cell, column, self._sheet.delimiter)
                except ValueError as error:
                    self.errors.append(RowIssue(row.number, column.heading, str(error)))
        return values

    def _find_room_id(self, values: dict[str, Any]) -> int | None:
        """Return the room of a row, or None. Raise `ValueError` for an unknown or shared name."""
        name, building_id = values.get("room name"), values.get("building")
        room_id: int | None = values.get("room id")
        if name is None:
            return room_id
        building_by_room = self._rooms_by_name[name.casefold()]
        if room_id is None:
            matches = [
                other_id
                for other_id, other_building_id in building_by_room.items()
                if building_id is None or other_building_id in (None, building_id)
            ]
            if len(matches) > 1:
                raise ValueError(f"{len(matches)} rooms are named {name!r}; add the Room id")
            if not matches and self._new_room_ids is None:
                raise ValueError(f"no room is named {name!r}; add the Room id")
            room_id = matches[0] if matches else next(self._new_room_ids or count())
        building_by_room[room_id] = building_id or building_by_room.get(room_id)
        return room_id

    def _add_sensor(
        self, row: SheetRow, dev_eui: str, room_id: int | None, is_reference: bool
    ) -> None:
        self._sensor_values.setdefault(dev_eui, {})
        if self._room_column is None:
            return
        earlier = self._assignments.setdefault(dev_eui, _RowValue(row.number, room_id))
        if earlier.value != room_id:
            message = f"row {earlier.row} has sensor {dev_eui} in another room"
            self.errors.append(RowIssue(row.number, self._room_column.heading, message))
        elif room_id is None and not is_reference:
            message = f"sensor {dev_eui} has no room, so no rule watches it"
            self.warnings.append(RowIssue(row.number, self._room_column.heading, message))

    def build_spec(self) -> SiteSpec:
        rooms = {room.id: room for room in self._spec.rooms}
        dev_euis_by_room = defaultdict(list)
        for dev_eui, (_, room_id) in self._assignments.items():
            dev_euis_by_room[room_id].append(dev_eui)
        for room_id in {**rooms, **self._room_values}:
            room = rooms.get(room_id) or RoomSpec(id=room_id)
            kept_dev_euis = [
                dev_eui for dev_eui in room.sensors if dev_eui not in self._assignments
            ]
            fields: dict[str, Any] = {"sensors": kept_dev_euis + dev_euis_by_room[room_id]}
            if (values := self._room_values.get(room_id)) is not None:
                fields |= self._build_fields(_ROOM_FIELDS, values)
                fields["parameters"] = self._merge_parameters(room, values)
            rooms[room_id] = room.model_copy(update=fields)
        sensors, default_sensor = dict(self._spec.sensors), SensorSpec()
        for dev_eui, values in self._sensor_values.items():
            fields = self._build_fields(_SENSOR_FIELDS, values)
            if dev_eui in sensors or any(fields.values()):
                sensors[dev_eui] = sensors.get(dev_eui, default_sensor).model_copy(update=fields)
        return self._spec.model_copy(update={"rooms": list(rooms.values()), "sensors": sensors})

    def _build_fields(
        self, field_by_role: dict[str, str], values: _ValuesByColumn
    ) -> dict[str, Any]:
        return {
            field: values[column].value if column in values else [] if field == "tags" else None
            for role, field in field_by_role.items()
            if (column := self._column_by_role.get(role))
        }

    def _merge_parameters(self, room: RoomSpec, values: _ValuesByColumn) -> dict[str, float]:
        parameters = dict(room.parameters)
        for column in self._columns:
            if column.role == "parameter" and column in values:
                parameters[column.parameter_name] = values[column].value
            else:
                parameters.pop(column.parameter_name, None)
        return parameters
