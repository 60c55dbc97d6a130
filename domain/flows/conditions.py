"""The built-in conditions.

An evaluator runs for every uplink, so it uses local variables instead of attributes.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable

from pydantic import field_validator

from domain.flows.nodes import (
    Condition,
    ConditionEvaluator,
    ConditionResult,
    PendingReason,
    Precheck,
    SensorCondition,
    SensorEvaluator,
    WindowSeconds,
)
from domain.flows.series import MetricWindows, PassingRunSeries, SlidingMean, TimeSeries

_SHORT_WINDOW_SECONDS = 3600
"""The longest window whose mean may rest on a single reading."""


def _build_latest_reading_precheck(condition: Condition, windows: MetricWindows) -> Precheck:
    """Return the precheck of a `condition` that is TRUE only if a latest reading passes."""
    comparator, limit, latest_readings = condition.comparator, condition.limit, windows.latest

    def may_pass(now: float, dev_euis: Iterable[str]) -> bool:
        for dev_eui in dev_euis:
            if dev_eui in latest_readings and comparator(latest_readings[dev_eui].value, limit):
                return True
        return False

    return may_pass


class ThresholdCondition(SensorCondition):
    """TRUE if any sensor's current reading passes."""

    threshold: float
    """The value to compare with."""

    def build_precheck(self, windows: MetricWindows) -> Precheck:
        return _build_latest_reading_precheck(self, windows)

    def watch_sensors(self, windows: MetricWindows) -> SensorEvaluator:
        comparator, limit = self.comparator, self.limit
        current_seconds, latest_readings = windows.current_seconds, windows.latest
        get_current_seconds = windows.get_current_seconds

        def evaluate_sensors(now: float) -> dict[str, ConditionResult]:
            results = {}
            for dev_eui, latest in latest_readings.items():
                age_seconds = now - latest.updated_at
                if age_seconds <= current_seconds or age_seconds <= get_current_seconds(dev_eui):
                    results[dev_eui] = ConditionResult(
                        comparator(latest.value, limit), latest.updated_at, dev_eui, latest.value
                    )
            return results

        return evaluate_sensors


class AverageCondition(SensorCondition):
    """TRUE if the mean of the room's readings in the window passes."""

    limit_field = "average"
    no_data_reason = "no reading in the window"

    average: float
    """The value to compare the mean with."""
    window_sec: WindowSeconds
    """The window's length in seconds. If it is over an hour, readings must span half of it."""

    @property
    def is_per_sensor(self) -> bool:
        return self.measurement_type == "TVOC"  # The unit of TVOC depends on the device.

    def watch(self, windows: MetricWindows) -> ConditionEvaluator:
        if self.is_per_sensor:
            return super().watch(windows)
        mean = windows.get_room_aggregate(self.window_sec, SlidingMean, self.window_sec)
        evaluate_mean, no_data_reason = self._build_mean_evaluator(), self.no_data_reason
        return lambda now: evaluate_mean(mean, now) or no_data_reason

    def watch_sensors(self, windows: MetricWindows) -> SensorEvaluator:
        means = windows.get_sensor_aggregates(self.window_sec, SlidingMean, self.window_sec)
        evaluate_mean = self._build_mean_evaluator()
        return lambda now: {
            dev_eui: outcome
            for dev_eui, mean in means.items()
            if (outcome := evaluate_mean(mean, now))
        }

    def build_precheck(self, windows: MetricWindows) -> Precheck:
        comparator, limit, seconds = self.comparator, self.limit, self.window_sec
        means = (
            windows.get_sensor_aggregates(seconds, SlidingMean, seconds).values()
            if self.is_per_sensor
            else [windows.get_room_aggregate(seconds, SlidingMean, seconds)]
        )

        def may_pass(now: float, dev_euis: Iterable[str]) -> bool:
            for mean in means:
                if (value := mean.compute_mean(now)) is not None and comparator(value, limit):
                    return True
            return False

        return may_pass

    def compute_steady_value(self, reading: float) -> float:
        """Return the mean of a metric that stays at `reading`."""
        return reading

    def _build_mean_evaluator(self) -> Callable[[SlidingMean, float], ConditionResult | str | None]:
        comparator, limit = self.comparator, self.limit
        min_span = self.window_sec / 2 if self.window_sec > _SHORT_WINDOW_SECONDS else 0

        def evaluate_mean(mean: SlidingMean, now: float) -> ConditionResult | str | None:
            if (value := mean.compute_mean(now)) is None:
                return None
            if min_span and mean.span_seconds < min_span:
                return "the readings span less than half the window"
            return ConditionResult(
                comparator(value, limit), mean.newest_timestamp, mean.newest_dev_eui, value
            )

        return evaluate_mean


