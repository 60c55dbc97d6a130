"""Selects the reading of a metric among the keys that name it."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from domain.records.readings import UnmappedReason
from domain.site.catalog import get_catalog
from domain.site.profiles import ProfileSpec
from domain.site.snapshot import Site
from domain.units import IDENTITY, find_conversion, normalize_unit
from topologies.ingest.classification.names import ResolvedName, strip_wrappers
from topologies.ingest.classification.plan import KeyGroup, get_storage_name
from topologies.ingest.classification.result import Classification
from topologies.ingest.classification.values import Quantity, Reading, read_value
from topologies.ingest.classification.vocabulary import DIALECTS, NORMALIZED_DIALECT, ValueFilter
from topologies.ingest.parsing.decoding import parse_number

_UNRESTRICTED_FILTERS = (ValueFilter.ANY, ValueFilter.INVERTED)


class _Candidate(NamedTuple):
    key: str
    name: ResolvedName
    raw_value: object
    reading: Reading | None


class GroupReader:
    """Chooses among the keys that name one metric, and adds the outcome to `result`."""

    def __init__(
        self,
        site: Site,
        result: Classification,
        discard_counts: Counter[str],
        profile: ProfileSpec | None,
    ) -> None:
        self._site = site
        self._catalog = get_catalog(site)
        self._result = result
        self._discard_counts = discard_counts
        self._profile_metrics = profile.metrics if profile else {}
        self.foreign_values: set[tuple[str, object]] = set()
        """The metrics and raw values that the normalized payload attributes to something else."""

    def read_group(
        self, group: KeyGroup, fields: Mapping[str, object], dialect_name: str | None, source: str
    ) -> None:
        is_state = group.metric in self._catalog.state_metrics
        payload_unit = get_payload_unit(fields, dialect_name, group.metric)
        candidates_by_metric: dict[str, list[_Candidate]] = {}
        for key, name in group.names.items():
            raw_value = fields[key]
            stated_name = name._replace(unit=payload_unit) if payload_unit else name
            reading = read_value(stated_name, raw_value, is_state)
            candidates_by_metric.setdefault(reading.metric if reading else name.metric, []).append(
                _Candidate(key, name, raw_value, reading)
            )
        for metric, candidates in candidates_by_metric.items():
            reason: UnmappedReason = "superseded"
            chosen = None
            if metric in self._profile_metrics:
                reason = "excluded"
            elif metric not in self._result.values:
                chosen = (
                    _choose_alias(candidates) if source == "alias" else _choose_name(candidates)
                )
                if chosen is None:
                    reason = "ambiguous"
                elif chosen.reading and (metric, chosen.reading.value) in self.foreign_values:
                    chosen = None
            for candidate in candidates:
                if candidate is chosen and candidate.reading:
                    self._result.add_reading(
                        candidate.reading, candidate.key, candidate.raw_value, source
                    )
                elif source != NORMALIZED_DIALECT:
                    self._add_unused_key(candidate, reason)

    def _add_unused_key(self, candidate: _Candidate, reason: UnmappedReason) -> None:
        key, name, raw_value, reading = candidate
        if reading is None and reason != "excluded":
            # A name with several meanings names something else if it has another value.
            reason = "unreadable" if name.value_filter is ValueFilter.ANY else "unknown"
        self._result.add_unmapped_key(key, raw_value, reason)
        if reason == "unreadable":
            self._discard_counts["value_unreadable"] += 1
            return
        number, storage_name = (
            read_other_number(raw_value),
            get_storage_name(self._catalog, key, True),
        )
        extras = self._result.extras
        if (
            number is not None
            and storage_name
            and len(extras) < self._site.settings.uplinks.max_other_metrics
        ):
            extras[storage_name] = number


def _choose_alias(candidates: list[_Candidate]) -> _Candidate:
    """Return the first readable one of `candidates`, preferring one that states its unit."""
    return min(candidates, key=lambda candidate: (not candidate.reading, not _get_unit(candidate)))


def _choose_name(candidates: list[_Candidate]) -> _Candidate | None:
    """Return the best of `candidates`, or None if that is ambiguous.

    An unreadable value does not pass the metric on to another key, which may be another probe.
    """
    if len(candidates) == 1:
        return candidates[0]
    best_rank = min(map(_rank_candidate, candidates))
    first, *others = (
        candidate for candidate in candidates if _rank_candidate(candidate) == best_rank
    )
    channels = {candidate.name.channel for candidate in candidates}
    if (first.name.channel and len(channels) > 1) or any(
        other.reading != first.reading for other in others
    ):
        return None
    return first


def _rank_candidate(candidate: _Candidate) -> tuple[bool, ...]:
    key, name, _, reading = candidate
    is_rejected = reading is None and name.value_filter not in _UNRESTRICTED_FILTERS
    if reading and reading.metric != name.metric:
        name = name._replace(metric=reading.metric)
    return is_rejected, *rank_key(key, name, _get_unit(candidate))


def rank_key(key: str, name: ResolvedName, unit: str) -> tuple[bool, ...]:
    """Return a sort key by which the `key` that is most certain to be its metric comes first.

    `name` is what `key` resolves to, and `unit` is the unit that it or its value states.
    """
    return (
        bool(name.channel),
        not unit,
        find_conversion(name.metric, unit) != IDENTITY,
        name.value_filter not in _UNRESTRICTED_FILTERS,
        key != name.metric,
        strip_wrappers(key).lower() != name.metric,
    )


def _get_unit(candidate: _Candidate) -> str:
    return candidate.reading.unit if candidate.reading else candidate.name.unit


def get_payload_unit(fields: Mapping[str, object], dialect_name: str | None, metric: str) -> str:
    """Return the unit that a key of `fields` states for all values of `metric` in a dialect."""
    unit_key = DIALECTS[dialect_name].unit_keys.get(metric)
    unit = fields.get(unit_key) if unit_key else None
    return normalize_unit(unit[:32]) if isinstance(unit, str) else ""


def read_other_number(raw_value: object) -> float | None:
    """Return `raw_value` as the number that is stored under its own key, or None."""
    if isinstance(raw_value, Quantity):
        raw_value = raw_value.value
    return float(raw_value) if isinstance(raw_value, bool) else parse_number(raw_value)
