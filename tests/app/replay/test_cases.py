"""End-to-end cases from tests/cases, whose README describes the format, run through replay."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from app.cli.main import main

CASES_DIRECTORY = Path(__file__).parents[2] / "cases"
CASE_FILES = [
    "alarms",
    #
    "devices",
    "reports",
    #
    "notifications",
    #
    "rules",
]
EPOCH = datetime(2026, 3, 2, tzinfo=UTC)


def load_cases():
    for name in CASE_FILES:
        for line in (CASES_DIRECTORY / f"{name}.jsonl").read_bytes().splitlines():
            case = json.loads(line)
            yield pytest.param(case, id=f"{name}-{case['name']}")


def format_minute(minute, skew_seconds=0):
    return (EPOCH + timedelta(minutes=minute, seconds=skew_seconds)).isoformat()


def expand_series(sensor, values, minutes, ripple=0, skew_seconds=0, device_info=None):
    if isinstance(minutes, dict):
        minutes = range(minutes["start"], minutes["stop"], minutes["step"])
    for index, minute in enumerate(minutes):
        decoded = dict(values)
        for key, value in values.items():
            if isinstance(value, float):
                decoded[key] = round(value + index % 3 * ripple, 6)
        payload = {
            "deduplicationId": f"{sensor}/{minute}/{sorted(values)}",
            "deviceInfo": {"devEui": sensor} | (device_info or {}),
            "time": format_minute(minute, skew_seconds),
            "fPort": 85,
            "object": decoded,
        }
        topic = f"application/1/device/{sensor}/event/up"
        yield {"topic": topic, "payload": payload, "tst": format_minute(minute)}


def write_input_file(case, directory):
    if "csv" in case:
        path, text = directory / "input.csv", case["csv"]
    else:
        generated = [line for it in case.get("uplinks", ()) for line in expand_series(**it)]
        messages = sorted(
            case.get("lines", []) + generated, key=lambda it: datetime.fromisoformat(it["tst"])
        )
        path, text = directory / "input.jsonl", "\n".join(map(json.dumps, messages))
    path.write_bytes(text.encode())
    return path


def matches_pattern(value, pattern):
    if not isinstance(pattern, dict):
        return value == pattern
    return isinstance(value, dict) and all(
        matches_pattern(value.get(key), pattern[key]) for key in pattern
    )


def get_record_minute(record):
    key = next((key for key in ("at", "measured_at") if key in record), None)
    value = record[key] if key else record["event"]["detectedAt"]
    is_text = isinstance(value, str)
    timestamp = datetime.fromisoformat(value) if is_text else datetime.fromtimestamp(value, UTC)
    return round((timestamp - EPOCH) / timedelta(minutes=1), 2)


def assert_records(records, match, minutes=None, count=None, first_contains=()):
    selected = [record for record in records if matches_pattern(record, match)]
    if minutes is None:
        assert count[0] <= len(selected) <= count[1], match
    else:
        actual_minutes = sorted(map(get_record_minute, selected))
        assert len(actual_minutes) == len(minutes), (match, actual_minutes)
        for minute, (earliest, latest) in zip(actual_minutes, minutes, strict=True):
            assert earliest <= minute <= latest, match
    for text in first_contains:
        assert text.lower() in json.dumps(selected[0], ensure_ascii=False).lower()


@pytest.mark.parametrize("case", list(load_cases()))
def test_replay_output_matches_case(case, tmp_path):
    site_file = tmp_path / "site.json"
    site_file.write_text(json.dumps(case["site"]))
    arguments = [str(write_input_file(case, tmp_path)), f"--config={site_file}", "--format=jsonl"]
    if "until_minute" in case:
        arguments.append(f"--until={format_minute(case['until_minute'])}")
    result = CliRunner().invoke(
        main, ["replay", *arguments, *case.get("arguments", ())], catch_exceptions=False
    )

    expected = case["expected"]
    assert result.exit_code == expected.get("exit_code", 0), result.stderr
    assert expected.get("stderr_contains", "") in result.stderr
    records = [json.loads(line) for line in result.stdout.splitlines()]
    readings = [it for it in records if it["kind"] == "reading" and it["status"] != "OUT_OF_RANGE"]
    for metric, expected_values in expected.get("readings", {}).items():
        values = sorted(it["value"] for it in readings if it["metric"] == metric)
        assert values == pytest.approx(sorted(expected_values), abs=0.006), metric
    if "sensor_count" in expected:
        assert len({it["dev_eui"] for it in readings}) == expected["sensor_count"]
    for expectation in expected.get("records", ()):
        assert_records(records, **expectation)
