from tables.out_of_range_counts import MAX_WINDOW_COUNT, WINDOW_SECONDS, OutOfRangeCounts


def test_reading_is_counted_in_window_of_its_measurement_time():
    counts = OutOfRangeCounts(0)
    assert [counts.increment_window(timestamp) for timestamp in (0, 3599, 3600, 10)] == [1, 2, 1, 3]
    assert counts.last_measured_at == 3600


def test_oldest_window_is_evicted_above_max_window_count():
    counts = OutOfRangeCounts(0)
    for window_index in range(MAX_WINDOW_COUNT + 1):
        counts.increment_window(window_index * WINDOW_SECONDS)
    assert sorted(counts.count_by_hour) == list(range(1, MAX_WINDOW_COUNT + 1))
