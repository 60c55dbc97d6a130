"""Sinks that write readings, anomalies and alarms to InfluxDB."""

import time
from collections.abc import Callable, Sequence

import msgspec

from bridges.sinks.base import RejectedRecord
from bridges.sinks.influx_labels import (
    format_alarm_line,
    format_room_name,
    format_sensor_name,
    format_site_names,
)
from bridges.sinks.influx_writer import InfluxWriter
from bridges.sinks.line_protocol import format_anomaly_line, format_reading_lines
from bridges.sinks.settings import InfluxSettings
from domain.records.alarms import AlarmRecord
from domain.records.readings import AnomalyDocument, SensorReadings, decode_readings_record
from domain.site.snapshot import Site
from domain.topics import Topic

_decode_anomaly = msgspec.json.Decoder(AnomalyDocument).decode
_decode_alarm = msgspec.json.Decoder(AlarmRecord).decode
_NAME_REFRESH_SECONDS = 3600
"""Names are written again after this time, so that they outlast the bucket's retention."""


class InfluxReadingSink(InfluxWriter):
    """Writes readings, and the names that their rooms and sensors have in `get_site()`."""

    name = "influxdb"
    topic = Topic.READINGS
    linger_seconds = 1.0

    def __init__(self, settings: InfluxSettings, get_site: Callable[[], Site] = Site) -> None:
        super().__init__(settings)
        self._get_site = get_site
        self._named_site: Site | None = None
        self._names_expire_at = 0.0
        self._named_sensors: set[str] = set()
        self._unnamed_sensors: dict[str, SensorReadings] = {}

    async def write(self, records: Sequence[str]) -> list[RejectedRecord]:
        rejected_records = await super().write(records)
        await self._write_names()
        return rejected_records

    async def _write_names(self) -> None:
        site, now = self._get_site(), time.time()
        is_outdated = site is not self._named_site or now >= self._names_expire_at
        lines = list(format_site_names(site, now)) if is_outdated else []
        for dev_eui, record in self._unnamed_sensors.items():
            lines.append(format_sensor_name(site, dev_eui, record.room_id, record.device.name, now))
            if record.room_id is not None and record.room_id not in site.rooms:
                lines.append(format_room_name(site, record.room_id, now))
        await super().write(lines)
        if is_outdated:
            self._named_site, self._names_expire_at = site, now + _NAME_REFRESH_SECONDS
            self._named_sensors.clear()
        self._named_sensors.update(self._unnamed_sensors)
        self._unnamed_sensors.clear()

    def decode(self, value: bytes) -> str | None:
        record = decode_readings_record(value)
        if isinstance(record, SensorReadings):
            if record.dev_eui not in self._named_sensors:
                self._unnamed_sensors[record.dev_eui] = record
            return format_reading_lines(record, self._settings.measurement)
        return None


class InfluxAnomalySink(InfluxWriter):
    name = "influxdb-anomalies"
    topic = Topic.ANOMALIES
    linger_seconds = 1.0

    def decode(self, value: bytes) -> str | None:
        anomaly = _decode_anomaly(value)
        if anomaly.status == "NO_RULE_DEFINED":  # The metric has no range; the reading is valid.
            return None
        return format_anomaly_line(anomaly, self._settings.anomaly_measurement)


class InfluxAlarmSink(InfluxWriter):
    name = "influxdb-alarms"
    topic = Topic.ALARMS
    linger_seconds = 1.0

    def __init__(self, settings: InfluxSettings, get_site: Callable[[], Site]) -> None:
        super().__init__(settings)
        self._get_site = get_site

    def decode(self, value: bytes) -> str:
        return format_alarm_line(self._get_site(), _decode_alarm(value))
