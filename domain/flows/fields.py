"""Field types that flows and the site specification share: lists, tags and parameters."""

import keyword
import unicodedata
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

MAX_PARAMETERS = 100
TAG_SEPARATORS = ",;|"
"""The characters that separate the tags in one cell of a sheet."""

T = TypeVar("T")
OneOrMore = Annotated[
    list[T], BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
]


def _normalize_tag(text: str) -> str:
    tag = " ".join(unicodedata.normalize("NFC", text).lower().split())
    if not tag or not tag.isprintable() or any(separator in tag for separator in TAG_SEPARATORS):
        raise ValueError("must be one tag: printable, not blank, and without ',', ';' or '|'")
    return tag


def _normalize_identifier(text: str) -> str:
    identifier = unicodedata.normalize("NFKC", text).strip().lower()
    if not identifier.isidentifier() or keyword.iskeyword(identifier):
        raise ValueError("must be a name of letters, digits and '_', such as co2_limit")
    return identifier


Tag = Annotated[str, Field(max_length=50), AfterValidator(_normalize_tag)]
Tags = Annotated[
    OneOrMore[Tag], Field(max_length=100), AfterValidator(lambda tags: list(dict.fromkeys(tags)))
]
"""Lowercase and without duplicates."""
Identifier = Annotated[str, Field(max_length=50), AfterValidator(_normalize_identifier)]
"""A lowercase name that an expression can contain."""
Parameters = Annotated[dict[Identifier, float], Field(max_length=MAX_PARAMETERS)]
