"""Groups readings into one sample per sensor and timestamp."""

from collections.abc import Iterable, Iterator

from app.replay.records import IgnoredInput, SensorSample

ReadingRow = tuple[int, float, int | None, str, Iterable[tuple[str, float | None]]]
"""Line number, timestamp, room id, devEui, and `(metric, value)` pairs. None is no value."""


def group_into_samples(
    rows: Iterable[ReadingRow], *, has_battery_unit: bool = True, is_periodic: bool = True
) -> Iterator[SensorSample | IgnoredInput]:
    """Group the time-ordered `rows` by timestamp and sensor. A duplicate yields `IgnoredInput`.

    `has_battery_unit` and `is_periodic` apply to every `SensorSample`.
    """
    group_timestamp = None
    samples: list[SensorSample] = []
    duplicates: dict[int, IgnoredInput] = {}
    latest_samples: dict[tuple[int | None, str], SensorSample] = {}
    for line, measured_at, room_id, dev_eui, readings in rows:
        if measured_at != group_timestamp:
            yield from samples
            if duplicates:
                yield from duplicates.values()
            group_timestamp, samples, duplicates, latest_samples = measured_at, [], {}, {}
        sample = latest_samples.get((room_id, dev_eui))
        for metric, value in readings:
            if value is None:
                continue
            if sample is not None and metric not in sample.values:
                sample.values[metric] = value
            elif sample is not None and sample.values[metric] == value:
                duplicates[line] = IgnoredInput(line, "repeat")
            else:
                sample = latest_samples[room_id, dev_eui] = SensorSample(
                    line,
                    measured_at,
                    dev_eui,
                    room_id,
                    {metric: value},
                    has_battery_unit,
                    is_periodic,
                )
                samples.append(sample)
    yield from samples
    yield from duplicates.values()
