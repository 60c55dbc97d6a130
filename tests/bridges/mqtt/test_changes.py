"""The bridge applies site and lease changes, and leaves no stale subscription."""

import asyncio
import socket
from dataclasses import replace

import pytest

from bridges.common.monitor import HealthMonitor
from bridges.kafka.client import KafkaClient
from bridges.mqtt.connection import MqttConnection
from domain.records.messages import SITE_CLOCK
from domain.site.snapshot import Site
from domain.topic_filters import compile_filters
from domain.topics import Topic
from tests.bridges.mqtt.harness import make_payloads, publish_payloads, stop_task
from tests.servers import MosquittoServer
from tests.support.polling import wait_until_async
from topologies.mqtt_bridge import run_mqtt_bridge


async def has_session(harness, broker):
    client_id = f"{harness.name}-{broker.building_id}"
    async with MqttConnection(
        broker, harness.build_settings(), client_id, clean_session=False
    ) as connection:
        return connection.session_present


async def test_removed_filter_is_unsubscribed_without_reconnect(harness, mosquitto):
    old, new = f"{harness.name}/old", f"{harness.name}/new"
    subscriber, _ = harness.start_subscriber(harness.build_broker(mosquitto, topics=(old,)))
    await harness.wait_for_broker_state(is_up=True)
    connection = subscriber._buffer._connection

    subscriber.update_broker(harness.build_broker(mosquitto, topics=(new,)))
    await wait_until_async(lambda: subscriber._session_filters == {new})
    await publish_payloads(mosquitto, old, [b"old"])
    await publish_payloads(mosquitto, new, [b"new"])

    assert await harness.wait_for_payloads(1) == [b"new"]
    assert harness.get_discard_count("dropped_filter") is None
    assert not connection.disconnect_reason.done()


async def test_messages_of_filter_removed_offline_are_discarded(harness, mosquitto):
    old, kept = f"{harness.name}/old", f"{harness.name}/kept"
    _, task = harness.start_subscriber(harness.build_broker(mosquitto, topics=(old, kept)))
    await harness.wait_for_broker_state(is_up=True)
    await stop_task(task)
    await publish_payloads(mosquitto, old, make_payloads(30))
    await publish_payloads(mosquitto, kept, [b"kept"])

    harness.start_subscriber(harness.build_broker(mosquitto, topics=(kept,)))

    assert await harness.wait_for_payloads(1) == [b"kept"]
    assert harness.get_discard_count("dropped_filter") == 30


async def test_removing_broker_deletes_session(harness, mosquitto):
    subscriber, task = harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)

    subscriber.update_broker(None)
    await task

    assert not await has_session(harness, harness.build_broker(mosquitto))
    assert not harness.monitor.components


async def test_changing_server_deletes_old_session(harness, mosquitto, start_server):
    old = start_server(MosquittoServer())
    subscriber, _ = harness.start_subscriber(harness.build_broker(old))
    await harness.wait_for_broker_state(is_up=True)

    subscriber.update_broker(harness.build_broker(mosquitto))
    await wait_until_async(lambda: f"as {harness.name}-1 (p2, c1" in old.read_log())
    await wait_until_async(lambda: subscriber._scheduler._is_backlog_drained)
    await publish_payloads(mosquitto, f"{harness.name}/up", [b"moved"])

    assert await harness.wait_for_payloads(1) == [b"moved"]
    assert not await has_session(harness, harness.build_broker(old))


async def test_changing_url_of_same_server_keeps_queued_messages(harness, mosquitto):
    subscriber, _ = harness.start_subscriber(harness.build_broker(mosquitto))
    await harness.wait_for_broker_state(is_up=True)

    subscriber.update_broker(
        harness.build_broker(mosquitto, url=mosquitto.url.replace("mqtt:", "tcp:"))
    )
    await publish_payloads(mosquitto, f"{harness.name}/up", make_payloads(200))

    assert list(dict.fromkeys(await harness.wait_for_payloads(200))) == make_payloads(200)


async def test_ephemeral_subscriber_creates_no_persistent_session(harness, mosquitto):
    _, task = harness.start_subscriber(harness.build_broker(mosquitto), ephemeral=True)
    await harness.wait_for_broker_state(is_up=True)
    await publish_payloads(mosquitto, f"{harness.name}/up", [b"seen"])
    assert await harness.wait_for_payloads(1) == [b"seen"]
    await stop_task(task)

    assert not await has_session(harness, harness.build_broker(mosquitto))


async def test_unresponsive_brokers_do_not_block_site_changes(harness, mosquitto, short_minutes):
    with socket.create_server(("127.0.0.1", 0), backlog=64) as unresponsive_socket:
        url = f"ssl://127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        unresponsive_brokers = {
            n: harness.build_broker(mosquitto, n, url=url) for n in range(2, 14)
        }
        harness.site = Site(brokers=unresponsive_brokers)
        harness.start_task(
            run_mqtt_bridge(
                harness.kafka, lambda: harness.site, harness.build_settings(timeout_seconds=200)
            )
        )
        await harness.wait_for_ticks(2, source=SITE_CLOCK)
        await harness.wait_for_ticks(2, source=SITE_CLOCK, topic=Topic.FACTORY)

        harness.site = Site(brokers={**unresponsive_brokers, 1: harness.build_broker(mosquitto)})
        await harness.wait_for_broker_state(is_up=True)
        await publish_payloads(mosquitto, f"{harness.name}/up", [b"through"])
        assert await harness.wait_for_payloads(1) == [b"through"]

        harness.site = replace(harness.site, brokers=unresponsive_brokers)
        await wait_until_async(lambda: "broker:1" not in harness.monitor.components)


async def test_workers_share_brokers_and_fail_over(harness, mosquitto):
    brokers = {n: harness.build_broker(mosquitto, n, (f"{harness.name}/{n}",)) for n in (1, 2)}
    site = Site(brokers=brokers)
    other = KafkaClient(harness.kafka.settings, HealthMonitor())

    def get_connected_buildings(monitor):
        return {
            n for n in brokers if getattr(monitor.components.get(f"broker:{n}"), "is_up", False)
        }

    harness.start_task(run_mqtt_bridge(harness.kafka, lambda: site, harness.build_settings()))
    other_bridge_task = harness.start_task(
        run_mqtt_bridge(other, lambda: site, harness.build_settings())
    )
    await wait_until_async(
        lambda: (
            len(get_connected_buildings(harness.monitor))
            == len(get_connected_buildings(other.monitor))
            == 1
        )
    )
    (building_id,) = get_connected_buildings(other.monitor)
    assert get_connected_buildings(harness.monitor) == brokers.keys() - {building_id}

    await asyncio.gather(
        publish_payloads(mosquitto, f"{harness.name}/{building_id}", make_payloads(300)),
        stop_task(other_bridge_task),
    )
    await other.close()

    assert list(dict.fromkeys(await harness.wait_for_payloads(300))) == make_payloads(300)


@pytest.mark.parametrize(
    ("topic_filter", "matching_topic", "other_topic"),
    [
        ("a/#", "a", "ab"),
        ("a/#", "a/b\n/c", "b/a"),
        ("a/+/c", "a//c", "a/b/b/c"),
        ("a.b", "a.b", "axb"),
        ("$share/group/a/+", "a/b", "group/a/b"),
    ],
)
def test_compile_filters_follows_mqtt_matching_rules(topic_filter, matching_topic, other_topic):
    pattern = compile_filters(["unrelated", topic_filter])
    assert pattern.fullmatch(matching_topic)
    assert not pattern.fullmatch(other_topic)
