"""The keys of each sensor's payloads that gave no metric, with their last raw values."""

import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from cachetools import LRUCache
from sqlalchemy import Connection, bindparam, select, update
from xxhash import xxh3_64_hexdigest

from bridges.control_store.schema import sensors
from bridges.control_store.statements import sanitize_text, split_into_chunks
from domain.records.readings import SensorReadings
from domain.records.unused_keys import list_unused_keys
from domain.site.catalog import get_catalog
from domain.site.snapshot import Site

MAX_KEYS = 128
_MAX_VALUE_UPDATES_PER_SECOND = 100
_MAX_CACHED_SENSORS = 100_000
_RADIO_KEYS = frozenset({"rssi", "snr"})

StoredKeys = dict[str, tuple[str, str, float]]
"""By key: the reason, the raw value and the measurement time."""


def _has_unmapped_keys(readings: SensorReadings) -> bool:
    return bool(readings.unmapped) or not _RADIO_KEYS.issuperset(readings.extras)


def can_change_unmapped_keys(readings: SensorReadings, site: Site) -> bool:
    """Return whether `readings` has unmapped keys, or `site` may have mapped the stored ones."""
    return bool(site.profiles or site.aliases) or _has_unmapped_keys(readings)


class UnmappedKeyFilter:
    """Selects the readings whose unmapped keys must be written.

    A change of keys or of the site is always written. Changes of values alone are written for a
    bounded number of uplinks a second, so that a backlog does not overload the control store.
    """

    def __init__(self) -> None:
        self._signatures: LRUCache[str, tuple[int, Site]] = LRUCache(_MAX_CACHED_SENSORS)
        self._second = self._update_count = 0

    def needs_write(self, readings: SensorReadings, site: Site) -> bool:
        if not can_change_unmapped_keys(readings, site):
            return False
        signature = hash((*readings.unmapped, *readings.extras)), site
        if self._signatures.get(readings.dev_eui) != signature:
            self._signatures[readings.dev_eui] = signature
            return True
        if not _has_unmapped_keys(readings):
            return False
        if (second := int(time.monotonic())) != self._second:
            self._second, self._update_count = second, 0
        self._update_count += 1
        return self._update_count <= _MAX_VALUE_UPDATES_PER_SECOND


def parse_unmapped_keys(column: Mapping[str, Any] | None) -> StoredKeys:
    """Return the keys in the value of the `unmapped_keys` column."""
    return {key: tuple(entry) for key, entry in column["keys"].items()} if column else {}


@lru_cache(maxsize=1)
def _hash_mapping(site: Site) -> str:
    settings = sorted(site.aliases.items()), sorted(site.profiles.items()), site.inputs
    return xxh3_64_hexdigest(repr((settings, get_catalog(site).custom_metrics)).encode())


def record_unmapped_keys(db: Connection, records: Sequence[SensorReadings], site: Site) -> None:
    """Merge the unmapped keys of `records` into the rows of their sensors.

    Keys that were recorded under other aliases or profiles than those of `site` are dropped.
    """
    old_columns = {
        dev_eui: column
        for dev_euis in split_into_chunks({readings.dev_eui for readings in records})
        for dev_eui, column in db.execute(
            select(sensors.c.dev_eui, sensors.c.unmapped_keys).where(
                sensors.c.dev_eui.in_(dev_euis)
            )
        )
    }
    columns = dict(old_columns)
    for readings in records:
        if readings.dev_eui not in columns:
            continue
        mapping = [_hash_mapping(site), site.get_sensor(readings.dev_eui).profile]
        column = columns[readings.dev_eui]
        keys = parse_unmapped_keys(column if column and column["mapping"] == mapping else None)
        for key, (reason, raw_value) in list_unused_keys(
            readings.unmapped, readings.extras
        ).items():
            name = sanitize_text(key) or ""
            if name not in keys or keys[name][2] <= readings.measured_at:
                keys[name] = reason, raw_value, readings.measured_at
        newest_keys = dict(sorted(keys.items(), key=lambda item: item[1][2])[-MAX_KEYS:])
        columns[readings.dev_eui] = {"mapping": mapping, "keys": newest_keys} if keys else None
    if rows := [
        {"eui": dev_eui, "unmapped_keys": column}
        for dev_eui, column in columns.items()
        if column != old_columns[dev_eui]
    ]:
        db.execute(update(sensors).where(sensors.c.dev_eui == bindparam("eui")), rows)
