"""Reads the MQTT messages of the site's inputs, which have no LoRaWAN envelope."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from domain.sensor_ids import MAX_SENSOR_ID_LENGTH, normalize_sensor_id
from domain.site.inputs import InputSpec
from domain.site.snapshot import Site
from topologies.ingest.parsing.decoding import InvalidMessageError, TolerantDecoder, parse_number
from topologies.ingest.parsing.envelopes import DecodedPayload

_SERVICE_LEVELS = frozenset(
    {"set", "get", "cmd", "cmnd", "command", "config", "availability", "lwt", "log", "debug"}
)
_AVAILABILITY_PAYLOADS = frozenset({b"online", b"offline"})
_is_zigbee_service_name = re.compile(
    r"bridge(?:/.*)?|.+/(?:availability|(?:set|get)(?:/.*)?)", re.DOTALL
).fullmatch
_decode_object = TolerantDecoder(DecodedPayload).decode


class InputTopic(NamedTuple):
    """A topic that matches the input `spec`."""

    spec: InputSpec
    sensor_name: str
    key: str | None
    """The text in place of `{metric}`, or None if the payload is a JSON object."""


@lru_cache(maxsize=4)
def _compile_inputs(site: Site) -> list[tuple[re.Pattern[str], InputSpec]]:
    """Return the patterns of `site`, those with the most literal characters first."""
    patterns = [(pattern, spec) for spec in site.inputs for pattern in spec.compile_patterns()]
    patterns.sort(key=lambda entry: -len(re.sub("[+#/]", "", entry[0].topic_filter)))
    return [(pattern.regex, spec) for pattern, spec in patterns]


def match_input(topic: str, site: Site, source: int) -> InputTopic | None:
    """Return the input of `site` that `topic` belongs to, or None.

    `source` is the building whose broker delivered the message, or 0 if that is unknown.
    """
    for regex, spec in _compile_inputs(site):
        if (not source or spec.building_id in (None, source)) and (match := regex.fullmatch(topic)):
            return InputTopic(spec, match["sensor"], match.groupdict().get("metric"))
    return None


def is_service_message(input_topic: InputTopic, payload: bytes) -> bool:
    """Return True for a bridge, command, availability or log message, and for an empty one."""
    spec, sensor_name, key = input_topic
    payload = payload.strip()
    if not payload or payload[:8].lower() in _AVAILABILITY_PAYLOADS:
        return True
    if spec.preset == "zigbee2mqtt" and key is None:
        # Single attributes, such as NAME/action, repeat a part of the device's JSON object.
        return bool(_is_zigbee_service_name(sensor_name)) or (
            "/" in sensor_name and not payload.startswith(b"{")
        )
    return key is not None and key.lower() in _SERVICE_LEVELS


def parse_sensor_name(input_topic: InputTopic) -> str:
    """Return the sensor id in `input_topic`. Raises `InvalidMessageError` if it has none."""
    if sensor_id := normalize_sensor_id(input_topic.sensor_name):
        return sensor_id
    raise InvalidMessageError(
        "bad_device_id",
        f"the name in the topic is not 1 to {MAX_SENSOR_ID_LENGTH} printable characters",
    )


def decode_input_payload(
    key: str | None, payload: bytes, discard_counts: Counter[str]
) -> Mapping[str, Any]:
    """Return the JSON object in `payload`, or an object with `payload` as the value of `key`.

    Raises `InvalidMessageError` if `key` is None and `payload` is not a JSON object.
    """
    if key is not None:
        return {key: _decode_value(payload, discard_counts)}
    try:
        decoded = _decode_object(payload, discard_counts)
    except ValueError as error:
        raise InvalidMessageError("invalid_json", str(error)) from None
    if decoded is None:
        raise InvalidMessageError("not_an_object", "the JSON is not an object")
    return decoded


def _decode_value(payload: bytes, discard_counts: Counter[str]) -> object:
    """Return `payload` as a JSON value, or as text if it is not JSON, such as `ON`."""
    text = payload.decode("utf-8-sig", "replace").strip()
    if (number := parse_number(text)) is not None:
        return number
    if text[:1] in '{["' or text in ("true", "false", "null"):
        try:
            return (_decode_object(b'{"":%s}' % text.encode(), discard_counts) or {}).get("")
        except ValueError:
            pass
    return text
