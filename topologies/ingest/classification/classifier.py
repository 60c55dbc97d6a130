"""Maps a decoded payload to metrics.

The first source that gives a metric wins: the profile, the site's aliases, the normalized payload,
the built-in names. What is ambiguous gives no reading and is reported as unmapped.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Any

from domain.site.catalog import get_catalog
from domain.site.profiles import ProfileSpec
from domain.site.snapshot import Site
from topologies.ingest.classification.fields import PayloadFlattener
from topologies.ingest.classification.names import resolve_name
from topologies.ingest.classification.plan import ENVELOPE_METRICS, KeyGroup, KeyPlan, build_plan
from topologies.ingest.classification.profiles import find_field, read_profile_value
from topologies.ingest.classification.result import Classification
from topologies.ingest.classification.selection import (
    GroupReader,
    get_payload_unit,
    read_other_number,
)
from topologies.ingest.classification.values import Quantity, is_own_unit, read_value
from topologies.ingest.classification.vocabulary import DIALECTS, NORMALIZED_DIALECT

_has_no_containers = frozenset({dict, list}).isdisjoint
_SCALAR_TYPES = (str, float, bool)
_NO_FIELDS: Mapping[str, object] = {}


class Classifier:
    """Classifies payloads for `site`. With `explains`, each result has its `origins`."""

    def __init__(self, site: Site, explains: bool = False) -> None:
        self._site = site
        self._settings = site.settings.uplinks
        self._max_keys = self._settings.max_keys
        self._catalog = get_catalog(site)
        self._value_metrics = self._catalog.metrics.keys() - ENVELOPE_METRICS
        self._explains = explains
        self._get_plan = lru_cache(maxsize=512)(partial(build_plan, self._catalog))
        self._flat_plan_getters = {name: self._cache_flat_plans(name) for name in DIALECTS}
        self._match_profile = lru_cache(maxsize=512)(self._match_profile_uncached)

    def _cache_flat_plans(self, dialect_name: str | None) -> Callable[..., KeyPlan]:
        """Return a function from top-level keys to their plan. It hashes only those keys."""
        return lru_cache(maxsize=512)(lambda *keys: self._get_plan(dialect_name, keys, True))

    def find_profile_name(
        self, dev_eui: str, model_name: str | None = None, default: str | None = None
    ) -> str | None:
        """Return the profile of `dev_eui`: its own, the one matching `model_name`, or `default`."""
        if not self._site.profiles:
            return None
        return self._site.get_sensor(dev_eui).profile or self._match_profile(model_name) or default

    def _match_profile_uncached(self, model_name: str | None) -> str | None:
        # The most specific pattern wins, because the control store keeps no order of profiles.
        matches = [
            (-len(pattern.replace("*", "")), profile_name)
            for profile_name, profile in self._site.profiles.items()
            for pattern in profile.match
            if model_name and fnmatchcase(model_name.lower(), pattern.lower())
        ]
        return min(matches)[1] if matches else None

    def classify_metrics(self, numbers: Mapping[str, float]) -> Classification:
        """Return `numbers`, which are already keyed by metric, as values and extras."""
        values, extras = {**numbers}, {}
        if not self._value_metrics.issuperset(numbers):
            for name in numbers:
                if name not in self._catalog.metrics:
                    extras[name] = values.pop(name)
                elif name in ENVELOPE_METRICS:
                    del values[name]
        return Classification(values, extras, {})

    def classify_payload(
        self,
        payload: Mapping[str, Any],
        discard_counts: Counter[str],
        profile_name: str | None = None,
        uplink_time: float | None = None,
        normalized_payload: object = None,
        dialect_name: str | None = None,
    ) -> Classification:
        """Return the readings in `payload`, whose top-level numbers must be finite floats.

        Dropped keys and unreadable values are counted in `discard_counts`. Raises
        `InvalidMessageError` if a limit of nesting, keys or samples is exceeded.
        """
        profile = self._site.profiles.get(profile_name) if profile_name else None
        if not (profile or normalized_payload or len(payload) > self._max_keys):
            plan = self._flat_plan_getters[dialect_name](*payload)
            if plan.is_plain and not self._explains:
                result = Classification({}, {}, {})
                if _add_usual_values(result, plan.built_in_groups, payload) is None:
                    return result
            if not plan.may_be_entry and _has_no_containers(map(type, payload.values())):
                result = Classification({}, {}, {}, False, None, {} if self._explains else None)
                self._apply_plan(result, plan, payload, discard_counts, dialect_name)
                return result

        decoded = PayloadFlattener(self._settings, uplink_time)
        decoded.add_payload(payload)
        if not (normalized_payload or decoded.samples):
            return self._classify_fields(
                payload, decoded.fields, _NO_FIELDS, profile, dialect_name, discard_counts
            )
        normalized = PayloadFlattener(self._settings, uplink_time)
        if normalized_payload:
            normalized.add_payload({"data": normalized_payload})
        result = self._classify_fields(
            payload, decoded.fields, normalized.fields, profile, dialect_name, discard_counts
        )
        if decoded.samples or normalized.samples:
            samples = result.samples = {}
            for time in sorted({*decoded.samples, *normalized.samples}):
                samples[time] = self._classify_fields(
                    _NO_FIELDS,
                    decoded.samples.get(time, {}),
                    normalized.samples.get(time, _NO_FIELDS),
                    profile,
                    dialect_name,
                    discard_counts,
                )
        return result

    def _classify_fields(
        self,
        payload: Mapping[str, Any],
        fields: dict[str, object],
        normalized_fields: Mapping[str, object],
        profile: ProfileSpec | None,
        dialect_name: str | None,
        discard_counts: Counter[str],
    ) -> Classification:
        result = Classification({}, {}, {}, False, None, {} if self._explains else None)
        if profile:
            self._apply_profile(result, profile, payload, fields, dialect_name, discard_counts)
        is_flat = fields.keys() <= payload.keys()
        plan = self._get_plan(dialect_name, tuple(fields), is_flat)
        self._apply_plan(
            result, plan, fields, discard_counts, dialect_name, profile, normalized_fields
        )
        return result

    def _apply_profile(
        self,
        result: Classification,
        profile: ProfileSpec,
        payload: Mapping[str, Any],
        fields: dict[str, object],
        dialect_name: str | None,
        discard_counts: Counter[str],
    ) -> None:
        """Add the metrics of `profile` to `result`, and remove the keys it reads from `fields`."""
        used_keys = []
        for metric, spec in profile.metrics.items():
            if spec and (field := find_field(spec.path or metric, payload, fields)):
                key, raw_value = field
                used_keys.append(key)
                is_state = metric in self._catalog.state_metrics
                payload_unit = get_payload_unit(fields, dialect_name, metric)
                if reading := read_profile_value(metric, spec, raw_value, is_state, payload_unit):
                    result.add_reading(reading, key, raw_value, "profile")
                else:
                    discard_counts["value_unreadable"] += 1
                    result.add_unmapped_key(key, raw_value, "unreadable")
        for key in used_keys:
            fields.pop(key, None)

    def _apply_plan(
        self,
        result: Classification,
        plan: KeyPlan,
        fields: Mapping[str, object],
        discard_counts: Counter[str],
        dialect_name: str | None,
        profile: ProfileSpec | None = None,
        normalized_fields: Mapping[str, object] = _NO_FIELDS,
    ) -> None:
        values, extras = result.values, result.extras
        built_in_groups = plan.built_in_groups
        is_only_source = not (profile or normalized_fields or plan.alias_groups or self._explains)
        if not is_only_source:
            reader = GroupReader(self._site, result, discard_counts, profile)
            for group in plan.alias_groups:
                reader.read_group(group, fields, dialect_name, "alias")
            if normalized_fields:
                normalized_plan = self._get_plan(
                    NORMALIZED_DIALECT, tuple(normalized_fields), False
                )
                for group in normalized_plan.built_in_groups:
                    reader.read_group(group, normalized_fields, None, NORMALIZED_DIALECT)
                reader.foreign_values = _find_foreign_values(normalized_plan, normalized_fields)
            for group in built_in_groups:
                reader.read_group(group, fields, dialect_name, "built_in")
        else:
            remaining_groups = iter(built_in_groups)
            while unread_group := _add_usual_values(result, remaining_groups, fields):
                key, names, is_state = (
                    unread_group.first_key,
                    unread_group.names,
                    unread_group.is_state,
                )
                if (
                    len(names) == 1
                    and not dialect_name
                    and (reading := read_value(names[key], fields[key], is_state))
                    and reading.metric not in values
                ):
                    result.add_reading(reading, key, fields[key], "built_in")
                else:
                    reader = GroupReader(self._site, result, discard_counts, None)
                    reader.read_group(unread_group, fields, dialect_name, "built_in")

        for key, storage_name in plan.other_keys:
            number = raw_value = fields[key]
            if type(number) is not float:
                number = read_other_number(raw_value)
            if number is None or storage_name is None:
                result.add_unmapped_key(key, raw_value, "unknown")
            elif len(extras) < self._settings.max_other_metrics:
                extras[storage_name] = number
            else:
                discard_counts["key_dropped"] += 1
                result.add_unmapped_key(key, raw_value, "unknown")


@lru_cache(maxsize=4)
def get_classifier(site: Site) -> Classifier:
    """Return the classifier of `site`, cached by the identity of the snapshot."""
    return Classifier(site)


def _add_usual_values(
    result: Classification, groups: Iterable[KeyGroup], fields: Mapping[str, Any]
) -> KeyGroup | None:
    """Add the readings of `groups` to `result`, up to the first raw value that needs conversion.

    Return the group of that value, or None if there is none.
    """
    values = result.values
    for group in groups:
        raw_value = fields[group.first_key]
        if type(raw_value) is float and group.min_unchanged <= raw_value <= group.max_unchanged:
            values[group.metric] = raw_value
        elif type(raw_value) is Quantity:
            number = raw_value.value
            if not (
                type(number) is float
                and group.min_unchanged <= number <= group.max_unchanged
                and is_own_unit(group.metric, raw_value.unit)
            ):
                return group
            values[group.metric] = number
            if group.metric == "battery":
                result.has_battery_unit = True
        elif type(raw_value) in _SCALAR_TYPES and raw_value in group.states:
            values[group.metric] = group.states[raw_value]
        else:
            return group
    return None


def _find_foreign_values(plan: KeyPlan, fields: Mapping[str, object]) -> set[tuple[str, object]]:
    """Return each metric and value that the normalized `fields` attribute to something else."""
    keys = [key for key, _ in plan.other_keys]
    keys += [group.first_key for group in plan.built_in_groups if group.metric == "battery_voltage"]
    return {
        (name.metric, fields[key])
        for key in keys
        if type(fields[key]) is float and (name := resolve_name(key.rpartition(".")[2]))
    }
