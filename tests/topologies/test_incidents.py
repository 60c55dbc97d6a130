"""Every incident and every dead sensor has exactly one alarm, and there is no other alarm.

Sensors, intervals and incidents are seeded random values.

The oracle reads only the generated reports, and imports nothing from the product. The product is
driven through `sitewatch replay`, so intervals are learned as they are in operation.
"""

import json
import math
from datetime import UTC, datetime, timedelta
from itertools import groupby
from random import Random
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from app.cli.main import main
from tests.app.worker.sites import build_linear_flow

EPOCH = datetime(2026, 3, 2, tzinfo=UTC)
MINUTE, HOUR = 60, 3600
HOLD_SECONDS = 300
MAX_REPORT_COUNT = 40
MAX_LIFETIME_SECONDS = 5 * 24 * HOUR
"""Limits the number of reports of slow sensors: the run time is proportional to the ticks."""
HEALTHY_REPORT_COUNT = 6
"""Reports before the first incident, from which the interval is learned."""
SILENCE_GRACE_SECONDS, MIN_SILENCE_SECONDS, DEFAULT_SILENCE_SECONDS = 30, 300, 48 * HOUR
REPEATER = "a1b2c3d4e5f6ffff"
"""A sensor without a room. Its uplinks show that a missed uplink is no outage of the building."""


class Sensor(NamedTuple):
    dev_eui: str
    room_id: int
    metric: str
    interval_seconds: int
    clock_skew_seconds: int
    reports: list[tuple[int, bool]]
    """The arrival time of each report, and whether it shows an incident."""


