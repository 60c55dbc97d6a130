"""The `open-alarms` topic: the alarms that each stage has open in each partition."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from bridges.kafka.producing import OutgoingRecord
from domain.records.alarms import AlarmInventoryPage, AlarmRecord

_PAGE_ALARM_COUNT = 500
_decode_page = msgspec.json.Decoder(AlarmInventoryPage).decode


class AlarmInventory(NamedTuple):
    position: int
    """The next input offset of the stage when `alarms` were open."""
    alarms: list[AlarmRecord]


def encode_inventory(
    stage_name: str, partition: int, position: int, open_alarms: Iterable[AlarmRecord]
) -> list[OutgoingRecord]:
    """Return the Kafka records that list `open_alarms`, without their traces."""
    alarms = [replace(alarm, trace=[]) for alarm in open_alarms]
    starts = range(0, len(alarms) or 1, _PAGE_ALARM_COUNT)
    return [
        (
            _get_page_key(stage_name, partition, page_index).encode(),
            msgspec.json.encode(
                AlarmInventoryPage(position, len(starts), alarms[start : start + _PAGE_ALARM_COUNT])
            ),
            (),
        )
        for page_index, start in enumerate(starts)
    ]


def decode_inventory(
    values: Mapping[str, bytes], stage_name: str, partition: int
) -> AlarmInventory | None:
    """Return a stage's inventory from the topic's `values`, or None if it is incomplete."""
    try:
        first_page = _decode_page(values[_get_page_key(stage_name, partition, 0)])
        pages = [first_page] + [
            _decode_page(values[_get_page_key(stage_name, partition, page_index)])
            for page_index in range(1, first_page.page_count)
        ]
    except (KeyError, msgspec.DecodeError):
        return None
    if any(page.position != first_page.position for page in pages):
        return None
    return AlarmInventory(first_page.position, [alarm for page in pages for alarm in page.alarms])


def _get_page_key(stage_name: str, partition: int, page_index: int) -> str:
    return f"{stage_name}/{partition}/{page_index}"
