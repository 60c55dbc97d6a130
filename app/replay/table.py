"""Reads a CSV file in wide format (a column per metric) or long format (a metric per row).

Exports may be ordered newest first or by series, so the rows are sorted in a temporary on-disk
SQLite database, in constant memory.
"""

import csv
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Literal

from msgspec import msgpack

from app.replay.cell_values import MAX_CACHED_TEXT_LENGTH, CellValueReader, CellValues
from app.replay.cells import CellCandidates, ConventionDetector, TimestampParser
from app.replay.columns import ColumnLayout, find_layout
from app.replay.headings import HeadingResolver
from app.replay.records import IgnoredInput, RejectedInput, SensorSample
from app.replay.row_assignment import RowAssigner
from app.replay.row_cells import CellSelector, ValueColumn, find_row_unit
from app.replay.samples import ReadingRow, group_into_samples
from domain.sensor_ids import is_dev_eui, normalize_sensor_id
from domain.site.snapshot import Site
from topologies.ingest.classification.vocabulary import ValueFilter

MAX_COLUMNS = 1000
_INSERT_BATCH_SIZE = 500

_SensorColumns = list[tuple[tuple[int | None, str], list[ValueColumn]]]
"""Runs of adjacent value columns, each with the room id and devEui that they belong to."""

_StoredRow = tuple[float | None, float | None, bytes]
"""The `CellCandidates` of the time, then the encoded line number, room id, devEui and cells."""

_encode_row = msgpack.Encoder().encode
_decode_row = msgpack.Decoder(tuple[int, int | None, str, list[CellValues]]).decode


@dataclass(frozen=True, slots=True)
class CsvOptions:
    """Values that a CSV file may omit or leave ambiguous."""

    room: int | None = None
    sensor: str | None = None
    dates: Literal["dmy", "mdy"] | None = None
    decimal: Literal["point", "comma"] | None = None


@dataclass(frozen=True, slots=True)
class CsvHeader:
    line: int
    delimiter: str
    layout: ColumnLayout


def find_header(lines: Sequence[str], site: Site) -> CsvHeader | None:
    """Return the header in `lines`, skipping any title or annotations, or None."""
    heading_resolver, timestamp_parser = HeadingResolver(site), TimestampParser(site.timezone)
    for index, line in enumerate(lines):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True)[:2]:
            if not 0 < line.count(delimiter) < MAX_COLUMNS:
                continue
            try:
                reader = csv.reader(lines[index:], delimiter=delimiter, skipinitialspace=True)
                headings = next(reader)
                end_line = index + reader.line_num
                rows = [row for _, row in zip(range(10), reader, strict=False)]
            except csv.Error:
                continue
            if layout := find_layout(headings, rows, heading_resolver, timestamp_parser):
                return CsvHeader(end_line, delimiter, layout)
    return None


