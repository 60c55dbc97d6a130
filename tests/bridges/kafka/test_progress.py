"""The installation-wide progress measure."""

import time

import pytest
from aiokafka import TopicPartition

from bridges.common.monitor import HealthMonitor
from bridges.kafka import progress
from bridges.kafka.client import KafkaClient
from bridges.kafka.producing import build_batch, close_client, send_batch
from bridges.kafka.progress import BRIDGE_GROUP, GroupState, ProgressMonitor, ProgressTracker
from domain.topics import Topic
from tests.support.polling import wait_until_async
from tests.topologies.runtime.support import run_in_background
from tests.topologies.runtime.test_sink_runner import NumberSink, publish_values
from topologies.runtime.sink_runner import run_sink

PARTITION = TopicPartition("uplinks", 0)


def update_tracker(tracker, now, end_offset, position, name="agents", is_assigned=True):
    group = GroupState([PARTITION], [PARTITION] if is_assigned else [], {PARTITION: position})
    return tracker.update(now, {PARTITION: end_offset}, {name: group})[name]


def test_delay_is_the_age_of_the_oldest_unprocessed_record():
    tracker = ProgressTracker(30)
    assert not update_tracker(tracker, 0, 10, 5).is_confirmed
    assert update_tracker(tracker, 10, 20, 10).is_confirmed
    assert update_tracker(tracker, 30, 30, 15).error is None
    stalled = update_tracker(tracker, 41, 40, 19)
    assert (stalled.lag, stalled.delay_seconds) == (21, 31)
    assert stalled.error == "21 records are unprocessed, the oldest for 31 s"
    assert update_tracker(tracker, 50, 40, 40).delay_seconds == 0


def test_delay_keeps_growing_after_the_sample_limit():
    tracker = ProgressTracker(30)
    for now in range(1000):
        group = update_tracker(tracker, now, 10 + now, 0)
    assert group.delay_seconds == 999


def test_offsets_of_a_deleted_topic_do_not_count_as_delay():
    tracker = ProgressTracker(30)
    update_tracker(tracker, 0, 500, 500)
    assert update_tracker(tracker, 100, 3, 0).delay_seconds == 0


def test_idle_group_without_a_consumer_is_an_error():
    tracker = ProgressTracker(30)
    assert update_tracker(tracker, 0, 5, 5, is_assigned=False).error is None
    assert "no consumer for 31 s" in update_tracker(tracker, 31, 5, 5, is_assigned=False).error


def test_missing_tick_is_an_error_of_the_bridge():
    tracker = ProgressTracker(30)
    for now, end_offset in ((0, 0), (60, 1), (150, 1)):
        assert update_tracker(tracker, now, end_offset, 0, BRIDGE_GROUP).error is None
    assert "no clock tick" in update_tracker(tracker, 151, 1, 0, BRIDGE_GROUP).error


async def test_another_process_sees_a_blocked_and_a_stopped_group(client, monkeypatch):
    monkeypatch.setattr(progress, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(progress, "MAX_DELAY_SECONDS", 1)
    monitor = HealthMonitor()
    observer = KafkaClient(client.settings, monitor)
    sink = NumberSink()

    def get_error():
        return monitor.components["progress:sink-numbers"].error or ""

    async with run_in_background(ProgressMonitor(observer, {"sink-numbers": [Topic.ALERTS]}).run()):
        async with run_in_background(run_sink(client, sink)):
            await wait_until_async(monitor.is_progressing)
            sink.is_down = True
            await publish_values(client, 1, 2, 3)
            await wait_until_async(lambda: "3 records are unprocessed" in get_error())
            assert not monitor.is_progressing()
            sink.is_down = False
            await wait_until_async(monitor.is_progressing)
        await wait_until_async(lambda: "no consumer" in get_error())
        assert not monitor.is_progressing()


@pytest.mark.parametrize(("age_seconds", "is_down"), [(0, False), (600, True)])
async def test_first_measurement_knows_the_age_of_a_backlog(
    client, monkeypatch, age_seconds, is_down
):
    monkeypatch.setattr(progress, "POLL_SECONDS", 3600)
    producer = await client.start_producer()
    batch = build_batch([(None, b"1", ())], 1000, time.time() - age_seconds)
    await send_batch(producer, batch, client.qualify_name(Topic.ALERTS), 0)
    await close_client(producer)

    async with run_in_background(ProgressMonitor(client, {"sink-numbers": [Topic.ALERTS]}).run()):
        await wait_until_async(lambda: client.monitor.progress)

    assert client.monitor.components["progress:sink-numbers"].is_up is not is_down
