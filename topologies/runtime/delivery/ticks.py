"""The ticks that fire the notification stage's timers."""

import asyncio
import time

from aiokafka import TopicPartition

from bridges.common.tasks import run_until_first_completes
from domain.records.messages import ClockTick
from domain.records.notifications import NOTIFICATION_PARTITION
from domain.site.snapshot import Site
from domain.topics import Topic
from topologies.notifications.stage import NotificationStage
from topologies.runtime.checkpoint import CheckpointConsumer
from topologies.runtime.delivery.events import publish_events

_POLL_SECONDS = 0.25
_TICK_REPEAT_SECONDS = 5


class TickingCheckpointConsumer(CheckpointConsumer):
    """Also publishes a tick whenever a notification timer is due. An idle stage gets none."""

    async def run(self) -> None:
        await run_until_first_completes(super().run(), self._publish_due_ticks())

    async def _publish_due_ticks(self) -> None:
        topic_partition = TopicPartition(
            self.kafka.qualify_name(Topic.NOTIFICATION_EVENTS), NOTIFICATION_PARTITION
        )
        pending_tick: tuple[float, Site] | None = None
        published_at = 0.0
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            # There is no stage while another worker owns the partition, or during a restore.
            stage: NotificationStage | None = getattr(
                self._partitions.get(topic_partition), "stage", None
            )
            site, now = self._get_site(), time.time()
            if stage is None:
                continue
            if (due_at := stage.get_due_time(site)) > now and not stage.is_ahead_of(now):
                continue
            if pending_tick != (due_at, site) or abs(now - published_at) > _TICK_REPEAT_SECONDS:
                pending_tick, published_at = (due_at, site), now
                await publish_events(self.kafka, [ClockTick(now)])
