"""The codec of the raw and dead-letter topics: the MQTT payload, with metadata in headers."""

import msgspec

from bridges.kafka.producing import OutgoingRecord
from bridges.kafka.reader import KafkaRecord
from domain.records.messages import ClockTick, ControlRecord, DeadLetter, MqttMessage

_FLAG_HEADERS = ("retained", "redelivered", "backlog")
_CONTROL_DECODER = msgspec.json.Decoder(ControlRecord)
MAX_CLOCK_SKEW_SECONDS = 300
_MAX_TOPIC_LENGTH = 2000  # MQTT allows 64 KiB, which no uplink topic needs


def encode_raw_record(record: MqttMessage | ControlRecord) -> OutgoingRecord:
    """Return the key, value and headers that represent `record` in a raw topic."""
    if not isinstance(record, MqttMessage):
        return None, msgspec.json.encode(record), [("kind", b"control")]
    headers = [
        ("topic", record.topic[:_MAX_TOPIC_LENGTH].encode()),
        ("building", b"%d" % record.source),
        ("received_at", b"%.6f" % record.received_at),
    ]
    if record.retained or record.redelivered or record.backlog:
        headers += [(flag, b"1") for flag in _FLAG_HEADERS if getattr(record, flag)]
    return None, record.payload, headers


def decode_raw_record(kafka_record: KafkaRecord) -> MqttMessage | ControlRecord:
    """Decode `kafka_record`. Headers are optional, so that other producers can write messages.

    Raises `ValueError` if a header or a control record is invalid.
    """
    # A future timestamp would advance a room's event time past all later readings.
    max_timestamp = kafka_record.timestamp / 1000 + MAX_CLOCK_SKEW_SECONDS
    match kafka_record.headers:
        case (("topic", topic), ("building", building), ("received_at", raw_received_at)):
            if 0 < (received_at := float(raw_received_at)) <= max_timestamp:
                return MqttMessage(
                    topic.decode(),
                    kafka_record.value or b"",
                    received_at,
                    int(building),
                    kafka_record.offset,
                )
    headers = dict(kafka_record.headers)
    if headers.get("kind") == b"control":
        control: ControlRecord = _CONTROL_DECODER.decode(kafka_record.value)
        if control.at > max_timestamp:
            raise ValueError(f"its time, {control.at}, lies in the future")
        if isinstance(control, ClockTick):
            control.offset = kafka_record.offset
        return control
    received_at = float(headers.get("received_at", 0))
    return MqttMessage(
        headers.get("topic", b"").decode(),
        kafka_record.value or b"",
        received_at if 0 < received_at <= max_timestamp else kafka_record.timestamp / 1000,
        int(headers.get("building", 0)),
        kafka_record.offset,
        *(flag in headers for flag in _FLAG_HEADERS),
    )


def encode_dead_letter(dead_letter: DeadLetter, origin: str = "bridge") -> OutgoingRecord:
    """Return the key, value and headers of `dead_letter`.

    `origin` is `bridge` if the bridge rejected the message, or else its `topic/partition/offset`.
    """
    _, payload, headers = encode_raw_record(dead_letter.message)
    rejection_headers = [
        ("reason", dead_letter.reason.encode()),
        ("detail", dead_letter.detail[:1000].encode(errors="replace")),
        ("origin", origin.encode()),
    ]
    return None, payload, [*headers, *rejection_headers]
