"""Makes the alarm history agree with the open alarms in table state.

They differ after a changelog was lost or the control store was restored, and briefly in normal
operation. A difference counts only if it is still there once every stage has processed all the
input that existed when it was first seen. No clock is compared, so lag never clears an alarm.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec
from aiokafka import TopicPartition
from sqlalchemy import Connection

from bridges.common.retry import retry_with_backoff
from bridges.control_store import alarm_closing
from bridges.control_store.alarm_sink import AlarmHistorySink
from bridges.control_store.database import ControlStore
from bridges.kafka.client import KafkaClient, TopicPartitionKey
from bridges.kafka.producing import OutgoingRecord
from bridges.kafka.scan import scan_topic
from bridges.read_models.latest_values import LatestValueView
from domain.records.alarms import AlarmRecord
from domain.topics import Topic, get_partition
from topologies.pipeline import StageDefinition
from topologies.runtime.alarm_inventory import decode_inventory

log = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")

_COMPONENT = "alarm-reconciler"
_INTERVAL_SECONDS = 15.0
_CATCH_UP_MARGIN_SECONDS = 600.0


class _SuspectedDifference(NamedTuple):
    orphan_ids: frozenset[str]
    """Not cleared in the history, and in no stage."""
    unlisted_ids: frozenset[str]
    """Open in a stage, and cleared or missing in the history."""
    end_offsets: Mapping[TopicPartition, int]
    """The end of each stage's input, fetched after the history was read."""


class AlarmReconciler:
    """Every action is idempotent, so several workers may run one."""

    def __init__(
        self, kafka: KafkaClient, store: ControlStore, stages: Sequence[StageDefinition[Any]]
    ) -> None:
        self._kafka, self._store, self._stages = kafka, store, stages
        self._history_sink = AlarmHistorySink(store)
        self._inventory_view = LatestValueView(kafka, Topic.OPEN_ALARMS)
        self._suspected: _SuspectedDifference | None = None

    async def run(self) -> None:
        """Reconcile periodically until cancelled. Outages are retried."""
        monitor = self._kafka.monitor
        await retry_with_backoff(monitor, _COMPONENT, self.catch_up_history)
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            await retry_with_backoff(monitor, _COMPONENT, self.reconcile_alarms)

    async def catch_up_history(self) -> None:
        """Record the alarms published since the history's last write, as after a restore."""
        last_recorded_at = await self._read_store(alarm_closing.read_last_recorded_at)
        await self._record_alarms_since(last_recorded_at - _CATCH_UP_MARGIN_SECONDS)

    async def reconcile_alarms(self) -> None:
        """Repair the differences that an earlier call found, if they have lasted."""
        uncleared_ids = await self._read_store(alarm_closing.read_uncleared_alarm_ids)
        inventories = await self._read_inventories()
        if inventories is None:
            return
        positions, open_alarms = inventories
        orphan_ids = uncleared_ids.difference(open_alarms)
        unlisted_ids = frozenset(open_alarms) - uncleared_ids
        if suspected := self._suspected:
            if any(positions[key] < offset for key, offset in suspected.end_offsets.items()):
                # A recreated input topic never reaches the old offsets.
                end_offsets = await self._fetch_end_offsets(list(positions))
                if any(end_offsets[key] < offset for key, offset in suspected.end_offsets.items()):
                    self._suspected = None
                return
            lasting_orphan_ids = orphan_ids & suspected.orphan_ids
            lasting_unlisted_ids = unlisted_ids & suspected.unlisted_ids
            self._suspected = None
            if lasting_orphan_ids or lasting_unlisted_ids:
                await self._record_alarms_since(0.0)
                await self._clear_orphans(lasting_orphan_ids)
                await self._list_alarms({key: open_alarms[key] for key in lasting_unlisted_ids})
                return
        if orphan_ids or unlisted_ids:
            end_offsets = await self._fetch_end_offsets(list(positions))
            self._suspected = _SuspectedDifference(orphan_ids, unlisted_ids, end_offsets)

    async def _read_inventories(
        self,
    ) -> tuple[dict[TopicPartition, int], dict[str, AlarmRecord]] | None:
        """Return the position of each input partition and the open alarms; None if incomplete."""
        values = await self._inventory_view.read_values()
        positions: dict[TopicPartition, int] = {}
        open_alarms: dict[str, AlarmRecord] = {}
        for stage in self._stages:
            topic = self._kafka.qualify_name(stage.input_topic)
            for partition in range(self._kafka.partition_count):
                inventory = decode_inventory(values, stage.name, partition)
                if inventory is None:
                    return None
                positions[TopicPartition(topic, partition)] = inventory.position
                open_alarms.update((alarm.id, alarm) for alarm in inventory.alarms)
        return positions, open_alarms

    async def _fetch_end_offsets(
        self, partitions: list[TopicPartition]
    ) -> dict[TopicPartition, int]:
        async with self._kafka.open_consumer() as consumer:
            return dict(await consumer.end_offsets(partitions))

    async def _record_alarms_since(self, start_time: float) -> None:
        """Write the `alarms` topic from `start_time` on to the history, within its retention."""
        kafka, retention_days = self._kafka, self._store.settings.alarm_retention_days
        start_ms = int(max(start_time, time.time() - retention_days * 86_400, 0.0) * 1000)
        async with kafka.open_consumer() as consumer:
            first_records = await consumer.offsets_for_times(
                dict.fromkeys(kafka.list_partitions(Topic.ALARMS), start_ms)
            )
        positions = {key.partition: first.offset for key, first in first_records.items() if first}
        if not positions:
            return
        async for kafka_records in scan_topic(kafka, Topic.ALARMS, positions):
            alarms = []
            for kafka_record in kafka_records:
                with suppress(ValueError, RecursionError):  # The history sink reports these.
                    alarms.append(self._history_sink.decode(kafka_record.value or b""))
            await self._history_sink.write(alarms)

    async def _clear_orphans(self, alarm_ids: frozenset[str]) -> None:
        clearings = await self._read_store(
            lambda db: alarm_closing.build_orphan_clearings(db, alarm_ids)
        )
        kafka_records: dict[TopicPartitionKey, list[OutgoingRecord]] = {}
        for alarm in clearings:
            partition = get_partition(alarm.id, self._kafka.partition_count)
            kafka_records.setdefault((Topic.ALARMS, partition), []).append(
                (alarm.id.encode(), msgspec.json.encode(alarm), ())
            )
        if clearings:
            log.warning("clearing %d alarms that are in no stage's state", len(clearings))
            await self._kafka.publish_all(kafka_records)

    async def _list_alarms(self, open_alarms: Mapping[str, AlarmRecord]) -> None:
        """Add `open_alarms` to the history, or have their stages close those that it cleared."""

        def request_closing() -> set[str]:
            with self._store.begin_write() as db:
                stored_ids = alarm_closing.read_stored_alarm_ids(db, open_alarms)
                cleared_ids = stored_ids - alarm_closing.read_uncleared_alarm_ids(db)
                alarm_closing.request_closing(db, cleared_ids)
                return stored_ids

        stored_ids = await asyncio.to_thread(request_closing)
        await self._history_sink.write(
            [alarm for alarm_id, alarm in open_alarms.items() if alarm_id not in stored_ids]
        )

    async def _read_store(self, query: Callable[[Connection], ResultT]) -> ResultT:
        def run_query() -> ResultT:
            with self._store.begin_read() as db:
                return query(db)

        return await asyncio.to_thread(run_query)
