"""Unique measurement times, clock recovery, lost frames and sensors at several brokers."""

from dataclasses import replace

import pytest

from domain.records.messages import ClockTick
from domain.settings.ingest import SensorHealthSettings
from domain.settings.stages import StageSettings
from domain.site.snapshot import BrokerConfig, RoomConfig, Site
from domain.times import to_milliseconds
from tables.state import Shard
from tests.topologies.ingest.harness import (
    DAY,
    HOUR,
    MINUTE,
    SENSOR_A,
    SENSOR_B,
    SENSOR_C,
    SENSOR_D,
    SITE,
    START_TIME,
    IngestHarness,
)

SILENT = "SENSOR_SILENT"
FULL_SITE = Site(settings=StageSettings(sensors=SensorHealthSettings(max_tracked=1)))


@pytest.mark.parametrize("seconds", [None, 0], ids=["no time", "same time"])
def test_distinct_uplinks_get_distinct_milliseconds(seconds):
    harness = IngestHarness()
    for counter in range(100):
        arrival_seconds = counter // 30 * 0.002
        harness.send_uplink(
            SENSOR_A, seconds, {"co2": 500}, arrival_seconds=arrival_seconds, counter=counter
        )
        harness.restart()
    milliseconds = [to_milliseconds(it.measured_at - START_TIME) for it in harness.readings]
    assert milliseconds == list(range(100))


def test_untracked_sensors_are_deduplicated_and_get_distinct_times():
    harness = IngestHarness(FULL_SITE)
    harness.send_uplink(SENSOR_A, 0, {"co2": 500})
    for counter in [1, 2, 1, 2]:
        for dev_eui in (SENSOR_B, SENSOR_C):
            harness.send_uplink(
                dev_eui,
                None,
                {"co2": 500},
                arrival_seconds=5,
                counter=counter,
                envelope="chirpstack_v3",
            )
        harness.restart()
    assert harness.outputs.ignored_reasons == ["repeat"] * 4
    assert len({to_milliseconds(it.measured_at) for it in harness.readings}) == 5


def test_sensors_survive_loss_of_source_value():
    harness = IngestHarness()
    harness.send_periodic_uplinks([SENSOR_A], 0, HOUR)
    harness.restart()
    del harness.checkpoint["source/0"]
    harness.restart()
    harness.tick_until(3 * HOUR)
    assert [alarm[:3] for alarm in harness.alarms] == [(SILENT, "open", SENSOR_A)]


def test_health_checks_resume_after_host_clock_is_set_back():
    harness = IngestHarness()
    harness.send_periodic_uplinks([SENSOR_A], 0, HOUR)
    harness.process_record(ClockTick(START_TIME + 10 * DAY))
    harness.send_uplink(SENSOR_A, None, {"co2": 500}, arrival_seconds=10 * DAY + 5)
    for minute, co2 in [(70, 510), (80, 3000), (90, 520)]:
        harness.tick_until(minute * MINUTE)
        harness.send_uplink(SENSOR_A, minute * MINUTE, {"co2": co2})
    harness.tick_until(3 * HOUR)
    assert harness.alarms == [
        ("SENSOR_SPIKE", "open", SENSOR_A, 90),
        (SILENT, "open", SENSOR_A, 121),
    ]
    assert harness.outputs.discard_counts["clock_set_back"] == 1


@pytest.mark.parametrize(
    ("counters", "expected_count"),
    [
        ([1, 2, 40, 41, 95], 90),
        ([1, 4, 2, 3, 5], 0),
        ([1, 5, 3, 6], 2),
        ([500, 501, 1, 2, 3], 0),
        ([500, 501, 1, 2, 5], 2),
        ([65_534, 65_535, 0, 1], 0),
        ([10, 11, 12, 12, 10, 13], 0),
        ([50, 51, 10, 11, 52], 0),
        ([1, 100_000, 100_001], 0),
    ],
    ids=[
        "gaps",
        "reordered",
        "partly late",
        "rejoin",
        "gap after rejoin",
        "rollover",
        "repeats",
        "old frames",
        "jump",
    ],
)
def test_frame_counter_gaps_are_counted(counters, expected_count):
    harness = IngestHarness()
    for index, counter in enumerate(counters):
        harness.send_uplink(SENSOR_A, index, {"co2": 500 + index}, counter=counter)
        harness.restart()
    harness.tick_until(2 * MINUTE)
    assert harness.readings[-1].lost_frame_count == expected_count
    assert harness.outputs.lost_frame_counts[0] == expected_count


class TwoPartitions:
    """The ingest stages of buildings 1 and 2, each of which receives the other's notices."""

    def __init__(self, urls=("tcp://one", "tcp://two"), building_id=1):
        site = replace(
            SITE,
            brokers={it: BrokerConfig(it, "main", url, ("#",)) for it, url in enumerate(urls, 1)},
            rooms={12: RoomConfig(12, "Lab", building_id)},
            room_id_by_sensor={SENSOR_A: 12},
        )
        self.harnesses = {it: IngestHarness(site, it, Shard(it % 2, 2)) for it in (1, 2)}

    def send_uplinks(self, source_ids, start, end, dev_eui=SENSOR_A):
        for seconds in range(start, end, 10 * MINUTE):
            for source_id, harness in self.harnesses.items():
                harness.tick_until(seconds)
                if source_id in source_ids:
                    harness.send_uplink(
                        dev_eui, seconds, {"tvoc": 1}, arrival_seconds=seconds + source_id
                    )
            for source_id, harness in self.harnesses.items():
                while harness.outputs.uplink_notices:
                    _, notice = harness.outputs.uplink_notices.pop(0)
                    self.harnesses[3 - source_id].process_record(notice)

    @property
    def alarms(self):
        return [alarm[1:] for harness in self.harnesses.values() for alarm in harness.alarms]


@pytest.mark.parametrize("dev_eui", [SENSOR_A, SENSOR_D], ids=["in a room", "unassigned"])
@pytest.mark.parametrize(
    "route", [[(1,), (2,)], [(1,), (2,), (1,)], [(1, 2), (1,)], [(1,), (1, 2)]]
)
def test_sensor_that_changes_broker_is_silent_only_when_no_broker_delivers_it(route, dev_eui):
    partitions = TwoPartitions()
    for index, source_ids in enumerate([*route, ()]):
        partitions.send_uplinks(source_ids, index * 2 * HOUR, (index + 1) * 2 * HOUR, dev_eui)
    assert partitions.alarms == [("open", dev_eui, len(route) * 120 + 21)]


def test_silence_clears_when_sensor_appears_at_other_broker():
    partitions = TwoPartitions()
    for index, source_ids in enumerate([(1,), (), (2,)]):
        partitions.send_uplinks(source_ids, index * 2 * HOUR, (index + 1) * 2 * HOUR)
    assert partitions.alarms == [("open", SENSOR_A, 141), ("cleared", SENSOR_A, 240)]


def test_sensor_delivered_by_broker_of_other_building_is_not_unheard():
    partitions = TwoPartitions(building_id=2)
    partitions.send_uplinks((1,), 0, 3 * DAY)
    assert not partitions.alarms


def test_broker_listed_for_two_buildings_gives_each_uplink_once():
    partitions = TwoPartitions(["tcp://one", "tcp://one/"], building_id=2)
    partitions.send_uplinks((1, 2), 0, 100 * MINUTE)
    assert [len(harness.readings) for harness in partitions.harnesses.values()] == [10, 0]
