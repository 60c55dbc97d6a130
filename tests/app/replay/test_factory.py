"""`sitewatch replay` on factory messages, including the replaced system's reference scores."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from app.cli.main import main
from app.simulation.factory import build_factory_state, build_infra_state
from tests.topologies.factory.support import FACTORY_ID, START_TIME

CASE_LINES = (Path(__file__).parents[2] / "cases" / "safety_score.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in CASE_LINES]


def run_replay(lines, *arguments):
    text = "\n".join(map(json.dumps, lines))
    result = CliRunner().invoke(main, ["replay", "-", "--format", "jsonl", *arguments], input=text)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("infra_arrival", ["on time", "with the readings"])
@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_score_matches_reference_case(case, infra_arrival):
    infra, state, now = case["infra_state"], case["factory_state"], case["now"]
    arrivals = infra["source_timestamp"] if infra_arrival == "on time" else now, now
    results = run_replay(
        {
            "topic": f"aegis/{body['factory_id']}/{body['source_type']}",
            "payload": body,
            "tst": received_at,
        }
        for body, received_at in zip((infra, state), arrivals, strict=True)
    )
    latest = [result["latest"] for result in results if result["kind"] == "factory"][-1]
    risk = latest["risk"]
    assert case["expected"] == {
        "pipeline_status": latest["pipeline_status"],
        "score": risk["score"],
        "base_score": risk["base_score"],
        "level": risk["level"],
        "gates": [gate["name"] for gate in risk["gates"]],
        "top_cause_fields": [cause["field"] for cause in risk["top_causes"]],
    }


def test_silent_factory_alerts_and_opens_alarm():
    messages = [
        build_infra_state(FACTORY_ID, START_TIME),
        *[build_factory_state(FACTORY_ID, START_TIME)] * 2,
    ]
    lines = [{"topic": topic, "payload": body.decode()} for topic, body in messages]
    results = run_replay(lines, "--until", "2026-06-01T10:06:00Z")

    def filter_results(kind):
        return [result for result in results if result["kind"] == kind]

    assert [result["line"] for result in filter_results("ignored")] == [3]
    assert [result["event"]["level"] for result in filter_results("alert")] == ["warning", "danger"]
    assert [(alarm["type"], alarm["state"]) for alarm in filter_results("alarm")] == [
        ("FACTORY_RISK", "open")
    ] * 2
    assert filter_results("factory")[-1]["latest"]["risk"]["score"] == 0


def test_listed_factory_without_messages_scores_zero(tmp_path):
    (site := tmp_path / "site.yaml").write_text("factories: [quiet]")
    line = {"topic": "other", "payload": {}, "tst": "2026-06-01T10:00:00Z"}
    results = run_replay([line], "--config", str(site), "--until", "2026-06-01T10:07:00Z")
    assert results[-1]["latest"]["risk"]["score"] == 0
