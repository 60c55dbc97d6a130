"""Measure the progress of the whole installation from Kafka's offsets and group membership.

Every process gets the same result, whatever its roles. Durations use the monotonic clock of this
process, so a wrong clock elsewhere cannot affect them. Only the backlog at the start of the
process is dated by its records' timestamps, since a restart must not make it look new.
"""

import asyncio
import time
from collections import deque
from collections.abc import Collection, Mapping
from itertools import starmap
from math import inf, nextafter
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition

from bridges.common.monitor import GroupProgress
from bridges.common.retry import retry_with_backoff
from bridges.kafka.admin import open_admin_client
from bridges.kafka.client import KafkaClient
from bridges.kafka.group_inspector import GroupInspector
from bridges.kafka.producing import REQUEST_TIMEOUT_SECONDS
from domain.topics import Topic

POLL_SECONDS = 5.0
MAX_DELAY_SECONDS = 30.0
"""How long a record may stay unprocessed, or a partition unassigned, beyond normal delays."""
TICK_INTERVAL_SECONDS = 60.0
BRIDGE_GROUP = "bridge"
"""The group that holds leases on the uplinks topic. It writes ticks there, and commits nothing."""

_MAX_SAMPLE_COUNT = 720

Offsets = Mapping[TopicPartition, int]


class GroupState(NamedTuple):
    partitions: Collection[TopicPartition]
    """The partitions that the group must consume."""
    assigned_partitions: Collection[TopicPartition]
    positions: Offsets
    """The committed offset of each partition, or its first retained offset if that is higher."""


class ProgressTracker:
    """Turns successive snapshots of offsets and assignments into a `GroupProgress` per group."""

    def __init__(self, max_delay_seconds: float) -> None:
        self._max_delay_seconds = max_delay_seconds
        self._samples: deque[tuple[float, Offsets]] = deque()
        self._unassigned_since: dict[str, float] = {}
        self._written_at: dict[TopicPartition, float] = {}
        self.overdue_end_offsets: Offsets = {}
        """The end of the records that were older than `max_delay_seconds` at the first snapshot."""

    def update(
        self, now: float, end_offsets: Offsets, groups: Mapping[str, GroupState]
    ) -> dict[str, GroupProgress]:
        """Add the snapshot taken at the monotonic time `now`; return the progress by group."""
        previous_offsets = self._samples[-1][1] if self._samples else {}
        if any(end_offsets.get(key, 0) < offset for key, offset in previous_offsets.items()):
            self._samples.clear()  # a topic was recreated
            self.overdue_end_offsets = {}
        for partition, end_offset in end_offsets.items():
            if previous_offsets.get(partition) != end_offset:
                self._written_at[partition] = now
        if len(self._samples) == _MAX_SAMPLE_COUNT:
            del self._samples[1]  # the first sample stays, so that a delay keeps growing
        self._samples.append((now, end_offsets))
        self._unassigned_since = {
            name: self._unassigned_since.get(name, now)
            for name, group in groups.items()
            if not set(group.partitions) <= set(group.assigned_partitions)
        }
        return {name: self._evaluate_group(name, group, now) for name, group in groups.items()}

    def _evaluate_group(self, name: str, group: GroupState, now: float) -> GroupProgress:
        if name == BRIDGE_GROUP:
            lag, pending_since = 0, now
            written_at = min(self._written_at[partition] for partition in group.partitions)
            delay_seconds = max(0.0, now - written_at - TICK_INTERVAL_SECONDS)
            delay_error = f"no clock tick has been written for {now - written_at:.0f} s"
        else:
            lag = _compute_lag(self._samples[-1][1], group.positions)
            pending_since = self._find_oldest_pending_time(group.positions)
            delay_seconds = now - pending_since
            if self.overdue_end_offsets and _compute_lag(self.overdue_end_offsets, group.positions):
                delay_seconds += nextafter(self._max_delay_seconds, inf)  # a lower bound
            delay_error = f"{lag} records are unprocessed, the oldest for {delay_seconds:.0f} s"
        unassigned_seconds = now - self._unassigned_since.get(name, now)
        error = None
        if unassigned_seconds > self._max_delay_seconds:
            error = (
                f"partitions have had no consumer for {unassigned_seconds:.0f} s; "
                "check that a worker with this role runs (SITEWATCH_ROLES)"
            )
        elif delay_seconds > self._max_delay_seconds:
            error = delay_error
        is_confirmed = name not in self._unassigned_since and (
            not lag or pending_since > self._samples[0][0]
        )
        return GroupProgress(lag, delay_seconds, error, is_confirmed)

    def _find_oldest_pending_time(self, positions: Offsets) -> float:
        """Return the time of the first sample that has a record at or after `positions`.

        If no sample has one, return the time of the last sample.
        """
        pending_since = self._samples[-1][0]
        for sampled_at, end_offsets in reversed(self._samples):
            if not _compute_lag(end_offsets, positions):
                break
            pending_since = sampled_at
        return pending_since


