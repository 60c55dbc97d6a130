from dataclasses import replace

import pytest

from domain.records.messages import ClockTick
from domain.site.snapshot import BrokerConfig, RoomConfig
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

SILENT, BUILDING, BROKER = "SENSOR_SILENT", "BUILDING_SILENT", "BROKER_UNREACHABLE"
SITE_WITH_BROKER = replace(SITE, brokers={1: BrokerConfig(1, "main", "tcp://localhost", ("#",))})


@pytest.fixture
def harness():
    """Three sensors that have reported every ten minutes, last in minute 50."""
    harness = IngestHarness(SITE_WITH_BROKER, source=1)
    harness.send_periodic_uplinks([SENSOR_A, SENSOR_B, SENSOR_C], 0, HOUR)
    return harness


def test_three_missed_uplinks_open_alarm_and_next_uplink_clears_it(harness):
    harness.send_periodic_uplinks([SENSOR_B, SENSOR_C], HOUR, 4 * HOUR)
    harness.send_periodic_uplinks([SENSOR_A, SENSOR_B, SENSOR_C], 4 * HOUR, 5 * HOUR)
    harness.send_periodic_uplinks([SENSOR_B, SENSOR_C], 5 * HOUR, 6 * HOUR)
    assert harness.alarms == [
        (SILENT, "open", SENSOR_A, 81),
        (SILENT, "cleared", SENSOR_A, 240),
        (SILENT, "open", SENSOR_A, 321),
    ]
    first, cleared, second = harness.outputs.alarms
    assert first.id == cleared.id != second.id
    assert first.room_id == 12


def test_two_missed_uplinks_open_no_alarm(harness):
    harness.send_periodic_uplinks([SENSOR_B, SENSOR_C], HOUR, 80 * MINUTE)
    harness.send_periodic_uplinks([SENSOR_A, SENSOR_B, SENSOR_C], 80 * MINUTE + 20, 3 * HOUR)
    assert not harness.alarms


def test_duplicate_does_not_clear_silence_alarm(harness):
    harness.send_periodic_uplinks([SENSOR_B, SENSOR_C], HOUR, 2 * HOUR)
    harness.send_uplink(
        SENSOR_A, 50 * MINUTE, {"tvoc": 100}, arrival_seconds=2 * HOUR, flags={"retained": True}
    )
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 81)]


def test_min_silence_seconds_applies_to_fast_sensor():
    harness = IngestHarness()
    harness.send_periodic_uplinks([SENSOR_A], 0, 61, interval_seconds=10)
    harness.tick_until(HOUR)
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 6)]


def test_configured_interval_overrides_learned_interval():
    harness = IngestHarness(replace(SITE, sensor_intervals={SENSOR_A: HOUR}))
    harness.send_periodic_uplinks([SENSOR_A], 0, 5 * MINUTE, interval_seconds=MINUTE)
    harness.tick_until(DAY)
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 185)]


def test_event_burst_does_not_shorten_interval(harness):
    harness.send_periodic_uplinks([SENSOR_A], HOUR, HOUR + 2 * MINUTE, interval_seconds=5)
    harness.send_periodic_uplinks([SENSOR_A, SENSOR_B, SENSOR_C], 70 * MINUTE, 3 * HOUR)
    assert not harness.alarms


@pytest.mark.parametrize(
    ("interval_seconds", "delay_minutes"), [(2 * MINUTE, 7), (20 * MINUTE, 61)]
)
def test_new_interval_is_learned(interval_seconds, delay_minutes):
    harness = IngestHarness()
    harness.send_periodic_uplinks([SENSOR_A], 0, HOUR)
    harness.send_periodic_uplinks([SENSOR_A], HOUR, 4 * HOUR + 1, interval_seconds=interval_seconds)
    harness.tick_until(DAY)
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 240 + delay_minutes)]


def test_door_reporting_only_on_change_is_silent_after_48_hours():
    harness = IngestHarness(replace(SITE, room_id_by_sensor={SENSOR_A: 12}))
    for index in range(20):
        harness.tick_until(index * 10 * MINUTE)
        harness.send_uplink(SENSOR_A, index * 10 * MINUTE, {"door": index % 2})
    harness.tick_until(3 * DAY)
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 190 + 2881)]


