"""Reads MQTT traffic in the JSON Lines format of `mosquitto_sub -F %j` or `%J`."""

import json
import math
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from typing import Any

import msgspec

from app.replay.cells import TimestampParser
from app.replay.records import RejectedInput
from domain.records.messages import MqttMessage

MAX_LINE_CHARS = 4 << 20


class _TrafficLine(msgspec.Struct, gc=False):
    topic: str
    payload: msgspec.Raw
    tst: str | float | None = None
    retain: bool | int | None = None


_decode_line = msgspec.json.Decoder(_TrafficLine).decode
_decode_text = msgspec.json.Decoder(str).decode


def read_traffic(lines: Iterable[str], timezone: tzinfo) -> Iterator[MqttMessage | RejectedInput]:
    """Yield one record for each non-blank item of `lines`. A naive `tst` is in `timezone`."""
    timestamp_parser = TimestampParser(timezone)
    for line_number, text in enumerate(lines, 1):
        if len(text) > MAX_LINE_CHARS:
            yield RejectedInput(line_number, "line_too_long", f"over {MAX_LINE_CHARS >> 20} MiB")
            continue
        if text.isspace():
            continue
        try:
            topic, payload, tst, retain = _parse_line(text)
        except (ValueError, RecursionError) as error:
            detail = "nested too deeply" if isinstance(error, RecursionError) else str(error)
            yield RejectedInput(line_number, "invalid_line", detail)
            continue
        received_at, month_first = (
            (math.nan, math.nan) if tst is None else timestamp_parser.parse_cell(str(tst))
        )
        if received_at is None or (tst is not None and received_at != month_first):
            yield RejectedInput(
                line_number, "invalid_time", f"tst is not an ISO 8601 time: {tst!a:.40}"
            )
        else:
            yield MqttMessage(
                topic, payload, received_at, offset=line_number, retained=bool(retain)
            )


def _parse_line(text: str) -> tuple[str, bytes, Any, Any]:
    try:
        line = _decode_line(text)
        payload = bytes(line.payload)
        if payload.startswith(b'"'):
            payload = _decode_text(payload).encode()
        elif payload == b"null":
            payload = b""
    except ValueError:
        return _parse_line_leniently(text)
    return line.topic, payload, line.tst, line.retain


def _parse_line_leniently(text: str) -> tuple[str, bytes, Any, Any]:
    """Parse `text` even if its payload has NaN or binary data, which the stages validate."""
    try:
        line = json.loads(text.lstrip("\ufeff").rstrip(), strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON at column {error.colno}: {error.msg}") from None
    if not (isinstance(line, dict) and isinstance(line.get("topic"), str) and "payload" in line):
        raise ValueError("not an object with a topic and a payload")
    payload = line["payload"]
    if not isinstance(payload, str):
        payload = json.dumps(payload, ensure_ascii=False)
    topic = line["topic"].encode(errors="replace").decode()
    return topic, payload.encode(errors="surrogatepass"), line.get("tst"), line.get("retain")
