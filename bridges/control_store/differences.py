"""The differences between two sets of site entries, as `apply` and `import` report them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from bridges.control_store.entries import SiteEntries

_ACTION_SYMBOLS = {"add": "+", "change": "~", "delete": "-"}
_FIELDS_WITHOUT_DIFF = ("password", "url", "secret", "nodes", "connections", "schedules")


class EntryChange(NamedTuple):
    action: Literal["add", "change", "delete"]
    kind: str
    key: Any
    detail: str = ""
    """The changed fields. Never contains a password."""

    def format_line(self) -> str:
        suffix = self.detail and f": {self.detail}"
        return f"{_ACTION_SYMBOLS[self.action]} {self.kind} {self.key}{suffix}"


def diff_entries(desired: SiteEntries, stored: SiteEntries) -> Iterator[EntryChange]:
    for kind, entries in desired.items():
        for key, new_fields in entries.items():
            if (old_fields := stored[kind].get(key)) is None:
                yield EntryChange("add", kind, key)
            elif old_fields != new_fields:
                yield EntryChange("change", kind, key, _format_diff(old_fields, new_fields))
        yield from (EntryChange("delete", kind, key) for key in stored[kind] if key not in entries)


def _format_diff(old_fields: Mapping[str, Any], new_fields: Mapping[str, Any]) -> str:
    return "; ".join(
        name
        if name in _FIELDS_WITHOUT_DIFF or (isinstance(new_value, dict) and "url" in new_value)
        else f"{name} {_format_value(old_value)} -> {_format_value(new_value)}"
        for name in {**new_fields, **old_fields}
        if (old_value := old_fields.get(name)) != (new_value := new_fields.get(name))
    )


def _format_value(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:77]}..."
