"""The contract of `History`, on every store."""

import pickle
import random
import time
from collections import defaultdict
from statistics import fmean

import pytest

from bridges.history.base import HistoryError, HistoryPoint, HistorySelection, SeriesKey
from bridges.history.influxdb import InfluxHistory
from bridges.sinks.settings import InfluxSettings
from tests.servers import find_free_port

START = (time.time() // 86_400 - 10) * 86_400
AIR, DOOR = "a1b2c3d4e5f60001", "a1b2c3d4e5f60002"
ROOM = HistorySelection([12])
sql_only = pytest.mark.parametrize("harness", ["sqlite", "postgresql"], indirect=True)


async def test_points_are_filtered_ordered_and_not_repeated(harness):
    uplinks = [
        (START + 3, 12, DOOR, {"door": 0.0}),
        (START - 1, 12, AIR, {"co2": 1.0}),
        (START, 12, DOOR, {"door": 1.0}),
        (START + 0.25, 12, AIR, {"co2": 2.0}),
        (START + 1, 112, AIR, {"co2": 3.0}),
        (START + 2, None, AIR, {"co2": 4.0}),
        (START + 4, 12, AIR, {"co2": 5.0}),
    ]
    await harness.write_uplinks(*uplinks, *uplinks)
    await harness.write_uplinks(*uplinks)
    history = pickle.loads(pickle.dumps(harness.history))
    assert list(history.read_points(ROOM, START, START + 3)) == [
        HistoryPoint(START, 12, DOOR, "door", 1.0),
        HistoryPoint(START + 0.25, 12, AIR, "co2", 2.0),
        HistoryPoint(START + 3, 12, DOOR, "door", 0.0),
    ]
    selection = HistorySelection([112], [AIR], ["co2"])
    assert history.list_series(selection) == {SeriesKey(id, AIR, "co2") for id in (12, 112, None)}
    assert len(list(history.read_points(HistorySelection(), 0, START + 9))) == len(uplinks)
    history.close()


async def test_long_period_is_read_completely(harness):
    await harness.write_uplinks(
        *(
            (START + 70 * index, 12, (AIR, DOOR)[index % 2], {"co2": index / 1})
            for index in range(12_000)
        )
    )
    points = harness.history.read_points(ROOM, START, START + 10**6)
    assert [point.value for point in points] == list(range(12_000))
    series = harness.history.read_series(ROOM, START, START + 10**6)
    assert series[12, DOOR, "co2"].values == list(range(1, 12_000, 2))


async def test_sensor_ids_and_metrics_stay_text(harness):
    sensor_ids = ["a.c", "abc", "x/y|.*", 'o\'clock "1", =2', "냉동고 (1)"]
    await harness.write_uplinks(*((START, 1, id, {id: 1.0}) for id in sensor_ids))
    for id in sensor_ids:
        for selection in (HistorySelection(dev_euis=[id]), HistorySelection(metrics=[id])):
            assert list(harness.history.read_series(selection, START, START)) == [(1, id, id)]


@pytest.mark.parametrize("step_seconds", [700, 3600, 5 * 3600, 86_400, 2 * 86_400])
async def test_steps_equal_direct_calculation_before_and_after_late_readings(harness, step_seconds):
    generator = random.Random(1)
    since, until = START + 1234, START + 102 * 3600 + 99
    uplinks = []
    seconds = generator.sample(range(104 * 3600), 600)
    for batch in (seconds[:596], seconds[596:]):
        new_uplinks = [
            (START + second, 12, AIR, {"co2": generator.uniform(400, 2400)} | extras)
            for second in batch
            for extras in [generator.choice([{}, {"battery": 90.0}])]
        ]
        await harness.write_uplinks(*new_uplinks)
        uplinks += new_uplinks
        values_by_start = defaultdict(list)
        for at, _, _, values in sorted(uplinks):
            if since <= at <= until:
                values_by_start[at // step_seconds * step_seconds].append(values["co2"])
        expected = [
            pytest.approx(
                (start, len(values), min(values), fmean(values), max(values), values[-1]), abs=1e-6
            )
            for start, values in values_by_start.items()
        ]
        for _ in ("outdated rollups", "current rollups"):
            steps = harness.history.read_steps(ROOM, since, until, step_seconds)
            assert list(map(tuple, steps[12, AIR, "co2"])) == expected
            harness.run_maintenance()


@sql_only
async def test_rollups_outlive_raw_readings_and_then_expire(harness):
    def read_stored():
        period = (START, START + 86_400)
        steps, daily_steps = (
            harness.history.read_steps(ROOM, *period, step_seconds).get((12, AIR, "co2"), [])
            for step_seconds in (3600, 86_400)
        )
        assert daily_steps == steps
        return len(list(harness.history.read_points(ROOM, *period))), [step[1:5] for step in steps]

    await harness.write_uplinks((START, 12, AIR, {"co2": 4.0}), (START + 9, 12, AIR, {"co2": 8.0}))
    harness.run_maintenance(days_ahead=388)
    assert read_stored() == (2, [(2, 4, 6, 8)])
    harness.run_maintenance(days_ahead=391)
    assert read_stored() == (0, [(2, 4, 6, 8)])
    await harness.write_uplinks((START + 2 * 86_400, 12, AIR, {"co2": 1.0}))
    harness.run_maintenance(days_ahead=1830)
    assert read_stored() == (0, [])


@sql_only
async def test_overflowing_sum_does_not_break_rollups(harness):
    await harness.write_uplinks(*((START + index, 12, AIR, {"x": 1e308}) for index in range(3)))
    harness.run_maintenance()
    steps = harness.history.read_steps(ROOM, START, START + 7200, 3600)
    assert steps[12, AIR, "x"][0].mean == 1e308


def test_bucket_name_may_include_retention_policy(influxdb):
    database = influxdb.create_bucket()
    influxdb.write(database, f"sensor_telemetry,dev_eui={AIR},metric=co2,room_id=12 value=4 0")
    history = InfluxHistory(InfluxSettings(url=influxdb.url, bucket=f"{database}/autogen"))
    assert [point.value for point in history.read_points(ROOM, 0, 1)] == [4.0]


def test_influxdb_errors_report_cause_without_token(influxdb):
    for url, expected_message in (
        (influxdb.url, "database not found"),
        (f"http://127.0.0.1:{find_free_port()}", "cannot read from InfluxDB"),
    ):
        history = InfluxHistory(InfluxSettings(url=url, bucket="missing", token="s3cret"))
        with pytest.raises(HistoryError, match=expected_message) as error:
            list(history.read_points(ROOM, START, START + 1))
        assert "s3cret" not in str(error.value)
