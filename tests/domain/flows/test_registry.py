"""Registration of node types, and the names that users' node types rely on."""

from unittest.mock import patch

import pytest

from domain.flows.conditions import ThresholdCondition
from domain.flows.nodes import (
    Condition,
    ConditionResult,
    OrNode,
    ValidationScope,
)
from domain.flows.registry import NODE_TYPES, build_node_schemas, register_node_type
from domain.flows.series import TimeSeries
from tests.domain.flows.build import build_threshold, build_true_flow
from tests.topologies.rule_engine.harness import RuleEngineHarness

HIGH_CO2 = build_threshold("CO2", "GT", 1150)


class PeakCondition(Condition):
    threshold: float

    def watch(self, windows):
        series = windows.get_room_aggregate(600, TimeSeries, 600)

        def evaluate_condition(now):
            rows = zip(series.values, series.timestamps, strict=True)
            peak, timestamp = max(row for row in rows if row[1] >= now - 600)
            return ConditionResult(self.comparator(peak, self.limit), timestamp, "a", peak)

        return evaluate_condition


class ConditionWithoutLimit(Condition):
    def watch(self, windows):
        return lambda now: "no data"


@pytest.fixture(autouse=True)
def restore_node_types():
    with patch.dict(NODE_TYPES):
        yield


def test_registered_node_type_is_evaluated_and_has_a_schema():
    register_node_type("peak", PeakCondition)
    harness = RuleEngineHarness(build_true_flow({**HIGH_CO2, "nodeType": "PEAK"}))
    harness.send_series("co2", [900, 1300, 700])
    trace_step = harness.get_trace_step()
    assert (harness.alert_times, trace_step.node_type, trace_step.value) == ([60], "PEAK", 1300)
    assert "threshold" in build_node_schemas(ValidationScope())["PEAK"]["required"]


def test_repeated_registration_has_no_effect():
    register_node_type("PEAK", PeakCondition)
    expected = dict(NODE_TYPES)
    register_node_type("PEAK", PeakCondition)
    assert expected == NODE_TYPES


@pytest.mark.parametrize(
    ("name", "node_class", "expected_message"),
    [
        ("threshold", PeakCondition, "THRESHOLD is already registered for .*ThresholdCondition"),
        (" ", PeakCondition, "name must have 1 to 50 characters"),
        ("X" * 51, PeakCondition, "name must have 1 to 50 characters"),
        ("X", OrNode, "must be a subclass of Condition"),
        ("X", print, "must be a subclass of Condition"),
        ("X", Condition, "must implement watch"),
        ("X", ConditionWithoutLimit, "limit_field='threshold'"),
    ],
)
def test_invalid_registration_is_rejected(name, node_class, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        register_node_type(name, node_class)
    assert "X" not in NODE_TYPES
    assert NODE_TYPES["THRESHOLD"] is ThresholdCondition
