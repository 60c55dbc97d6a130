"""Replacing a sensor clears its sensor health alarms."""

from dataclasses import replace

import pytest

from tests.topologies.ingest.harness import (
    DAY,
    HOUR,
    MINUTE,
    SENSOR_A,
    SENSOR_B,
    SENSOR_C,
    SENSOR_D,
    SITE,
    IngestHarness,
)

OTHER_SENSORS = [SENSOR_B, SENSOR_C]


def cause_silence(harness):
    harness.send_periodic_uplinks([SENSOR_A, *OTHER_SENSORS], 0, HOUR)
    harness.send_periodic_uplinks(OTHER_SENSORS, HOUR, 2 * DAY)


def cause_stuck_value(harness):
    for seconds in range(0, 2 * DAY, 10 * MINUTE):
        harness.tick_until(seconds)
        harness.send_uplink(SENSOR_A, seconds, {"temperature": 21.5, "co2": 600})


@pytest.mark.parametrize("cause_alarm", [cause_silence, cause_stuck_value])
def test_replacement_clears_alarms_of_the_old_sensor_for_good(cause_alarm):
    harness = IngestHarness()
    cause_alarm(harness)
    open_ids = {alarm.id for alarm in harness.stage.iter_open_alarms()}
    assert open_ids
    harness.outputs.alarms.clear()

    room_id_by_sensor = dict.fromkeys([SENSOR_D, *OTHER_SENSORS], 12)
    harness.site = replace(
        SITE, room_id_by_sensor=room_id_by_sensor, replaced_sensors=frozenset([SENSOR_A])
    )
    harness.send_periodic_uplinks([SENSOR_D, *OTHER_SENSORS], 2 * DAY, 2 * DAY + HOUR)
    harness.restart()
    harness.send_periodic_uplinks([SENSOR_D, *OTHER_SENSORS], 2 * DAY + HOUR, 2 * DAY + 4 * HOUR)
    assert sorted((alarm.id, alarm.reason) for alarm in harness.outputs.alarms) == sorted(
        (alarm_id, "replaced") for alarm_id in open_ids
    )
