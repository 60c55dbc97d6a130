"""Sink that registers sensors in the control store from their readings."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache
from sqlalchemy import Connection, bindparam, func, insert, select, update

from bridges.common.monitor import HealthMonitor
from bridges.control_store.database import ControlStore
from bridges.control_store.schema import brokers, sensors
from bridges.control_store.statements import sanitize_text, split_into_chunks
from bridges.control_store.unmapped_keys import (
    UnmappedKeyFilter,
    can_change_unmapped_keys,
    record_unmapped_keys,
)
from bridges.sinks.base import RejectedRecord
from domain.records.messages import SITE_CLOCK
from domain.records.readings import DeviceMetadata, SensorReadings, decode_readings_record
from domain.site.snapshot import Site
from domain.topics import Topic

MAX_METRICS = 64
_MAX_CACHED_SENSORS = 100_000
_METADATA_COLUMNS = (
    "building_id",
    "context_room_id",
    "device_name",
    "location",
    "point",
    "metrics",
    "registered_at",
    "lost_frame_count",
)


@dataclass(slots=True)
class SensorMetadata:
    source: int
    room_id: int | None
    device: DeviceMetadata
    measured_at: float
    metrics: set[str]
    lost_frame_count: int


def _hash_metadata(readings: SensorReadings) -> int:
    return hash(
        (
            readings.source,
            readings.room_id,
            readings.device,
            readings.lost_frame_count,
            *readings.values,
            *readings.out_of_range,
        )
    )


class SensorRegistrySink:
    """Writes sensor metadata to `store`.

    The metadata is not part of the site snapshot, so a write causes no reload in workers. If
    `uses_context_api` is True, rooms come from the Sensor Context API and are stored too.
    """

    name = "sensor-registry"
    topic = Topic.READINGS
    linger_seconds = 1.0

    def __init__(
        self,
        store: ControlStore,
        get_site: Callable[[], Site],
        monitor: HealthMonitor,
        uses_context_api: bool = False,
    ) -> None:
        self._store = store
        self._get_site = get_site
        self._monitor = monitor
        self._uses_context_api = uses_context_api
        self._metadata_cache: LRUCache[str, SensorMetadata] = LRUCache(_MAX_CACHED_SENSORS)
        self._metadata_hashes: dict[str, int] = {}
        """Metadata hash of each sensor's last readings: the fast path of `decode`."""
        self._cache_site: Site | None = None
        self._unmapped_key_filter = UnmappedKeyFilter()

    def decode(self, value: bytes) -> SensorReadings | None:
        """Return the readings in `value`, or None for other records and unchanged metadata."""
        record = decode_readings_record(value)
        if not isinstance(record, SensorReadings) or (
            not self._unmapped_key_filter.needs_write(record, self._get_site())
            and self._metadata_hashes.get(record.dev_eui) == _hash_metadata(record)
            and self._get_site() is self._cache_site
        ):
            return None
        return record

    async def connect(self) -> None:
        await asyncio.to_thread(self._register_sensors, {})

    async def write(self, records: Sequence[SensorReadings]) -> Sequence[RejectedRecord]:
        if (site := self._get_site()) is not self._cache_site:  # sensors may have been deleted
            self._metadata_cache, self._cache_site = LRUCache(_MAX_CACHED_SENSORS), site
            self._metadata_hashes.clear()
        changed_sensors: dict[str, SensorMetadata] = {}
        for readings in records:
            previous = changed_sensors.get(readings.dev_eui) or self._metadata_cache.get(
                readings.dev_eui
            )
            if metadata := self._merge_metadata(readings, previous):
                changed_sensors[readings.dev_eui] = metadata
        if changed_sensors:
            await asyncio.to_thread(self._register_sensors, changed_sensors)
            self._metadata_cache.update(changed_sensors)
        if any(can_change_unmapped_keys(readings, site) for readings in records):
            await asyncio.to_thread(self._record_unmapped_keys, records, site)
        if len(self._metadata_hashes) > _MAX_CACHED_SENSORS:
            self._metadata_hashes.clear()
        self._metadata_hashes |= {
            readings.dev_eui: _hash_metadata(readings) for readings in records
        }
        return ()

    async def close(self) -> None:
        """Do nothing: the caller owns the store and closes it."""

    def _record_unmapped_keys(self, records: Sequence[SensorReadings], site: Site) -> None:
        with self._store.begin_write() as db:
            record_unmapped_keys(db, records, site)

    def _merge_metadata(
        self, readings: SensorReadings, previous: SensorMetadata | None
    ) -> SensorMetadata | None:
        """Merge `readings` into `previous`. Return None if the metadata is unchanged."""
        metrics = {*readings.values, *readings.out_of_range}
        room_id = readings.room_id if self._uses_context_api else None
        if previous:
            if readings.measured_at < previous.measured_at or (
                readings.device == previous.device
                and readings.source == previous.source
                and room_id == previous.room_id
            ):
                if (
                    readings.lost_frame_count == previous.lost_frame_count
                    and metrics <= previous.metrics
                ):
                    return None
                metrics |= previous.metrics
                return SensorMetadata(
                    previous.source,
                    previous.room_id,
                    previous.device,
                    previous.measured_at,
                    metrics,
                    readings.lost_frame_count,
                )
            metrics |= previous.metrics
        return SensorMetadata(
            readings.source,
            room_id,
            readings.device,
            readings.measured_at,
            metrics,
            readings.lost_frame_count,
        )

    def _register_sensors(self, changed_sensors: Mapping[str, SensorMetadata]) -> None:
        with self._store.begin_read() as db:
            if not any(self._compute_row_changes(db, changed_sensors, Counter())):
                return
        discard_counts: Counter[str] = Counter()
        with self._store.begin_write() as db:
            new_rows, changed_rows = self._compute_row_changes(db, changed_sensors, discard_counts)
            if accepted_rows := self._filter_new_rows(db, new_rows, discard_counts):
                db.execute(insert(sensors), accepted_rows)
            if changed_rows:
                db.execute(
                    update(sensors).where(sensors.c.dev_eui == bindparam("eui")), changed_rows
                )
        for reason, count in discard_counts.items():
            self._monitor.discards.labels(f"sink:{self.name}", reason).inc(count)
            self._monitor.log_warning(
                reason, "sensor registry discarded %d entries: %s", count, reason
            )

    def _compute_row_changes(
        self,
        db: Connection,
        changed_sensors: Mapping[str, SensorMetadata],
        discard_counts: Counter[str],
    ) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """Return the rows to insert and the rows to update for `changed_sensors`."""
        stored_rows = {
            row.dev_eui: {name: getattr(row, name) for name in _METADATA_COLUMNS}
            for dev_euis in split_into_chunks(changed_sensors)
            for row in db.execute(select(sensors).where(sensors.c.dev_eui.in_(dev_euis)))
        }
        new_rows, changed_rows = [], []
        for dev_eui, metadata in changed_sensors.items():
            old_row = stored_rows.get(dev_eui)
            row = _build_sensor_row(old_row or dict.fromkeys(_METADATA_COLUMNS), metadata)
            if len(row["metrics"]) > MAX_METRICS:
                discard_counts["too_many_metrics"] += len(row["metrics"]) - MAX_METRICS
                del row["metrics"][MAX_METRICS:]
            if old_row is None:
                new_rows.append(row | {"dev_eui": dev_eui})
            elif row != old_row:
                changed_rows.append(row | {"eui": dev_eui})
        return new_rows, changed_rows

    def _filter_new_rows(
        self, db: Connection, new_rows: list[dict[str, Any]], discard_counts: Counter[str]
    ) -> list[dict[str, Any]]:
        """Return the `new_rows` to insert, and count the others in `discard_counts`.

        A row is discarded if its building has reached `max_unassigned_sensors`, or if its broker
        was deleted: uplinks still in flight must not recreate that broker's sensors.
        """
        if not new_rows:
            return []
        building_ids = {None, *db.scalars(select(brokers.c.building_id))}
        count_query = select(sensors.c.building_id, func.count()).where(sensors.c.room_id.is_(None))
        unassigned_counts = Counter(
            dict(db.execute(count_query.group_by(sensors.c.building_id)).all())
        )
        accepted_rows = []
        for row in new_rows:
            if row["building_id"] not in building_ids:
                discard_counts["broker_deleted"] += 1
            elif (
                unassigned_counts[row["building_id"]] >= self._store.settings.max_unassigned_sensors
            ):
                discard_counts["too_many_unassigned_sensors"] += 1
            else:
                unassigned_counts[row["building_id"]] += 1
                accepted_rows.append(row)
        return accepted_rows


def _build_sensor_row(old_row: Mapping[str, Any], metadata: SensorMetadata) -> dict[str, Any]:
    metrics = old_row["metrics"] or []
    row = {
        **old_row,
        "building_id": None if metadata.source == SITE_CLOCK else metadata.source,
        "context_room_id": metadata.room_id,
        "metrics": [*metrics, *sorted(metadata.metrics.difference(metrics))],
        "lost_frame_count": metadata.lost_frame_count,
        "registered_at": old_row["registered_at"] or time.time(),
    }
    device = metadata.device
    if device != DeviceMetadata():  # an uplink without device metadata keeps the stored values
        row["device_name"] = sanitize_text(device.name)
        row["location"] = sanitize_text(device.location)
        row["point"] = sanitize_text(device.point)
    return row
