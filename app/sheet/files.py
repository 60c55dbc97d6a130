"""Conversion between CSV or XLSX files and rows of cells."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from domain.errors import InputError

MAX_BYTES = 10 * 2**20
MAX_ROWS = 100_000
MAX_COLUMNS = 200
_MAX_UNPACKED_BYTES = 50 * 2**20
_MAX_CELLS = 2_000_000

_DELIMITERS = ",;\t|"
_XLSX_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FORMULA_START = re.compile(r"'*[=+\-@\t\r]")
_FORMULA_ELEMENT = re.compile(rb"<(?:\w+:)?f[ >/]")
_CELL_RANGE = re.compile(rb"""<(?:\w+:)?(?:mergeCell|hyperlink)\s[^<>]*?ref=["']([\w:]+)""")

Cell = str | int | float | None


class Table(NamedTuple):
    rows: Iterable[Sequence[Cell]]
    delimiter: str | None = None
    """None for a worksheet."""


def read_tables(data: bytes, encoding: str) -> Iterator[Table]:
    """Yield each way to read `data` as a table: its worksheets, or the text by each delimiter.

    Raise `InputError` if `data` exceeds a limit, or is neither XLSX nor text in `encoding`.
    """
    if len(data) > MAX_BYTES:
        raise InputError(f"a sheet has at most {MAX_BYTES // 2**20} MiB")
    if data.startswith(_XLS_SIGNATURE):
        raise InputError("this is an XLS or encrypted workbook; save it as XLSX or CSV")
    if data.startswith(_XLSX_SIGNATURE):
        try:
            yield from _read_worksheets(data)
        except InputError:
            raise
        except Exception as error:  # openpyxl passes on the errors of several parsers
            raise InputError(f"cannot read the XLSX workbook: {error!s:.200}") from None
        return
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        raise InputError(
            f"the sheet is not {encoding.removesuffix('-sig')} text ({error!s:.100}); save it as "
            "CSV UTF-8 or XLSX, or state its encoding, such as cp1252 or utf-16"
        ) from None
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r:.50}") from None
    for delimiter in _DELIMITERS:
        yield Table(_read_csv_rows(text.removeprefix("\ufeff"), delimiter), delimiter)


def _read_csv_rows(text: str, delimiter: str) -> Iterator[list[Cell]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield [
                cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell) else cell
                for cell in row
            ]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None


def _read_worksheets(data: bytes) -> Iterator[Table]:
    import openpyxl

    has_formulas = _inspect_archive(data)
    with warnings.catch_warnings(action="ignore"):  # about features that hold no cell values
        workbook = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
        formulas = openpyxl.load_workbook(io.BytesIO(data)) if has_formulas else None
    for worksheet in workbook.worksheets:
        if worksheet.sheet_state == "visible":
            rows = _read_worksheet_rows(worksheet, formulas and formulas[worksheet.title])
            yield Table(rows)


def _inspect_archive(data: bytes) -> bool:
    """Return True if the workbook has a formula. Raise `InputError` if it is too large to load."""
    from openpyxl.worksheet.cell_range import CellRange

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise InputError(f"a workbook unpacks to at most {_MAX_UNPACKED_BYTES // 2**20} MiB")
        documents = [archive.read(name) for name in archive.namelist() if name.endswith(".xml")]
    sizes = (
        CellRange(reference.decode()).size
        for document in documents
        for reference in _CELL_RANGE.findall(document)
    )
    if sum(size["rows"] * size["columns"] for size in sizes) > MAX_ROWS:
        raise InputError(f"a workbook has at most {MAX_ROWS:,} merged or linked cells")
    return any(map(_FORMULA_ELEMENT.search, documents))


def _read_worksheet_rows(worksheet: Any, formula_worksheet: Any) -> Iterator[list[Cell]]:
    """Yield the values of `worksheet`. A formula without a stored result is read as its text."""
    column_count = min(worksheet.max_column, MAX_COLUMNS + 1)
    merged_values = {
        position: merged_range.start_cell.value
        for merged_range in worksheet.merged_cells.ranges
        for position in product(
            range(merged_range.min_row, merged_range.max_row + 1), [merged_range.min_col]
        )
    }
    for row_number in range(1, worksheet.max_row + 1):
        if row_number * column_count > _MAX_CELLS:
            raise InputError(f"a worksheet has at most {_MAX_CELLS:,} cells; delete unused rows")
        row: list[Cell] = []
        for position in product([row_number], range(1, column_count + 1)):
            cell = worksheet.cell(*position)
            value = merged_values.get(position, cell.value)
            # A formula whose stored result is empty text has the data type "str".
            if value is None and formula_worksheet and cell.data_type == "n":
                value = formula_worksheet.cell(*position).value
            row.append(value if value is None or type(value) in (int, float) else str(value))
        yield row


def write_csv(rows: Iterable[Sequence[Cell]]) -> bytes:
    """Return `rows` as CSV. Text that a spreadsheet would run as a formula gets a leading `'`."""
    output = io.StringIO()
    csv.writer(output).writerows(
        [
            f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell
            for cell in row
        ]
        for row in rows
    )
    return output.getvalue().encode("utf-8-sig")


def write_xlsx(rows: Iterable[Sequence[Cell]]) -> bytes:
    """Return `rows` as an XLSX workbook, in which all text has the text type and format."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook = openpyxl.Workbook(write_only=True)
    worksheet = workbook.create_sheet("Rooms and sensors")
    worksheet.freeze_panes = "A2"
    worksheet.sheet_format.defaultColWidth = 20

    def build_text_cell(text: str) -> Any:
        cell = WriteOnlyCell(worksheet, ILLEGAL_CHARACTERS_RE.sub(" ", text))
        cell.data_type, cell.number_format = "s", "@"
        return cell

    for row in rows:
        worksheet.append([build_text_cell(cell) if isinstance(cell, str) else cell for cell in row])
    output = io.BytesIO()
    workbook.save(output)
    return output.getvalue()
