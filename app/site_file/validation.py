"""Validation of a `SiteDocument` as a `SiteSpec`, with error messages for users."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from app.site_file.document import SiteDocument, SiteFileFinding
from app.site_file.receivers import find_receiver_url_errors
from app.site_file.sheet import include_sheet
from domain.settings.stages import StageSettings
from domain.site.checks import find_errors, find_warnings
from domain.site.fields import parse_dev_eui
from domain.site.issues import KeyPath
from domain.site.spec import SiteSpec

_PATH_MARKERS = ("[key]", "[id]", "[limits]")
"""Elements of a pydantic error location that name a part of a type, not a key."""
_MESSAGES_BY_ERROR_TYPE = {
    "missing": "is required",
    "model_type": "must be a mapping of keys to values",
    "dict_type": "must be a mapping of keys to values",
    "list_type": "must be a list",
    "string_type": "must be text",
    "int_parsing": "must be a whole number",
    "float_parsing": "must be a number, such as 21.5",
    "bool_parsing": "must be true or false",
    **dict.fromkeys(
        ("datetime_parsing", "datetime_from_date_parsing"),
        "must be a date and time such as 2027-01-31T09:00, with the year first",
    ),
    "date_from_datetime_parsing": "must be a date such as 2027-01-31, with the year first",
}


def validate_document(
    document: SiteDocument, settings: StageSettings, environ: Mapping[str, str], directory: Path
) -> tuple[SiteSpec | None, set[SiteFileFinding]]:
    """Return the spec in `document` and its warnings, or None and the errors.

    `settings` gives the limits. `environ` is used to warn of unset `${NAME}` references.
    The spec includes the file's `sheet`, whose path is relative to `directory`.
    """
    data = {} if document.data is None else document.data
    findings = set(document.duplicates)
    try:
        spec = SiteSpec.model_validate(data, extra="forbid", by_name=False)
        original_indexes: dict[str | int, list[int]] = {}
    except ValidationError as error:
        errors = error.errors(include_url=False, include_input=False, include_context=False)
        findings.update(convert_validation_error(document, details, SiteSpec) for details in errors)
        spec, original_indexes = _extract_valid_entries(data, errors)

    if spec.sheet:
        spec, messages = include_sheet(spec, directory / spec.sheet)
        if messages:  # Further errors could be the result of the missing rooms and sensors.
            return None, findings | {_create_finding(document, ("sheet",), it) for it in messages}

    for (section, index, *rest), message in chain(
        find_errors(spec, settings), find_receiver_url_errors(spec)
    ):
        indexes = original_indexes.get(section, ())
        original_index = (
            indexes[index] if isinstance(index, int) and index < len(indexes) else index
        )
        findings.add(_create_finding(document, (section, original_index, *rest), message))
    findings.update(_find_duplicate_sensors(document))
    if findings:
        return None, findings
    if not data:
        return spec, {document.create_finding((), "the file describes nothing")}
    return spec, {_create_finding(document, *warning) for warning in find_warnings(spec, environ)}


def _extract_valid_entries(
    data: Any, errors: list[ErrorDetails]
) -> tuple[SiteSpec, dict[str | int, list[int]]]:
    """Return a spec of the entries without `errors`, and each list entry's index in `data`."""
    invalid_paths = {error["loc"][:2] for error in errors if error["type"] != "extra_forbidden"}
    valid_entries: dict[str, Any] = {}
    original_indexes: dict[str | int, list[int]] = {}
    for section, entries in data.items() if isinstance(data, dict) else ():
        if (section,) in invalid_paths:
            continue
        if isinstance(entries, list):
            original_indexes[section] = [
                index for index in range(len(entries)) if (section, index) not in invalid_paths
            ]
            valid_entries[section] = [entries[index] for index in original_indexes[section]]
        elif isinstance(entries, dict):
            valid_entries[section] = {
                key: entries[key] for key in entries if (section, key) not in invalid_paths
            }
        elif all(path[:1] != (section,) for path in invalid_paths):
            valid_entries[section] = entries
    return SiteSpec.model_validate(valid_entries, extra="ignore", by_name=False), original_indexes


def _find_duplicate_sensors(document: SiteDocument) -> Iterator[SiteFileFinding]:
    """Report two spellings of one devEui: they are distinct YAML keys, and the last would win."""
    sensors = document.data.get("sensors") if isinstance(document.data, dict) else None
    seen_dev_euis = set()
    for key in sensors if isinstance(sensors, dict) else ():
        with suppress(ValueError):
            if (dev_eui := parse_dev_eui(key)) in seen_dev_euis:
                yield _create_finding(document, ("sensors", key), "this sensor is listed twice")
            seen_dev_euis.add(dev_eui)


def convert_validation_error(
    document: SiteDocument, error: ErrorDetails, model: type[BaseModel]
) -> SiteFileFinding:
    path = tuple(path_element for path_element in error["loc"] if path_element not in _PATH_MARKERS)
    if error["type"] == "extra_forbidden":
        return _report_unknown_key(document, path, model)
    message = _MESSAGES_BY_ERROR_TYPE.get(error["type"], error["msg"].removeprefix("Value error, "))
    message = message.replace("Input should", "must").replace("String should", "must")
    return _create_finding(document, path, message, at_key="[key]" in error["loc"])


def _report_unknown_key(
    document: SiteDocument, path: KeyPath, model: type[BaseModel]
) -> SiteFileFinding:
    *parent_path, key = path
    allowed_keys = _get_allowed_keys(tuple(parent_path), model)
    close_matches = [
        allowed_keys[name] for name in get_close_matches(str(key).lower()[:50], allowed_keys, n=1)
    ]
    hint = (
        f"did you mean {close_matches[0]}?"
        if close_matches
        else f"expected {', '.join(allowed_keys.values())}"
    )
    if parent_path[:1] == ["brokers"] and not (
        close_matches and str(key).replace("_", "").isalpha()
    ):
        # In {password: a,b} or password:ab, the unknown key is part of the secret.
        return document.create_finding(
            path, f"{_format_path(tuple(parent_path))}: unknown key; {hint}", at_key=True
        )
    return _create_finding(document, path, f"unknown key; {hint}", at_key=True)


@cache
def _get_schema(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema()


def _get_allowed_keys(path: KeyPath, model: type[BaseModel]) -> dict[str, str]:
    """Return the keys that the mapping at `path` may have, by their lower-case form."""
    schema = _get_schema(model)
    for path_element in path:
        schema = next((it for it in schema.get("anyOf", ()) if "items" in it), schema)
        child_schema = schema.get("items") or schema.get("additionalProperties")
        schema = child_schema or schema["properties"][path_element]
        members = schema.get("oneOf") or schema.get("anyOf", ())
        schema = next((member for member in members if "$ref" in member), schema)
        if "$ref" in schema:
            schema = _get_schema(model)["$defs"][schema["$ref"].rpartition("/")[2]]
    return {key.lower(): key for key in schema["properties"]}


def _create_finding(
    document: SiteDocument, path: KeyPath, message: str, *, at_key: bool = False
) -> SiteFileFinding:
    return document.create_finding(path, f"{_format_path(path)}: {message}", at_key=at_key)


def _format_path(path: KeyPath) -> str:
    formatted_elements = (
        f"[{path_element}]" if isinstance(path_element, int) else f".{path_element:.60}"
        for path_element in path
    )
    return "".join(formatted_elements).removeprefix(".") or "the file"
