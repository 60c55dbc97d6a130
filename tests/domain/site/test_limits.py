"""The limits that short rules set for charts and reports."""

import pytest

from domain.settings.stages import StageSettings
from domain.site.limits import Limit, find_limits
from domain.site.spec import SiteSpec, compile_site

SENSOR = "a1b2c3d4e5f60001"


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"when": "temperature > -15"}, [(">", -15)]),
        ({"when": "temperature > -15", "for": "20m", "clearAt": -17}, [(">", -15)]),
        ({"when": "temperature >= -15", "for": "20m", "within": "1h"}, [(">=", -15)]),
        ({"when": "temperature > limit", "parameters": {"limit": 30}}, [(">", 8)]),
        ({"when": "-30 > temperature"}, [("<", -30)]),
        ({"when": "temperature > -15", "sensorTags": ["freezer"]}, [(">", -15)]),
        ({"when": "temperature > -15", "sensorTags": ["fridge"]}, []),
        ({"when": "temperature > dew_point"}, []),
        ({"when": "temperature > humidity", "for": "20m", "within": "1h"}, []),
        ({"when": "temperature - dew_point < 3"}, []),
        ({"when": ["occupancy == 1", "temperature > 26"]}, []),
        ({"when": ["temperature > 26", "occupancy == 1"]}, []),
        ({"when": ["temperature > outdoor_temperature", "temperature > 26"]}, []),
    ],
)
def test_rule_sets_limit_only_if_it_compares_metric_with_constant(rule, expected):
    spec = {
        "rooms": [{"id": 12, "sensors": [SENSOR], "parameters": {"limit": 8}}],
        "sensors": {SENSOR: {"tags": ["freezer"]}, "a1b2c3d4e5f60002": {"reference": "outdoor"}},
        "rules": [{"id": "warm", **rule}],
    }
    site = compile_site(SiteSpec.model_validate(spec), StageSettings(), None)
    limits = find_limits(site, 12, SENSOR, "temperature")
    assert limits == [Limit(operator, value, "warm") for operator, value in expected]
