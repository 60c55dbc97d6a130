import json

import yaml
from click.testing import CliRunner

from app.cli.main import main
from app.simulation.uplinks import build_uplink
from domain.site.spec import SiteSpec

VALUES = {"temp_1": 4, "temp_2": 20, "battery": 3.6, "RH": "44 %", "mode": "eco"}


def test_each_key_is_explained_and_the_printed_profile_is_valid():
    payload = build_uplink("a1b2c3d4e5f60001", 1.8e9, VALUES).payload
    for text in (payload, json.dumps(VALUES, indent=2)):
        output = CliRunner().invoke(main, ["inspect"], input=text).stdout
        explanation, profile_text = output.split("A profile to start from:")
        assert all(f"{key} = " in explanation for key in VALUES)
        assert "battery_voltage 3.6 V" in explanation
        profile = SiteSpec.model_validate(yaml.safe_load(profile_text)).profiles["my-device"]
        assert profile.metrics["temperature"].path == "temp_1"


def test_empty_input_is_an_error():
    result = CliRunner().invoke(main, ["inspect"], input="")
    assert (result.exit_code, "empty" in result.stderr) == (1, True)
