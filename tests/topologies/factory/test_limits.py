"""The limits that the site file gives a single factory."""

import pytest
from click.testing import CliRunner
from pydantic import ValidationError

from app.cli.main import main
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec, compile_site
from tests.topologies.factory.support import FACTORY_ID, FactoryHarness

COLD_STORE = {"lowFrom": -25, "lowTo": -30, "highFrom": -18, "highTo": -12, "dangerFrom": 0}


def compile_limits(**limits):
    spec = SiteSpec.model_validate({"factories": ["other", {"id": FACTORY_ID, **limits}]})
    return compile_site(spec, StageSettings(), None)


@pytest.mark.parametrize(
    ("temperature", "expected"),
    [
        (-20, (100, "safe", [])),
        (-15, (95, "safe", [])),
        (-27, (96, "safe", [])),
        (-30, (84, "warning", ["temperature_critical"])),
        (-12, (84, "warning", ["temperature_critical"])),
        (0, (49, "danger", ["temperature_extreme", "temperature_critical"])),
    ],
)
def test_cold_store_is_scored_against_its_limits(temperature, expected):
    harness = FactoryHarness(compile_limits(infra=False, temperature=COLD_STORE))
    harness.send_factory_state(0, temperature=temperature)
    assert harness.risk_summary == expected


def test_freshness_follows_readings_without_infra():
    harness = FactoryHarness(compile_limits(infra=False))
    for second in range(0, 601, 20):
        harness.send_factory_state(second)
    harness.advance_to(1000)
    assert get_alerts(harness) == [(720, "warning"), (780, "danger")]


def test_interval_scales_freshness_limits():
    harness = FactoryHarness(compile_limits(interval="5m"))
    for second in range(0, 3001, 300):
        harness.send_both_states(second)
    harness.advance_to(5000)
    assert get_alerts(harness) == [(3960, "warning"), (4860, "danger")]


def test_changed_limits_apply_at_next_rescoring():
    harness = FactoryHarness()
    harness.send_both_states(0, 50, temperature=20)
    harness.site = compile_limits(temperature=COLD_STORE)
    harness.advance_to(60)
    assert get_alerts(harness) == [(60, "danger")]


def get_alerts(harness):
    return [
        (alert.detected_at - harness.start, alert.level)
        for alert in harness.outputs.alerts
        if alert.factory_id == FACTORY_ID
    ]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"temperature": {"lowFrom": 0, "lowTo": 5}}, "expected lowTo < lowFrom"),
        ({"humidity": {"highFrom": 50}}, "must be given together"),
        ({"humidity": {"dangerFrom": 50}}, "dangerFrom"),
        ({"interval": "soon"}, "must be a duration"),
    ],
)
def test_invalid_limits_are_rejected(limits, message):
    with pytest.raises(ValidationError, match=message) as error:
        compile_limits(**limits)
    assert error.value.errors()[0]["loc"][:4] == ("factories", 1, "[limits]", *limits)


def test_site_file_names_misspelled_limit(tmp_path):
    site_file = tmp_path / "site.yaml"
    site_file.write_text("factories:\n  - {id: cold, temperature: {dangerFrm: 0}}\n")
    result = CliRunner().invoke(main, ["check", str(site_file)])
    assert result.exit_code == 1
    assert (
        "factories[0].temperature.dangerFrm: unknown key; did you mean dangerFrom?" in result.output
    )
