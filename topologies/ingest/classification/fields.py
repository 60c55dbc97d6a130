"""Flattens a nested payload into fields, each with a dotted path and one raw value."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct

from domain.settings.ingest import UplinkSettings
from domain.times import parse_time
from topologies.ingest.classification import vocabulary
from topologies.ingest.classification.names import (
    MAX_PATH_LENGTH,
    compact_text,
    is_neutral,
    resolve_name,
)
from topologies.ingest.classification.values import Quantity
from topologies.ingest.parsing.decoding import InvalidMessageError, parse_number

Fields = dict[str, object]
"""By dotted path: a float, a boolean, a string, a `Quantity`, None, or a list of those."""

_MAX_EXACT_INTEGER = 2**64
_MIN_TIMESTAMP = 1e8
"""A smaller number is an offset or an uptime."""
_MIN_MILLISECOND_TIMESTAMP = 1e11


class ObjectShape(Struct, frozen=True, gc=False):
    """The keys of an object that describe a value instead of holding a quantity of their own."""

    value_key: str | None
    unit_key: str | None
    time_key: str | None
    channel_key: str | None
    label_keys: tuple[str, ...]
    other_keys: tuple[str, ...]
    """All keys but the value, the unit, the time, the channel and the labels."""


@lru_cache(maxsize=256)
def get_shape(keys: tuple[str, ...]) -> ObjectShape:
    def find_keys(words: frozenset[str]) -> tuple[str, ...]:
        return tuple(key for key in keys if compact_text(key[:MAX_PATH_LENGTH]) in words)

    value_key, unit_key, time_key, channel_key = (
        next(iter(find_keys(words)), None)
        for words in (
            vocabulary.VALUE_KEYS,
            vocabulary.UNIT_KEYS,
            vocabulary.TIME_KEYS,
            vocabulary.CHANNEL_KEYS,
        )
    )
    label_keys = find_keys(vocabulary.LABEL_KEYS)
    known_keys = {value_key, unit_key, time_key, channel_key, *label_keys}
    other_keys = tuple(key for key in keys if key not in known_keys)
    return ObjectShape(value_key, unit_key, time_key, channel_key, label_keys, other_keys)


def convert_integer(value: object) -> object:
    """Return `value` as a float if it is an integer, and None if that is too large to be data."""
    if type(value) is int:
        return float(value) if abs(value) <= _MAX_EXACT_INTEGER else None
    return value


class PayloadFlattener:
    """Collects the fields of one payload of an uplink at `uplink_time`, which may be None.

    Its methods raise `InvalidMessageError` if the payload exceeds a limit of `settings`.
    """

    __slots__ = ("_max_depth", "_max_keys", "_settings", "_uplink_time", "fields", "samples")

    def __init__(self, settings: UplinkSettings, uplink_time: float | None) -> None:
        self._settings = settings
        self._max_depth, self._max_keys = settings.max_depth, settings.max_keys
        self._uplink_time = uplink_time
        self.fields: Fields = {}
        """The values that were measured at the time of the uplink."""
        self.samples: dict[float, Fields] = {}
        """The values that were measured earlier, by their time."""

    def add_payload(self, payload: Mapping[str, Any]) -> None:
        self._add_object(self.fields, "", payload, 1)

    def _add_object(self, fields: Fields, path: str, node: Mapping[str, Any], depth: int) -> None:
        if depth > self._max_depth or len(fields) + len(node) > self._max_keys:
            self._check_depth(depth)
            check_key_count(len(fields) + len(node), self._settings)
        shape = get_shape(tuple(node))
        if shape.value_key is not None and self._add_quantity(fields, path, node, shape, depth):
            return
        if shape.label_keys and path:
            path = _qualify_path(path, node, shape)
        prefix = f"{path[:MAX_PATH_LENGTH]}." if path else ""
        for key, value in node.items():
            value_type = type(value)
            if value_type is float or value_type is str:
                fields[prefix + key] = value
            elif value_type is dict and value:
                self._add_object(fields, prefix + key, value, depth + 1)
            elif value_type is int:
                fields[prefix + key] = convert_integer(value)
            else:
                self._add_value(fields, prefix + key, value, depth)
        if shape.unit_key is not None and len(shape.other_keys) == 1:
            unit, only_path = node[shape.unit_key], prefix + shape.other_keys[0]
            if isinstance(unit, str) and isinstance(fields.get(only_path), float):
                fields[only_path] = Quantity(fields[only_path], unit)

    def _add_value(self, fields: Fields, path: str, value: Any, depth: int) -> None:
        if value and type(value) is dict:
            self._add_object(fields, path, value, depth + 1)
        elif type(value) is list:
            self._add_list(fields, path, value, depth + 1)
        else:
            fields[path] = convert_integer(value)

    def _add_quantity(
        self, fields: Fields, path: str, node: Mapping[str, Any], shape: ObjectShape, depth: int
    ) -> bool:
        """Add `node` as one value with its name and unit. Return False if it is no such object."""
        value = node[shape.value_key or ""]
        if type(value) is int:
            value = convert_integer(value)
        elif type(value) is not float:
            value = convert_integer(value[0] if type(value) is list and len(value) == 1 else value)
            if type(value) in (dict, list):
                return False
        if is_neutral(path):
            labels = []
            for key in shape.label_keys:
                if type(text := node[key]) is str:
                    labels.append(text[:MAX_PATH_LENGTH])
            label = _join_labels(*labels)
            if not (label and (path or resolve_name(label))):
                return False
            path = _join_path(path, label)
            if shape.channel_key is not None:
                path = f"{path}.{node[shape.channel_key]}"
        unit = node[shape.unit_key] if shape.unit_key else None
        fields[path] = Quantity(value, unit) if isinstance(unit, str) else value
        for key in shape.other_keys:
            self._add_value(fields, f"{path[:MAX_PATH_LENGTH]}.{key}", node[key], depth)
        return True

    def _add_list(self, fields: Fields, path: str, items: list[Any], depth: int) -> None:
        if items and (named_fields := _read_named_entries(path[:MAX_PATH_LENGTH], items)):
            self._check_depth(depth + 1)
            check_key_count(len(fields) + len(named_fields), self._settings)
            fields |= named_fields
            return
        entries = self._collect_entries(items, depth)
        parent, _, key = path[:MAX_PATH_LENGTH].rpartition(".")
        if not entries:
            fields[path] = items
        elif fields is not self.fields:
            self._add_entries(fields, path, entries, depth)
        elif compact_text(key) in vocabulary.HISTORY_LISTS and is_neutral(parent):
            if untimed_entries := self._add_samples(parent, entries, None, depth):
                fields[path] = untimed_entries
        elif any(get_shape(keys).time_key for keys in set(map(tuple, entries))) and (
            is_neutral(path[:MAX_PATH_LENGTH]) or resolve_name(path[:MAX_PATH_LENGTH])
        ):
            current_time = self._find_current_time(entries)
            self._add_entries(
                fields, path, self._add_samples(path, entries, current_time, depth), depth
            )
        else:
            self._add_entries(fields, path, entries, depth)

    def _collect_entries(self, items: list[Any], depth: int) -> list[dict[str, Any]]:
        self._check_depth(depth)
        entries = []
        for item in items:
            if type(item) is dict:
                entries.append(item)
            elif type(item) is list:
                entries += self._collect_entries(item, depth + 1)
        return entries

    def _add_entries(
        self, fields: Fields, path: str, entries: list[dict[str, Any]], depth: int
    ) -> None:
        """Add `entries` under `path`. A key that several entries have gets each entry's index."""
        entry_fields: list[Fields] = []
        merged_fields: Fields = {}
        field_count = 0
        for entry in entries:
            own_fields: Fields = {}
            self._add_object(own_fields, path, entry, depth + 1)
            entry_fields.append(own_fields)
            merged_fields |= own_fields
            field_count += len(own_fields)
        check_key_count(len(fields) + field_count, self._settings)
        if len(merged_fields) == field_count:
            fields |= merged_fields
            return
        key_counts = Counter(key for own_fields in entry_fields for key in own_fields)
        for index, own_fields in enumerate(entry_fields):
            for key, value in own_fields.items():
                if key_counts[key] == 1:
                    fields[key] = value
                else:
                    fields[_join_path(path, f"{index}{key[len(path) :]}")] = value

    def _find_current_time(self, entries: list[dict[str, Any]]) -> float | None:
        """Return the newest time of `entries`, unless it is plausibly earlier than the uplink."""
        times = [time for entry in entries if (time := _get_time(entry)) is not None]
        if times and self._uplink_time is not None:
            age_seconds = self._uplink_time - max(times)
            if self._settings.max_future_seconds < age_seconds <= self._settings.max_age_seconds:
                return None
        return max(times, default=None)

    def _add_samples(
        self, path: str, entries: list[dict[str, Any]], current_time: float | None, depth: int
    ) -> list[dict[str, Any]]:
        """Add the `entries` that have a time other than `current_time`; return the others."""
        entries_by_time: dict[float | None, list[dict[str, Any]]] = {None: []}
        for entry in entries:
            time = _get_time(entry)
            entries_by_time.setdefault(None if time == current_time else time, []).append(entry)
        for time, timed_entries in entries_by_time.items():
            if time is not None:
                limit = self._settings.max_history_samples
                if time not in self.samples and len(self.samples) == limit:
                    raise InvalidMessageError("too_many_samples", f"the limit is {limit} samples")
                sample_fields = self.samples.setdefault(time, {})
                untimed_entries = [_remove_time(entry) for entry in timed_entries]
                self._add_entries(sample_fields, path or "data", untimed_entries, depth)
        return entries_by_time[None]

    def _check_depth(self, depth: int) -> None:
        if depth > (limit := self._max_depth):
            raise InvalidMessageError("too_deep", f"the payload is nested over {limit} levels deep")


