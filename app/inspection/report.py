"""The text that `sitewatch inspect` prints for a file of messages."""

import json
from collections.abc import Iterator
from datetime import UTC

from app.inspection.preview import (
    KeyPreview,
    MessagePreview,
    PayloadInspector,
    format_profile,
    suggest_profile,
)
from app.replay.traffic import read_traffic
from domain.errors import InputError
from domain.records.messages import MqttMessage

_MAX_KEY_WIDTH = 40


def preview_text(
    text: str, inspector: PayloadInspector, topic: str | None
) -> Iterator[MessagePreview]:
    """Yield the preview of each message in `text`: one JSON value, or one on each line.

    A message is a payload, or an object with `topic` and `payload` as `mosquitto_sub` writes it.
    Raises `InputError` if `text` is empty.
    """
    if not text.strip():
        raise InputError("the input is empty: it has no payload")
    try:
        document = json.loads(text)
        lines = [
            json.dumps(item) for item in (document if isinstance(document, list) else [document])
        ]
    except (ValueError, RecursionError):
        lines = [line for line in text.split("\n") if line.strip()]
    for line in lines:
        record = next(read_traffic([line], UTC))
        if isinstance(record, MqttMessage):
            yield inspector.preview_message(record.payload, record.topic)
        else:
            yield inspector.preview_message(line.encode(errors="replace"), topic)


def format_previews(previews: list[MessagePreview]) -> Iterator[str]:
    """Yield the lines that show, for each sensor, the last outcome of each key and a profile."""
    keys_by_sensor: dict[str | None, dict[tuple[str, str | None], KeyPreview]] = {}
    for number, preview in enumerate(previews, 1):
        if preview.outcome != "accepted":
            yield f"Message {number} is {preview.outcome}: {preview.detail}"
            continue
        keys = keys_by_sensor.setdefault(preview.dev_eui, {})
        keys.update({(key.key, key.metric): key for key in preview.keys})
    for dev_eui, keys in keys_by_sensor.items():
        sensor_keys = list(keys.values())
        yield f"Sensor {dev_eui}" if dev_eui else "Payload"
        if not sensor_keys:
            yield "  No decoded values: the network server has no codec, or the port is 0."
            continue
        fields = [f"{key.key} = {key.raw_value}" for key in sensor_keys]
        width = min(max(map(len, fields)), _MAX_KEY_WIDTH)
        for text, key in zip(fields, sensor_keys, strict=True):
            yield f"  {text:{width}}  ->  {_format_outcome(key)} ({key.explanation})"
        yield from ("", "A profile to start from:", "")
        yield from format_profile(suggest_profile(sensor_keys), sensor_keys)
        yield ""


def _format_outcome(key: KeyPreview) -> str:
    if key.metric is None:
        return "no metric"
    outcome = f"{key.metric} {key.value:g} {key.unit or ''}".rstrip()
    return f"{outcome}, out of range" if key.status == "OUT_OF_RANGE" else outcome
