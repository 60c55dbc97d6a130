"""Parsing and validation of the factory message envelope."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct
from pydantic_core import from_json

from domain.factory_keys import format_sample_time, is_factory_id, is_safe_name, split_topic
from domain.records.factories import FactoryState, ImageSnapshot, InfraState
from domain.records.messages import MqttMessage
from domain.site.snapshot import Site
from domain.times import parse_time
from topologies.factory.normalization import (
    FactoryMessageError,
    JsonFields,
    normalize_factory_state,
    normalize_image_snapshot,
    normalize_infra_state,
)

_NORMALIZERS: dict[
    str, Callable[[JsonFields, str, str], FactoryState | InfraState | ImageSnapshot]
] = {
    "factory_state": normalize_factory_state,
    "infra_state": normalize_infra_state,
    "image_snapshot": normalize_image_snapshot,
}
_REQUIRED_KEYS = frozenset(
    {
        "schema_version",
        "message_id",
        "factory_id",
        "node_id",
        "source_type",
        "source_timestamp",
        "published_at",
        "payload",
    }
)
_SCHEMA_VERSION_PATTERN = re.compile(r"0\.1\.[0-9]{1,9}")


class FactoryEnvelope(Struct, gc=False):
    """A validated message. `reported_at` is its `source_timestamp`; `data` is normalized."""

    factory_id: str
    schema_version: str
    source_type: str
    reported_at: float
    data: FactoryState | InfraState | ImageSnapshot


def parse_source_timestamp(payload: bytes) -> float | None:
    """Return the `source_timestamp` of `payload` in Unix seconds, or None if absent or invalid."""
    with suppress(FactoryMessageError):
        return parse_time(_decode_json_object(payload).get("source_timestamp"))
    return None


def parse_envelope(mqtt_message: MqttMessage, site: Site) -> FactoryEnvelope:
    """Validate `mqtt_message` against the limits of `site` and return it normalized.

    Raise `FactoryMessageError` if the topic, the envelope or the payload is invalid.
    """
    settings = site.settings.factory
    if len(mqtt_message.payload) > (max_bytes := site.settings.uplinks.max_message_bytes):
        raise FactoryMessageError("too_large", f"the message is over {max_bytes} bytes")
    factory_id, topic_suffix = split_topic(mqtt_message.topic, site)
    if not (is_factory_id(factory_id) and is_safe_name(topic_suffix)):
        raise FactoryMessageError(
            "invalid_topic",
            f"the topic is not {settings.topic_prefix}<factory id>/<source type>, with an id of up "
            "to 64 letters, digits, '_', '.' or '-'",
        )
    body = _decode_json_object(mqtt_message.payload)
    if not body.keys() >= _REQUIRED_KEYS:
        raise FactoryMessageError(
            "missing_keys", f"missing: {', '.join(sorted(_REQUIRED_KEYS - set(body)))}"
        )
    source_type, schema_version = body["source_type"], body["schema_version"]
    message_id, payload = body["message_id"], body["payload"]
    if not (isinstance(source_type, str) and source_type in _NORMALIZERS):
        raise FactoryMessageError(
            "unknown_source_type", f"source_type is not {'/'.join(_NORMALIZERS)}"
        )
    if not isinstance(payload, dict):
        raise FactoryMessageError("invalid_payload", "payload is not an object")
    if not (isinstance(schema_version, str) and _SCHEMA_VERSION_PATTERN.fullmatch(schema_version)):
        raise FactoryMessageError("unsupported_version", "schema_version is not 0.1.x")
    if body["factory_id"] != factory_id:
        raise FactoryMessageError("factory_mismatch", f"factory_id is not the topic's {factory_id}")
    if not (isinstance(message_id, str) and is_safe_name(message_id)):
        raise FactoryMessageError(
            "invalid_message_id",
            "message_id is not 1 to 200 bytes of text without slashes or a leading dot",
        )
    reported_at = parse_time(body["source_timestamp"])
    if reported_at is None or reported_at < 0:
        raise FactoryMessageError(
            "invalid_time", "source_timestamp is not an ISO 8601 time with a zone"
        )
    if reported_at > mqtt_message.received_at + settings.future_seconds:
        raise FactoryMessageError(
            "future_time",
            f"source_timestamp is {reported_at - mqtt_message.received_at:.0f} s after arrival",
        )
    data = _NORMALIZERS[source_type](payload, message_id, format_sample_time(reported_at))
    return FactoryEnvelope(factory_id, schema_version, source_type, reported_at, data)


def _decode_json_object(payload: bytes) -> JsonFields:
    # Unlike msgspec, this parser accepts the bare NaN that Python producers write for a failed
    # sensor. Rejecting the message would discard the fire score in the same payload.
    try:
        body = from_json(payload.removeprefix(BOM_UTF8), cache_strings="keys")
    except ValueError as error:
        raise FactoryMessageError("invalid_json", str(error)) from None
    if not isinstance(body, dict):
        raise FactoryMessageError("invalid_json", "the message is not a JSON object")
    return body
