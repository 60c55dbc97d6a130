"""`sitewatch tail`."""

from __future__ import annotations

import re
from base64 import b64encode
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click
import msgspec

from app.terminal import escape_unprintable
from domain.errors import InputError
from domain.sensor_ids import is_dev_eui
from domain.times import format_time
from domain.topics import Topic

if TYPE_CHECKING:
    from aiokafka import ConsumerRecord

    from app.settings import AppSettings
    from bridges.kafka.client import KafkaClient

_RAW_TOPICS = (Topic.UPLINKS, Topic.FACTORY, Topic.DEAD_LETTERS)
_MAX_SEARCHED_RECORDS = 50_000
_POLL_SECONDS = 0.3


@click.command(epilog=f"Topics: {', '.join(Topic)}.")
@click.argument("topic")
@click.option("--sensor", metavar="DEVEUI", help="Only records that name this sensor.")
@click.option("--room", type=click.IntRange(1), metavar="ID", help="Only this room's records.")
@click.option(
    "-n",
    "--last",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    help="Start with this many earlier records.",
)
@click.option("--from-beginning", is_flag=True, help="Start with all that the topic holds.")
@click.option("--follow/--no-follow", default=True, help="Wait for more, until Ctrl-C.")
def command(
    topic: str, sensor: str | None, room: int | None, last: int, from_beginning: bool, follow: bool
) -> None:
    """Print a topic's records, one JSON object a line."""
    import asyncio

    from app.cli.kafka_command import run_with_kafka
    from app.settings import load_settings
    from bridges.kafka.scan import scan_with_consumer

    settings = load_settings()
    try:
        selected_topic = Topic(topic.lower().removeprefix(f"{settings.kafka.prefix.lower()}."))
    except ValueError:
        raise InputError(f"no topic {topic!r}; choose from {', '.join(Topic)}") from None
    filters = [_compile_sensor_pattern([_parse_dev_eui(sensor)])] if sensor else []
    if room and selected_topic in _RAW_TOPICS:
        filters.append(_compile_sensor_pattern(_read_room_sensors(room, settings)))
    elif room:
        filters.append(re.compile(rb'"room(?:Id|_id)":%d[,}]' % room))

    def filter_records(kafka_records: list[ConsumerRecord]) -> Iterable[ConsumerRecord]:
        return (
            kafka_record
            for kafka_record in kafka_records
            if all(pattern.search(kafka_record.value or b"") for pattern in filters)
        )

    async def tail_topic(kafka: KafkaClient) -> None:
        topic_name, offsets = (
            kafka.qualify_name(selected_topic),
            dict.fromkeys(range(kafka.partition_count), 0),
        )
        async with kafka.open_consumer(fetch_max_wait_ms=50) as consumer:
            if not from_beginning:
                # Scan 2 * `last` offsets: a changelog's transaction markers also use offsets.
                scan_depth = _MAX_SEARCHED_RECORDS if filters and last else 2 * last
                recent_records: dict[int, deque[ConsumerRecord]] = {
                    partition: deque(maxlen=last) for partition in offsets
                }
                async for kafka_records in scan_with_consumer(
                    consumer, topic_name, offsets, last=scan_depth
                ):
                    recent_records[kafka_records[0].partition].extend(filter_records(kafka_records))
                merged_records = sorted(
                    (
                        kafka_record
                        for partition_records in recent_records.values()
                        for kafka_record in partition_records
                    ),
                    key=lambda kafka_record: kafka_record.timestamp,
                )
                _print_records(merged_records[-last:], selected_topic)
            while from_beginning or follow:
                async for kafka_records in scan_with_consumer(consumer, topic_name, offsets):
                    _print_records(filter_records(kafka_records), selected_topic)
                if not follow:
                    return
                await asyncio.sleep(_POLL_SECONDS)

    run_with_kafka(settings, tail_topic)


def _parse_dev_eui(text: str) -> str:
    from domain.site.fields import parse_dev_eui

    try:
        return parse_dev_eui(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--sensor") from None


def _compile_sensor_pattern(dev_euis: Iterable[str]) -> re.Pattern[bytes]:
    """Return a pattern for any of `dev_euis`: a DevEUI in hex or base64, or a whole text id."""
    alternatives: list[bytes] = []
    for dev_eui in dev_euis:
        if is_dev_eui(dev_eui):
            spellings = (
                dev_eui.encode(),
                dev_eui.upper().encode(),
                b64encode(bytes.fromhex(dev_eui)),
            )
            alternatives += map(re.escape, spellings)
        else:
            alternatives.append(rb"(?<![\w-])%s(?![\w-])" % re.escape(dev_eui.encode()))
    return re.compile(b"|".join(alternatives) or b"(?!)")


def _read_room_sensors(room_id: int, settings: AppSettings) -> list[str]:
    """Return the devEuis assigned to `room_id` in the control store.

    Raw uplinks contain no room id, so they are filtered by sensor.
    """
    from bridges.control_store.database import open_store_for_command
    from bridges.control_store.sensors import read_assignments

    with (
        open_store_for_command(settings.store, settings.data, create=False) as store,
        store.begin_read() as db,
    ):
        return [
            dev_eui
            for dev_eui, assigned_room_id in read_assignments(db).items()
            if assigned_room_id == room_id
        ]


def _print_records(kafka_records: Iterable[ConsumerRecord], topic: Topic) -> None:
    for kafka_record in kafka_records:
        fields: dict[str, Any] = {
            "partition": kafka_record.partition,
            "offset": kafka_record.offset,
            "time": format_time(kafka_record.timestamp / 1000, "milliseconds"),
            "key": kafka_record.key and kafka_record.key.decode(errors="replace"),
            "value": _decode_value(kafka_record.value),
        }
        if topic in _RAW_TOPICS:
            fields["headers"] = {
                name: value.decode(errors="replace") for name, value in kafka_record.headers
            }
        click.echo(escape_unprintable(msgspec.json.encode(fields).decode()))


def _decode_value(value: bytes | None) -> object:
    try:
        return value and msgspec.json.decode(value)
    except (ValueError, RecursionError):
        return value and value.decode(errors="backslashreplace")
