"""Wrong clocks and sensors that change broker. Each test has its own building and clock."""

import pytest

from app.simulation.factory import build_factory_state, build_infra_state
from domain.topics import Topic
from tests.app.worker.sites import build_co2_condition, build_linear_flow
from tests.faults.installation import (
    START_TIME,
    build_dev_eui,
    build_message_record,
    build_room,
    build_tick_record,
    build_unused_broker,
    build_uplink_record,
    read_metric,
)

MINUTE, HOUR, DAY = 60, 3600, 86_400
FAST_SENSOR, SLOW_SENSOR, ROOM_CLOCK, SENSOR_CLOCK, FACTORY_CLOCK, OLD_BROKER, NEW_BROKER = range(
    1, 8
)
DOOR_CONDITION = {
    "nodeType": "DURATION",
    "measurementType": "DOOR",
    "unit": "state",
    "operator": "EQ",
    "threshold": 1,
    "durationSec": 120,
}
SITE = {
    "brokers": [build_unused_broker(building_id) for building_id in range(1, 8)],
    "rooms": [build_room(building_id, building_id, sensor_count=2) for building_id in range(1, 7)],
    "flows": [
        build_linear_flow("Mean", build_co2_condition("AVERAGE", average=1000, windowSec=120))
        | {"rooms": [FAST_SENSOR, SLOW_SENSOR, ROOM_CLOCK]},
        build_linear_flow("Rising", build_co2_condition("GRADIENT", gradient=0.05, windowSec=240))
        | {"rooms": [FAST_SENSOR]},
        build_linear_flow("Door", DOOR_CONDITION) | {"rooms": [ROOM_CLOCK]},
    ],
}


@pytest.fixture(scope="module")
def installation(create_installation):
    return create_installation(SITE, partition_count=2)


@pytest.fixture(scope="module", autouse=True)
def worker(installation):
    return installation.create_worker(roles="api,agents").start()


def process_uplinks(installation, building_id, records):
    installation.write_records(Topic.UPLINKS, records, building_id)
    installation.wait_until_drained()


