"""Alert cooldowns: the period after an alert in which the same cause sends no other alert.

Cooldowns are fields of the `sensors` and `rooms` table values, so each is stored atomically with
the state that caused its alert. They run on event time.
"""

from msgspec import Struct, field


class AlertCooldown(Struct, gc=False):
    """The last alert of one cause in a flow."""

    fired_at: float
    measured_at: float
    """The measurement time of the newest reading that the alert used."""
    duration_seconds: int = field(name="seconds")


def is_in_cooldown(last_alert_at: float | None, timestamp: float, cooldown_seconds: float) -> bool:
    """Return True if `timestamp` is earlier than `cooldown_seconds` after `last_alert_at`.

    `last_alert_at` is None if no alert has been sent.
    """
    return last_alert_at is not None and timestamp - last_alert_at < cooldown_seconds


def start_cooldown(
    cooldowns: dict[str, AlertCooldown], key: str, cooldown: AlertCooldown, max_count: int
) -> bool:
    """Store `cooldown` in `cooldowns` under `key`.

    Return True if that exceeded `max_count` entries and the oldest one was evicted.
    """
    cooldowns[key] = cooldown
    if len(cooldowns) <= max_count:
        return False
    _, oldest_key = min((entry.fired_at, entry_key) for entry_key, entry in cooldowns.items())
    del cooldowns[oldest_key]
    return True
