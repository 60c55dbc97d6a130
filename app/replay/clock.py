"""The replay clock: monotonic, and driven by arrival times."""

from collections.abc import Iterable
from itertools import chain

from app.replay.cells import MAX_TIMESTAMP
from domain.site.snapshot import Site

_DAY_SECONDS = 86_400


class ReplayClock:
    def __init__(self, start_time: float, site: Site) -> None:
        self.now = start_time
        self._next_minute = int(start_time // 60 + 1) * 60
        settings = site.settings
        self._max_jump_seconds = settings.uplinks.max_age_seconds
        max_interval_seconds = max([_DAY_SECONDS, *site.sensor_intervals.values()])
        self._steady_state_seconds = _DAY_SECONDS + int(
            max(
                settings.flows.door_current_seconds,
                max_interval_seconds * settings.sensors.missed_intervals,
            )
        )

    def is_plausible(self, reported_at: float) -> bool:
        """Return True if `reported_at`, which may be NaN, is usable as the arrival time."""
        return 0 <= reported_at < MAX_TIMESTAMP and reported_at <= self.now + self._max_jump_seconds

    def advance_to(self, timestamp: float) -> Iterable[int]:
        """Advance to `timestamp`, and return the UTC minute boundaries passed, inclusive.

        After all door states have expired and all sensors count as silent, further ticks change
        nothing. The rest of a longer gap is therefore skipped, as if the workers had been down.
        """
        if timestamp > self.now:
            self.now = timestamp
        if timestamp < self._next_minute:
            return ()
        first_minute, end_minute = self._next_minute, int(timestamp // 60 + 1) * 60
        self._next_minute = end_minute
        skip_start, skip_end = first_minute + self._steady_state_seconds, end_minute - 120
        if skip_end <= skip_start:
            return range(first_minute, end_minute, 60)
        return chain(range(first_minute, skip_start, 60), range(skip_end, end_minute, 60))
