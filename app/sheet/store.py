"""Import of a sheet into the control store, and export from it."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from app.sheet.columns import find_sheet
from app.sheet.files import Cell, read_tables, write_csv, write_xlsx
from app.sheet.merge import MergedSheet, build_vocabulary, merge_sheet
from bridges.control_store.apply import replace_rooms_and_sensors
from bridges.control_store.database import ControlStore
from bridges.control_store.differences import EntryChange
from bridges.control_store.rooms import get_next_room_id
from bridges.control_store.sensors import find_sensors
from bridges.control_store.site_spec import read_site_spec, validate_site_change
from domain.settings.stages import StageSettings
from domain.site.spec import SensorSpec, SiteSpec

SheetFormat = Literal["csv", "xlsx"]

_ROOM_HEADINGS = ("Room id", "Room name", "Building", "Room tags")
_SENSOR_HEADINGS = ("Sensor id", "Sensor name", "Sensor tags", "Profile", "Reference")


class ImportResult(NamedTuple):
    sheet: MergedSheet
    changes: list[EntryChange]
    """Empty if `sheet` has errors."""


def import_sheet(
    store: ControlStore, data: bytes, encoding: str, settings: StageSettings, *, dry_run: bool
) -> ImportResult:
    """Write the sheet `data` to `store` in one transaction, unless a row has an error.

    Raise `InputError` if `data` is unreadable, or if the resulting site would be invalid.
    """
    # Parsed first, because a large workbook would hold the write lock for seconds.
    with store.begin_read() as db:
        vocabulary = build_vocabulary(read_site_spec(db))
    parsed_sheet = find_sheet(read_tables(data, encoding), vocabulary)
    with store.begin_write() as db:
        stored_spec = read_site_spec(db)
        sheet = merge_sheet(stored_spec, parsed_sheet, get_next_room_id(db))
        if sheet.errors:
            return ImportResult(sheet, [])
        validate_site_change(stored_spec, sheet.spec, settings)
        changes = replace_rooms_and_sensors(db, stored_spec, sheet.spec)
        if dry_run:
            db.rollback()
    return ImportResult(sheet, changes)


def export_sheet(
    db: Connection, sheet_format: SheetFormat, excluded_room_ids: Collection[int] = ()
) -> bytes:
    """Return the rooms and sensors in `db` as a file that `import_sheet` reads back."""
    spec = read_site_spec(db)
    dev_euis = [row.dev_eui for row in find_sensors(db, excluded_room_ids=excluded_room_ids)]
    included_dev_euis = set(dev_euis)
    rooms = [
        room.model_copy(update={"sensors": list(included_dev_euis.intersection(room.sensors))})
        for room in spec.rooms
        if room.id not in excluded_room_ids
    ]
    rows = _build_rows(spec.model_copy(update={"rooms": rooms}), dev_euis)
    return write_csv(rows) if sheet_format == "csv" else write_xlsx(rows)


def _build_rows(spec: SiteSpec, dev_euis: list[str]) -> Iterator[list[Cell]]:
    """Yield the headings, a row for each of `dev_euis`, and one for each room without sensors."""
    parameter_names = sorted(
        {name for room in spec.rooms for name in room.parameters}.union(
            *(rule.parameters for rule in spec.rules), *(flow.parameters for flow in spec.flows)
        )
    )
    default_sensor = SensorSpec()

    def build_sensor_cells(dev_eui: str) -> list[Cell]:
        sensor = spec.sensors.get(dev_eui, default_sensor)
        tags = ", ".join(sensor.tags) or None
        return [dev_eui or None, sensor.name, tags, sensor.profile, sensor.reference]

    yield [*_ROOM_HEADINGS, *_SENSOR_HEADINGS, *(f"Parameter: {name}" for name in parameter_names)]
    for room in spec.rooms:
        room_cells = [room.id, room.name, room.building_id, ", ".join(room.tags) or None]
        values = [room.parameters.get(name) for name in parameter_names]
        values = [
            int(value) if value and value % 1 == 0 and abs(value) < 1e15 else value
            for value in values
        ]
        for dev_eui in sorted(room.sensors) or [""]:
            yield [*room_cells, *build_sensor_cells(dev_eui), *values]
    assigned_dev_euis = {dev_eui for room in spec.rooms for dev_eui in room.sensors}
    for dev_eui in dev_euis:
        if dev_eui not in assigned_dev_euis:
            yield [*(None for _ in _ROOM_HEADINGS), *build_sensor_cells(dev_eui)]
