from dataclasses import replace

import pytest

from domain.records.messages import ClockTick
from domain.records.readings import SensorRemoval
from domain.settings.ingest import SensorHealthSettings
from domain.settings.stages import StageSettings
from domain.site.snapshot import BrokerConfig, RoomConfig
from tables.state import Shard
from tests.topologies.ingest.harness import (
    DAY,
    HOUR,
    SENSOR_A,
    SENSOR_B,
    SENSOR_D,
    SITE,
    START_TIME,
    IngestHarness,
)


def get_sensor_removals(harness):
    return [record for record in harness.outputs.readings if isinstance(record, SensorRemoval)]


@pytest.mark.parametrize(
    "room_id_by_sensor", [{SENSOR_A: 13, SENSOR_B: 12}, {SENSOR_B: 12}], ids=["moved", "removed"]
)
@pytest.mark.parametrize("restart", [False, True])
def test_site_change_removes_sensor_from_room_without_uplink(room_id_by_sensor, restart):
    harness = IngestHarness()
    harness.send_uplink(SENSOR_A, 30, {"co2": 500})
    harness.send_uplink(SENSOR_A, 10, {"co2": 500}, arrival_seconds=40)
    harness.send_uplink(SENSOR_B, 45, {"co2": 500})
    harness.site = replace(SITE, room_id_by_sensor=room_id_by_sensor)
    for minutes in (1, 2):
        if restart:
            harness.restart()
        harness.process_record(ClockTick(START_TIME + minutes * 60))
    reason = "moved" if SENSOR_A in room_id_by_sensor else "removed"
    assert get_sensor_removals(harness) == [
        SensorRemoval(SENSOR_A, 12, START_TIME + 30, START_TIME + 60, reason)
    ]


def test_room_comes_from_api_and_last_known_room_is_fallback():
    harness = IngestHarness()
    for seconds, api_rooms in enumerate(
        [{}, {SENSOR_A: 7}, {}, {SENSOR_A: 8}, {SENSOR_A: None}, {}]
    ):
        harness.api_rooms = api_rooms
        harness.send_uplink(SENSOR_A, seconds, {"co2": 500})
        harness.restart()
    assert [readings.room_id for readings in harness.readings] == [None, 7, 7, 8, None, None]
    assert [removal.room_id for removal in get_sensor_removals(harness)] == [7, 8]


def test_device_metadata_comes_from_newest_uplink():
    harness = IngestHarness()
    harness.send_uplink(SENSOR_A, 0, {}, name="old")
    harness.send_uplink(SENSOR_A, 1, {}, name="new", tags={"location": "lab"})
    assert (harness.readings[1].device.name, harness.readings[1].device.location) == (
        "new",
        "lab",
    )


def test_sensor_moved_to_other_partition_is_not_reported_silent():
    brokers = {
        building_id: BrokerConfig(building_id, "main", "tcp://localhost", ("#",))
        for building_id in (1, 2)
    }
    site = replace(
        SITE, brokers=brokers, rooms={12: RoomConfig(12, "Lab", 1), 20: RoomConfig(20, "Hall", 2)}
    )
    harness = IngestHarness(site, source=1, shard=Shard(1, 2))
    harness.send_periodic_uplinks([SENSOR_A, SENSOR_B], 0, HOUR)
    harness.site = replace(site, room_id_by_sensor={SENSOR_A: 20, SENSOR_B: 12})
    harness.send_periodic_uplinks([SENSOR_B], HOUR, 3 * HOUR)
    assert len(get_sensor_removals(harness)) == 1
    assert not harness.alarms


def test_state_is_bounded_without_evicting_assigned_sensors():
    harness = IngestHarness(
        replace(SITE, settings=StageSettings(sensors=SensorHealthSettings(max_tracked=50)))
    )
    harness.send_series(SENSOR_A, "co2", [70_000] * 2, interval_seconds=1)
    for index in range(500):
        harness.send_uplink(f"{index:016x}", 2, {"co2": 70_000, f"key{index}": 1})
        harness.send_uplink(SENSOR_A, 2, {f"key{index}": 1})
    harness.send_uplink(SENSOR_A, 3, {"co2": 70_000})
    harness.send_series(SENSOR_B, "co2", [70_000] * 3, start=4, interval_seconds=1)
    harness.restart()
    assert len(harness.readings) == 1006
    assert [alert.device_eui for alert in harness.outputs.alerts] == [SENSOR_A, SENSOR_B]
    assert len(harness.checkpoint) == 50 + 2
    assert not any(b"key" in value for value in harness.checkpoint.values())

    harness.tick_until(2 * HOUR)
    assert set(harness.state) == {*SITE.room_id_by_sensor, "source/0"}


def test_idle_sensor_expires_unless_site_assigns_room():
    harness = IngestHarness()
    harness.send_uplink(SENSOR_A, 0, {"co2": 500})
    harness.send_uplink(SENSOR_D, 0, {"co2": 500})
    harness.process_record(ClockTick(START_TIME + 29 * DAY))
    assert SENSOR_D in harness.state
    harness.process_record(ClockTick(START_TIME + 31 * DAY))
    harness.restart()
    assert set(harness.state) == {*SITE.room_id_by_sensor, "source/0"}


def test_ticks_are_forwarded_in_order():
    harness = IngestHarness()
    harness.send_uplink(SENSOR_A, 0, {"co2": 500})
    harness.process_record(ClockTick(START_TIME + 60, source=9))
    assert harness.outputs.readings[1:] == [ClockTick(START_TIME + 60, source=9)]
