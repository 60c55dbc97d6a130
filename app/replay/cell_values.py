"""Reads the text of a CSV cell as a reading, under both decimal marks."""

from functools import lru_cache
from typing import Literal

from app.replay.cells import ConventionDetector
from app.replay.row_cells import CellSelector, ValueColumn, split_cell

CellValues = tuple[str, float | None, float | None]
"""The metric, and its value with a decimal point and with a decimal comma."""

_EMPTY_VALUES = frozenset(
    {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "undefined", "unavailable", "unknown"}
)
_BOOLEANS = {"true": True, "false": False}
_CACHE_SIZE = 8192
MAX_CACHED_TEXT_LENGTH = 256


class CellValueReader:
    """Reads the cells of one file, and collects the evidence for its decimal mark."""

    def __init__(self, cell_selector: CellSelector, delimiter: str) -> None:
        self._read_cell = cell_selector.read_cell
        self._decimal_mark = ConventionDetector()
        # Spreadsheets use a semicolon delimiter in locales with a decimal comma.
        self._may_use_decimal_comma = delimiter == ";"
        self.has_battery_unit = False
        self.line = 0
        """The line of the next cells, for error messages."""
        self.read_cached_values = lru_cache(maxsize=_CACHE_SIZE)(self.read_values)
        """Sensors repeat few distinct values, and a repeated cell adds no evidence."""

    def read_values(
        self, column: ValueColumn, text: str, row_unit: str
    ) -> CellValues | Literal["empty", "invalid"]:
        """Return the reading in the cell `text`. `row_unit` applies if `text` has no unit."""
        text = text.strip()
        if text.lower() in _EMPTY_VALUES:
            return "empty"
        numbers, unit = split_cell(text)
        self._may_use_decimal_comma |= numbers[0] != numbers[1] and "," in text
        point_number, comma_number = self._decimal_mark.observe_cell(numbers, self.line, text)
        unit, (min_unchanged, max_unchanged) = unit or row_unit, column.unchanged_range
        if point_number is None:
            point_reading = self._read_cell(column, _BOOLEANS.get(text.lower(), text), "")
        elif (
            point_number == comma_number
            and min_unchanged <= point_number <= max_unchanged
            and not unit
        ):
            return column.name.metric, point_number, point_number
        else:
            point_reading = self._read_cell(column, point_number, unit)
        comma_reading = (
            point_reading
            if point_number == comma_number
            else self._read_cell(column, comma_number, unit)
        )
        reading = point_reading or comma_reading
        if reading is None:
            return "invalid"
        metric = reading.metric
        self.has_battery_unit |= metric == "battery" and bool(reading.unit or column.spec)
        return (
            metric,
            point_reading.value if point_reading else None,
            comma_reading.value if comma_reading and comma_reading.metric == metric else None,
        )

    def choose_decimal_index(self) -> int:
        """Return 0 for a decimal point and 1 for a comma. Raise `InputError` if it is ambiguous."""
        # Read 1.234 with a decimal point unless the file has evidence of decimal commas.
        if not self._may_use_decimal_comma:
            return 0
        return self._decimal_mark.choose_index(
            "has two meanings: pass --decimal point or --decimal comma"
        )