def test_door_interval_is_learned_from_heartbeats():
    harness = IngestHarness()
    for hour in range(6):
        harness.tick_until(hour * HOUR)
        harness.send_series(
            SENSOR_A, "door", [0, 1, 0, 1, 0], start=hour * HOUR, interval_seconds=MINUTE
        )
    harness.tick_until(DAY)
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 304 + 181)]


def test_silent_building_opens_one_alarm_and_sensor_that_stays_silent_another(harness):
    harness.tick_until(5 * HOUR)
    harness.send_periodic_uplinks([SENSOR_B, SENSOR_C], 5 * HOUR, 7 * HOUR)
    assert harness.alarms == [
        (BUILDING, "open", 1, 81),
        (BUILDING, "cleared", 1, 300),
        (SILENT, "open", SENSOR_A, 331),
    ]


def test_silent_building_opens_one_alarm_with_mixed_intervals_and_lost_uplinks():
    interval_minutes_by_sensor = {f"{index:016x}": (1, 5, 10, 30)[index % 4] for index in range(40)}
    harness = IngestHarness(SITE_WITH_BROKER, source=1)
    for minute in range(240):
        harness.tick_until(minute * MINUTE)
        for index, (sensor, interval_minutes) in enumerate(interval_minutes_by_sensor.items()):
            is_lost = index % 5 == 0 and minute >= 240 - interval_minutes
            if (minute + index) % interval_minutes == 0 and not is_lost:
                harness.send_uplink(sensor, minute * MINUTE + index, {"tvoc": 1})
    harness.tick_until(DAY)
    assert [alarm[:3] for alarm in harness.alarms] == [(BUILDING, "open", 1)]


def test_each_silent_sensor_in_active_building_opens_alarm(harness):
    harness.send_periodic_uplinks([SENSOR_C], HOUR, 3 * HOUR)
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 81), (SILENT, "open", SENSOR_B, 81)]


def test_buildings_that_share_source_are_monitored_separately():
    rooms = {12: RoomConfig(12, "Lab", 1), 20: RoomConfig(20, "Hall", 2)}
    harness = IngestHarness(
        replace(
            SITE,
            rooms=rooms,
            room_id_by_sensor={SENSOR_A: 12, SENSOR_B: 12, SENSOR_C: 20, SENSOR_D: 20},
        )
    )
    harness.send_periodic_uplinks([SENSOR_A, SENSOR_B, SENSOR_C, SENSOR_D], 0, HOUR)
    harness.send_periodic_uplinks([SENSOR_A, SENSOR_B], HOUR, 3 * HOUR)
    assert harness.alarms == [(BUILDING, "open", 2, 81)]


def test_unreachable_broker_opens_one_alarm(harness):
    harness.tick_until(4 * HOUR, connected=False)
    harness.send_periodic_uplinks([SENSOR_A, SENSOR_B, SENSOR_C], 4 * HOUR + 9 * MINUTE, 6 * HOUR)
    assert harness.alarms == [(BROKER, "open", 1, 66), (BROKER, "cleared", 1, 241)]


def test_short_disconnection_opens_no_alarm(harness):
    harness.tick_until(HOUR + 4 * MINUTE, connected=False)
    harness.send_periodic_uplinks([SENSOR_A, SENSOR_B, SENSOR_C], 70 * MINUTE, 2 * HOUR)
    assert not harness.alarms


def test_removing_broker_clears_its_alarm(harness):
    harness.tick_until(2 * HOUR, connected=False)
    harness.site, harness.source = SITE, 0
    harness.tick_until(2 * HOUR + MINUTE)
    assert harness.alarms[1:] == [(BROKER, "cleared", 1, 121)]


def test_downtime_opens_no_alarm_and_silent_sensor_is_detected_afterwards(harness):
    harness.restart()
    harness.next_tick_at = START_TIME + DAY
    harness.send_periodic_uplinks([SENSOR_B, SENSOR_C], DAY + 9 * MINUTE, DAY + HOUR)
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 24 * 60 + 31)]


