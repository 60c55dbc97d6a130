"""Site file sections that are stored as JSON documents and therefore need no migration.

To store a field of `SiteSpec`, add it to `SECTIONS`. `apply`, `export` and `SiteWatcher` then
handle it. An entry is the unit that `apply` adds, changes and, with `--prune`, deletes.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, select

from bridges.control_store.schema import sections
from bridges.control_store.statements import increment_revision, upsert_rows
from domain.site.spec import SiteSpec

SectionEntries = dict[str, dict[str, Any]]
"""Entry fields, named as in a site file, keyed by entry key."""


class Section(NamedTuple):
    path: tuple[str, ...]
    """The site file keys that lead to the section."""
    layout: Literal["mapping", "list", "value"]
    """How the section divides into entries.

    `mapping`: one for each key. `list`: one for each item, keyed by its `id`, or by its JSON if it
    has none. `value`: a single entry with the key `settings` and the field `value`.
    """


SECTIONS: Mapping[str, Section] = {
    "rule": Section(("rules",), "list"),
    "holidays": Section(("holidays",), "value"),
    "profile": Section(("profiles",), "mapping"),
    "input": Section(("inputs",), "list"),
    "receiver": Section(("notifications", "receivers"), "mapping"),
    "routes": Section(("notifications", "routes"), "value"),
    "heartbeat": Section(("notifications", "heartbeat"), "value"),
    "mute": Section(("mutes",), "list"),
}
"""By entry kind, which is stored and which `apply` prints."""


def build_section_entries(spec: SiteSpec) -> dict[str, SectionEntries]:
    """Return the entries of each of `SECTIONS` in `spec`, without fields that have defaults."""
    aliases = {section.path[0] for section in SECTIONS.values()}
    field_names = {name for name, field in SiteSpec.model_fields.items() if field.alias in aliases}
    document = spec.model_dump(mode="json", include=field_names, exclude_defaults=True)
    return {kind: _split_section(document, section) for kind, section in SECTIONS.items()}


def _split_section(document: Mapping[str, Any], section: Section) -> SectionEntries:
    value: Any = document
    for key in section.path:
        if not (value := value.get(key)):
            return {}
    if section.layout == "mapping":
        return dict(value)
    if section.layout == "list":
        return {str(item.get("id") or json.dumps(item, ensure_ascii=False)): item for item in value}
    return {"settings": {"value": value}}


def join_sections(entries_by_kind: Mapping[str, SectionEntries]) -> dict[str, Any]:
    """Return the site file document of those `entries_by_kind` that are `SECTIONS`."""
    document: dict[str, Any] = {}
    for kind, ((*parent_keys, key), layout) in SECTIONS.items():
        if entries := entries_by_kind.get(kind):
            parent = document
            for parent_key in parent_keys:
                parent = parent.setdefault(parent_key, {})
            if layout == "value":
                parent[key] = entries["settings"]["value"]
            else:
                parent[key] = entries if layout == "mapping" else list(entries.values())
    return document


def read_section_entries(db: Connection) -> dict[str, SectionEntries]:
    """Return the stored entries of each of `SECTIONS`."""
    stored_entries = dict(db.execute(select(sections.c.kind, sections.c.entries)).all())
    return {kind: stored_entries.get(kind, {}) for kind in SECTIONS}


def read_sections(db: Connection) -> SiteSpec:
    """Return a spec that contains the stored `SECTIONS` and nothing else."""
    return SiteSpec.model_validate(join_sections(read_section_entries(db)))


def update_section(
    db: Connection, kind: str, upserts: Mapping[str, dict[str, Any]], deletions: Iterable[str] = ()
) -> None:
    """Write the valid entries `upserts` of section `kind`, and delete the keys in `deletions`."""
    entries = db.scalar(select(sections.c.entries).where(sections.c.kind == kind)) or {}
    entries.update(upserts)
    for key in deletions:
        entries.pop(key, None)
    upsert_rows(db, sections.c.kind, [{"kind": kind, "entries": entries}])
    increment_revision(db, "general")


def replace_section(db: Connection, kind: str, spec: SiteSpec) -> None:
    """Replace all entries of section `kind` with those in `spec`."""
    upsert_rows(db, sections.c.kind, [{"kind": kind, "entries": build_section_entries(spec)[kind]}])
    increment_revision(db, "general")