def generate_sensor(random, dev_eui, max_interval_seconds):
    metric = random.choice(["temperature", "temperature", "leak"])
    interval_seconds = random.choice(
        [
            seconds
            for seconds in (60, 600, HOUR, 6 * HOUR, 24 * HOUR)
            if seconds <= max_interval_seconds
        ]
    )
    timestamp, is_incident, reports = random.randrange(interval_seconds), False, []
    max_report_count = min(MAX_REPORT_COUNT, max(12, MAX_LIFETIME_SECONDS // interval_seconds))
    is_lost = False
    for index in range(random.randint(10, max_report_count)):  # It may die during an incident.
        if metric == "leak":  # Reported only on change.
            timestamp += random.choice([20, 200, 500, 1500, min(max_interval_seconds, 20 * HOUR)])
            is_incident = not is_incident
        else:
            is_lost = index >= HEALTHY_REPORT_COUNT and not is_lost and random.random() < 0.1
            timestamp += interval_seconds * (2 if is_lost else 1)
            is_incident ^= index >= HEALTHY_REPORT_COUNT and random.random() < 0.25
        reports.append((timestamp, is_incident))
    room_id, skew_seconds = random.randint(1, 2), random.choice([0, 0, 240])
    return Sensor(dev_eui, room_id, metric, interval_seconds, skew_seconds, reports)


def compute_expected_alarms(sensor, duration_seconds, end_time):
    """Return (state, earliest time, latest time) for each alarm record that `sensor` must cause."""
    runs = [
        (is_incident, [timestamp for timestamp, _ in reports])
        for is_incident, reports in groupby(sensor.reports, key=lambda report: report[1])
    ]
    expected, is_open = [], False
    for index, (is_incident, timestamps) in enumerate(runs):
        if is_incident == is_open:
            continue
        due_at = timestamps[0] + (duration_seconds if is_incident else HOLD_SECONDS)
        if sensor.metric == "leak" and due_at > timestamps[0]:
            # A state lasts until the next report, and is checked at least each minute.
            run_end = runs[index + 1][1][0] if index + 1 < len(runs) else end_time
            assert not due_at <= run_end < due_at + MINUTE, "the generator avoids this race"
            time_range = (due_at, due_at + MINUTE) if due_at < run_end else None
        else:
            time_range = next(((time, time) for time in timestamps if time >= due_at), None)
        if time_range:
            expected.append(("open" if is_incident else "cleared", *time_range))
            is_open = is_incident
    return expected


def compute_expected_silence(sensor, end_time):
    """Return the SENSOR_SILENT records that follow the last report of `sensor`, as above."""
    timeout_seconds = 3 * sensor.interval_seconds
    if sensor.metric == "leak":  # Changes teach no interval.
        timeout_seconds = DEFAULT_SILENCE_SECONDS
    due_at = sensor.reports[-1][0] + max(
        timeout_seconds + SILENCE_GRACE_SECONDS, MIN_SILENCE_SECONDS
    )
    next_tick_at = math.ceil(due_at / MINUTE) * MINUTE
    return [("open", due_at, next_tick_at)] if next_tick_at <= end_time else []


def build_site(sensors, durations):
    flows = []
    for metric, operator, limit in (("temperature", "GT", -15), ("leak", "EQ", 1)):
        condition = {"measurementType": metric, "operator": operator, "threshold": limit}
        if durations[metric]:
            condition |= {"nodeType": "DURATION", "durationSec": durations[metric]}
        flow = build_linear_flow(metric, {"nodeType": "THRESHOLD", "unit": "u"} | condition)
        flows.append(flow | {"id": metric, "rooms": [1, 2]})
    rooms = [
        {"id": room_id, "sensors": [it.dev_eui for it in sensors if it.room_id == room_id]}
        for room_id in (1, 2)
    ]
    return {"rooms": rooms, "flows": flows, "sensors": {REPEATER: {"intervalSec": 24 * HOUR}}}


def format_time(seconds):
    return (EPOCH + timedelta(seconds=seconds)).isoformat()


def build_messages(random, sensors):
    reports = sorted((*report, sensor) for sensor in sensors for report in sensor.reports)
    for timestamp, is_incident, sensor in reports:
        # The difference is too small for a spike, or a disagreement with another sensor.
        temperature = round((-14.5 if is_incident else -16.5) + random.random(), 2)
        values = {sensor.metric: int(is_incident) if sensor.metric == "leak" else temperature}
        frame_counter = sensor.reports.index((timestamp, is_incident))
        yield build_message(
            sensor.dev_eui, timestamp, frame_counter, values, sensor.clock_skew_seconds
        )


def build_repeater_messages(sensors, end_time):
    """Yield a message every 12 hours, and one when a sensor misses an uplink."""
    timestamps = set(range(0, end_time, 12 * HOUR))
    for sensor in sensors:
        report_times = {timestamp for timestamp, _ in sensor.reports}
        if sensor.metric != "leak":
            timestamps |= {it + sensor.interval_seconds for it in report_times} - report_times
    for frame_counter, timestamp in enumerate(sorted(timestamps)):
        if timestamp < end_time:
            yield build_message(REPEATER, timestamp, frame_counter, {"battery": 90})


def build_message(dev_eui, timestamp, frame_counter, values, clock_skew_seconds=0):
    payload = {
        "deviceInfo": {"devEui": dev_eui},
        "time": format_time(timestamp + clock_skew_seconds),
        "fPort": 85,
        "fCnt": frame_counter,
        "object": values,
    }
    topic = f"application/1/device/{dev_eui}/event/up"
    return {"topic": topic, "payload": payload, "tst": format_time(timestamp)}


def assert_alarm_times(alarms, expected, sensor):
    assert [alarm["state"] for alarm in alarms] == [state for state, *_ in expected], sensor
    for alarm, (_, earliest, latest) in zip(alarms, expected, strict=True):
        seconds = (datetime.fromisoformat(alarm["at"]) - EPOCH).total_seconds()
        assert earliest <= seconds <= latest, sensor
        assert alarm["room_id"] == sensor.room_id
    assert all(a["id"] == b["id"] for a, b in zip(alarms[::2], alarms[1::2], strict=False))


@pytest.mark.parametrize("seed", range(24))
def test_every_lasting_incident_has_exactly_one_alarm(seed, tmp_path):
    random = Random(seed)
    max_interval_seconds = 24 * HOUR if seed == 0 else random.choice([600, HOUR, HOUR, 6 * HOUR])
    sensors = [
        generate_sensor(random, f"a1b2c3d4e5f6{index:04x}", max_interval_seconds)
        for index in range(random.randint(4, 9))
    ]
    durations = {
        "temperature": random.choice([0, 300, 1200, 7200]),
        "leak": random.choice([0, 300]),
    }
    end_time = max(sensor.reports[-1][0] for sensor in sensors) + HOUR
    site_file, input_file = tmp_path / "site.json", tmp_path / "input.jsonl"
    site_file.write_text(json.dumps(build_site(sensors, durations)))
    messages = [*build_messages(random, sensors), *build_repeater_messages(sensors, end_time)]
    messages.sort(key=lambda message: message["tst"])
    input_file.write_text("\n".join(map(json.dumps, messages)))

    options = [f"--config={site_file}", "--format=jsonl", f"--until={format_time(end_time)}"]
    result = CliRunner().invoke(main, ["replay", str(input_file), *options], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    records = map(json.loads, result.stdout.splitlines())
    alarms = [record for record in records if record["kind"] == "alarm"]

    expected_count = 0
    for sensor in sensors:
        sensor_alarms = [alarm for alarm in alarms if alarm["dev_eui"] == sensor.dev_eui]
        expected_incidents = compute_expected_alarms(sensor, durations[sensor.metric], end_time)
        expected_silence = compute_expected_silence(sensor, end_time)
        flow_alarms = [alarm for alarm in sensor_alarms if alarm["flow_id"] == sensor.metric]
        silence_alarms = [alarm for alarm in sensor_alarms if alarm["type"] == "SENSOR_SILENT"]
        assert_alarm_times(flow_alarms, expected_incidents, sensor)
        assert_alarm_times(silence_alarms, expected_silence, sensor)
        expected_severity = "critical" if sensor.metric == "leak" else "warning"
        assert all(alarm["severity"] == expected_severity for alarm in sensor_alarms)
        expected_count += len(expected_incidents) + len(expected_silence)
    assert len(alarms) == expected_count > 0
    assert len({(alarm["id"], alarm["state"]) for alarm in alarms}) == len(alarms)
