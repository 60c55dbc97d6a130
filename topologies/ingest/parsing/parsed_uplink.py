"""The result of parsing, and the input of the ingest stage."""

from msgspec import Struct

from domain.records.messages import MqttMessage
from domain.records.readings import DeviceMetadata
from domain.structs import use_direct_assignment
from topologies.ingest.classification.result import Classification


@use_direct_assignment
class ParsedUplink(Struct, gc=False):
    """An accepted message, before its timestamp and values are validated."""

    dev_eui: str
    device: DeviceMetadata
    reported_at: float | None
    """The timestamp in the message, which may be implausible."""
    received_at: float
    values: dict[str, float]
    """Environment metrics and battery."""
    extras: dict[str, float]
    """Radio quality and unlisted keys."""
    fingerprint: bytes
    """An 8-byte hash that is equal for duplicates."""
    has_unique_fingerprint: bool
    """If False, a different uplink at another time may have the same fingerprint."""
    mqtt_message: MqttMessage
    classification: Classification
    """The source of `values` and `extras`, with the unmapped keys and the history samples."""
    frame_counter: int | None = None
    frame_fingerprint: bytes | None = None
    """A second fingerprint that identifies a duplicate, but is not stored."""
    may_repeat: bool = False
    """True if the sensor may send an equal message again at once: it has no counter or time."""
    is_periodic: bool = True
    """False if it was recorded because a value changed, and so implies no reporting interval."""