def test_no_sensor_is_silent_during_backlog(harness):
    harness.send_periodic_uplinks([SENSOR_B], HOUR, 3 * HOUR, flags={"backlog": True})
    assert not harness.alarms


def test_ticks_of_other_sources_are_ignored(harness):
    for minute in range(61, 300):
        harness.process_record(ClockTick(START_TIME + minute * MINUTE))
        harness.process_record(ClockTick(START_TIME + minute * MINUTE, source=2))
    assert not harness.alarms


def test_removing_silent_sensor_from_room_clears_alarm_permanently(harness):
    harness.send_periodic_uplinks([SENSOR_B, SENSOR_C], HOUR, 2 * HOUR)
    harness.site = replace(SITE_WITH_BROKER, room_id_by_sensor={SENSOR_B: 12, SENSOR_C: 12})
    harness.send_periodic_uplinks([SENSOR_B, SENSOR_C], 2 * HOUR, 5 * HOUR)
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 81), (SILENT, "cleared", SENSOR_A, 120)]
    assert harness.outputs.alarms[1].trace[-1] == {"cleared": "removed"}


def test_removing_all_sensors_clears_building_alarm(harness):
    harness.tick_until(2 * HOUR)
    harness.site = replace(SITE_WITH_BROKER, room_id_by_sensor={})
    harness.tick_until(5 * HOUR)
    assert harness.alarms == [(BUILDING, "open", 1, 81), (BUILDING, "cleared", 1, 180)]


def test_sensor_with_configured_interval_is_silent_without_any_uplink():
    harness = IngestHarness(
        replace(SITE_WITH_BROKER, sensor_intervals={SENSOR_A: 10 * MINUTE}), source=1
    )
    harness.send_periodic_uplinks([SENSOR_B], 0, 20 * MINUTE)
    harness.restart()
    harness.send_periodic_uplinks([SENSOR_B], 20 * MINUTE, HOUR)
    harness.restart()
    harness.send_periodic_uplinks([SENSOR_A, SENSOR_B], HOUR, 2 * HOUR)
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 31), (SILENT, "cleared", SENSOR_A, 60)]
    assert harness.outputs.alarms[0].title == "Sensor has never been heard"


TWO_BROKER_SITE = replace(
    SITE,
    brokers={index: BrokerConfig(index, "main", f"tcp://host{index}", ("#",)) for index in (1, 2)},
)


def test_sensor_of_other_partition_is_not_expected():
    site = replace(
        TWO_BROKER_SITE,
        rooms={12: RoomConfig(12, "Lab", 2)},
        sensor_intervals={SENSOR_A: 60},
    )
    harness = IngestHarness(site, source=1, shard=Shard(1, 2))
    harness.tick_until(HOUR)
    assert not harness.alarms


def test_moving_room_to_other_building_deactivates_sensors_at_old_broker():
    harness = IngestHarness(TWO_BROKER_SITE, source=1, shard=Shard(1, 2))
    harness.send_periodic_uplinks([SENSOR_A, SENSOR_B], 0, HOUR)
    harness.send_periodic_uplinks([SENSOR_B], HOUR, 2 * HOUR)
    harness.restart()
    harness.site = replace(TWO_BROKER_SITE, rooms={12: RoomConfig(12, "Lab", 2)})
    harness.tick_until(5 * HOUR)
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 81), (SILENT, "cleared", SENSOR_A, 121)]


def test_sensor_at_broker_of_other_building_stays_monitored_after_restart():
    site = replace(TWO_BROKER_SITE, rooms={12: RoomConfig(12, "Lab", 2)})
    harness = IngestHarness(site, source=1, shard=Shard(1, 2))
    harness.send_periodic_uplinks([SENSOR_A], 0, HOUR)
    harness.restart()
    harness.tick_until(2 * HOUR)
    assert harness.alarms == [(SILENT, "open", SENSOR_A, 81)]