def _compute_lag(end_offsets: Offsets, positions: Offsets) -> int:
    return sum(max(0, end_offsets[key] - position) for key, position in positions.items())


class ProgressMonitor:
    """Reports the progress of the site's consumer groups to `kafka.monitor`.

    `required_groups` maps the groups that must run to their topics. Any other group of the site is
    measured while it has members, because a group without members may be a removed sink.
    """

    def __init__(
        self, kafka: KafkaClient, required_groups: Mapping[str, Collection[Topic]]
    ) -> None:
        self._kafka = kafka
        self._required_groups = required_groups
        self._max_delay_seconds = MAX_DELAY_SECONDS + kafka.settings.checkpoint_seconds
        self._tracker = ProgressTracker(self._max_delay_seconds)
        self._is_backlog_dated = False
        self._partitions = [
            partition
            for topic in Topic
            if not topic.is_compacted
            for partition in kafka.list_partitions(topic)
        ]

    async def run(self) -> None:
        """Measure every `POLL_SECONDS` until cancelled. A failure marks `progress` as down."""
        await retry_with_backoff(self._kafka.monitor, "progress", self._poll_progress)

    async def _poll_progress(self) -> None:
        kafka = self._kafka
        async with open_admin_client(kafka) as admin, kafka.open_consumer() as consumer:
            inspector = GroupInspector(admin)
            while True:
                async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                    progress = await self._measure_progress(inspector, consumer)
                kafka.monitor.set_progress(progress)
                kafka.monitor.mark_up("progress")
                await asyncio.sleep(POLL_SECONDS)

    async def _date_backlog(self, consumer: AIOKafkaConsumer, end_offsets: Offsets) -> None:
        cutoff_ms = int((time.time() - self._max_delay_seconds) * 1000)
        first_recent = await consumer.offsets_for_times(dict.fromkeys(end_offsets, cutoff_ms))
        self._tracker.overdue_end_offsets = {
            partition: record.offset if record else end_offsets[partition]
            for partition, record in first_recent.items()
        }
        self._is_backlog_dated = True

    async def _measure_progress(
        self, inspector: GroupInspector, consumer: AIOKafkaConsumer
    ) -> dict[str, GroupProgress]:
        now, prefix = time.monotonic(), self._kafka.qualify_name("")
        end_offsets = await consumer.end_offsets(self._partitions)
        if not self._is_backlog_dated:
            await self._date_backlog(consumer, end_offsets)
        group_ids = await inspector.list_group_ids(prefix)
        group_ids.update(map(self._kafka.qualify_name, self._required_groups))
        assignments = await inspector.fetch_assignments(group_ids)
        start_offsets = await consumer.beginning_offsets(self._partitions)

        async def fetch_group_state(group_id: str, name: str) -> GroupState:
            topics = {partition.topic for partition in assignments[group_id]}
            topics.update(map(self._kafka.qualify_name, self._required_groups.get(name, ())))
            group_end_offsets = {
                key: offset for key, offset in end_offsets.items() if key.topic in topics
            }
            commits = await inspector.fetch_commits(group_id, group_end_offsets)
            positions = {key: max(start_offsets[key], offset) for key, offset in commits.items()}
            return GroupState(list(positions), assignments[group_id], positions)

        names = {group_id: group_id.removeprefix(prefix) for group_id in group_ids}
        states = await asyncio.gather(*starmap(fetch_group_state, names.items()))
        groups = {
            name: state
            for name, state in zip(names.values(), states, strict=True)
            if state.partitions
        }
        return self._tracker.update(now, end_offsets, groups)
