"""Format records as InfluxDB line protocol with millisecond timestamps."""

import re
from functools import lru_cache

from domain.records.readings import AnomalyDocument, DeviceMetadata, SensorReadings
from domain.times import to_milliseconds

_MAX_TAG_CHARACTERS = 256
_ESCAPES = {ord(character): f"\\{character}" for character in ",= "} | dict.fromkeys(
    [*range(32), 127], "\\ "
)
# InfluxDB versions parse a backslash in these positions differently; none allows a trailing one.
_AMBIGUOUS_BACKSLASH = re.compile(r"\\(?=[\\,= \x00-\x1f\x7f]|\Z)")


def format_tags(**values: str | int | None) -> str:
    """Return an escaped `,name=value` for each of `values` that is not None or empty."""
    return "".join(
        f",{name}={_escape_tag_value(str(value))}"
        for name, value in values.items()
        if value not in (None, "")
    )


def _escape_tag_value(text: str) -> str:
    text = _AMBIGUOUS_BACKSLASH.sub("\N{FULLWIDTH REVERSE SOLIDUS}", text[:_MAX_TAG_CHARACTERS])
    return text.translate(_ESCAPES)


@lru_cache(maxsize=32_768)
def _format_series_key(
    measurement: str, dev_eui: str, room_id: int | None, device: DeviceMetadata
) -> tuple[str, str]:
    """Return the text before and after the `metric` tag. InfluxDB is fastest with sorted tags."""
    prefix = format_tags(
        application_id=device.application_id,
        dev_eui=dev_eui,
        device_name=device.name,
        location=device.location,
    )
    return measurement + prefix, f"{format_tags(room_id=room_id)} value="


@lru_cache(maxsize=4096)
def _format_metric_tag(name: str) -> str:
    return format_tags(metric=name)


def format_reading_lines(readings: SensorReadings, measurement: str = "sensor_telemetry") -> str:
    """Return one line in `measurement` for each of `readings.values` and `readings.extras`."""
    prefix, suffix = _format_series_key(
        measurement, readings.dev_eui, readings.room_id, readings.device
    )
    timestamp = f" {to_milliseconds(readings.measured_at)}"
    return "\n".join(
        [
            f"{prefix}{_format_metric_tag(name)}{suffix}{value!r}{timestamp}"
            for group in (readings.values, readings.extras)
            for name, value in group.items()
        ]
    )


def format_anomaly_line(anomaly: AnomalyDocument, measurement: str) -> str:
    series = format_tags(
        dev_eui=anomaly.dev_eui,
        metric=anomaly.measurement,
        room_id=anomaly.room_id,
        status=anomaly.status,
    )
    return f"{measurement}{series} value={anomaly.value!r} {to_milliseconds(anomaly.detected_at)}"
