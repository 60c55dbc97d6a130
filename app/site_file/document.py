"""A YAML or JSON parser that returns plain data and records each value's position."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, cast

import yaml
from yaml import (
    AliasEvent,
    CBaseLoader,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

MAX_BYTES = 32 << 20
MAX_DEPTH = 32
MAX_VALUES = 2_000_000
MAX_ALIAS_EXPANSION = 500_000
"""Aliases may expand a file to this many values, or to ten times its own if that is more."""

_NUMBER_PATTERN = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d{1,17})?", re.ASCII)
_NULL_LITERALS = frozenset({"", "~", "null", "Null", "NULL"})
# JSON escapes a character above U+FFFF as a surrogate pair, which libyaml rejects.
_SURROGATE_PAIR_PATTERN = re.compile(rb"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w")

_SYNTAX_HINTS = {
    b"\t": "indent with spaces, not tabs",
    b"\xc2\xa0": "there is a no-break space here or just above",
    b"${": 'inside { } or [ ], put quotes around "${NAME}"',
    b"```": "remove the ``` lines",
}


class SiteFileFinding(NamedTuple):
    """An error or warning at a position in the file. Lines and columns count from 1."""

    line: int
    column: int
    message: str


class DocumentParseError(Exception):
    """The file is not valid YAML or JSON, or exceeds a limit."""

    def __init__(self, mark: Any, message: str) -> None:
        super().__init__(message)
        self.finding = _create_finding_at_mark(mark, message)


_ParsedValue = tuple[Any, Any, ScalarEvent | None]
"""A value, its start mark, and its event if it is a scalar."""
_MappingEntries = dict[str, tuple[Any, _ParsedValue]]
"""By key, the key's mark and the value."""


