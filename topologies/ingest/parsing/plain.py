"""Builds uplinks from table rows, and from messages that have no LoRaWAN envelope."""

from collections import Counter

from domain.records.messages import SITE_CLOCK, MqttMessage
from domain.records.readings import DeviceMetadata
from domain.site.snapshot import Site
from domain.times import parse_time
from topologies.ingest.classification.classifier import Classifier
from topologies.ingest.classification.result import Classification
from topologies.ingest.parsing import inputs
from topologies.ingest.parsing.envelopes import UplinkEnvelope
from topologies.ingest.parsing.fingerprint import hash_content
from topologies.ingest.parsing.lorawan import is_hex_eui, parse_v3_timestamp
from topologies.ingest.parsing.parsed_uplink import ParsedUplink
from topologies.ingest.parsing.radio import add_radio_quality
from topologies.outputs import StageOutputs

_ENVELOPE_KEYS = frozenset(UplinkEnvelope.__struct_encode_fields__) - {"data", "object"}
_NO_METADATA = DeviceMetadata()


def build_uplink_from_row(
    dev_eui: str, measured_at: float, classification: Classification, offset: int = 0
) -> ParsedUplink:
    """Return the uplink of `dev_eui` at `measured_at` for a table row, which has no envelope."""
    values, extras = classification.values, classification.extras
    return ParsedUplink(
        dev_eui,
        _NO_METADATA,
        measured_at,
        measured_at,
        values,
        extras,
        hash_content(measured_at, values, extras),
        True,
        MqttMessage("", b"", measured_at, SITE_CLOCK, offset),
        classification,
    )


def build_input_uplink(
    input_topic: inputs.InputTopic,
    mqtt_message: MqttMessage,
    site: Site,
    classifier: Classifier,
    outputs: StageOutputs,
) -> ParsedUplink:
    """Return the uplink of a message on `input_topic`. Raises `InvalidMessageError`."""
    dev_eui = inputs.parse_sensor_name(input_topic)
    classification = classifier.classify_payload(
        inputs.decode_input_payload(input_topic.key, mqtt_message.payload, outputs.discard_counts),
        outputs.discard_counts,
        classifier.find_profile_name(dev_eui, default=input_topic.spec.profile),
        mqtt_message.received_at,
        dialect_name=input_topic.spec.preset,
    )
    return _build_plain_uplink(dev_eui, DeviceMetadata(dev_eui), mqtt_message, classification)


def build_flat_uplink(
    envelope: UplinkEnvelope,
    mqtt_message: MqttMessage,
    classifier: Classifier,
    outputs: StageOutputs,
) -> ParsedUplink | None:
    """Return the uplink of a gateway that writes the values beside `devEUI`, or None."""
    if not is_hex_eui(dev_eui := (envelope.dev_eui or "").lower()):
        return None
    payload = inputs.decode_input_payload(None, mqtt_message.payload, Counter())
    if "margin" in payload:  # the status event of ChirpStack v3
        return None
    reported_at = parse_time(envelope.time) or parse_v3_timestamp(envelope)
    value_keys = (
        [] if envelope.f_port == 0 else [key for key in payload if key not in _ENVELOPE_KEYS]
    )
    classification = classifier.classify_payload(
        {key: payload[key] for key in value_keys},
        outputs.discard_counts,
        classifier.find_profile_name(dev_eui, envelope.device_profile_name),
        reported_at or mqtt_message.received_at,
    )
    if envelope.rx_info:
        add_radio_quality(classification.extras, envelope.rx_info, envelope.tx_info, True)
    device = DeviceMetadata(envelope.device_name, envelope.application_id)
    uplink = _build_plain_uplink(dev_eui, device, mqtt_message, classification)
    uplink.reported_at, uplink.may_repeat = reported_at, not (reported_at or envelope.f_cnt)
    return uplink


def _build_plain_uplink(
    dev_eui: str, device: DeviceMetadata, mqtt_message: MqttMessage, classification: Classification
) -> ParsedUplink:
    return ParsedUplink(
        dev_eui,
        device,
        None,
        mqtt_message.received_at,
        classification.values,
        classification.extras,
        hash_content(mqtt_message.topic, mqtt_message.payload),
        False,
        mqtt_message,
        classification,
        may_repeat=True,
    )
