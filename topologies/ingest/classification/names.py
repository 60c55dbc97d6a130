"""Resolves the key of a payload field to a built-in metric, a unit and a channel."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from domain.metrics import STATE_METRICS
from domain.units import UNITS, normalize_unit
from topologies.ingest.classification import vocabulary
from topologies.ingest.classification.vocabulary import BuiltInName, ValueFilter

MAX_PATH_LENGTH = 200
_MAX_CHANNEL_DIGITS = 3

_NUMBERED_TERMS = [(re.compile(term), word) for term, word in vocabulary.NUMBERED_TERMS.items()]
_find_words = re.compile(r"[^\W\d_]+|\d+|%").findall
_CAMEL_CASE_CHANNEL = re.compile(r"(?<=[a-z])(?=C[a-z]+\d)")
_strip_prefixes = re.compile(f"^(?:{'|'.join(vocabulary.PREFIX_QUALIFIERS)})*+").sub


class ResolvedName(NamedTuple):
    metric: str
    unit: str = ""
    """The normalized unit that the key states."""
    channel: tuple[str, ...] = ()
    value_filter: ValueFilter = ValueFilter.ANY
    conflicts: re.Pattern[str] | None = None


def _compile_suffix_pattern(metric: str) -> re.Pattern[str]:
    qualifiers = "|".join(
        vocabulary.SUFFIX_QUALIFIERS
        + (vocabulary.STATE_SUFFIXES if metric in STATE_METRICS else ())
    )
    units = [*UNITS.get(metric, ()), *(UNITS["battery_voltage"] if metric == "battery" else ())]
    units = [unit for unit in units if unit not in vocabulary.SCALE_WORDS]
    unit_group = f"(?:(?:in)?(?:deg(?:rees?)?)?(?P<unit>{'|'.join(units) or '$^x'}))?"
    return re.compile(f"(?:{qualifiers})*{unit_group}(?:{qualifiers})*")


_SUFFIX_PATTERNS = {
    name.metric: _compile_suffix_pattern(name.metric) for name in vocabulary.NAMES.values()
}


@lru_cache(maxsize=4096)
def compact_text(text: str) -> str:
    """Return the letters and digits of `text`, in lowercase."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text))).casefold()


def strip_wrappers(path: str) -> str:
    """Return the dotted `path` without the levels that are neutral wrapper objects."""
    *parents, leaf = path.split(".")
    return ".".join([*(name for name in parents if not is_wrapper(name)), leaf])


def is_wrapper(key: str) -> bool:
    return compact_text(key) in vocabulary.WRAPPERS


def _split_path(path: str) -> tuple[str, tuple[str, ...]] | None:
    """Return the compact words of `path`, without wrappers, and its channel numbers.

    Return None if `path` has a number that is no channel number.
    """
    path = _CAMEL_CASE_CHANNEL.sub("_", unicodedata.normalize("NFKC", path)).lower()
    for pattern, word in _NUMBERED_TERMS:
        path = pattern.sub(word, path)
    words: list[str] = []
    channel: list[str] = []
    for level in path.replace("μ", "u").split("."):
        if is_wrapper(level):
            continue
        tokens = _find_words(level)
        numbers = [token for token in tokens if token.isdigit()]
        if len(numbers) > 1 or any(len(number) > _MAX_CHANNEL_DIGITS for number in numbers):
            return None
        channel += numbers
        words += [
            "percent" if token == "%" else token
            for token in tokens
            if not (token.isdigit() or (numbers and token in vocabulary.CHANNEL_WORDS))
        ]
    return "".join(words), tuple(channel)


@lru_cache(maxsize=4096)
def is_neutral(path: str) -> bool:
    """Return True if `path` has only wrappers, channel numbers and neutral qualifiers."""
    parts = _split_path(path)
    return parts is not None and not _strip_prefixes("", parts[0])


@lru_cache(maxsize=4096)
def resolve_name(path: str, dialect_name: str | None = None) -> ResolvedName | None:
    """Return the built-in metric that the dotted `path` names in a dialect, or None."""
    dialect = vocabulary.DIALECTS[dialect_name]
    object_names: tuple[str, ...] = ()
    if dialect.channel_object and (match := dialect.channel_object.match(path)):
        object_names, path = (match[0],), path[match.end() :]
    if len(path) > MAX_PATH_LENGTH or (parts := _split_path(path)) is None:
        return None
    words, channel = parts[0], object_names + parts[1]
    if name := dialect.names.get(words):
        return _build_resolved_name(name, name.unit, channel, "")
    words = _strip_prefixes("", words)
    for length in range(len(words), 1, -1):
        name, suffix = vocabulary.NAMES.get(words[:length]), words[length:]
        if name and (match := _SUFFIX_PATTERNS[name.metric].fullmatch(suffix)):
            return _build_resolved_name(name, match["unit"] or name.unit, channel, suffix)
    return None


def _build_resolved_name(
    name: BuiltInName, unit: str, channel: tuple[str, ...], suffix: str
) -> ResolvedName:
    metric, value_filter = name.metric, name.value_filter
    if metric == "battery" and unit in UNITS["battery_voltage"]:
        metric = "battery_voltage"
    if "status" in suffix and metric not in STATE_METRICS:
        value_filter = ValueFilter.NO_STATUS_CODE
    return ResolvedName(metric, unit, channel, value_filter, name.conflicts)


def find_key_unit(key: str, metric: str) -> str:
    """Return the unit of `metric` that the user's own `key` states, or an empty string.

    That is the unit of a built-in name, or one that is marked as a unit by brackets or a degree
    sign: the `F` of `freezer_F` may name the freezer.
    """
    if (name := resolve_name(key)) and name.metric == metric:
        return name.unit
    for text in re.findall(r"(?<=[(\[])[^()\[\]]+|(?:°|deg) ?[CFK]\b|[℃℉]", key):
        if (unit := normalize_unit(text)) in UNITS.get(metric, ()):
            return unit
    return ""
