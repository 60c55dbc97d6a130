import random
from dataclasses import replace

import pytest

from benchmarks.faulty_sensors import (
    collect_opened_alarms,
    downsample_to_lorawan,
    read_office_recording,
)
from tests.topologies.ingest.harness import (
    HOUR,
    MINUTE,
    SENSOR_A,
    SENSOR_B,
    SENSOR_C,
    SITE,
    START_TIME,
    IngestHarness,
)

STUCK, SPIKE, DISAGREEMENT = "SENSOR_STUCK", "SENSOR_SPIKE", "SENSOR_DISAGREEMENT"


def get_anomalies(harness):
    return [
        (anomaly.status, anomaly.value, (anomaly.detected_at - START_TIME) // MINUTE)
        for anomaly in harness.outputs.anomalies
    ]


def send_temperatures(harness, temperatures, start, end):
    for minute in range(start, end, 10):
        for sensor, temperature in temperatures.items():
            harness.send_uplink(
                sensor, minute * MINUTE, {"temperature": temperature + minute % 20 / 100}
            )


def test_stuck_value_is_kept_and_opens_one_alarm_until_it_changes():
    harness = IngestHarness()
    values = [612] * 30 + [620, 631, 625]
    harness.send_series(SENSOR_A, "co2", values)
    assert harness.alarms == [(STUCK, "open", SENSOR_A, 180), (STUCK, "cleared", SENSOR_A, 320)]
    assert get_anomalies(harness) == [("STUCK", 612, 180)]
    assert [readings.values["co2"] for readings in harness.readings] == values


@pytest.mark.parametrize(
    ("metric", "value"),
    [("illumination", 0), ("door", 0), ("battery", 90), ("tvoc", 0), ("co2", 400)],
)
def test_naturally_constant_values_are_not_stuck(metric, value):
    harness = IngestHarness()
    harness.send_series(SENSOR_A, metric, [value] * 300)
    assert not harness.alarms


def test_too_few_equal_readings_are_not_stuck():
    harness = IngestHarness()
    harness.send_series(SENSOR_A, "co2", [612] * 5, interval_seconds=6 * HOUR)
    assert not harness.alarms


def test_spikes_are_kept_and_logged_under_one_alarm():
    harness = IngestHarness()
    values = [21, 21.1, 35, 21.2, 3, 21.1, 21, 21.1, 21]
    harness.send_series(SENSOR_A, "temperature", values)
    assert get_anomalies(harness) == [("SPIKE", 35, 20), ("SPIKE", 3, 40)]
    assert harness.alarms == [(SPIKE, "open", SENSOR_A, 30), (SPIKE, "cleared", SENSOR_A, 80)]
    assert [readings.values["temperature"] for readings in harness.readings] == values


@pytest.mark.parametrize(
    ("values", "interval_seconds"),
    [
        ([21, 12, 12.5, 12.2], 10 * MINUTE),
        ([21, 12, 16, 19, 21], 10 * MINUTE),
        ([21, 28, 35, 42], 10 * MINUTE),
        ([15, 24, 15], 12 * HOUR),
    ],
    ids=["step", "airing", "ramp", "day and night"],
)
def test_real_change_is_not_spike(values, interval_seconds):
    harness = IngestHarness()
    harness.send_series(SENSOR_A, "temperature", values, interval_seconds=interval_seconds)
    assert not get_anomalies(harness)


def test_late_reading_is_not_spike():
    harness = IngestHarness()
    for minutes, value in [(100, 21), (0, 10), (110, 21.1)]:
        harness.send_uplink(
            SENSOR_A, minutes * MINUTE, {"temperature": value}, arrival_seconds=2 * HOUR
        )
    assert not get_anomalies(harness)


def test_outlier_of_three_sensors_disagrees_until_within_clear_tolerance():
    harness = IngestHarness()
    send_temperatures(harness, {SENSOR_A: 21, SENSOR_B: 21.5, SENSOR_C: 23}, -60, 0)
    send_temperatures(harness, {SENSOR_A: 21, SENSOR_B: 21.5, SENSOR_C: 27}, 0, 180)
    send_temperatures(harness, {SENSOR_A: 21, SENSOR_B: 21.5, SENSOR_C: 25}, 180, 300)
    send_temperatures(harness, {SENSOR_A: 21, SENSOR_B: 21.5, SENSOR_C: 22}, 300, 360)
    assert harness.alarms == [
        (DISAGREEMENT, "open", SENSOR_C, 60),
        (DISAGREEMENT, "cleared", SENSOR_C, 320),
    ]
    assert get_anomalies(harness) == [("DISAGREEMENT", 27, 60)]


def test_short_difference_is_not_disagreement():
    harness = IngestHarness()
    for start in range(0, 400, 80):
        send_temperatures(harness, {SENSOR_A: 21, SENSOR_B: 25.5}, start, start + 40)
        send_temperatures(harness, {SENSOR_A: 21, SENSOR_B: 22}, start + 40, start + 80)
    assert not harness.alarms


def test_two_sensors_share_alarm_that_clears_on_removal_but_not_on_silence():
    harness = IngestHarness()
    send_temperatures(harness, {SENSOR_A: 21, SENSOR_B: 24}, -60, 0)
    send_temperatures(harness, {SENSOR_A: 21, SENSOR_B: 28}, 0, 300)
    send_temperatures(harness, {SENSOR_B: 28}, 300, 600)
    assert harness.alarms == [(DISAGREEMENT, "open", SENSOR_B, 60)]
    assert SENSOR_A in harness.outputs.alarms[0].title

    harness.site = replace(SITE, room_id_by_sensor={SENSOR_B: 12})
    send_temperatures(harness, {SENSOR_B: 28}, 600, 660)
    assert harness.alarms[1:] == [(DISAGREEMENT, "cleared", SENSOR_B, 620)]


def test_other_rooms_and_stale_readings_are_not_compared():
    harness = IngestHarness(
        replace(SITE, room_id_by_sensor={SENSOR_A: 12, SENSOR_B: 12, SENSOR_C: 13})
    )
    send_temperatures(harness, {SENSOR_A: 10}, 0, 10)
    send_temperatures(harness, {SENSOR_B: 21, SENSOR_C: 30}, 120, 400)
    assert not harness.alarms


def test_healthy_office_opens_no_alarm(office_recording):
    office = read_office_recording(office_recording)
    assert collect_opened_alarms([office]) == collect_opened_alarms([office[::10]]) == []


def test_healthy_office_with_lost_uplinks_opens_at_most_one_alarm_per_week(office_recording):
    office = read_office_recording(office_recording)
    runs = [
        collect_opened_alarms([downsample_to_lorawan(office, random.Random(seed))])
        for seed in range(10)
    ]
    assert sum(map(len, runs)) <= len(runs) * (office[-1].timestamp - office[0].timestamp) / (
        168 * HOUR
    )


def test_freezer_that_defrosts_beside_thermometer_does_not_disagree():
    harness = IngestHarness()
    for index, freezer_temperature in enumerate([-20, -20, 20, -20, -20]):
        temperatures = {SENSOR_A: 21, SENSOR_B: freezer_temperature}
        send_temperatures(harness, temperatures, index * 180, (index + 1) * 180)
    assert not harness.alarms


def test_freezer_is_not_compared_with_thermometer_after_its_peer_falls_silent():
    harness = IngestHarness()
    send_temperatures(harness, {SENSOR_A: 21, SENSOR_B: -20, SENSOR_C: -19}, 0, 300)
    send_temperatures(harness, {SENSOR_A: 21, SENSOR_B: -20}, 300, 700)
    assert not harness.alarms


@pytest.mark.parametrize(
    ("pressure", "is_temperature_frozen", "expected_hours"),
    [(1020.3, False, 6), (1020, False, 48), (1020, True, 6)],
)
def test_stuck_timeout_depends_on_resolution_and_other_metrics(
    pressure, is_temperature_frozen, expected_hours
):
    harness = IngestHarness()
    for index in range(400):
        temperature = 21.13 + (0 if is_temperature_frozen else index % 2)
        harness.send_uplink(
            SENSOR_A, index * 10 * MINUTE, {"pressure": pressure, "temperature": temperature}
        )
    (alarm,) = [alarm for alarm in harness.outputs.alarms if alarm.metric == "pressure"]
    assert alarm.at == START_TIME + expected_hours * HOUR


def test_coarse_metric_is_stuck_early_if_agreeing_peer_moves():
    harness = IngestHarness()
    for index in range(60):
        harness.send_uplink(SENSOR_A, index * 10 * MINUTE, {"pressure": 1020})
        harness.send_uplink(SENSOR_B, index * 10 * MINUTE, {"pressure": 1020 + index // 10 % 4})
    assert harness.alarms == [(STUCK, "open", SENSOR_A, 360)]
