"""Parsing of a sheet's cells."""

import math
import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from app.sheet.columns import SheetColumn, split_tags
from app.sheet.files import Cell
from domain.flows.fields import Identifier, Tags
from domain.sensor_ids import is_dev_eui, normalize_sensor_id
from domain.site.fields import Id, Label, parse_dev_eui

_ID, _LABEL = TypeAdapter(Id), TypeAdapter(Label)
_TAGS, _IDENTIFIER = TypeAdapter(Tags), TypeAdapter(Identifier)

_MAX_EXACT_DIGITS = 15
"""Spreadsheets round a number to this many digits."""
_SCIENTIFIC_NOTATION = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
_GROUPED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


def parse_cell(cell: Cell, column: SheetColumn, delimiter: str | None) -> Any:
    """Return the value of the non-empty `cell` in `column`. Raise `ValueError` if it is invalid."""
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    try:
        match column.role:
            case "room id" | "building":
                return _ID.validate_python(text)
            case "room tags" | "sensor tags":
                return _TAGS.validate_python(split_tags(text))
            case "sensor id":
                return _parse_sensor_ids(text, is_number=not isinstance(cell, str))
            case "reference":
                return _IDENTIFIER.validate_python(text)
            case "parameter":
                _IDENTIFIER.validate_python(column.parameter_name)
                return _parse_number(cell, delimiter) if isinstance(cell, str) else float(text)
            case _:
                return _LABEL.validate_python(text.replace("\0", ""))
    except ValidationError as error:
        if column.role in ("room id", "building"):
            raise ValueError(f"must be a whole number from 1, not {text!r:.60}") from None
        message = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ValueError(re.sub(r"^(String|Value|List) should", "must", message)) from None


def _parse_sensor_ids(text: str, is_number: bool) -> list[str]:
    """Return the one sensor id in `text`, or the DevEUIs if it is a list of them."""
    is_rounded = len(text) > _MAX_EXACT_DIGITS and not text[_MAX_EXACT_DIGITS:].strip("0")
    if _SCIENTIFIC_NOTATION.fullmatch(text) or (is_number and is_rounded):
        raise ValueError(
            f"the spreadsheet has rounded this id to the number {text:.60}; "
            "format the column as text and enter it again"
        )
    parts = re.findall(r"[^\s,;|]+", text)
    if len(parts) > 1 and any(is_dev_eui(normalize_sensor_id(part) or "") for part in parts):
        return [parse_dev_eui(part) for part in parts]
    return [parse_dev_eui(text)]


def _parse_number(text: str, delimiter: str | None) -> float:
    text = text.replace("\N{MINUS SIGN}", "-")
    # A comma as the delimiter implies that a point is the decimal separator.
    if (match := _GROUPED_THOUSANDS.fullmatch(text)) and (match[1] == "," or delimiter != ","):
        raise ValueError(f"{text} is ambiguous; write it without a thousands separator")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"must be a number without a unit, such as 21.5, not {text!r:.60}")
    return number
