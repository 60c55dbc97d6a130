"""A wall clock that signals can shift, for a worker process."""

import signal
import time
from typing import NamedTuple

SHIFT_SECONDS_BY_SIGNAL = {signal.SIGRTMIN: 0, signal.SIGRTMIN + 1: 3000, signal.SIGRTMIN + 2: -600}
_SIGNAL_DELAY_SECONDS = 2


class ClockShift(NamedTuple):
    """A period, in true time, in which a worker's clock was wrong by `shift_seconds`."""

    shift_seconds: float
    started_at: float
    ended_at: float

    def includes_timestamp(self, timestamp):
        """Return whether the shifted clock showed `timestamp` during this period."""
        true_time = timestamp - self.shift_seconds
        return self.started_at <= true_time <= self.ended_at + _SIGNAL_DELAY_SECONDS


def install_shifted_clock():
    """Replace `time.time` with a clock whose shift is set by `SHIFT_SECONDS_BY_SIGNAL`."""
    get_true_time, shift_seconds = time.time, 0

    def set_shift(signal_number, _frame):
        nonlocal shift_seconds
        shift_seconds = SHIFT_SECONDS_BY_SIGNAL[signal_number]

    time.time = lambda: get_true_time() + shift_seconds
    for signal_number in SHIFT_SECONDS_BY_SIGNAL:
        signal.signal(signal_number, set_shift)