class DurationCondition(SensorCondition):
    """TRUE if any sensor's readings have passed without a break for the whole duration."""

    threshold: float
    """The value to compare with."""
    duration_sec: WindowSeconds
    """For how many seconds readings must pass."""

    def build_precheck(self, windows: MetricWindows) -> Precheck:
        return _build_latest_reading_precheck(self, windows)

    def watch_sensors(self, windows: MetricWindows) -> SensorEvaluator:
        duration_seconds, extends_to_now = self.duration_sec, windows.is_state
        comparator, limit = self.comparator, self.limit
        get_current_seconds = windows.get_current_seconds
        # A run's last reading may be `max_current_seconds` old, and its first reading may precede
        # the duration by as much.
        series_by_sensor = windows.get_sensor_aggregates(
            duration_seconds + 2 * windows.max_current_seconds,
            PassingRunSeries,
            duration_seconds + windows.max_current_seconds,
        )

        def evaluate_sensors(now: float) -> dict[str, ConditionResult | str]:
            outcomes: dict[str, ConditionResult | str] = {}
            for dev_eui, series in series_by_sensor.items():
                last_timestamp, value = series.timestamps[-1], series.values[-1]
                if now - last_timestamp > (current_seconds := get_current_seconds(dev_eui)):
                    continue
                if passed := comparator(value, limit):
                    run_start = series.find_run_start(comparator, limit, current_seconds)
                    span = (now if extends_to_now else last_timestamp) - run_start
                    if span < duration_seconds:
                        outcomes[dev_eui] = PendingReason(
                            f"passing for only {int(span)} of {duration_seconds} s"
                        )
                        continue
                outcomes[dev_eui] = ConditionResult(passed, last_timestamp, dev_eui, value)
            return outcomes

        return evaluate_sensors


class GradientCondition(SensorCondition):
    """TRUE if any sensor's change per second, from first to last in the window, passes."""

    limit_field = "gradient"
    no_data_reason = "no sensor's readings span half the window"

    gradient: float
    """The change per second to compare with; negative for a fall."""
    window_sec: WindowSeconds
    """The window's length in seconds. Readings must span half of it."""

    @field_validator("gradient")
    @classmethod
    def _check_not_zero(cls, gradient: float) -> float:
        if gradient == 0:
            raise ValueError("must not be 0")
        return gradient

    @property
    def value_unit(self) -> str:
        return f"{self.unit}/s"

    def compute_steady_value(self, reading: float) -> float:
        """Return the change per second of a metric that stays at `reading`."""
        return 0.0

    def watch_sensors(self, windows: MetricWindows) -> SensorEvaluator:
        comparator, limit = self.comparator, self.limit
        window_seconds, min_span = self.window_sec, self.window_sec / 2
        series_by_sensor = windows.get_sensor_aggregates(window_seconds, TimeSeries, window_seconds)

        def evaluate_sensors(now: float) -> dict[str, ConditionResult]:
            results = {}
            window_start = now - window_seconds
            for dev_eui, series in series_by_sensor.items():
                timestamps = series.timestamps
                last_timestamp = timestamps[-1]
                if last_timestamp < window_start:
                    continue
                first_index = bisect_left(timestamps, window_start)
                if (span := last_timestamp - timestamps[first_index]) >= min_span:
                    slope = (series.values[-1] - series.values[first_index]) / span
                    results[dev_eui] = ConditionResult(
                        comparator(slope, limit), last_timestamp, dev_eui, slope
                    )
            return results

        return evaluate_sensors
