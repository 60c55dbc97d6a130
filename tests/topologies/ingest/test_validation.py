from dataclasses import replace

import msgspec
import pytest

from domain.metrics import Range
from domain.site.catalog import get_range_status
from tests.topologies.ingest.harness import (
    DAY,
    HOUR,
    MINUTE,
    SENSOR_A,
    SENSOR_B,
    SENSOR_D,
    SITE,
    START_TIME,
    IngestHarness,
)

OUT_OF_RANGE_CO2, VALID_CO2 = 70_000, 500


def get_alert_minutes(harness):
    return [(alert.detected_at - START_TIME) / MINUTE for alert in harness.outputs.alerts]


def test_values_are_split_by_category_and_range_status():
    harness = IngestHarness()
    harness.send_uplink(
        SENSOR_A, 0, {"co2": OUT_OF_RANGE_CO2, "humidity": 100, "battery": 85, "activity": 3}
    )
    (readings,) = harness.readings
    assert readings.room_id == 12
    assert readings.values == {"humidity": 100, "battery": 85}
    assert readings.extras == {"activity": 3, "rssi": -78, "snr": 8.5}
    assert readings.out_of_range == {"co2": OUT_OF_RANGE_CO2}
    (anomaly,) = harness.outputs.anomalies
    assert msgspec.to_builtins(anomaly) == {
        "id": anomaly.id,
        "measurement": "co2",
        "value": OUT_OF_RANGE_CO2,
        "devEui": SENSOR_A,
        "roomId": 12,
        "status": "OUT_OF_RANGE",
        "detectedAt": START_TIME,
    }


@pytest.mark.parametrize(
    ("sensor", "metric", "value", "status"),
    [
        (SENSOR_A, "temperature", -40, "VALID"),
        (SENSOR_A, "temperature", 85.01, "OUT_OF_RANGE"),
        (SENSOR_A, "co2", 249, "OUT_OF_RANGE"),
        (SENSOR_A, "tvoc", 6, "OUT_OF_RANGE"),
        (SENSOR_B, "tvoc", 6, "VALID"),
        (SENSOR_A, "infrared", -1, "NO_RULE_DEFINED"),
        (SENSOR_A, "radon", 1, "NO_RULE_DEFINED"),
        (SENSOR_A, "battery", -1, None),
        (SENSOR_A, "activity", -1, None),
    ],
)
def test_stage_and_get_range_status_agree(sensor, metric, value, status):
    site = replace(
        SITE,
        ranges={"co2": Range(250, 40_000), "battery": Range(0, 100)},
        sensor_ranges={SENSOR_A: {"tvoc": Range(0, 5)}},
        aliases={"PM": "radon"},
    )
    harness = IngestHarness(site)
    harness.send_uplink(sensor, 0, {metric: value})
    assert get_range_status(site, sensor, metric, value) == status
    assert [anomaly.status for anomaly in harness.outputs.anomalies] == [status] * (
        status not in ("VALID", None)
    )


def test_metric_without_range_is_stored_and_logged_once_per_hour():
    harness = IngestHarness()
    for minutes in (0, 30, 60, 59, 90):
        harness.send_uplink(SENSOR_A, minutes * MINUTE, {"infrared": 58}, arrival_seconds=2 * HOUR)
    assert [readings.values for readings in harness.readings] == [{"infrared": 58}] * 5
    assert [anomaly.detected_at - START_TIME for anomaly in harness.outputs.anomalies] == [0, HOUR]
    assert not harness.outputs.alerts


def test_third_out_of_range_reading_in_hour_emits_alert_in_consumer_format():
    harness = IngestHarness()
    for minutes, value in enumerate(
        [OUT_OF_RANGE_CO2, VALID_CO2, OUT_OF_RANGE_CO2, VALID_CO2, OUT_OF_RANGE_CO2]
    ):
        harness.send_uplink(
            SENSOR_A, minutes * MINUTE, {"co2": value}, name="air-1", tags={"point": "window"}
        )
    (alert,) = harness.outputs.alerts
    assert msgspec.to_builtins(alert) == {
        "roomId": 12,
        "alertType": "SENSOR_ANOMALY",
        "alertTitle": "센서 이상치 탐지",
        "deviceEui": SENSOR_A,
        "deviceName": "air-1",
        "point": "window",
        "detectedAt": START_TIME + 4 * MINUTE,
        "nodeResults": [
            {"metricType": "co2", "unit": "ppm", "threshold": 40_000, "value": OUT_OF_RANGE_CO2}
        ],
        "eventId": alert.event_id,
    }


