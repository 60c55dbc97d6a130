"""Writes replay results as JSON Lines."""

from collections.abc import Iterable
from functools import cache
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import astuple, fields

from app.replay.records import ReplayResult
from domain.records.alarms import AlarmRecord, AlertEvent, FactoryAlert
from domain.records.factories import FactoryEvent
from domain.records.messages import FailureRecord
from domain.records.notifications import Notification
from domain.records.readings import AnomalyDocument, SensorReadings
from domain.records.rooms import FlowTrace
from domain.site.catalog import get_range_status
from domain.site.snapshot import Site
from domain.times import format_time


class _ReadingLine(msgspec.Struct, tag="reading", tag_field="kind", gc=False):
    line: int
    dev_eui: str
    room_id: int | None
    metric: str
    value: float
    measured_at: str
    status: str | None


def write_jsonl(results: Iterable[ReplayResult], site: Site, file: BinaryIO) -> None:
    """Write `results` to `file`, flushing after each alert or alarm and at the end."""
    encode_lines = msgspec.json.Encoder().encode_lines
    for result in results:
        if isinstance(result, SensorReadings):
            file.write(encode_lines(_build_reading_lines(result, site)))
        elif (line := _build_result_line(result)) is not None:
            file.write(encode_lines([line]))
            if isinstance(result, AlertEvent | FactoryAlert | AlarmRecord | Notification):
                file.flush()
    file.flush()


def _build_reading_lines(readings: SensorReadings, site: Site) -> list[_ReadingLine]:
    line, dev_eui, room_id = readings.offset, readings.dev_eui, readings.room_id
    measured_at = format_time(readings.measured_at)
    return [
        _ReadingLine(
            line,
            dev_eui,
            room_id,
            metric,
            value,
            measured_at,
            get_range_status(site, dev_eui, metric, value),
        )
        for values in (readings.values, readings.out_of_range, readings.extras)
        for metric, value in values.items()
    ]


def _build_result_line(result: ReplayResult) -> Any:
    match result:
        case FactoryEvent():
            return result.latest and {"kind": "factory", "latest": result.latest}
        case AlertEvent() | FactoryAlert():
            return {"kind": "alert", "event": result}
        case AlarmRecord():
            return {
                "kind": "alarm",
                **_to_encoded_fields(result),
                "at": format_time(result.at),
                "opened_at": format_time(result.opened_at),
            }
        case Notification():
            return {
                "kind": "notification",
                "receiver": result.receiver,
                "reason": result.reason,
                "at": format_time(result.at),
                "severity": result.severity,
                "alarm_ids": result.alarm_ids,
                "text": result.text,
            }
        case AnomalyDocument():
            return {"kind": "anomaly", "document": result}
        case FailureRecord():
            return {"kind": "failure", "event": result}
        case FlowTrace():
            timestamp = format_time(result.timestamp)
            return {"kind": "trace", **_to_encoded_fields(result), "at": timestamp}
    return result


def _to_encoded_fields(record: msgspec.Struct) -> dict[str, Any]:
    """Return all fields of `record`, defaults included, keyed by encoded (not attribute) name."""
    return dict(zip(_get_encoded_names(type(record)), astuple(record), strict=True))


@cache
def _get_encoded_names(record_type: type[msgspec.Struct]) -> list[str]:
    return [field.encode_name for field in fields(record_type)]