def check_key_count(key_count: int, settings: UplinkSettings) -> None:
    """Raise `InvalidMessageError` if `key_count` exceeds `settings.max_keys`."""
    if key_count > settings.max_keys:
        raise InvalidMessageError("too_many_keys", f"the payload has over {settings.max_keys} keys")


def _read_named_entries(path: str, items: list[Any]) -> Fields | None:
    """Return the fields of the list at `path` if it is of the most common kind, else None.

    Each of `items` then has a distinct name, a scalar value and optionally a unit. The result
    equals that of `PayloadFlattener._add_entries`, in a fraction of the time.
    """
    fields: Fields = {}
    for entry in items:
        if type(entry) is not dict or not (keys := _find_entry_keys(tuple(entry))):
            return None
        label_key, value_key, unit_key = keys
        label, value = entry[label_key], entry[value_key]
        if type(value) is int:
            value = convert_integer(value)
        elif type(value) is dict or type(value) is list:
            return None
        if type(label) is not str or not (key := _get_entry_path(path, label[:MAX_PATH_LENGTH])):
            return None
        unit = entry[unit_key] if unit_key else None
        fields[key] = Quantity(value, unit) if type(unit) is str else value
    return fields if len(fields) == len(items) else None


@lru_cache(maxsize=256)
def _find_entry_keys(keys: tuple[str, ...]) -> tuple[str, str, str | None] | None:
    """Return the label, value and unit key, if `keys` are just those. The unit is optional."""
    shape = get_shape(keys)
    has_further_keys = shape.time_key or shape.channel_key or shape.other_keys
    if shape.value_key is None or len(shape.label_keys) != 1 or has_further_keys:
        return None
    return shape.label_keys[0], shape.value_key, shape.unit_key


