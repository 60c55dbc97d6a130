"""Summaries of a stream's uplinks, and the SQL that reads the uplinks in bulk."""

from collections.abc import Sequence
from operator import mul
from typing import Any

from msgspec import Struct, json
from sqlalchemy import ColumnElement, Text, cast, func

from bridges.history.schema import uplinks

UplinkRow = tuple[int, tuple[float, ...]]
"""`measured_at_us` and the readings."""


class Rollup(Struct, array_like=True, gc=False):
    """A summary of uplinks, with one entry per metric in each tuple. Its field order is stored."""

    last_measured_at_us: int
    uplink_count: int
    minimums: tuple[float, ...]
    means: tuple[float, ...]
    maximums: tuple[float, ...]
    last_values: tuple[float, ...]


_UPLINKS_DECODER = json.Decoder(list[UplinkRow])
_ROLLUPS_DECODER = json.Decoder(list[Rollup])
_NUMBERS_DECODER = json.Decoder(list[float])
_BRACKETS_TO_COMMAS = str.maketrans("[]", ",,")

CONCATENATED_UPLINKS: ColumnElement[Any] = func.aggregate_strings(
    "[" + cast(uplinks.c.measured_at_us, Text) + "," + uplinks.c.readings + "]", ","
)
"""A group of uplinks as one text, which is several times faster to fetch than its rows."""
CONCATENATED_NUMBERS: ColumnElement[Any] = func.aggregate_strings(
    cast(uplinks.c.measured_at_us, Text) + uplinks.c.readings, ""
)
"""A group of uplinks as `time[value,value]time[value,value]`: one concatenation per row."""


def decode_uplinks(concatenated_uplinks: str) -> list[UplinkRow]:
    """Decode a result of `CONCATENATED_UPLINKS`, in time order."""
    return sorted(_UPLINKS_DECODER.decode(f"[{concatenated_uplinks}]"))


def decode_uplink_columns(text: str) -> list[list[float]]:
    """Decode one stream's `CONCATENATED_NUMBERS` to `measured_at_us` and a column per metric.

    The columns are in time order. No object is created per row.
    """
    column_count = text.count(",", 0, text.index("]")) + 2
    numbers = _NUMBERS_DECODER.decode(f"[{text[:-1].translate(_BRACKETS_TO_COMMAS)}]")
    columns = [numbers[index::column_count] for index in range(column_count)]
    times_us = columns[0]
    if times_us == sorted(times_us):
        return columns
    row_order = sorted(range(len(times_us)), key=times_us.__getitem__)
    return [[column[row_index] for row_index in row_order] for column in columns]


def decode_rollups(concatenated_summaries: str) -> list[Rollup]:
    return _ROLLUPS_DECODER.decode(f"[{concatenated_summaries}]")


def summarize_uplinks(rows: Sequence[UplinkRow]) -> Rollup:
    """Return the rollup of `rows`, which are in time order and not empty."""
    columns = list(zip(*[readings for _, readings in rows], strict=True))
    minimums, maximums = tuple(map(min, columns)), tuple(map(max, columns))
    means = _clamp_means([sum(column) / len(rows) for column in columns], minimums, maximums)
    return Rollup(rows[-1][0], len(rows), minimums, means, maximums, rows[-1][1])


def merge_rollups(parts: Sequence[Rollup]) -> Rollup:
    """Return the rollup of the uplinks of all `parts`, which have the same metrics."""
    if len(parts) == 1:
        return parts[0]
    counts = [part.uplink_count for part in parts]
    total_count = sum(counts)
    minimums = tuple(map(min, *[part.minimums for part in parts]))
    maximums = tuple(map(max, *[part.maximums for part in parts]))
    means = [
        sum(map(mul, column, counts)) / total_count
        for column in zip(*[part.means for part in parts], strict=True)
    ]
    newest = max(parts, key=lambda part: part.last_measured_at_us)
    return Rollup(
        newest.last_measured_at_us,
        total_count,
        minimums,
        _clamp_means(means, minimums, maximums),
        maximums,
        newest.last_values,
    )


def _clamp_means(
    means: Sequence[float], minimums: Sequence[float], maximums: Sequence[float]
) -> tuple[float, ...]:
    """Keep `means` finite: a sum can overflow, and JSON has no infinity."""
    return tuple(map(min, maximums, map(max, minimums, means)))
