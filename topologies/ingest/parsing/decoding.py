"""Typed JSON decoding in which an invalid field does not affect the others."""

import json
import math
import re
from collections import Counter
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import inspect

T = TypeVar("T")

_MAX_DEPTH = 32
_EXCERPT_LENGTH = 20
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_DECIMAL = re.compile(r"\s*+[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?\s*+", re.ASCII)


class InvalidMessageError(Exception):
    """Carries a dead letter's reason and detail."""


class TolerantDecoder(Generic[T]):
    """Decodes to `model` with msgspec, and field by field if msgspec rejects the document.

    The result contains only finite numbers, and encodable strings within their `max_length`.
    """

    def __init__(self, model: type[T]) -> None:
        self._decode = msgspec.json.Decoder(model).decode
        self._type_info = inspect.type_info(model)

    def decode(self, payload: bytes, discard_counts: Counter[str]) -> T | None:
        """Return `payload` as the model, or None if its JSON type is not the model's.

        A repaired document is counted in `discard_counts`. Raises `ValueError` for invalid JSON.
        """
        try:
            return self._decode(payload)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            text = payload.decode("utf-8-sig", "replace")
        try:
            document = _load_json(text)
        except RecursionError:
            document = _load_json(_truncate_nesting(text))
        repaired: T | None = _coerce_value(document, self._type_info)
        if repaired is not None:
            discard_counts["bad_field"] += 1
        return repaired


def parse_number(value: object) -> float | None:
    """Return `value` as a float if it is a finite float or decimal string, else None."""
    if isinstance(value, str) and _DECIMAL.fullmatch(value):
        value = float(value)
    return value if isinstance(value, float) and math.isfinite(value) else None


def _load_json(text: str) -> Any:
    # Unlike msgspec, this reads NaN, Infinity, numbers of any size and lone surrogates.
    try:
        return json.loads(text, parse_int=float, strict=False)
    except json.JSONDecodeError as error:
        excerpt = text[error.pos : error.pos + _EXCERPT_LENGTH]
        location = f"at character {error.pos + 1}: {excerpt!r}" if excerpt else "it ends too early"
        raise ValueError(f"the message is not valid JSON ({location})") from None


def _truncate_nesting(text: str) -> str:
    """Replace every array or object at `_MAX_DEPTH` in `text` with null."""
    segments = []
    start = depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in "[{":
            depth += 1
            if depth == _MAX_DEPTH:
                segments.append(text[start : token.start()])
                start = len(text)
        elif token[0] in "]}":
            if depth == _MAX_DEPTH:
                start = token.end()
            depth -= 1
    return "null".join([*segments, text[start:]])


def _coerce_value(value: Any, type_info: inspect.Type) -> Any:
    """Return the parts of `value` that match `type_info`, or None if it has another type."""
    match type_info, value:
        case inspect.UnionType(types=options), _:
            candidates = (_coerce_value(value, option) for option in options)
            return next((candidate for candidate in candidates if candidate is not None), None)
        case inspect.StructType(cls=cls, fields=fields), dict():
            present_fields = (field for field in fields if field.encode_name in value)
            return cls(
                **{
                    field.name: _coerce_value(value[field.encode_name], field.type)
                    for field in present_fields
                }
            )
        case inspect.DictType(key_type=key_type, value_type=item_type), dict():
            return {
                _coerce_value(key, key_type): _coerce_value(item, item_type)
                for key, item in value.items()
            }
        case inspect.ListType(item_type=item_type), list():
            return [_coerce_value(item, item_type) for item in value]
        case inspect.StrType(max_length=max_length), str():
            return value[:max_length].encode(errors="replace").decode()
        case inspect.FloatType(), _:
            return parse_number(value)
        case inspect.BoolType(), bool():
            return value
        case inspect.AnyType(), _:
            return _sanitize_value(value, _MAX_DEPTH)
    return None


def _sanitize_value(value: Any, max_depth: int) -> Any:
    """Return `value` with only finite numbers and encodable strings, up to `max_depth` levels."""
    match value:
        case dict() if max_depth:
            return {
                _sanitize_value(key, 0): _sanitize_value(item, max_depth - 1)
                for key, item in value.items()
            }
        case list() if max_depth:
            return [_sanitize_value(item, max_depth - 1) for item in value]
        case str():
            return value.encode(errors="replace").decode()
    return value if isinstance(value, bool) else parse_number(value)
