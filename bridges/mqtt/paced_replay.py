"""Recognize a broker that replays a session at a fixed low rate, as AWS IoT Core does."""

import re
import time
from collections.abc import Iterable

from bridges.mqtt.paho_adapter import ReceivedMessage
from domain.times import parse_time

_MAX_MESSAGES_PER_SECOND = 15  # AWS IoT Core replays 10
_MIN_UNDATED_MESSAGES_PER_SECOND = 8
_MAX_BURST_COUNT = 5
_MAX_GAP_SECONDS = 0.35
_MAX_CLOCK_SKEW_SECONDS = 60
_TIMESTAMP_PATTERN = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:?\d\d)")


class PacedReplayDetector:
    """Observes the messages of one connection from its start.

    A message is live, and ignored, if it has QoS 0 or a timestamp after the start of the
    connection. The others are a replay while they arrive without a burst or a gap. If none has an
    earlier timestamp, they must also keep to the rate of a replay.
    """

    def __init__(self) -> None:
        self._connected_at = time.time()
        self._message_count = 0
        self._has_stored_message = False
        self._first_message_at: float | None = None
        self._last_activity_at: float | None = None
        self._has_ended = False

    def observe_messages(self, messages: Iterable[ReceivedMessage]) -> None:
        for message in messages:
            if self._has_ended:
                return
            created_at = _find_latest_timestamp(message.payload)
            if message.qos and (created_at is None or created_at < self._connected_at):
                self._has_stored_message |= created_at is not None
                self._count_message()

    def is_replaying(self) -> bool:
        """Return True until the messages stop matching a replay; then False for good."""
        now = time.monotonic()
        self._last_activity_at = self._last_activity_at or now
        self._has_ended |= now - self._last_activity_at > _MAX_GAP_SECONDS
        if self._first_message_at and not self._has_stored_message:
            min_count = _MIN_UNDATED_MESSAGES_PER_SECOND * (now - self._first_message_at)
            self._has_ended |= self._message_count + _MAX_BURST_COUNT < min_count
        return not self._has_ended

    def _count_message(self) -> None:
        self._last_activity_at = now = time.monotonic()
        self._first_message_at = self._first_message_at or now
        self._message_count += 1
        max_count = _MAX_BURST_COUNT + _MAX_MESSAGES_PER_SECOND * (now - self._first_message_at)
        self._has_ended = self._message_count > max_count


def _find_latest_timestamp(payload: bytes) -> float | None:
    """Return the latest RFC 3339 timestamp in `payload` that is not in the future, if any."""
    max_timestamp = time.time() + _MAX_CLOCK_SKEW_SECONDS
    timestamps = (parse_time(text.decode()) for text in _TIMESTAMP_PATTERN.findall(payload))
    return max((it for it in timestamps if it is not None and it <= max_timestamp), default=None)
