"""Validate a value given to `faust -A app send`, and build the record that its agent expects."""

import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from bridges.kafka.producing import OutgoingRecord
from bridges.kafka.raw_records import MAX_CLOCK_SKEW_SECONDS, encode_raw_record
from domain.errors import InputError
from domain.records.alarms import AlarmRecord
from domain.records.messages import SITE_CLOCK, MqttMessage
from domain.records.notifications import NOTIFICATION_PARTITION, AlarmEvent
from domain.records.readings import DeviceMetadata, SensorReadings
from domain.site.catalog import get_catalog
from domain.site.snapshot import Site
from domain.topics import Topic
from topologies.factory.envelope import parse_envelope
from topologies.factory.normalization import FactoryMessageError
from topologies.ingest.parsing.uplink import parse_uplink
from topologies.outputs import StageOutputs

_UPLINK_TOPIC = "application/faust-send/device/{dev_eui}/event/up"

_NO_UPLINK_PARTITION = -1
"""Gives sent readings their own watermark in the rule engine, apart from those of real uplinks."""


class SentRecord(NamedTuple):
    partition_key: int | str
    """The building, room or factory id that determines the partition."""
    kafka_record: OutgoingRecord


class _SentReadings(msgspec.Struct):
    """The fields of `SensorReadings` that a user supplies."""

    dev_eui: str
    room_id: int
    values: dict[str, float]
    measured_at: float | None = None


class _FactoryAddress(msgspec.Struct):
    factory_id: str
    source_type: str


def _build_uplink_record(value: bytes, building_id: int | None, site: Site) -> SentRecord:
    mqtt_message = MqttMessage(_UPLINK_TOPIC.format(dev_eui="unknown"), value, time.time())
    outputs = StageOutputs()
    uplink = parse_uplink(mqtt_message, site, outputs)
    if uplink is None:
        reasons = [
            f"{dead_letter.reason}: {dead_letter.detail}" for dead_letter in outputs.dead_letters
        ]
        raise InputError(f"VALUE is not an uplink ({', '.join(reasons + outputs.ignored_reasons)})")
    mqtt_message.topic = _UPLINK_TOPIC.format(dev_eui=uplink.dev_eui)
    room_id = site.room_id_by_sensor.get(uplink.dev_eui)
    mqtt_message.source = _select_source(site, building_id, room_id)
    return SentRecord(mqtt_message.source, encode_raw_record(mqtt_message))


def _build_readings_record(value: bytes, building_id: int | None, site: Site) -> SentRecord:
    sent, now = msgspec.json.decode(value, type=_SentReadings), time.time()
    if sent.room_id not in site.rooms and sent.room_id not in site.flows:
        raise InputError(f"room_id={sent.room_id} is not a room of the site")
    metrics = get_catalog(site).metrics
    if unknown_metrics := sorted(sent.values.keys() - metrics.keys()):
        raise InputError(
            f"values has unknown metrics {unknown_metrics}; expected {sorted(metrics)}"
        )
    measured_at = now if sent.measured_at is None else sent.measured_at
    if not 0 < measured_at <= now + MAX_CLOCK_SKEW_SECONDS:
        raise InputError(f"{measured_at=} must be in Unix seconds and not in the future")
    readings = SensorReadings(
        dev_eui=sent.dev_eui.lower(),
        room_id=sent.room_id,
        device=DeviceMetadata(),
        measured_at=measured_at,
        received_at=now,
        source=_select_source(site, building_id, sent.room_id),
        partition=_NO_UPLINK_PARTITION,
        offset=int(now * 1_000_000),
        values=sent.values,
        extras={},
    )
    return SentRecord(sent.room_id, (b"%d" % sent.room_id, msgspec.json.encode(readings), ()))


def _build_factory_record(value: bytes, building_id: int | None, site: Site) -> SentRecord:
    address = msgspec.json.decode(value, type=_FactoryAddress)
    topic = f"{site.settings.factory.topic_prefix}{address.factory_id}/{address.source_type}"
    mqtt_message = MqttMessage(topic, value, time.time(), _select_source(site, building_id, None))
    parse_envelope(mqtt_message, site)
    return SentRecord(address.factory_id, encode_raw_record(mqtt_message))


def _build_alarm_event(value: bytes, building_id: int | None, site: Site) -> SentRecord:
    """The alarm is routed and delivered, but does not enter the `alarms` topic or the history."""
    event = AlarmEvent(time.time(), msgspec.json.decode(value, type=AlarmRecord))
    return SentRecord(NOTIFICATION_PARTITION, (None, msgspec.json.encode(event), ()))


def _select_source(site: Site, building_id: int | None, room_id: int | None) -> int:
    """Return the broker that the record is attributed to, whose ticks then advance its state."""
    broker_ids = sorted(site.brokers)
    if building_id is not None:
        if building_id not in site.brokers:
            raise InputError(f"--key {building_id} is not a building with a broker: {broker_ids}")
        return building_id
    room = None if room_id is None else site.rooms.get(room_id)
    if room and room.building_id is not None and room.building_id in site.brokers:
        return room.building_id
    if len(broker_ids) > 1:
        raise InputError(f"the building is ambiguous: pass --key with one of {broker_ids}")
    return broker_ids[0] if broker_ids else SITE_CLOCK


_BUILDERS: dict[Topic, Callable[[bytes, int | None, Site], SentRecord]] = {
    Topic.UPLINKS: _build_uplink_record,
    Topic.READINGS: _build_readings_record,
    Topic.FACTORY: _build_factory_record,
    Topic.NOTIFICATION_EVENTS: _build_alarm_event,
}


def build_sent_record(
    topic: Topic, key: bytes | None, value: bytes | None, site: Site
) -> SentRecord:
    """Return the record for the JSON `value` on `topic`. `key` is an optional building id.

    Raises `InputError` if `value` or `key` is invalid, or if `site` has several brokers and
    neither identifies one.
    """
    if not value:
        raise InputError("VALUE is missing: pass the message as JSON")
    if key is not None and not key.isdigit():
        raise InputError(f"--key must be a building id, got {key.decode(errors='replace')!r}")
    try:
        return _BUILDERS[topic](value, None if key is None else int(key), site)
    except (msgspec.DecodeError, FactoryMessageError) as error:
        detail = ": ".join(map(str, error.args))
        raise InputError(f"VALUE is not valid for the topic {topic} ({detail})") from None
