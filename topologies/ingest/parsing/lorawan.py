"""Builds uplinks from the envelopes of ChirpStack v3 and v4, and of The Things Stack."""

import math
import re
from base64 import b64decode
from functools import lru_cache

from xxhash import xxh3_64_digest

from domain.records.messages import MqttMessage
from domain.records.readings import DeviceMetadata
from domain.site.snapshot import Site
from domain.times import parse_time
from topologies.ingest.classification.classifier import Classifier
from topologies.ingest.parsing.decoding import InvalidMessageError, TolerantDecoder
from topologies.ingest.parsing.envelopes import (
    DecodedPayload,
    DeviceTags,
    ThingsStackUplink,
    UplinkEnvelope,
)
from topologies.ingest.parsing.fingerprint import FrameHasher, hash_content
from topologies.ingest.parsing.parsed_uplink import ParsedUplink
from topologies.ingest.parsing.radio import add_radio_quality
from topologies.outputs import StageOutputs

is_hex_eui = re.compile("[0-9a-fA-F]{16}").fullmatch
_is_base64_eui = re.compile("[0-9a-zA-Z+/]{11}=").fullmatch
_decode_values = TolerantDecoder(DecodedPayload).decode
_MAX_CACHED_DEV_EUIS = 65_536
_EMPTY_TAGS = DeviceTags()
_EMPTY_UPLINK_MESSAGE = ThingsStackUplink()


class LorawanUplinkBuilder:
    """Builds the uplinks of `site`, with their values read by `classifier`."""

    def __init__(self, site: Site, classifier: Classifier) -> None:
        self._classifier = classifier
        self._has_profiles = bool(site.profiles)
        self._frame_hasher = FrameHasher(site)

    def build_uplink(
        self, envelope: UplinkEnvelope, mqtt_message: MqttMessage, outputs: StageOutputs
    ) -> ParsedUplink:
        """Return the uplink in `envelope`. Raises `InvalidMessageError` if it is unusable."""
        decoded_payload, normalized_payload = envelope.decoded, None
        gateways, transmission = envelope.rx_info, envelope.tx_info
        frame_counter, frame_payload, port = envelope.f_cnt, envelope.data, envelope.f_port
        is_v3, model_name = False, envelope.device_profile_name
        if (device_info := envelope.device_info) is not None:
            dev_eui, reported_at = _parse_dev_eui(device_info.dev_eui), parse_time(envelope.time)
            model_name, tags = device_info.device_profile_name, device_info.tags or _EMPTY_TAGS
            device = DeviceMetadata(
                device_info.device_name,
                device_info.application_id,
                device_info.application_name,
                device_info.device_profile_id,
                tags.location,
                tags.point,
            )
        elif (device_ids := envelope.end_device_ids) is not None:
            dev_eui = _parse_dev_eui(device_ids.dev_eui)
            reported_at = parse_time(envelope.received_at)
            application = device_ids.application_ids
            device = DeviceMetadata(
                device_ids.device_id, application.application_id if application else None
            )
            uplink_message = envelope.uplink_message or _EMPTY_UPLINK_MESSAGE
            decoded_payload = uplink_message.decoded_payload
            gateways, transmission = uplink_message.rx_metadata, uplink_message.settings
            frame_counter, frame_payload = uplink_message.f_cnt, uplink_message.frm_payload
            port, normalized_payload = uplink_message.f_port, uplink_message.normalized_payload
            model_name = uplink_message.version_ids.model_id if uplink_message.version_ids else None
        elif envelope.dev_eui is not None:
            is_v3, tags = True, envelope.tags or _EMPTY_TAGS
            reported_at = parse_v3_timestamp(envelope)
            device = DeviceMetadata(
                envelope.device_name,
                envelope.application_id,
                envelope.application_name,
                envelope.device_profile_id,
                tags.location,
                tags.point,
            )
            if envelope.object_json:
                decoded_payload = _parse_object_json(envelope.object_json, outputs)
            dev_eui = _parse_v3_dev_eui(envelope.dev_eui)
        else:
            raise InvalidMessageError("unknown_envelope", "no deviceInfo, devEUI or end_device_ids")

        received_at = mqtt_message.received_at
        if math.isnan(received_at) and reported_at is not None:
            received_at = reported_at
        decoded_payload = decoded_payload or {}
        # Port 0 carries only MAC commands, which some codecs decode as measurements.
        classification = self._classifier.classify_payload(
            {} if port == 0.0 else decoded_payload,
            outputs.discard_counts,
            self._classifier.find_profile_name(dev_eui, model_name) if self._has_profiles else None,
            reported_at or received_at,
            None if port == 0.0 else normalized_payload,
        )
        frame_fingerprint, has_unique_fingerprint = None, False
        if deduplication_id := envelope.deduplication_id:
            fingerprint, has_unique_fingerprint = xxh3_64_digest(deduplication_id.encode()), True
        else:
            fingerprint = self._frame_hasher.hash_frame(
                frame_counter, frame_payload, decoded_payload
            )
            if not frame_payload:
                # Without the raw frame, only the whole payload distinguishes nested values and
                # words. Without a counter, only the time distinguishes a state that occurs again.
                frame_fingerprint = fingerprint
                fingerprint = hash_content(frame_counter or reported_at, repr(decoded_payload))
        if gateways:
            add_radio_quality(classification.extras, gateways, transmission, is_v3)
        return ParsedUplink(
            dev_eui,
            device,
            reported_at,
            received_at,
            classification.values,
            classification.extras,
            fingerprint,
            has_unique_fingerprint,
            mqtt_message,
            classification,
            None if frame_counter is None else math.trunc(frame_counter),
            frame_fingerprint,
        )


@lru_cache(maxsize=_MAX_CACHED_DEV_EUIS)
def _parse_dev_eui(text: str | None) -> str:
    if text is None or not is_hex_eui(text):
        raise InvalidMessageError("bad_device_id", f"{text!r} is not a device id of 8 bytes")
    return text.lower()


@lru_cache(maxsize=_MAX_CACHED_DEV_EUIS)
def _parse_v3_dev_eui(text: str) -> str:
    return b64decode(text).hex() if _is_base64_eui(text) else _parse_dev_eui(text)


def parse_v3_timestamp(envelope: UplinkEnvelope) -> float | None:
    if envelope.published_at and (reported_at := parse_time(envelope.published_at)) is not None:
        return reported_at
    for gateway in envelope.rx_info or ():
        if gateway and (reported_at := parse_time(gateway.time)) is not None:
            return reported_at
    return None


def _parse_object_json(text: str, outputs: StageOutputs) -> DecodedPayload | None:
    try:
        return _decode_values(text.encode(), outputs.discard_counts)
    except ValueError:
        outputs.discard_counts["bad_field"] += 1
        return None
