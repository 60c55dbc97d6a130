"""Replaces the secrets of receivers and of the heartbeat with `${NAME}` references, and back."""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from bridges.control_store.sections import SectionEntries
from domain.site.fields import VARIABLE_REFERENCE

_Entries = Mapping[str, SectionEntries]


def hide_receiver_secrets(entries: _Entries) -> dict[str, SectionEntries]:
    """Return `entries` with a reference in place of each secret, for an export or a response."""
    hidden_entries = {**entries, **deepcopy({it: entries[it] for it in ("receiver", "heartbeat")})}
    for (_, key), (fields, reference) in _iter_secrets(hidden_entries):
        if not VARIABLE_REFERENCE.fullmatch(fields[key]):
            fields[key] = reference
    return hidden_entries


def restore_receiver_secrets(desired: _Entries, stored: _Entries) -> None:
    """Replace each reference in `desired` that hides a secret of `stored` with that secret."""
    stored_secrets = dict(_iter_secrets(stored))
    for (name, key), (fields, reference) in _iter_secrets(desired):
        if fields[key] == reference and (name, key) in stored_secrets:
            fields[key] = stored_secrets[name, key][0][key]


def _iter_secrets(
    entries: _Entries,
) -> Iterator[tuple[tuple[str | None, str], tuple[dict[str, Any], str]]]:
    """Yield each secret's receiver name and field name, with its entry and its reference."""
    for name, fields in entries["receiver"].items():
        stem = re.sub(
            r"[^A-Z0-9_]", lambda match: f"{ord(match[0]):X}", name.upper().replace("-", "_")
        )
        for key in fields.keys() & {"url", "secret"}:
            yield (name, key), (fields, f"${{RECEIVER_{stem}_{key.upper()}}}")
    for fields in entries["heartbeat"].values():
        yield (None, "url"), (fields["value"], "${HEARTBEAT_URL}")
