"""Hourly tumbling windows of out-of-range readings, per sensor and metric.

The windows are a field of the `sensors` table value, so a count and the cooldown that it starts
are stored atomically. They are UTC hours of measurement time.
"""

from msgspec import Struct, field

WINDOW_SECONDS = 3600
MAX_WINDOW_COUNT = 24
"""The number of windows that are retained, so that a late reading can still join its own."""


class OutOfRangeCounts(Struct, omit_defaults=True, gc=False):
    """The recent out-of-range readings of one metric of one sensor."""

    last_measured_at: float = field(name="last_at")
    count_by_hour: dict[int, int] = field(name="by_hour", default_factory=dict)
    """Keyed by `get_window_index`."""
    consecutive_count: int = field(name="in_a_row", default=0)
    alerted_at: float | None = None
    """The start of the last `SENSOR_ANOMALY` cooldown."""

    def increment_window(self, measured_at: float) -> int:
        """Count one reading in the window that contains `measured_at`, and return its total."""
        self.last_measured_at = max(self.last_measured_at, measured_at)
        window_index, counts = get_window_index(measured_at), self.count_by_hour
        if window_index not in counts and len(counts) >= MAX_WINDOW_COUNT:
            del counts[min(counts)]
        counts[window_index] = counts.get(window_index, 0) + 1
        return counts[window_index]


def get_window_index(timestamp: float) -> int:
    """Return the number of whole hours between the epoch and `timestamp`."""
    return int(timestamp // WINDOW_SECONDS)
