"""Incremental aggregates equal a computation from all readings."""

import operator
import random

import pytest

from domain.flows.series import PassingRunSeries


def find_expected_run_start(readings, comparator, limit, max_gap_seconds):
    run_start = readings[-1][0]
    for timestamp, value in reversed(readings):
        if not comparator(value, limit) or run_start - timestamp > max_gap_seconds:
            break
        run_start = timestamp
    return run_start


@pytest.mark.parametrize("seed", range(10))
def test_run_start_with_late_readings_equal_timestamps_and_changing_gaps(seed):
    rng, series, readings, now = random.Random(seed), PassingRunSeries(10**6), [], 1000
    for _ in range(400):
        now += rng.choices((0, 1, 2, 6), (4, 10, 10, 1))[0]
        timestamp = now - rng.choice((0, 0, 0, 0, 1, 3, 20))
        value = rng.choices((0, 5, 10), (1, 30, 1))[0]
        series.add_reading("a", timestamp, value)
        readings = sorted([*readings, (timestamp, value)], key=operator.itemgetter(0))
        for comparator, limit in ((operator.gt, 2), (operator.lt, 8)):
            if comparator(readings[-1][1], limit) and rng.random() < 0.6:
                arguments = comparator, limit, rng.choice((4, 4, 4, 8))
                expected = find_expected_run_start(readings, *arguments)
                assert series.find_run_start(*arguments) == expected