class CsvReader:
    def __init__(self, header: CsvHeader, site: Site, options: CsvOptions) -> None:
        self._header = header
        self._options = options
        self._heading_resolver = HeadingResolver(site)
        self._timestamp_parser = TimestampParser(
            header.layout.parse_timezone() or site.timezone,
            options.dates or header.layout.parse_date_order(),
        )
        self._site = site
        self._cell_selector = CellSelector(site, self._heading_resolver)
        # A DevEUI cannot be an entity id, so it names the sensor of all entities.
        self._merges_entities = is_dev_eui(normalize_sensor_id(options.sensor or "") or "")
        self._row_assigner = RowAssigner(site, options.room, options.sensor)
        self._date_order = ConventionDetector()
        self._value_reader = CellValueReader(self._cell_selector, header.delimiter)
        self._assign_wide_columns = lru_cache(maxsize=4096)(self._assign_columns)
        self.unused_columns = self._cell_selector.unused_names
        """Headings, or values of the metric column, that map to no metric."""
        self.row_count = self.replayed_row_count = 0

    def read_inputs(
        self, lines: Iterable[str]
    ) -> Iterator[SensorSample | IgnoredInput | RejectedInput]:
        """Yield the rejected and ignored `lines` after the header, then the samples in time order.

        Raise `InputError` before the first sample if the date order or decimal mark is ambiguous.
        """
        with closing(sqlite3.connect("", check_same_thread=False)) as db:
            db.execute("CREATE TABLE rows (time0, time1, content)")
            yield from self._store_rows(lines, db)
            yield from group_into_samples(
                self._load_sorted_rows(db),
                has_battery_unit=self._value_reader.has_battery_unit,
                is_periodic=not self._header.layout.is_written_on_change,
            )

    def _load_sorted_rows(self, db: sqlite3.Connection) -> Iterator[ReadingRow]:
        time_column = f"time{self._choose_date_index()}"
        get_reading = itemgetter(0, 1 + self._choose_number_index())
        query = f"SELECT {time_column}, content FROM rows ORDER BY 1, rowid"
        for measured_at, content in db.execute(query):
            self.replayed_row_count += 1
            line, room_id, dev_eui, cells = _decode_row(content)
            yield line, measured_at, room_id, dev_eui, map(get_reading, cells)

    def _insert_batch(self, db: sqlite3.Connection, batch: list[_StoredRow]) -> None:
        db.executemany("INSERT INTO rows VALUES (?, ?, ?)", batch)
        self.row_count += len(batch)
        batch.clear()

    def _store_rows(
        self, lines: Iterable[str], db: sqlite3.Connection
    ) -> Iterator[IgnoredInput | RejectedInput]:
        """Insert the readings in `lines` into `db`, and yield the lines and cells with none."""
        batch: list[_StoredRow] = []
        header, layout = self._header, self._header.layout
        reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
        while True:
            line = header.line + reader.line_num + 1
            try:
                row = next(reader, None)
            except csv.Error as error:
                end_line = header.line + reader.line_num
                yield RejectedInput(
                    line, "invalid_row", f"check the quotes up to line {end_line}: {error}"
                )
                continue
            if row is None:
                break
            text, cell_count = layout.get_time_text(row), len(row)
            if not text.strip() and not "".join(row).strip():
                continue
            if cell_count < len(layout.headings):
                row += [""] * (len(layout.headings) - cell_count)
            timestamps = self._date_order.observe_cell(
                self._timestamp_parser.parse_cell(text, layout.get_series(row)), line, text
            )
            if timestamps[0] is None:
                # Each table in an InfluxDB export has its own header.
                if next_layout := self._parse_repeated_header(row[:cell_count], layout):
                    layout = next_layout
                elif not row[0].startswith("#"):
                    yield RejectedInput(line, "invalid_time", f"not a date and time: {text:.40}")
                continue
            if cell_count > len(layout.headings) and "".join(row[len(layout.headings) :]).strip():
                yield RejectedInput(line, "invalid_row", "more cells than the header has")
                continue
            if skipped_inputs := self._read_cells(line, timestamps, row, layout, batch):
                yield from skipped_inputs
            if len(batch) >= _INSERT_BATCH_SIZE:
                self._insert_batch(db, batch)
        self._insert_batch(db, batch)

    def _parse_repeated_header(
        self, row: list[str], current_layout: ColumnLayout
    ) -> ColumnLayout | None:
        missing_heading_count = len(current_layout.headings) - len(row)
        if row == list(current_layout.headings[missing_heading_count:]):
            return current_layout
        return find_layout(row, None, self._heading_resolver, self._timestamp_parser)

    def _read_cells(
        self,
        line: int,
        timestamps: CellCandidates,
        row: list[str],
        layout: ColumnLayout,
        batch: list[_StoredRow],
    ) -> list[IgnoredInput | RejectedInput]:
        """Append the readings of `row` to `batch`. Return what was ignored or rejected."""
        has_sensor = not (self._merges_entities and layout.has_entity_column)
        sensor_cell = (
            row[layout.sensor_index] if has_sensor and layout.sensor_index is not None else None
        )
        room_cell = None if layout.room_index is None else row[layout.room_index]
        if layout.value_indexes:
            sensor_columns = self._assign_columns(layout, sensor_cell, room_cell, row)
            row_unit = find_row_unit(layout, row)
        else:
            sensor_columns, row_unit = self._assign_wide_columns(layout, sensor_cell, room_cell), ""
        if not sensor_columns:
            return [IgnoredInput(line, "unknown_metric" if sensor_columns is None else "filtered")]
        reader = self._value_reader
        reader.line, read_cached_values = line, reader.read_cached_values
        rejected_inputs: list[IgnoredInput | RejectedInput] = []
        for (room_id, dev_eui), columns in sensor_columns:
            cells = []
            for column in columns:
                text = row[column.position]
                if len(text) <= MAX_CACHED_TEXT_LENGTH:
                    values = read_cached_values(column, text, row_unit)
                else:
                    values = reader.read_values(column, text, row_unit)
                if isinstance(values, tuple):
                    cells.append(values)
                elif values == "invalid" and column.name.value_filter is ValueFilter.ANY:
                    detail = f"not a value of {column.name.metric}: {text.strip():.40}"
                    rejected_inputs.append(RejectedInput(line, "invalid_value", detail))
            if cells:
                content = _encode_row((line, room_id, dev_eui, cells))
                batch.append((timestamps[0], timestamps[1], content))
        return rejected_inputs

    def _assign_columns(
        self,
        layout: ColumnLayout,
        sensor_cell: str | None,
        room_cell: str | None,
        row: Sequence[str] = (),
    ) -> _SensorColumns | None:
        """Return the value columns that pass the filters, or None if no column has a metric.

        Only the long format needs `row`.
        """
        sensor_id = self._row_assigner.find_sensor(sensor_cell, room_cell)
        profile_name = self._site.get_sensor(sensor_id).profile
        columns = self._cell_selector.select_columns(layout, row, profile_name)
        if not columns:
            return None
        return [
            (assignment, list(adjacent_columns))
            for sensor, adjacent_columns in groupby(columns, attrgetter("sensor"))
            if (assignment := self._row_assigner.assign_row(sensor or sensor_cell, room_cell))
        ]

    def _choose_date_index(self) -> int:
        return self._date_order.choose_index(
            "may be day or month first: pass --dates dmy or --dates mdy"
        )

    def _choose_number_index(self) -> int:
        if self._options.decimal:
            return ("point", "comma").index(self._options.decimal)
        return self._value_reader.choose_decimal_index()
