"""Archive objects that contain the unmodified payload of a factory message."""

from xxhash import xxh3_128_hexdigest

from domain.factory_keys import (
    format_day_path,
    format_sample_time,
    is_factory_id,
    is_safe_name,
    split_topic,
)
from domain.records.factories import RawObject
from domain.records.messages import MqttMessage
from domain.site.snapshot import Site

_INVALID_SEGMENT = "_invalid"


def build_raw_object(
    mqtt_message: MqttMessage, factory_id: str, topic_suffix: str, object_name: str
) -> RawObject:
    """Return the archive object of `mqtt_message`, keyed by its UTC date of arrival."""
    day_path = format_day_path(format_sample_time(mqtt_message.received_at // 1))
    return RawObject(
        f"raw/{factory_id}/{topic_suffix}/{day_path}/{object_name}.json", mqtt_message.payload
    )


def build_rejected_object(mqtt_message: MqttMessage, site: Site) -> tuple[str, RawObject]:
    """Return the factory id and the archive object of a rejected `mqtt_message`.

    The object name is a digest of the payload, so it cannot overwrite a different object.
    """
    factory_id, topic_suffix = split_topic(mqtt_message.topic, site)
    factory_id = factory_id if is_factory_id(factory_id) else _INVALID_SEGMENT
    topic_suffix = topic_suffix if is_safe_name(topic_suffix) else _INVALID_SEGMENT
    object_name = f"rejected-{xxh3_128_hexdigest(mqtt_message.payload)}"
    return factory_id, build_raw_object(mqtt_message, factory_id, topic_suffix, object_name)
