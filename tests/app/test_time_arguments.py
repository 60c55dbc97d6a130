"""The ages, dates and times that every command and route accepts."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from app.time_arguments import parse_time_argument
from domain.errors import InputError

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("text", "age_seconds"),
    [("0s", 0), (" 12H ", 43_200), ("1h30m", 5400), ("2 weeks", 1_209_600), ("1000d", 86_400_000)],
)
def test_age_counts_back_from_now(text, age_seconds):
    started_at = time.time()
    assert started_at <= parse_time_argument("since", text, BERLIN) + age_seconds <= time.time()


@pytest.mark.parametrize(
    ("text", "includes_day", "expected"),
    [
        ("2026-03-29", False, "2026-03-29T00:00+01:00"),
        ("2026-03-29", True, "2026-03-30T00:00+02:00"),
        ("20260329", True, "2026-03-30T00:00+02:00"),
        ("29.03.2026", True, "2026-03-30T00:00+02:00"),
        ("29 Mar 2026", True, "2026-03-30T00:00+02:00"),
        ("2026-03-29 00:00", True, "2026-03-29T00:00+01:00"),
        ("2026-03-29t09:00z", True, "2026-03-29T09:00+00:00"),
    ],
)
def test_date_and_time_are_local_unless_they_have_a_zone(text, includes_day, expected):
    timestamp = parse_time_argument("until", text, BERLIN, includes_day=includes_day)
    assert timestamp == datetime.fromisoformat(expected).timestamp()


@pytest.mark.parametrize("text", ["", "30", "yesterday", "-1d", "01/02/2026", "2026-02-30"])
def test_error_names_parameter(text):
    with pytest.raises(InputError, match=f"--since='{text}' must be"):
        parse_time_argument("--since", text, BERLIN)
