"""Skipping flow evaluations and ticks changes no output."""

import random

import pytest

from domain.flows.templates import load_templates
from domain.records.messages import ClockTick
from domain.records.readings import DeviceMetadata, SensorReadings
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec, compile_site
from tables.state import State
from topologies.outputs import StageOutputs
from topologies.pipeline import RULE_ENGINE
from topologies.rule_engine import flow_runner
from topologies.rule_engine.stage import RuleEngineStage

START_TIMESTAMP = 1_772_409_600.0
VALUES = {"co2": (600, 600, 950, 1700), "temperature": (22, 22, 29, 16), "door": (0, 0, 1)}


def generate_records(seed):
    """Yield six hours of ticks, and of readings with gaps and late arrivals."""
    rng = random.Random(seed)
    for minute in range(360):
        now = START_TIMESTAMP + minute * 60
        yield ClockTick(now)
        for room_id, probability in ((1, 0.6), (2, 0.2), (3, 0.03)):
            if rng.random() < probability:
                metric = rng.choice(list(VALUES))
                yield SensorReadings(
                    f"{room_id:08x}{rng.randrange(2):08x}",
                    room_id,
                    DeviceMetadata(),
                    now - rng.choice((0, 0, 0, 200, 2000)),
                    now + room_id,
                    0,
                    0,
                    minute * 4 + room_id,
                    {metric: float(rng.choice(VALUES[metric]))},
                    {},
                    {},
                )


def run_stage(seed):
    templates = load_templates()
    rooms_by_flow = {"ventilation": [1, 2, 3], "comfort": [1, 2, 3], "door-left-open": [1]}
    flows = [
        templates[name].model_dump() | {"id": name, "rooms": room_ids}
        for name, room_ids in rooms_by_flow.items()
    ]
    expressions = ("co2 / temperature > 60", "co2 / (temperature - 22) < 0", "temperature * 2 > 50")
    rules = [{"id": f"rule-{index}", "when": text} for index, text in enumerate(expressions)]
    rooms = [{"id": 1}, {"id": 2}, {"id": 3}]
    spec = SiteSpec.model_validate({"rooms": rooms, "flows": flows, "rules": rules})
    site, state, outputs = compile_site(spec, StageSettings(), {}), State(), StageOutputs()
    stage = RULE_ENGINE.create_stage(state)
    for record in generate_records(seed):
        stage.process_record(record, site, outputs)
        stage.append_room_statuses(outputs)
    return outputs, sorted(state)


@pytest.mark.parametrize("seed", range(5))
def test_outputs_equal_those_of_evaluating_every_flow_and_tick(seed, monkeypatch):
    outputs, state_keys = run_stage(seed)

    monkeypatch.setattr(flow_runner, "build_prechecks", lambda *_: [])
    monkeypatch.setattr(RuleEngineStage, "_find_due_rooms", lambda stage, *_: stage._rooms)

    assert (outputs, state_keys) == run_stage(seed)
    assert {alarm.state for alarm in outputs.alarms} == {"open", "cleared"}
