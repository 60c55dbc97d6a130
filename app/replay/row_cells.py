"""Selects the cells of a CSV row that hold readings, and reads each with its unit."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from app.replay.cells import CellCandidates, parse_number_cell
from app.replay.columns import ColumnLayout
from app.replay.headings import Heading, HeadingResolver, is_unit
from domain.errors import InputError
from domain.site.catalog import get_catalog
from domain.site.profiles import MetricSpec
from domain.site.snapshot import Site
from topologies.ingest.classification.names import ResolvedName
from topologies.ingest.classification.profiles import read_profile_value
from topologies.ingest.classification.selection import rank_key
from topologies.ingest.classification.values import (
    Quantity,
    Reading,
    get_unchanged_range,
    read_value,
)
from topologies.ingest.classification.vocabulary import ValueFilter

_MAX_UNUSED_NAMES = 50
_NUMBER_WITH_UNIT = re.compile(r"([-+\u2212]?[\d.,' \u00a0\u202f]*\d)\s*([^\d\s.,].*)")
_CLIMATE_DOMAINS = ("climate", "humidifier")


@dataclass(frozen=True, slots=True, eq=False)
class ValueColumn:
    """A column that holds a metric. `spec` is set if a profile defines the metric."""

    position: int
    name: ResolvedName
    spec: MetricSpec | None = None
    sensor: str | None = None
    unchanged_range: tuple[float, float] = math.inf, -math.inf
    """A number without a unit that is within these bounds is the reading."""


class CellSelector:
    """Finds the value columns of rows for `site`."""

    def __init__(self, site: Site, heading_resolver: HeadingResolver) -> None:
        self._site = site
        self._state_metrics = get_catalog(site).state_metrics
        self._resolve_heading = heading_resolver.resolve_heading
        self._select_wide_columns = lru_cache(maxsize=64)(self._select_wide_columns_uncached)
        self._select_long_columns = lru_cache(maxsize=1024)(self._select_long_columns_uncached)
        self.unused_names: dict[str, None] = {}
        """Headings, or values of the metric column, that map to no metric."""

    def select_columns(
        self, layout: ColumnLayout, row: Sequence[str], profile_name: str | None
    ) -> list[ValueColumn]:
        """Return the columns of `row` with a metric, for a sensor with `profile_name`.

        Raise `InputError` if two headings name the same metric.
        """
        if not layout.value_indexes:
            return self._select_wide_columns(layout, profile_name)
        names = [row[index].strip() for index in layout.name_indexes]
        name = next((name for name in names if name not in ("", "value") and not is_unit(name)), "")
        domain = None if layout.domain_index is None else row[layout.domain_index]
        filled_indexes = (index for index in layout.value_indexes if row[index].strip())
        value_index = next(filled_indexes, layout.value_indexes[0])
        return self._select_long_columns(layout, profile_name, name, domain, value_index)

    def _select_long_columns_uncached(
        self,
        layout: ColumnLayout,
        profile_name: str | None,
        name: str,
        domain: str | None,
        value_index: int,
    ) -> list[ValueColumn]:
        heading = self._resolve_heading(name)
        if domain is not None and not heading.is_alias:
            heading = self._resolve_heading(name := f"{domain}.{name}")
        if name.partition(".")[0] in _CLIMATE_DOMAINS:
            # The state of such an entity is its mode, and its `temperature` is a setpoint.
            headings = {
                index: heading
                if heading.name and heading.name.metric == metric
                else Heading(metric, ResolvedName(metric))
                for metric, index in layout.climate_indexes.items()
            }
        else:
            headings = {value_index: heading}
        columns = self._bind_columns(headings, profile_name)
        if not columns and name:
            self._add_unused_name(name)
        return columns

    def _select_wide_columns_uncached(
        self, layout: ColumnLayout, profile_name: str | None
    ) -> list[ValueColumn]:
        headings = {
            index: self._resolve_heading(layout.headings[index])
            for index in layout.list_data_indexes()
        }
        unknown_keys = [heading.key for heading in headings.values() if heading.name is None]
        groups: dict[tuple[str | None, str], list[ValueColumn]] = {}
        for column in self._bind_columns(headings, profile_name):
            if not (column.name.conflicts and any(map(column.name.conflicts.search, unknown_keys))):
                groups.setdefault((column.sensor, column.name.metric), []).append(column)
        columns = [
            chosen
            for group in groups.values()
            if (chosen := _choose_column(group, headings, layout.headings))
        ]
        for index in sorted(headings.keys() - {column.position for column in columns}):
            self._add_unused_name(layout.headings[index].strip())
        return columns

    def _bind_columns(
        self, headings: dict[int, Heading], profile_name: str | None
    ) -> list[ValueColumn]:
        """Return a column for each of `headings`, by index, that gives a metric."""
        profile = self._site.profiles.get(profile_name or "")
        profile_metrics = profile.metrics if profile else {}
        columns = []
        for index, heading in headings.items():
            profile_columns = [
                ValueColumn(index, ResolvedName(metric), spec, heading.sensor)
                for metric, spec in profile_metrics.items()
                if spec and (spec.path or metric) == heading.key
            ]
            columns += profile_columns
            name = heading.name
            if name and not profile_columns and name.metric not in profile_metrics:
                column = ValueColumn(index, name, None, heading.sensor)
                if name.metric not in self._state_metrics:
                    column = replace(column, unchanged_range=get_unchanged_range(name))
                columns.append(column)
        return columns

    def _add_unused_name(self, name: str) -> None:
        if len(self.unused_names) < _MAX_UNUSED_NAMES:
            self.unused_names[name] = None

    def read_cell(self, column: ValueColumn, raw_value: object, unit: str) -> Reading | None:
        """Return the reading for `raw_value` in `unit`, which may be empty, or None."""
        name, spec = column.name, column.spec
        if unit:
            raw_value = Quantity(raw_value, unit)
        is_state = name.metric in self._state_metrics
        if spec:
            return read_profile_value(name.metric, spec, raw_value, is_state)
        return read_value(name, raw_value, is_state)


def split_cell(text: str) -> tuple[CellCandidates, str]:
    """Return the number in the cell `text` under both decimal marks, and the unit after it."""
    candidates = parse_number_cell(text)
    if candidates == (None, None) and (match := _NUMBER_WITH_UNIT.fullmatch(text[:64])):
        return parse_number_cell(match[1]), match[2]
    return candidates, ""


def find_row_unit(layout: ColumnLayout, row: Sequence[str]) -> str:
    """Return the unit that a long-format `row` states outside its value, or an empty string."""
    if layout.unit_index is not None and row[layout.unit_index].strip():
        return row[layout.unit_index]
    return next((row[index] for index in layout.name_indexes if is_unit(row[index])), "")


def _choose_column(
    columns: list[ValueColumn], headings: dict[int, Heading], texts: Sequence[str]
) -> ValueColumn | None:
    """Return the best of the `columns` of one metric, or None if they are several channels."""

    def rank_column(column: ValueColumn) -> tuple[bool, ...]:
        name = column.name
        return (
            not headings[column.position].is_alias,
            name.value_filter is not ValueFilter.ANY,
            *rank_key(texts[column.position].strip(), name, name.unit),
        )

    first, *others = sorted(columns, key=rank_column)
    if first.name.channel and any(other.name.channel != first.name.channel for other in others):
        return None
    if others and rank_column(others[0]) == rank_column(first):
        raise InputError(
            f"the columns {texts[first.position]!r} and {texts[others[0].position]!r} "
            f"both hold {first.name.metric}: rename one"
        )
    return first