def test_hourly_windows_use_measurement_time_in_backlog():
    harness = IngestHarness()
    for index, value in enumerate([OUT_OF_RANGE_CO2, VALID_CO2] * 12):
        harness.send_uplink(SENSOR_A, index * 15 * MINUTE, {"co2": value}, arrival_seconds=DAY)
    assert len(harness.outputs.anomalies) == 12
    assert not harness.outputs.alerts


def test_third_consecutive_reading_alerts_and_repeats_after_each_cooldown():
    harness = IngestHarness()
    harness.send_series(SENSOR_A, "co2", [OUT_OF_RANGE_CO2] * 7, interval_seconds=HOUR)
    assert get_alert_minutes(harness) == [120, 240, 360]
    assert len({alert.event_id for alert in harness.outputs.alerts}) == 3
    assert harness.alarms == [("SENSOR_ANOMALY", "open", SENSOR_A, 120)]


def test_counts_are_separate_per_sensor_and_metric():
    harness = IngestHarness()
    for sensor in (SENSOR_A, SENSOR_B):
        for seconds in (0, 1):
            harness.send_uplink(sensor, seconds, {"co2": OUT_OF_RANGE_CO2, "humidity": -1})
    assert len(harness.outputs.anomalies) == 8
    assert not harness.outputs.alerts


def test_late_reading_is_counted_in_its_own_window():
    harness = IngestHarness()
    for minutes, value in [
        (10, OUT_OF_RANGE_CO2),
        (20, OUT_OF_RANGE_CO2),
        (30, VALID_CO2),
        (130, OUT_OF_RANGE_CO2),
        (140, VALID_CO2),
        (25, OUT_OF_RANGE_CO2),
    ]:
        harness.send_uplink(SENSOR_A, minutes * MINUTE, {"co2": value}, arrival_seconds=3 * HOUR)
    assert get_alert_minutes(harness) == [25]


def test_sensor_without_room_is_counted_but_starts_no_cooldown():
    harness = IngestHarness()
    harness.send_series(SENSOR_D, "co2", [OUT_OF_RANGE_CO2] * 4, interval_seconds=MINUTE)
    assert [anomaly.room_id for anomaly in harness.outputs.anomalies] == [None] * 4
    assert not harness.outputs.alerts and not harness.outputs.alarms

    harness.site = replace(SITE, room_id_by_sensor={SENSOR_D: 12})
    harness.send_uplink(SENSOR_D, 5 * MINUTE, {"co2": OUT_OF_RANGE_CO2})
    assert get_alert_minutes(harness) == [5]


def test_alert_without_timestamp_uses_arrival_time():
    harness = IngestHarness()
    for index in range(3):
        harness.send_uplink(
            SENSOR_A, None, {"co2": OUT_OF_RANGE_CO2}, arrival_seconds=index * MINUTE, counter=index
        )
    assert get_alert_minutes(harness) == [2]


def test_alarm_opens_once_while_flapping_and_clears_after_clear_seconds():
    harness = IngestHarness()
    harness.send_series(
        SENSOR_A,
        "co2",
        [OUT_OF_RANGE_CO2, VALID_CO2, VALID_CO2] * 20 + [VALID_CO2] * 20,
        interval_seconds=MINUTE,
    )
    assert harness.alarms == [
        ("SENSOR_ANOMALY", "open", SENSOR_A, 6),
        ("SENSOR_ANOMALY", "cleared", SENSOR_A, 58 + 15),
    ]
    opened, cleared = harness.outputs.alarms
    assert (opened.id, opened.opened_at) == (cleared.id, cleared.opened_at)


def test_missing_data_does_not_clear_alarm():
    harness = IngestHarness()
    harness.send_series(SENSOR_A, "co2", [OUT_OF_RANGE_CO2] * 3 + [None] * 20)
    assert harness.alarms == [("SENSOR_ANOMALY", "open", SENSOR_A, 20)]