@lru_cache(maxsize=1024)
def _get_entry_path(path: str, label: str) -> str | None:
    """Return the path of the entry `label` of the list at `path`, if the label is its name."""
    name = _join_labels(label)
    return _join_path(path, name) if name and path and is_neutral(path) else None


def _join_path(path: str, key: str) -> str:
    return f"{path[:MAX_PATH_LENGTH]}.{key}" if path else key


@lru_cache(maxsize=1024)
def _join_labels(*all_labels: str) -> str:
    """Return the name of an entry's quantity: `all_labels`, or one if they name the same metric."""
    labels = [
        label for label in all_labels if compact_text(label) not in vocabulary.DATA_TYPE_LABELS
    ]
    if len(labels) > 1:
        names = [resolve_name(label) for label in labels]
        if names[0] and all(name and name.metric == names[0].metric for name in names):
            return labels[0]
    return ".".join(labels)


def _qualify_path(path: str, node: Mapping[str, Any], shape: ObjectShape) -> str:
    """Append a label of `node` to `path` if it says that its values are not air measurements."""
    for key in shape.label_keys:
        if isinstance(label := node[key], str) and vocabulary.FOREIGN_LABEL.search(label):
            return _join_path(path, label[:MAX_PATH_LENGTH])
    return path


def _get_time(entry: dict[str, Any]) -> float | None:
    """Return the time of `entry`: Unix seconds or milliseconds, or ISO 8601 with a zone."""
    raw_time = entry.get(get_shape(tuple(entry)).time_key or "")
    number = parse_number(convert_integer(raw_time))
    if number is None:
        return parse_time(raw_time)
    if number < _MIN_TIMESTAMP:
        return None
    return number / 1000 if number > _MIN_MILLISECOND_TIMESTAMP else number


def _remove_time(entry: dict[str, Any]) -> dict[str, Any]:
    time_key = get_shape(tuple(entry)).time_key
    return {key: value for key, value in entry.items() if key != time_key}
