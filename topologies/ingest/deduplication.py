"""Deduplication: detects uplinks that were already processed, by their fingerprints."""

import struct

from msgspec.structs import replace
from xxhash import xxh3_64_digest

from domain.metrics import STATE_METRICS
from tables.sensors import FingerprintBuffer
from topologies.ingest.parsing.parsed_uplink import ParsedUplink

_TIMESTAMP = struct.Struct("<d")
_MIN_GENERATION_BYTES = 96
"""Twelve fingerprints, or six with their timestamps."""


def is_duplicate(
    fingerprints: FingerprintBuffer, uplink: ParsedUplink, window_seconds: float
) -> bool:
    """Return True if `fingerprints` contains `uplink`.

    A fingerprint that is not unique matches only if its timestamp is within `window_seconds`.
    """
    entries, fingerprint = fingerprints.entries, uplink.fingerprint
    index = entries.find(fingerprint)
    if index < 0:
        if uplink.frame_fingerprint is None:
            return False
        index = entries.find(fingerprint := uplink.frame_fingerprint)
        if index < 0:
            return False
    if uplink.may_repeat:
        # An earlier equal state does not prove that this one was processed: a door may have opened
        # again. Processing a state twice is the smaller error.
        return uplink.mqtt_message.redelivered and (
            STATE_METRICS.isdisjoint(uplink.values)
            or entries.endswith(fingerprint, 0, len(entries) - _TIMESTAMP.size)
        )
    # An uplink without a timestamp can be redelivered at any time after its first arrival.
    if uplink.has_unique_fingerprint or (
        uplink.reported_at is None and uplink.mqtt_message.redelivered
    ):
        return True
    timestamp = get_deduplication_timestamp(uplink)
    index = entries.find(fingerprint, index, -_TIMESTAMP.size)
    while index >= 0:
        index += len(fingerprint)
        if abs(timestamp - _TIMESTAMP.unpack_from(entries, index)[0]) <= window_seconds:
            return True
        index = entries.find(fingerprint, index, -_TIMESTAMP.size)
    return False


def store_fingerprint(
    fingerprints: FingerprintBuffer,
    uplink: ParsedUplink,
    source_uplink_count: int,
    generation_size: int,
) -> None:
    """Add `uplink`, which is number `source_uplink_count` of its source, to `fingerprints`.

    A broker redelivers only its most recent messages, which may all be from one sensor. A
    generation therefore spans `generation_size` uplinks of the whole source, so that each of many
    sensors stores only a few fingerprints.
    """
    entries = fingerprints.entries
    if (
        len(entries) - fingerprints.old_generation_bytes >= _MIN_GENERATION_BYTES
        and abs(source_uplink_count - fingerprints.rotation_uplink_count) >= generation_size
    ):
        del entries[: fingerprints.old_generation_bytes]
        fingerprints.old_generation_bytes, fingerprints.rotation_uplink_count = (
            len(entries),
            source_uplink_count,
        )
    entries += uplink.fingerprint
    if not uplink.has_unique_fingerprint:
        entries += _TIMESTAMP.pack(get_deduplication_timestamp(uplink))


def qualify_fingerprint(uplink: ParsedUplink) -> ParsedUplink:
    """Return `uplink` with its devEui in its fingerprint, for a buffer that sensors share."""
    return replace(uplink, fingerprint=xxh3_64_digest(uplink.fingerprint + uplink.dev_eui.encode()))


def get_deduplication_timestamp(uplink: ParsedUplink) -> float:
    """Return the timestamp that distinguishes `uplink` from others with the same fingerprint."""
    return uplink.received_at if uplink.reported_at is None else uplink.reported_at
