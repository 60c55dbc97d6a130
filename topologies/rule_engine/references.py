"""The readings of the site's reference sensors, of which each partition keeps a copy.

A reference and a room's record that came through one `uplinks` partition arrive in order. Across
partitions, either may lag, so a reference has a value only until shortly after its watermark.
"""

import math
from collections import defaultdict

from domain.flows.series import REFERENCE_RETENTION_SECONDS, ReferenceSeries, ReferenceSeriesByName
from domain.records.readings import ReferenceReadings
from domain.site.catalog import get_catalog
from domain.site.snapshot import Site
from tables.rooms import ReferenceChunk, ReferenceRow, RoomTableValue
from tables.state import Shard, State
from topologies.outputs import StageOutputs
from topologies.rule_engine.current_readings import CurrentReadingPolicy

_CHUNK_SECONDS = 900
_MAX_CHUNK_ROWS = 900
_MAX_WATERMARK_LAG_SECONDS = 75
"""The minute between two watermarks, and their time in transit."""


class ReferenceStore:
    def __init__(self, state: State[RoomTableValue], shard: Shard) -> None:
        self._state = state
        self._is_partitioned = shard.partition_count > 1
        self.input_partition: int | None = None
        """The `uplinks` partition of the readings in progress. None for any other record."""
        self._newest_chunks: dict[str, ReferenceChunk] = {}
        self._series_by_reference: defaultdict[str, set[ReferenceSeries]] = defaultdict(set)
        self.series_by_name = ReferenceSeriesByName()
        chunks = [value for value in state.values() if isinstance(value, ReferenceChunk)]
        self._chunks = {chunk.key: chunk for chunk in chunks}
        for chunk in sorted(chunks, key=lambda chunk: chunk.start):
            self._newest_chunks[chunk.name] = chunk
            for row in chunk.rows:
                self._add_row(chunk.name, row)
        self.set_input_partition(None)

    def set_input_partition(self, partition: int | None) -> None:
        """Limit each reference to its watermark, unless it is in order with `partition`."""
        self.input_partition = partition
        for name, chunk in self._newest_chunks.items() if self._is_partitioned else ():
            lag_seconds = math.inf if chunk.partition == partition else _MAX_WATERMARK_LAG_SECONDS
            for series in self._series_by_reference[name]:
                series.known_until = chunk.watermark + lag_seconds

    def add_readings(self, readings: ReferenceReadings, site: Site, outputs: StageOutputs) -> None:
        """Store `readings`, and advance their reference's watermark."""
        name, timestamp = readings.name, readings.timestamp
        chunk = ReferenceChunk(name, int(timestamp // _CHUNK_SECONDS * _CHUNK_SECONDS))
        chunk = self._chunks.setdefault(chunk.key, chunk)
        if timestamp >= chunk.watermark:
            chunk.watermark, chunk.partition = timestamp, readings.partition
        if chunk.start >= self._newest_chunks.get(name, chunk).start:
            self._newest_chunks[name] = chunk
        if readings.values:
            self._store_row(chunk, readings, site, outputs)
        self._state.put(chunk.key, chunk)
        self.set_input_partition(self.input_partition)

    def _store_row(
        self, chunk: ReferenceChunk, readings: ReferenceReadings, site: Site, outputs: StageOutputs
    ) -> None:
        """Add `readings` to `chunk`, unless they repeat a row, as after a crash of ingest."""
        policy = CurrentReadingPolicy(site.settings.flows, get_catalog(site).state_metrics)
        row = ReferenceRow(
            readings.timestamp,
            readings.dev_eui,
            readings.values,
            {
                metric: max(
                    policy.get_min_seconds(metric),
                    policy.settings.current_intervals * readings.intervals.get(metric, 0.0),
                )
                for metric in readings.values
            },
        )
        if any(old.timestamp == row.timestamp and old.values == row.values for old in chunk.rows):
            return
        if len(chunk.rows) >= _MAX_CHUNK_ROWS:
            outputs.discard_counts["history_dropped"] += 1
            return
        chunk.rows.append(row)
        self._add_row(chunk.name, row)

    def drop_expired_chunks(self, now: float) -> None:
        for key, chunk in list(self._chunks.items()):
            if chunk.start + _CHUNK_SECONDS < now - REFERENCE_RETENTION_SECONDS:
                del self._chunks[key]
                self._state.delete(key)

    def _add_row(self, name: str, row: ReferenceRow) -> None:
        for metric, value in row.values.items():
            series = self.series_by_name[f"{name}_{metric.lower()}"]
            series.add_reference(row.dev_eui, row.timestamp, value, row.current_seconds[metric])
            self._series_by_reference[name].add(series)
