"""The MQTT bridge: one subscriber per leased broker, and the site-wide clock ticks."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from bridges.kafka.client import KafkaClient
from bridges.kafka.lease import PartitionLease
from bridges.mqtt.message_buffer import publish_tick
from bridges.mqtt.settings import MqttSettings
from bridges.mqtt.subscriber import BrokerSubscriber
from bridges.mqtt.tick_timer import iterate_minutes
from domain.records.messages import ClockTick
from domain.site.inputs import add_input_filters
from domain.site.snapshot import BrokerConfig, Site
from domain.site.spec import DEFAULT_TOPICS
from domain.topics import get_partition

_RECONCILE_INTERVAL_SECONDS = 0.5


async def run_mqtt_bridge(
    kafka: KafkaClient,
    get_site: Callable[[], Site],
    settings: MqttSettings,
    *,
    ephemeral: bool = False,
) -> None:
    """Forward the messages of the brokers in `get_site()` to `kafka`, until cancelled.

    A worker serves the brokers whose partitions it leases. With `ephemeral`, subscribers use random
    client ids and leave no session at the broker.
    """
    lease = PartitionLease(kafka)
    async with asyncio.TaskGroup() as task_group:
        task_group.create_task(lease.run())
        task_group.create_task(_publish_site_ticks(kafka, lease))
        # Awaited in the body, so that the subscribers stop before the lease is released.
        await _reconcile_subscribers(kafka, lease, get_site, settings, ephemeral)


def _holds_lease(lease: PartitionLease, partition: int) -> bool:
    return lease.is_session_valid and partition in lease.held_partitions


async def _publish_site_ticks(kafka: KafkaClient, lease: PartitionLease) -> None:
    async for tick_at in iterate_minutes():
        if _holds_lease(lease, 0):
            await publish_tick(kafka, ClockTick(tick_at), range(kafka.partition_count))


@lru_cache(maxsize=1)
def _add_input_topics(site: Site) -> dict[int, BrokerConfig]:
    """Return the brokers of `site`, each with the topic filters that the site's inputs need."""
    own_filters = {building_id: broker.topics for building_id, broker in site.brokers.items()}
    filters = add_input_filters(own_filters, DEFAULT_TOPICS, site.inputs)
    return {
        building_id: replace(broker, topics=filters[building_id])
        for building_id, broker in site.brokers.items()
    }


async def _reconcile_subscribers(
    kafka: KafkaClient,
    lease: PartitionLease,
    get_site: Callable[[], Site],
    settings: MqttSettings,
    ephemeral: bool,
) -> None:
    """Start, update and cancel subscribers to match `get_site()` and the partitions of `lease`."""
    subscribers: dict[int, tuple[BrokerSubscriber, asyncio.Task[None]]] = {}
    async with asyncio.TaskGroup() as tasks:
        while True:
            brokers = _add_input_topics(get_site())
            for building_id, (subscriber, task) in list(subscribers.items()):
                if task.done():
                    del subscribers[building_id]
                elif get_partition(building_id, kafka.partition_count) in lease.held_partitions:
                    subscriber.update_broker(brokers.get(building_id))
                elif not task.cancelling():
                    task.cancel()
            for building_id in brokers.keys() - subscribers.keys():
                partition = get_partition(building_id, kafka.partition_count)
                if _holds_lease(lease, partition):
                    subscriber = BrokerSubscriber(
                        brokers[building_id],
                        kafka,
                        get_site,
                        settings,
                        holds_lease=partial(_holds_lease, lease, partition),
                        ephemeral=ephemeral,
                    )
                    subscribers[building_id] = subscriber, tasks.create_task(subscriber.run())
            await asyncio.sleep(_RECONCILE_INTERVAL_SECONDS)
