"""A condition on the difference between a room's sensors."""

from operator import attrgetter

from domain.flows.nodes import Condition, ConditionEvaluator, ConditionResult
from domain.flows.series import MetricWindows


class SpreadCondition(Condition):
    """TRUE if the room's highest current reading minus its lowest passes."""

    threshold: float
    """The value to compare the difference with."""

    def watch(self, windows: MetricWindows) -> ConditionEvaluator:
        def evaluate(now: float) -> ConditionResult | str:
            readings = [
                reading
                for reading in windows.latest.values()
                if now - reading.updated_at <= windows.current_seconds
            ]
            if len(readings) < 2:
                return "fewer than two sensors have a current reading"
            highest = max(readings, key=attrgetter("value"))
            spread = highest.value - min(reading.value for reading in readings)
            measured_at = max(reading.updated_at for reading in readings)
            passed = self.comparator(spread, self.limit)
            return ConditionResult(passed, measured_at, highest.dev_eui, spread)

        return evaluate
