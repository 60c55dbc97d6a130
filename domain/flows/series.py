"""Sliding-window aggregates whose evaluation cost is independent of the window length.

Aggregates are derived from a room's history and are never stored. A result depends only on the
readings in its window, not on when they were added or older ones trimmed, so it is the same after a
restart. The evaluation time must not be earlier than the newest reading.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from typing import Generic, Protocol, TypeVar, cast

from domain.records.rooms import LatestReading

REFERENCE_RETENTION_SECONDS = 4 * 86_400
"""Covers a window of a day, and a reading that is current for three."""

_TRIM_FACTOR = 1.25
"""A series may span this multiple of its retention, so that trimming is rare."""

_MIN_TRIMMED_LENGTH = 16
"""A shorter mean is not trimmed, or sparse readings would trim it each time."""

_INTERVAL_HEADROOM = 1.25
"""A learned reporting interval may grow by this factor before windows must be rebuilt."""

# Sums are integer multiples of 2**-_FRACTION_BITS: a float sum would accumulate rounding errors.
_FRACTION_BITS = 90
_SCALE = float(1 << _FRACTION_BITS)

_NO_RUN = (math.inf, 0.0, 0.0)

Comparator = Callable[[float, float], bool]


class WindowAggregate(Protocol):
    """Receives each reading of one metric, in arrival order."""

    def add_reading(self, dev_eui: str, timestamp: float, value: float) -> None: ...


AggregateT = TypeVar("AggregateT", bound=WindowAggregate)


class TimeSeries:
    """Readings in time order, kept for at least `retention_seconds` before the newest."""

    __slots__ = ("retention_seconds", "timestamps", "values")

    def __init__(self, retention_seconds: float) -> None:
        self.retention_seconds = retention_seconds
        self.timestamps: list[float] = []
        self.values: list[float] = []

    def add_reading(self, dev_eui: str, timestamp: float, value: float) -> None:
        timestamps = self.timestamps
        if timestamps and timestamp < timestamps[-1]:
            self._insert_reading(bisect_right(timestamps, timestamp), timestamp, value)
            return
        timestamps.append(timestamp)
        self.values.append(value)
        if timestamp - timestamps[0] > self.retention_seconds * _TRIM_FACTOR:
            expired_count = bisect_left(timestamps, timestamp - self.retention_seconds)
            del timestamps[:expired_count], self.values[:expired_count]

    def _insert_reading(self, index: int, timestamp: float, value: float) -> None:
        self.timestamps.insert(index, timestamp)
        self.values.insert(index, value)


class InputSeries(TimeSeries):
    """The readings of one input, with counters from which readers detect what changed."""

    __slots__ = ("added_count", "late_count")

    def __init__(self, retention_seconds: float) -> None:
        super().__init__(retention_seconds)
        self.added_count = self.late_count = 0

    def add_reading(self, dev_eui: str, timestamp: float, value: float) -> None:
        self.added_count += 1
        TimeSeries.add_reading(self, dev_eui, timestamp, value)

    def _insert_reading(self, index: int, timestamp: float, value: float) -> None:
        self.late_count += 1
        super()._insert_reading(index, timestamp, value)


class ReferenceSeries(InputSeries):
    """One metric of a reference sensor, which all rooms of a partition share."""

    __slots__ = ("known_until", "origins")

    def __init__(self, retention_seconds: float) -> None:
        super().__init__(retention_seconds)
        self.origins: list[tuple[str, float]] = []
        """For each reading, its sensor and for how many seconds it is current."""
        self.known_until = math.inf
        """After this time, the series may lack readings that are still in a backlog."""

    def add_reference(
        self, dev_eui: str, timestamp: float, value: float, current_seconds: float
    ) -> None:
        self.origins.insert(bisect_right(self.timestamps, timestamp), (dev_eui, current_seconds))
        self.add_reading(dev_eui, timestamp, value)
        del self.origins[: len(self.origins) - len(self.timestamps)]

    def find_current_index(self, now: float) -> int | None:
        """Return the index of the reading that is current at `now`, which may be in the past."""
        index = bisect_right(self.timestamps, now) - 1
        if index < 0 or now > self.known_until:
            return None
        return index if now - self.timestamps[index] <= self.origins[index][1] else None


class ReferenceSeriesByName(dict[str, ReferenceSeries]):
    """By name in an expression, such as `outdoor_temperature`. An unknown name has no readings."""

    def __missing__(self, name: str) -> ReferenceSeries:
        series = self[name] = ReferenceSeries(REFERENCE_RETENTION_SECONDS)
        return series


class PassingRunSeries(TimeSeries):
    """A series that finds its trailing run of readings that pass a comparison.

    Conditions with different comparisons share it, and a run is tracked only while it is queried.
    """

    __slots__ = ("_known_runs",)

    def __init__(self, retention_seconds: float) -> None:
        super().__init__(retention_seconds)
        self._known_runs: dict[tuple[Comparator, float], tuple[float, float, float]] = {}
        """By comparator and limit, the maximum gap, start and end of the run found last."""

    def find_run_start(self, comparator: Comparator, limit: float, max_gap_seconds: float) -> float:
        """Return the time of the first trailing reading that passes `comparator(value, limit)`.

        The newest reading must pass. A gap over `max_gap_seconds` ends the run.
        """
        timestamps, values, key = self.timestamps, self.values, (comparator, limit)
        known_gap_seconds, known_start, known_end = self._known_runs.get(key, _NO_RUN)
        index = len(timestamps) - 1
        while (
            index
            and comparator(values[index - 1], limit)
            and timestamps[index] - timestamps[index - 1] <= max_gap_seconds
        ):
            index -= 1
            # The bounds are exclusive, because a failing reading may have the same timestamp.
            if known_start < timestamps[index] < known_end and known_gap_seconds <= max_gap_seconds:
                index = bisect_right(timestamps, known_start)
        self._known_runs[key] = max_gap_seconds, timestamps[index], timestamps[-1]
        return timestamps[index]

    def _insert_reading(self, index: int, timestamp: float, value: float) -> None:
        super()._insert_reading(index, timestamp, value)
        for (comparator, limit), (gap_seconds, start, end) in self._known_runs.items():
            if timestamp > start and not comparator(value, limit):
                self._known_runs[comparator, limit] = gap_seconds, timestamp, end


class SlidingMean:
    """The exact mean of the readings in the last `window_seconds`."""

    __slots__ = (
        "_scaled_sum",
        "_scaled_values",
        "_start_index",
        "_timestamps",
        "_window_seconds",
        "newest_dev_eui",
        "newest_timestamp",
    )

    def __init__(self, window_seconds: float) -> None:
        self._window_seconds = window_seconds
        self._timestamps: list[float] = []
        self._scaled_values: list[int] = []
        self._start_index = 0
        self._scaled_sum = 0  # Sum of `_scaled_values[_start_index:]`.
        self.newest_timestamp = float("-inf")
        self.newest_dev_eui = ""

    def add_reading(self, dev_eui: str, timestamp: float, value: float) -> None:
        try:
            scaled_value = int(value * _SCALE)
        except OverflowError:
            scaled_value = int(value) << _FRACTION_BITS
        timestamps = self._timestamps
        if timestamp < self.newest_timestamp:
            index = bisect_right(timestamps, timestamp)
            timestamps.insert(index, timestamp)
            self._scaled_values.insert(index, scaled_value)
            if index < self._start_index:
                self._start_index += 1
            else:
                self._scaled_sum += scaled_value
            return
        self.newest_timestamp, self.newest_dev_eui = timestamp, dev_eui
        timestamps.append(timestamp)
        self._scaled_values.append(scaled_value)
        self._scaled_sum += scaled_value
        if (
            len(timestamps) >= _MIN_TRIMMED_LENGTH
            and timestamp - timestamps[0] > self._window_seconds * _TRIM_FACTOR
        ):
            self.compute_mean(timestamp)
            del timestamps[: self._start_index], self._scaled_values[: self._start_index]
            self._start_index = 0

    @property
    def span_seconds(self) -> float:
        """The time between the first and last reading of the mean that was computed last."""
        return self.newest_timestamp - self._timestamps[self._start_index]

    def compute_mean(self, now: float) -> float | None:
        """Return the mean of the window that ends at `now`, or None if it is empty."""
        window_start = now - self._window_seconds
        if self.newest_timestamp < window_start:
            return None
        timestamps, start_index, scaled_sum = self._timestamps, self._start_index, self._scaled_sum
        while timestamps[start_index] < window_start:
            scaled_sum -= self._scaled_values[start_index]
            start_index += 1
        # The window moves back if the previous call was for a tick with a later time.
        while start_index and timestamps[start_index - 1] >= window_start:
            start_index -= 1
            scaled_sum += self._scaled_values[start_index]
        self._start_index, self._scaled_sum = start_index, scaled_sum
        return scaled_sum / ((len(timestamps) - start_index) << _FRACTION_BITS)


class PerSensorAggregates(dict[str, AggregateT], Generic[AggregateT]):
    """One aggregate per devEui, created on first use by `factory(*arguments)`."""

    __slots__ = ("_arguments", "_factory")

    def __init__(self, factory: Callable[..., AggregateT], *arguments: Hashable) -> None:
        self._factory, self._arguments = factory, arguments

    def __missing__(self, dev_eui: str) -> AggregateT:
        aggregate = self[dev_eui] = self._factory(*self._arguments)
        return aggregate

    def add_reading(self, dev_eui: str, timestamp: float, value: float) -> None:
        self[dev_eui].add_reading(dev_eui, timestamp, value)


class AggregatesBySensor(dict[str, list[WindowAggregate]]):
    """By devEui, the aggregates that receive its readings. Look one up only to add a reading."""

    __slots__ = ("_aggregates",)

    def __init__(self, aggregates: Iterable[WindowAggregate]) -> None:
        self._aggregates = aggregates

    def __missing__(self, dev_eui: str) -> list[WindowAggregate]:
        sensor_aggregates = self[dev_eui] = [
            aggregate[dev_eui] if isinstance(aggregate, PerSensorAggregates) else aggregate
            for aggregate in self._aggregates
        ]
        return sensor_aggregates


class MetricWindows:
    """The readings of one metric in one room. Conditions share aggregates with equal arguments."""

    __slots__ = (
        "_aggregates_by_key",
        "aggregates",
        "aggregates_by_sensor",
        "current_seconds",
        "dev_euis",
        "is_state",
        "latest",
        "lookback_seconds",
        "max_current_seconds",
        "references",
        "sensor_current_seconds",
        "shortest_lookback_seconds",
        "windows_by_metric",
    )

    def __init__(
        self,
        current_seconds: float,
        is_state: bool = False,
        sensor_current_seconds: dict[str, float] | None = None,
    ) -> None:
        self.current_seconds = current_seconds
        """How long a reading is current at least. See `get_current_seconds`."""
        self.is_state = is_state
        """The metric is reported on change, and counts as unchanged up to the evaluation time."""
        self.sensor_current_seconds = sensor_current_seconds or {}
        """By devEui, how long the readings of a slow sensor are current."""
        self.max_current_seconds = max(
            (_INTERVAL_HEADROOM * seconds for seconds in self.sensor_current_seconds.values()),
            default=current_seconds,
        )
        """An upper bound of `get_current_seconds`. The windows are rebuilt if it is exceeded."""
        self.shortest_lookback_seconds = math.inf
        """A reading that arrives later than this misses a window."""
        self.latest: dict[str, LatestReading] = {}
        """The latest reading by devEui, current or not."""
        self.lookback_seconds = 0.0
        """The length of history that `aggregates` need."""
        self.dev_euis: Container[str] | None = None
        """The sensors whose readings it receives, or None for all."""
        self.windows_by_metric: Mapping[str, MetricWindows] = {}
        """The windows that those sensors fill, for conditions on several metrics."""
        self.references: Mapping[str, ReferenceSeries] = {}
        self.aggregates: list[WindowAggregate] = []
        self.aggregates_by_sensor = AggregatesBySensor(self.aggregates)
        self._aggregates_by_key: dict[Hashable, WindowAggregate] = {}

    def get_current_seconds(self, dev_eui: str) -> float:
        """Return how long a reading of sensor `dev_eui` is current."""
        return self.sensor_current_seconds.get(dev_eui, self.current_seconds)

    def get_room_aggregate(
        self, lookback_seconds: float, factory: Callable[..., AggregateT], *arguments: Hashable
    ) -> AggregateT:
        """Return the shared `factory(*arguments)`, which receives the readings of all sensors.

        The room keeps at least `lookback_seconds` of history to refill it after a restart.
        """
        self.lookback_seconds = max(self.lookback_seconds, lookback_seconds)
        self.shortest_lookback_seconds = min(self.shortest_lookback_seconds, lookback_seconds)
        if (factory, arguments) not in self._aggregates_by_key:
            self._aggregates_by_key[factory, arguments] = aggregate = factory(*arguments)
            self.aggregates.append(aggregate)
            self.aggregates_by_sensor.clear()
        return cast("AggregateT", self._aggregates_by_key[factory, arguments])

    def get_sensor_aggregates(
        self, lookback_seconds: float, factory: Callable[..., AggregateT], *arguments: Hashable
    ) -> dict[str, AggregateT]:
        """Like `get_room_aggregate`, but return one aggregate per devEui, in arbitrary order."""
        return self.get_room_aggregate(lookback_seconds, PerSensorAggregates, factory, *arguments)
