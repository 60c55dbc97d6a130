import pytest

from tables.cooldowns import AlertCooldown, is_in_cooldown, start_cooldown


@pytest.mark.parametrize(
    ("last_alert_at", "timestamp", "expected"),
    [(None, 0, False), (0, 59.9, True), (0, 60, False), (100, 10, True)],
    ids=["no_alert", "before_end", "at_end", "late_reading"],
)
def test_cooldown_ends_after_cooldown_seconds(last_alert_at, timestamp, expected):
    assert is_in_cooldown(last_alert_at, timestamp, 60) is expected


def test_oldest_cooldown_is_evicted_above_max_count():
    cooldowns = {}
    evictions = [
        start_cooldown(cooldowns, key, AlertCooldown(fired_at, fired_at, 60), max_count=2)
        for key, fired_at in [("a", 1), ("b", 2), ("a", 3), ("c", 4)]
    ]
    assert evictions == [False, False, False, True]
    assert cooldowns.keys() == {"a", "c"}
