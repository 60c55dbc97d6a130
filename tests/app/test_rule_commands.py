"""`sitewatch test`, and rules in `sitewatch check`, `apply` and `export`."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from app.cli.main import main
from tests.app.api.harness import build_flow_body

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "campus"
SITE = {"rooms": [{"id": 1, "sensors": ["a"]}], "rules": [{"id": "air", "when": "co2 > 1000"}]}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SITEWATCH_DATA", str(tmp_path / "data"))


def run_command(*arguments):
    return CliRunner().invoke(main, [str(it) for it in arguments], catch_exceptions=False)


def write_json(name, document):
    Path(name).write_text(json.dumps(document))
    return name


def test_campus_example_passes_and_round_trips():
    site_file = EXAMPLE_DIRECTORY / "site.yaml"
    assert len(site_file.read_text().splitlines()) < 80
    assert "Passed: 6, failed: 0." in run_command("test", EXAMPLE_DIRECTORY / "tests.yaml").stdout
    assert "coverage" not in run_command("check", site_file).stdout
    assert "+ rule freezer" in run_command("apply", site_file).stdout
    assert "No changes" in run_command("import", EXAMPLE_DIRECTORY / "rooms.csv").stdout
    run_command("export", "-o", "export.yaml")
    assert "No changes" in run_command("apply", "--prune", "export.yaml").stdout


def test_failing_test_prints_difference_and_exits_1():
    test = {
        "name": "stale air",
        "series": [{"sensor": "a", "values": {"co2": "900+100x3"}}],
        "alarms": [{"at": "5m", "rule": "air"}],
    }
    write_json("tests.json", {"site": write_json("site.json", SITE), "tests": [test]})
    result = run_command("test", "tests.json")
    assert result.exit_code == 1 and "FAIL stale air" in result.stdout
    assert "- {at: 5m, state: open, rule: air}" in result.stdout
    assert "+ {at: 10m, state: open, rule: air," in result.stdout


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"series": [{"sensor": "b", "values": {"co2": 1}}]}, "the site has no sensor 'b'"),
        ({"series": [{"sensor": "a", "values": {"co": 1}}]}, "did you mean 'co2'?"),
        ({"series": [{"sensor": "a", "values": {"co2": "1x999999"}}]}, "at most 100,000 values"),
        ({"notifications": [{"reciever": "x"}]}, "unknown key; did you mean receiver?"),
    ],
)
def test_invalid_test_file_names_the_cause(fields, message):
    test = {"name": "t", "series": [{"sensor": "a", "values": {"co2": 1}}], "alarms": [], **fields}
    write_json("tests.json", {"site": write_json("site.json", SITE), "tests": [test]})
    result = run_command("test", "tests.json")
    assert result.exit_code == 1 and message in result.stderr


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"when": ["co2 > 1", "1 < humidty"]}, "when[1]: at column 5: unknown name humidty; did"),
        ({"for": 10}, "for: must be a duration"),
        ({"for": "2d"}, "for: must be at most 86400 seconds"),
        ({"within": "1h"}, "within: needs 'for'"),
        ({"clearAt": 1100}, "clearAt: must lie below 1000"),
        ({"clearAt": "limit"}, "clearAt: should be a valid number"),
        ({"parameters": {"co2": 1}}, "co2 is the name of a metric"),
        ({"roomtags": ["a"]}, "did you mean roomTags?"),
    ],
)
def test_check_reports_rule_errors_by_key(fields, message):
    site = {"rules": [SITE["rules"][0] | fields]}
    result = run_command("check", write_json("site.json", site))
    assert result.exit_code == 1 and message in result.stdout


def test_check_lists_coverage_gaps_and_unused_parameters():
    site = {
        "rooms": [{"id": 1, "sensors": ["a"], "parameters": {"co2_limt": 5}}],
        "rules": [
            {
                "id": "air",
                "when": "co2 > co2_limit",
                "roomTags": "lab",
                "parameters": {"co2_limit": 1000},
            }
        ],
    }
    result = run_command("check", write_json("site.json", site))
    assert result.exit_code == 0
    for line in (
        "no rule reads co2_limt; did you mean co2_limit?",
        "rooms that no rule watches: 1",
        "sensors that no rule watches: a",
        "rules that match nothing: air",
    ):
        assert line in result.stdout


def test_rule_replaces_flow_with_the_same_id():
    run_command("apply", write_json("old.json", {"flows": [build_flow_body(id="air", rooms=[1])]}))
    assert "- flow air" in run_command("apply", write_json("site.json", SITE)).stdout


def test_replace_sensor_moves_room_and_settings():
    settings = {"name": "Probe", "tags": ["freezer"], "ranges": {"co2": {"max": 5.0}}}
    run_command("apply", write_json("site.json", SITE | {"sensors": {"a": settings}}))
    assert run_command("replace-sensor", "a", "b").exit_code == 0
    site = json.loads(run_command("export", "--format=json").stdout)
    assert (site["rooms"], site["sensors"]) == ([{"id": 1, "sensors": ["b"]}], {"b": settings})
    assert "already replaced by b" in run_command("replace-sensor", "a", "c").stderr
