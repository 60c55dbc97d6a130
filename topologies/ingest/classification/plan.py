"""Decides from the keys of a payload alone which of them may give which metric."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct

from domain.metrics import METRICS, MetricCategory
from domain.site.catalog import Catalog
from topologies.ingest.classification.fields import get_shape
from topologies.ingest.classification.names import (
    MAX_PATH_LENGTH,
    ResolvedName,
    compact_text,
    find_key_unit,
    resolve_name,
    strip_wrappers,
)
from topologies.ingest.classification.values import get_unchanged_range, read_value
from topologies.ingest.classification.vocabulary import DIALECTS, STATE_WORDS

MAX_KEY_LENGTH = 50
"""The longest key under which a number is stored."""

ENVELOPE_METRICS = frozenset(
    metric.code for metric in METRICS.values() if metric.category is MetricCategory.NETWORK_QUALITY
)


class KeyGroup(Struct, gc=False):
    """The keys that name one metric."""

    metric: str
    first_key: str
    names: dict[str, ResolvedName]
    is_state: bool
    min_unchanged: float = math.inf
    max_unchanged: float = -math.inf
    """A float between these bounds under `first_key` is the reading, with no further checks."""
    states: Mapping[object, float] = {}
    """The reading for each usual raw value under `first_key`, if `metric` is a state metric."""


class KeyPlan(Struct, gc=False):
    alias_groups: list[KeyGroup]
    built_in_groups: list[KeyGroup]
    other_keys: list[tuple[str, str | None]]
    """Each key that names no metric, and the name under which its number is stored, if any."""
    may_be_entry: bool
    """True if the keys may describe one quantity, as in `{"type": "co2", "value": 640}`."""
    is_plain: bool
    """True if each key is the only one of a built-in group."""


def build_plan(
    catalog: Catalog, dialect_name: str | None, keys: tuple[str, ...], is_flat: bool
) -> KeyPlan:
    """Return the plan for `keys`, which are top-level keys if `is_flat`, else dotted paths."""
    aliased_names: dict[str, ResolvedName] = {}
    built_in_names: dict[str, ResolvedName] = {}
    other_keys = []
    for key in keys:
        if len(key) > MAX_PATH_LENGTH:
            other_keys.append(key)
        elif name := resolve_site_name(catalog, key):
            if name.metric not in ENVELOPE_METRICS:
                aliased_names[key] = name
        elif name := resolve_name(key, dialect_name):
            built_in_names[key] = name
        elif key not in ENVELOPE_METRICS:
            other_keys.append(key)
    for key, name in list(built_in_names.items()):
        if name.conflicts and any(map(name.conflicts.search, other_keys)):
            del built_in_names[key]
            other_keys.append(key)
    shape = get_shape(keys)
    has_unit_keys = bool(DIALECTS[dialect_name].unit_keys)
    built_in_groups = _group_names(catalog, built_in_names, has_unit_keys)
    return KeyPlan(
        _group_names(catalog, aliased_names, has_unit_keys),
        built_in_groups,
        [(key, get_storage_name(catalog, key, is_flat)) for key in other_keys],
        bool(shape.unit_key or (shape.value_key and shape.label_keys)),
        len(built_in_groups) == len(keys),
    )


def resolve_site_name(catalog: Catalog, key: str) -> ResolvedName | None:
    """Return the metric that `key` names as an alias or as a metric of the site's own, or None."""
    bare_key = strip_wrappers(key)
    metric = catalog.aliases.get(key) or catalog.aliases.get(bare_key)
    if metric is None and bare_key in catalog.custom_metrics:
        metric = bare_key
    elif metric is None and (words := compact_text(bare_key)) and not resolve_name(key):
        metric = next(
            (name for name in catalog.custom_metrics if compact_text(name) == words), None
        )
    return None if metric is None else ResolvedName(metric, find_key_unit(bare_key, metric))


def get_storage_name(catalog: Catalog, key: str, keeps_dots: bool) -> str | None:
    """Return the name for the number of the unmapped `key`, or None if it is not stored.

    A key inside an object other than a wrapper is stored only if `keeps_dots`.
    """
    name = strip_wrappers(key)
    is_storable = 0 < len(name) <= MAX_KEY_LENGTH and (keeps_dots or "." not in name)
    return name if is_storable and name not in catalog.metrics else None


def _group_names(
    catalog: Catalog, names: dict[str, ResolvedName], has_unit_keys: bool
) -> list[KeyGroup]:
    names_by_metric: defaultdict[str, dict[str, ResolvedName]] = defaultdict(dict)
    for key, name in names.items():
        names_by_metric[name.metric][key] = name
    groups = []
    for metric, group_names in names_by_metric.items():
        (first_key, first_name), *other_names = group_names.items()
        group = KeyGroup(metric, first_key, group_names, metric in catalog.state_metrics)
        groups.append(group)
        if has_unit_keys or other_names:
            continue
        if group.is_state:
            group.states = _tabulate_states(first_name)
        else:
            group.min_unchanged, group.max_unchanged = get_unchanged_range(first_name)
    return groups


@lru_cache(maxsize=256)
def _tabulate_states(name: ResolvedName) -> dict[object, float]:
    # True and 1.0 are the same key, so the number decides: some names accept only the boolean.
    readings = {raw: read_value(name, raw, True) for raw in (*STATE_WORDS, 0.0, 1.0)}
    return {raw_value: reading.value for raw_value, reading in readings.items() if reading}
