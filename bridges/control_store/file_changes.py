"""Three-way merge of a worker's site file: only what changed in the file overrides the store."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from sqlalchemy import Connection, select

from bridges.control_store.entries import SiteEntries
from bridges.control_store.schema import given_file_entries
from bridges.control_store.statements import upsert_rows

BaselineName = Literal["given", "applied"]
"""The file that a worker was last given, and the file that `apply` has loaded since."""

_COUPLED_FIELDS: Mapping[str, Sequence[set[str]]] = {
    "room": (),
    "sensor": (),
    "broker": ({"brokerUrl", "username", "password"},),
    "flow": ({"nodes", "connections", "parameters"}, {"rooms", "roomTags"}),
    "template": ({"nodes", "connections", "parameters"},),
    "rule": ({"when", "for", "within", "clearAt", "parameters"}, {"rooms", "roomTags"}),
}
"""The kinds that merge field by field, with the fields that are valid or safe only together."""
_MAPPING_FIELDS = {("room", "parameters"), ("sensor", "ranges")}
"""The kinds and fields that merge key by key."""
_CONTENT_KEYED_KINDS = ("mute", "input")
"""The kinds whose entries have no id, so that an edit changes the entry's key."""


def read_baselines(db: Connection) -> dict[str, SiteEntries]:
    """Return the entries of earlier files by `BaselineName`. Their entry keys are strings."""
    rows = db.execute(select(given_file_entries.c.kind, given_file_entries.c.entries))
    return {name: entries for name, entries in rows if entries}


def write_baseline(db: Connection, name: BaselineName, entries: SiteEntries) -> None:
    upsert_rows(db, given_file_entries.c.kind, [{"kind": name, "entries": entries}])


def merge_file_changes(
    file_entries: SiteEntries, baselines: Sequence[SiteEntries], stored: SiteEntries
) -> SiteEntries:
    """Return `file_entries`, with the `stored` value of everything that equals a baseline.

    An unchanged entry that was deleted from the store is omitted.
    """
    merged: SiteEntries = {kind: {} for kind in file_entries}
    for kind, entries in file_entries.items():
        earlier_sections = [baseline.get(kind, {}) for baseline in baselines]
        for key, fields in entries.items():
            earlier = [section[str(key)] for section in earlier_sections if str(key) in section]
            stored_fields = stored[kind].get(key)
            if stored_fields is None:
                if not any(_omit_empty(fields) == _omit_empty(old) for old in earlier):
                    merged[kind][key] = fields
            elif kind in _COUPLED_FIELDS and (earlier or kind in ("room", "sensor")):
                # A room or sensor that is new in the file keeps the settings that the file omits.
                merged[kind][key] = _merge_fields(kind, fields, earlier or [{}], stored_fields)
            else:
                merged[kind][key] = stored_fields if fields in earlier else fields
    return merged


def find_superseded_keys(db: Connection, file_entries: SiteEntries) -> set[tuple[str, str]]:
    """Return the kind and key of each entry without an id in earlier versions of a site file.

    Those that `file_entries` lacks were edited, and must not remain beside their new version. A
    file without rooms, such as a list of mutes, is not a version of one with rooms.
    """
    kinds = [kind for kind in _CONTENT_KEYED_KINDS if file_entries[kind]]
    return {
        (kind, key)
        for baseline in (read_baselines(db).values() if kinds else ())
        if bool(baseline.get("room")) == bool(file_entries["room"])
        for kind in kinds
        for key in baseline.get(kind, {}).keys() - file_entries[kind].keys()
    }


def _omit_empty(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Make entries comparable across releases, which may add fields."""
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def _find_changed_keys(values: Mapping[str, Any], earlier: Sequence[Mapping[str, Any]]) -> set[str]:
    """Return the keys whose entry in `values`, or its absence, differs from all of `earlier`."""
    new, old_versions = _omit_empty(values), [_omit_empty(old) for old in earlier]
    return {
        key
        for key in set(new).union(*old_versions)
        if all(old.get(key) != new.get(key) for old in old_versions)
    }


def _copy_keys(
    source: Mapping[str, Any], target: Mapping[str, Any], keys: set[str]
) -> dict[str, Any]:
    """Return `target` with the entries that `source` has, or lacks, for `keys`."""
    return {
        key: source[key] if key in keys else target[key]
        for key in {**target, **source}
        if key in (source if key in keys else target)
    }


def _merge_fields(
    kind: str,
    fields: dict[str, Any],
    earlier: Sequence[dict[str, Any]],
    stored_fields: dict[str, Any],
) -> dict[str, Any]:
    if fields == stored_fields:
        return fields
    changed_names = _find_changed_keys(fields, earlier)
    for group in _COUPLED_FIELDS[kind]:
        if changed_names & group:
            changed_names |= group
    merged = _copy_keys(fields, stored_fields, changed_names)
    for name in changed_names:
        if (kind, name) in _MAPPING_FIELDS:
            keys = _find_changed_keys(fields[name], [old.get(name, {}) for old in earlier])
            merged[name] = _copy_keys(fields[name], stored_fields[name], keys)
    return merged