def build_traffic(building_id, start, end, dev_eui=None, co2_by_minute=None):
    """Return a tick for each minute, and an uplink of `dev_eui` for every tenth."""
    records = []
    for minute in range(start // MINUTE, end // MINUTE):
        records.append(build_tick_record(minute * MINUTE, building_id))
        if dev_eui and minute % 10 == 0:
            values = {"co2": (co2_by_minute or {}).get(minute, 500 + minute)}
            records.append(build_uplink_record(dev_eui, minute * MINUTE + 1, values, building_id))
    return records


def list_flow_alarm_titles(installation, room_id):
    alarms = installation.read_values(Topic.ALARMS, room_id=room_id, state="open")
    return sorted(alarm["title"] for alarm in alarms if "flow_id" in alarm)


def list_sensor_alarms(installation, dev_eui):
    """Return the type and the minute of each alarm that has opened for `dev_eui`."""
    alarms = installation.read_values(Topic.ALARMS, dev_eui=dev_eui, state="open")
    return [(alarm["type"], (alarm["at"] - START_TIME) // MINUTE) for alarm in alarms]


def build_skewed_traffic(room_id, temperature_clock_error, co2_clock_error, minute_count):
    """Return an uplink a minute from a temperature sensor, and one with rising CO2 from another."""
    return [
        build_uplink_record(build_dev_eui(room_id, index), minute * MINUTE, values, room_id, error)
        for minute in range(minute_count)
        for index, values, error in (
            (0, {"temperature": 21}, temperature_clock_error),
            (1, {"co2": 1500 + 10 * minute}, co2_clock_error),
        )
    ]


def test_fast_sensor_clock_does_not_disable_the_windows_of_its_room(installation):
    process_uplinks(installation, FAST_SENSOR, build_skewed_traffic(FAST_SENSOR, 240, 0, 30))
    assert list_flow_alarm_titles(installation, FAST_SENSOR) == ["Mean", "Rising"]


def test_readings_that_miss_a_window_are_counted(installation, worker):
    def count_late_readings():
        return read_metric(worker, "sitewatch_discards_total", reason="late_reading") or 0

    initial_count = count_late_readings()
    process_uplinks(installation, SLOW_SENSOR, build_skewed_traffic(SLOW_SENSOR, 0, -600, 23))
    late_count = count_late_readings() - initial_count
    assert (list_flow_alarm_titles(installation, SLOW_SENSOR), late_count) == ([], 23)


def test_room_recovers_from_a_host_clock_that_was_ahead(installation):
    dev_eui = build_dev_eui(ROOM_CLOCK)
    records = [
        build_tick_record(0, ROOM_CLOCK),
        build_tick_record(50 * MINUTE, ROOM_CLOCK),
        build_uplink_record(dev_eui, 50 * MINUTE + 5, {"co2": 500, "door": 0}, ROOM_CLOCK, None),
    ]
    for second in range(MINUTE, 10 * MINUTE, MINUTE):
        records += [
            build_tick_record(second, ROOM_CLOCK),
            build_uplink_record(dev_eui, second + 1, {"co2": 1600, "door": 1}, ROOM_CLOCK),
        ]
    process_uplinks(installation, ROOM_CLOCK, records)
    assert list_flow_alarm_titles(installation, ROOM_CLOCK) == ["Door", "Mean"]


def test_sensor_checks_recover_from_a_host_clock_that_was_ahead(installation):
    dev_eui = build_dev_eui(SENSOR_CLOCK)
    records = [
        *build_traffic(SENSOR_CLOCK, 0, HOUR, dev_eui),
        build_tick_record(DAY, SENSOR_CLOCK),
        build_uplink_record(dev_eui, DAY + 5, {"co2": 555}, SENSOR_CLOCK, None),
        *build_traffic(SENSOR_CLOCK, HOUR, 100 * MINUTE, dev_eui, {80: 3000}),
        *build_traffic(SENSOR_CLOCK, 100 * MINUTE, 3 * HOUR),
    ]
    process_uplinks(installation, SENSOR_CLOCK, records)
    expected_alarms = [("SENSOR_SPIKE", 90), ("SENSOR_SILENT", 121)]
    assert list_sensor_alarms(installation, dev_eui) == expected_alarms


def test_factory_recovers_from_a_host_clock_that_was_ahead(installation):
    def build_states(*seconds, **values):
        records = []
        for second in seconds:
            records += [build_tick_record(second, FACTORY_CLOCK)] * (second % MINUTE == 0)
            records += [
                build_message_record(message, second, FACTORY_CLOCK)
                for message in (
                    build_infra_state("plant", START_TIME + second),
                    build_factory_state("plant", START_TIME + second, **values),
                )
            ]
        return records

    records = build_states(*range(0, 60, 10), 3060, *range(120, 210, 10))
    installation.write_records(Topic.FACTORY, records + build_states(210, fire=1.0), "plant")
    installation.wait_until_drained()
    alerts = installation.read_values(Topic.ALERTS, factoryId="plant")
    assert [(it["level"], it["detectedAt"] - START_TIME) for it in alerts] == [("danger", 210)]


def test_sensor_that_changes_broker_is_silent_only_after_its_last_uplink(installation):
    dev_eui = build_dev_eui(OLD_BROKER)
    process_uplinks(installation, OLD_BROKER, build_traffic(OLD_BROKER, 0, HOUR, dev_eui))
    process_uplinks(installation, NEW_BROKER, build_traffic(NEW_BROKER, HOUR, 2 * HOUR, dev_eui))
    installation.write_records(Topic.UPLINKS, build_traffic(OLD_BROKER, HOUR, 3 * HOUR), OLD_BROKER)
    process_uplinks(installation, NEW_BROKER, build_traffic(NEW_BROKER, 2 * HOUR, 3 * HOUR))
    assert list_sensor_alarms(installation, dev_eui) == [("SENSOR_SILENT", 141)]
