"""Parses an MQTT message into an uplink, or ignores it, or rejects it as a dead letter."""

import re
from functools import lru_cache

from domain.records.messages import DeadLetter, MqttMessage
from domain.site.snapshot import Site
from topologies.ingest.classification.classifier import Classifier, get_classifier
from topologies.ingest.parsing import inputs
from topologies.ingest.parsing.decoding import InvalidMessageError, TolerantDecoder
from topologies.ingest.parsing.envelopes import UplinkEnvelope
from topologies.ingest.parsing.lorawan import LorawanUplinkBuilder
from topologies.ingest.parsing.parsed_uplink import ParsedUplink
from topologies.ingest.parsing.plain import build_flat_uplink, build_input_uplink
from topologies.outputs import StageOutputs

HTTP_INPUT_TOPIC = "$http/up"
"""The topic under which the HTTP input records an uplink. No MQTT client can publish to it."""

_CHIRPSTACK = "application/[^/]+/device/[^/]+"
_THINGS_STACK = "v3/[^/]+/devices/[^/]+"
_match_uplink_topic = re.compile(
    f"{_CHIRPSTACK}/(?:event/up|rx)|{_THINGS_STACK}/up|{re.escape(HTTP_INPUT_TOPIC)}"
).fullmatch
_is_other_traffic = re.compile(
    f"{_CHIRPSTACK}/(?:event/)?(?:join|status|ack|txack|log|error|location|integration)"
    f"|{_CHIRPSTACK}/(?:command/down|tx)"
    f"|{_THINGS_STACK}/(?:join|down/.*|location/solved|service/data|up/normalized)"
    "|(?:[^/]+/)?gateway/[^/]+/.*"
).fullmatch
_decode_envelope = TolerantDecoder(UplinkEnvelope).decode
_MAX_CACHED_TOPIC_LENGTH = 200


class UplinkParser:
    """Parses the messages of `site`, with their values read by `classifier`."""

    def __init__(self, site: Site, classifier: Classifier) -> None:
        self._site = site
        self._classifier = classifier
        self._max_message_bytes = site.settings.uplinks.max_message_bytes
        self._lorawan_builder = LorawanUplinkBuilder(site, classifier)

    def parse_message(
        self, mqtt_message: MqttMessage, outputs: StageOutputs
    ) -> ParsedUplink | None:
        """Return the uplink in `mqtt_message`.

        Return None after adding an ignore reason or a dead letter to `outputs`. Never raises. If
        `mqtt_message.received_at` is NaN, the uplink's own timestamp is used as its arrival time.
        """
        topic, payload, input_topic = mqtt_message.topic, mqtt_message.payload, None
        if len(topic) <= _MAX_CACHED_TOPIC_LENGTH:
            is_uplink_topic = _is_uplink_topic_cached(topic)
        else:
            is_uplink_topic = _is_uplink_topic(topic)
        if not is_uplink_topic:
            input_topic = inputs.match_input(topic, self._site, mqtt_message.source)
            if (
                inputs.is_service_message(input_topic, payload)
                if input_topic
                else _is_other_traffic(topic)
            ):
                outputs.ignored_reasons.append("other_traffic")
                return None
        try:
            if len(payload) > self._max_message_bytes:
                detail = f"{len(payload)} bytes; the limit is {self._max_message_bytes}"
                raise InvalidMessageError("too_large", detail)
            if input_topic:
                return build_input_uplink(
                    input_topic, mqtt_message, self._site, self._classifier, outputs
                )
            if not payload and mqtt_message.retained:
                outputs.ignored_reasons.append("retained_empty")
                return None
            if is_uplink_topic:
                envelope = _parse_envelope(payload, outputs)
                return self._lorawan_builder.build_uplink(envelope, mqtt_message, outputs)
            if uplink := self._detect_uplink(mqtt_message, outputs):
                return uplink
            outputs.ignored_reasons.append("not_an_uplink")
        except InvalidMessageError as error:
            outputs.dead_letters.append(DeadLetter(mqtt_message, *error.args))
        return None

    def _detect_uplink(
        self, mqtt_message: MqttMessage, outputs: StageOutputs
    ) -> ParsedUplink | None:
        """Return the uplink in `mqtt_message`, whose topic is unknown, or None if it has none."""
        try:
            envelope = _parse_envelope(mqtt_message.payload, outputs)
        except InvalidMessageError:
            return None
        if envelope.uplink_message or (envelope.tx_info and envelope.f_port is not None):
            return self._lorawan_builder.build_uplink(envelope, mqtt_message, outputs)
        return build_flat_uplink(envelope, mqtt_message, self._classifier, outputs)


@lru_cache(maxsize=4)
def get_uplink_parser(site: Site) -> UplinkParser:
    """Return the parser of `site`, cached by the identity of the snapshot."""
    return UplinkParser(site, get_classifier(site))


def parse_uplink(
    mqtt_message: MqttMessage, site: Site, outputs: StageOutputs
) -> ParsedUplink | None:
    """Parse a single `mqtt_message` for `site`; see `UplinkParser.parse_message`."""
    return get_uplink_parser(site).parse_message(mqtt_message, outputs)


def _is_uplink_topic(topic: str) -> bool:
    return _match_uplink_topic(topic) is not None


_is_uplink_topic_cached = lru_cache(maxsize=32_768)(_is_uplink_topic)


def _parse_envelope(payload: bytes, outputs: StageOutputs) -> UplinkEnvelope:
    """Return `payload` as an envelope. Raises `InvalidMessageError` if it is no JSON object."""
    try:
        envelope = _decode_envelope(payload, outputs.discard_counts)
    except ValueError as error:
        raise InvalidMessageError("invalid_json", str(error)) from None
    if envelope is None:
        raise InvalidMessageError("not_an_object", "the JSON is not an object")
    return envelope
