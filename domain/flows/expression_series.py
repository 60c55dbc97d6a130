"""The history of an expression's outcome, from which its duration conditions are evaluated.

Like the aggregates in `domain.flows.series`, it depends only on the readings in its window.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

from domain.flows.series import InputSeries

_MICROSECONDS = 1_000_000

ExpressionOutcome = tuple[bool, float, float]
"""Whether the comparison holds, and the values of its left and right side."""


class ExpressionSample(NamedTuple):
    outcome: ExpressionOutcome | None
    """None if an input was missing or the expression was undefined."""
    expires_at: float
    """When the first of its inputs stops being current."""
    run_start: float
    """The time of the first sample in the unbroken run of passing samples that ends here."""
    passing_microseconds: int
    """The total passing time before this sample. An integer, so that differences are exact."""
    last_passing_outcome: ExpressionOutcome | None

    @property
    def passed(self) -> bool:
        return self.outcome is not None and self.outcome[0]


class ExpressionSeries:
    """The outcomes of `evaluate_outcome` at the times of the readings in `sampled_inputs`.

    `inputs` holds a series for each argument of the expression, and includes `sampled_inputs`.
    """

    def __init__(
        self,
        evaluate_outcome: Callable[[Sequence[float]], ExpressionOutcome | None],
        inputs: Sequence[InputSeries],
        sampled_inputs: Sequence[InputSeries],
    ) -> None:
        self._evaluate_outcome = evaluate_outcome
        self._inputs, self._sampled_inputs = inputs, sampled_inputs
        self._current_seconds: Sequence[float] = ()
        self._seen_counts = [(0, 0)] * len(inputs)
        self.timestamps: list[float] = []
        self.samples: list[ExpressionSample] = []

    def update_samples(self, current_seconds: Sequence[float], since: float) -> None:
        """Recompute the samples that new readings affect, and drop those before `since`.

        `current_seconds` gives, for each input, how long a reading stays current.
        """
        changed_from = math.inf if current_seconds == self._current_seconds else -math.inf
        self._current_seconds = current_seconds
        for index, series in enumerate(self._inputs):
            added_count, late_count = self._seen_counts[index]
            if new_count := series.added_count - added_count:
                is_appended = late_count == series.late_count and new_count < len(series.timestamps)
                first_changed = series.timestamps[-new_count] if is_appended else -math.inf
                changed_from = min(changed_from, first_changed)
                self._seen_counts[index] = series.added_count, series.late_count
        if changed_from == math.inf:
            return
        changed_from = max(changed_from, since)
        kept_count = bisect_left(self.timestamps, changed_from)
        del self.timestamps[kept_count:], self.samples[kept_count:]
        expired_count = bisect_left(self.timestamps, since)
        del self.timestamps[:expired_count], self.samples[:expired_count]
        new_timestamps = {
            timestamp
            for series in self._sampled_inputs
            for timestamp in series.timestamps[bisect_left(series.timestamps, changed_from) :]
        }
        for timestamp in sorted(new_timestamps):
            self._append_sample(timestamp)

    def get_passing_seconds(self, start: float, end: float) -> float:
        """Return the passing time between `start` and `end`. A sample holds until the next."""
        return (self._get_passing_total(end) - self._get_passing_total(start)) / _MICROSECONDS

    def _get_passing_total(self, timestamp: float) -> int:
        index = bisect_right(self.timestamps, timestamp) - 1
        if index < 0:
            return self.samples[0].passing_microseconds if self.samples else 0
        sample = self.samples[index]
        held_seconds = min(timestamp, sample.expires_at) - self.timestamps[index]
        return sample.passing_microseconds + sample.passed * round(held_seconds * _MICROSECONDS)

    def _append_sample(self, timestamp: float) -> None:
        values, expires_at = [], math.inf
        for series, current_seconds in zip(self._inputs, self._current_seconds, strict=True):
            index = bisect_right(series.timestamps, timestamp) - 1
            if (
                index >= 0
                and (input_expiry := series.timestamps[index] + current_seconds) >= timestamp
            ):
                values.append(series.values[index])
                expires_at = min(expires_at, input_expiry)
        outcome = self._evaluate_outcome(values) if len(values) == len(self._inputs) else None
        run_start, last_passing_outcome = timestamp, None
        if self.samples:
            previous = self.samples[-1]
            last_passing_outcome = previous.last_passing_outcome
            max_gap_seconds = min(self._current_seconds)
            if previous.passed and timestamp - self.timestamps[-1] <= max_gap_seconds:
                run_start = previous.run_start
        if outcome and outcome[0]:
            last_passing_outcome = outcome
        total = self._get_passing_total(timestamp)
        self.timestamps.append(timestamp)
        self.samples.append(
            ExpressionSample(outcome, expires_at, run_start, total, last_passing_outcome)
        )