class SiteDocument:
    """Parses `content` into `data`, with a finding in `duplicates` for each duplicate key.

    An alias shares its anchor's value, so `data` must not be mutated. Raises `DocumentParseError`
    if `content` cannot be parsed.
    """

    def __init__(self, content: bytes) -> None:
        if len(content) > MAX_BYTES:
            raise DocumentParseError(None, f"the file is larger than {MAX_BYTES >> 20} MiB")
        if b"{" in content[:16]:
            content = _SURROGATE_PAIR_PATTERN.sub(_join_surrogates, content)
        self.duplicates: set[SiteFileFinding] = set()
        self._children_by_id: dict[int, tuple[object, list[_ParsedValue] | _MappingEntries]] = {}
        """Each list and mapping with its children, by its `id`."""
        with _translate_yaml_errors(content):
            self._root = self._parse_content(content)
        self.data = self._root[0]

    def create_finding(
        self, path: Sequence[str | int], message: str, *, at_key: bool = False
    ) -> SiteFileFinding:
        """Return a finding with `message` at `path`, or at its nearest ancestor in the file.

        With `at_key`, the position is that of the key even if the value is a scalar.
        """
        value, mark, _ = self._root
        for path_element in path:
            _, children = self._children_by_id.get(id(value), (None, None))
            if isinstance(children, dict) and str(path_element) in children:
                key_mark, (value, mark, scalar) = children[str(path_element)]
                if at_key or not scalar:
                    mark = key_mark
            elif isinstance(children, list) and isinstance(path_element, int):
                value, mark, _ = children[path_element]
            else:
                break
        return _create_finding_at_mark(mark, message)

    def _parse_content(self, content: bytes) -> _ParsedValue:
        """Parse `content` in one iterative pass. Limits apply to the size with aliases expanded."""
        anchors: dict[str, tuple[_ParsedValue, int, int]] = {}
        open_collections: list[tuple[Any, list[_ParsedValue], int, int]] = []
        items: list[_ParsedValue] = []
        parse_plain_scalar = cache(_parse_plain_scalar)
        event_count = value_count = max_depth = 0
        expansion_limit = MAX_ALIAS_EXPANSION + len(content) // 64
        event: Any
        for event in iter(CBaseLoader(content).get_event, None):
            event_type, mark = type(event), event.start_mark
            if event_type is ScalarEvent:
                text = event.value
                items.append((text if event.style else parse_plain_scalar(text), mark, event))
                value_count += (size := 1 + len(text) // 64)
                if event.anchor:
                    anchors[event.anchor] = items[-1], size, 0
            elif event_type is MappingStartEvent or event_type is SequenceStartEvent:
                open_collections.append((event, items, value_count, max_depth))
                items, max_depth = [], len(open_collections)
                value_count += 1
            elif event_type is MappingEndEvent or event_type is SequenceEndEvent:
                start_event, parent_items, start_value_count, parent_max_depth = (
                    open_collections.pop()
                )
                value = (
                    self._build_mapping(items)
                    if event_type is MappingEndEvent
                    else self._build_list(items)
                )
                parent_items.append((value, start_event.start_mark, None))
                if start_event.anchor:
                    anchors[start_event.anchor] = (
                        parent_items[-1],
                        value_count - start_value_count,
                        max_depth - len(open_collections),
                    )
                items, max_depth = parent_items, max(max_depth, parent_max_depth)
                continue
            elif event_type is AliasEvent:
                if event.anchor not in anchors:
                    raise DocumentParseError(
                        mark, "this alias has no anchor above it; quote a value that starts with *"
                    )
                item, size, height = anchors[event.anchor]
                items.append(item)
                value_count, max_depth = (
                    value_count + size,
                    max(max_depth, len(open_collections) + height),
                )
            elif event_type is DocumentStartEvent and items:
                raise DocumentParseError(mark, "a site file is a single document; remove this ---")
            else:
                continue
            event_count += 1
            if event_type is not AliasEvent and event.tag and event.tag != "tag:yaml.org,2002:str":
                raise DocumentParseError(
                    mark, "tags are not read; quote a value that starts with !"
                )
            if max_depth > MAX_DEPTH:
                raise DocumentParseError(mark, f"nested more than {MAX_DEPTH} levels deep")
            if value_count > MAX_VALUES:
                raise DocumentParseError(mark, f"more than {MAX_VALUES:,} values")
            if value_count > expansion_limit + 10 * event_count:
                raise DocumentParseError(mark, "aliases expand the file too far")
        return items[0] if items else (None, None, None)

    def _build_list(self, items: list[_ParsedValue]) -> list[Any]:
        values = [item[0] for item in items]
        self._children_by_id[id(values)] = values, items
        return values

    def _build_mapping(self, items: list[_ParsedValue]) -> dict[str, Any]:
        own_entries: _MappingEntries = {}
        merged_entries: _MappingEntries = {}
        for (_, mark, key), item in zip(items[::2], items[1::2], strict=True):
            if key is None:
                raise DocumentParseError(mark, "a key must be text; are quotes missing?")
            if key.value == "<<" and not key.style:
                for base in item[0] if isinstance(item[0], list) else [item[0]]:
                    if not isinstance(base, dict):
                        raise DocumentParseError(mark, "<< can merge only mappings")
                    merged_entries = (
                        cast("_MappingEntries", self._children_by_id[id(base)][1]) | merged_entries
                    )
            elif key.value in own_entries:
                message = (
                    f"{key.value}: this key is already on line {own_entries[key.value][0].line + 1}"
                )
                self.duplicates.add(_create_finding_at_mark(mark, message))
            else:
                own_entries[key.value] = mark, item
        entries = merged_entries | own_entries if merged_entries else own_entries
        values = {name: item[0] for name, (_, item) in entries.items()}
        self._children_by_id[id(values)] = values, entries
        return values


def _parse_plain_scalar(text: str) -> str | float | None:
    """Convert `text` to a number only if it round-trips; the models do any other conversion.

    YAML's own rules would parse 18:00:00 as base 60, 0012 as octal, 1234e56789012345 as infinity
    and the name `no` as false.
    """
    if match := _NUMBER_PATTERN.fullmatch(text):
        number = float(text) if match[2] else int(text)
        return number if str(number) == text else text
    return None if text in _NULL_LITERALS else text


def _create_finding_at_mark(mark: Any, message: str) -> SiteFileFinding:
    return (
        SiteFileFinding(mark.line + 1, mark.column + 1, message)
        if mark
        else SiteFileFinding(1, 1, message)
    )


def _join_surrogates(match: re.Match[bytes]) -> bytes:
    escapes = match[0]
    return escapes if len(escapes) == 2 else b"\\U%08X" % ord(json.loads(b'"%s"' % escapes))


@contextmanager
def _translate_yaml_errors(content: bytes) -> Iterator[None]:
    """Raise YAML errors as `DocumentParseError`, without the snippet: it may hold a password."""
    try:
        yield
    except yaml.reader.ReaderError as error:
        preceding_bytes = content[: error.position]
        mark = yaml.Mark(
            "", 0, preceding_bytes.count(b"\n"), len(preceding_bytes.rpartition(b"\n")[2]), None, 0
        )
        raise DocumentParseError(mark, f"{error.reason}; save the file as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        problem_mark = error.problem_mark
        message = f"not YAML or JSON: {error.problem}"
        if error.context and error.context_mark:
            message += f" ({error.context} on line {error.context_mark.line + 1})"
        end_line = problem_mark.line + 1 if problem_mark else 0
        nearby_lines = b"\n".join(content.split(b"\n", end_line)[max(end_line - 3, 0) : end_line])
        hints = [hint for marker, hint in _SYNTAX_HINTS.items() if marker in nearby_lines]
        raise DocumentParseError(problem_mark, "; ".join([message, *hints])) from None
