import pytest
from pydantic import ValidationError

from domain.flows.nodes import ValidationScope
from domain.flows.registry import NODE_TYPES, build_node_schemas
from domain.flows.spec import ConnectionSpec, FlowSpec, ScheduleSpec
from domain.flows.validation import (
    normalize_flow,
    validate_flow,
    validate_node_config,
    validate_schedules,
)
from domain.settings.flows import FlowSettings
from tests.domain.flows.build import (
    OR,
    START,
    build_alert,
    build_average,
    build_duration,
    build_flow_spec,
    build_gradient,
    build_threshold,
    parse_schedule,
)

HIGH_CO2 = build_threshold("CO2", "GT", 1000)


def get_fault_fields(spec, **scope):
    return [(fault.node_id, fault.field) for fault in validate_flow(spec, ValidationScope(**scope))]


def build_schedules(*texts):
    return [ScheduleSpec.model_validate(parse_schedule(text)) for text in texts]


def test_all_errors_are_reported_with_their_paths():
    invalid_config = build_average("CO2", "ABOUT", "much", -8, unit=" ")
    faults = validate_flow(
        build_flow_spec("start>a a>b a>gone", a=invalid_config, b=build_alert(cooldown_seconds=0)),
        ValidationScope(),
    )
    assert [(fault.node_id, fault.field, fault.path) for fault in faults] == [
        ("a", "nodeConfig.operator", ("nodes", 1, "nodeConfig", "operator")),
        ("a", "nodeConfig.unit", ("nodes", 1, "nodeConfig", "unit")),
        ("a", "nodeConfig.average", ("nodes", 1, "nodeConfig", "average")),
        ("a", "nodeConfig.windowSec", ("nodes", 1, "nodeConfig", "windowSec")),
        ("b", "nodeConfig.dedupWindowSec", ("nodes", 2, "nodeConfig", "dedupWindowSec")),
        ("gone", "targetNodeId", ("connections", 2, "targetNodeId")),
    ]
    assert faults[1].message == "unit must not be blank"


@pytest.mark.parametrize(
    ("connections", "extra_nodes", "expected"),
    [
        ("start>a a>z", {}, []),
        ("start>a a>o a!o o>z", {"o": OR}, []),
        ("start!a a>z", {}, [("start", "branchType")]),
        ("start>a a>z a>z", {}, [("a", "connection"), ("z", "incoming")]),
        ("start>a a>z a>a", {}, [("a", "connection"), ("a", "incoming"), (None, "connections")]),
        ("start>a a>z start>b", {"b": HIGH_CO2}, [("b", "outgoing")]),
        ("start>a a>z z>y", {"y": build_alert()}, [("z", "outgoing"), ("z", "sourceNodeId")]),
        ("start>o o>a a>z a!o", {"o": OR}, [(None, "connections")]),
        ("start>a a>z", {"y": build_alert()}, [("y", "incoming"), ("y", "nodes"), (None, "nodes")]),
        ("start>a a>z a>s s>y", {"s": START, "y": build_alert()},
         [(None, "nodes"), ("s", "incoming"), ("s", "targetNodeId")]),
        ("start>a a>z a>b", {"b": {"nodeType": "XOR"}}, [("b", "nodeType")]),
    ],
)  # fmt: skip
def test_graph_errors_are_reported(connections, extra_nodes, expected):
    assert (
        get_fault_fields(build_flow_spec(connections, a=HIGH_CO2, z=build_alert(), **extra_nodes))
        == expected
    )


def test_flow_requires_a_condition_and_three_nodes():
    assert get_fault_fields(build_flow_spec("start>z", z=build_alert())) == [
        (None, "nodes"),
        (None, "nodes"),
    ]


def test_duplicate_node_id_and_mismatched_node_type_are_rejected():
    data = build_flow_spec("start>a a>z", a=HIGH_CO2, z=build_alert()).model_dump()
    data["nodes"].append({**data["nodes"][1], "nodeType": "AVERAGE"})
    assert get_fault_fields(FlowSpec.model_validate(data)) == [
        ("a", "nodeId"),
        ("a", "nodeConfig.nodeType"),
    ]


def test_max_nodes_setting_limits_the_node_count():
    spec = build_flow_spec("start>a a>z a>y", a=HIGH_CO2, z=build_alert(), y=build_alert())
    assert get_fault_fields(spec, settings=FlowSettings(max_nodes=3)) == [(None, "nodes")]


@pytest.mark.parametrize(
    ("config", "scope", "fields"),
    [
        (build_duration("door", "eq", 1, 86_400), {}, []),
        (build_duration("DOOR", "EQ", 1, 86_401), {}, ["durationSec"]),
        (build_average("CO2", "GT", 1, 9), {}, ["windowSec"]),
        (build_average("CO2", "GT", None, 10.5), {}, ["average", "windowSec"]),
        (build_gradient("CO2", "GT", 0, 60), {}, ["gradient"]),
        (build_threshold("CO2", "GT", float("nan")), {}, ["threshold"]),
        (build_threshold("CO2", "GT", 10**400), {}, ["threshold"]),
        (build_threshold("CO2", "EQ", 1, clearThreshold=2), {}, ["clearThreshold"]),
        (build_threshold("RSSI", "GT", 1), {}, ["measurementType"]),
        (build_threshold("pm25", "GT", 1), {"added_metrics": ["pm25"]}, []),
        (HIGH_CO2, {"room_metrics": ["humidity"]}, ["measurementType"]),
        (HIGH_CO2, {"room_metrics": ["co2"]}, []),
        ({**HIGH_CO2, "colour": "red"}, {}, []),
        ({**HIGH_CO2, "colour": "red"}, {"forbid_unknown": True}, ["colour"]),
        ({**build_alert(" "), "alertType": "PANIC"}, {}, ["alertTitle", "alertType"]),
        ({}, {}, ["nodeType"]),
    ],
)
def test_node_config_errors_name_their_fields(config, scope, fields):
    faults = validate_node_config(config, ValidationScope(**scope))
    assert [fault.field for fault in faults] == [f"nodeConfig.{name}" for name in fields]


@pytest.mark.parametrize(
    ("connection", "clear_threshold", "is_valid"),
    [("a>z", 900, True), ("a>z", 1100, False), ("a!z", 1100, True), ("a!z", 900, False)],
)
def test_clear_threshold_must_be_on_the_non_alerting_side(connection, clear_threshold, is_valid):
    spec = build_flow_spec(
        f"start>a {connection}", a={**HIGH_CO2, "clearThreshold": clear_threshold}, z=build_alert()
    )
    assert get_fault_fields(spec) == ([] if is_valid else [("a", "nodeConfig.clearThreshold")])


def test_node_config_is_normalized():
    raw_config = {
        **build_threshold("co2", "gt", "1000"),
        "nodeType": "threshold",
        "x": 3.6,
        "channel": "x",
    }
    node = normalize_flow(build_flow_spec("start>a a>z", a=raw_config, z=build_alert())).nodes[1]
    assert (node.node_type, node.node_config) == ("THRESHOLD", {**HIGH_CO2, "x": 4})


@pytest.mark.parametrize(
    ("raw_value", "branch"), [(None, "TRUE"), (False, "FALSE"), ("true", "TRUE")]
)
def test_branch_type_accepts_yaml_booleans_and_null(raw_value, branch):
    data = {"sourceNodeId": 1, "targetNodeId": "two", "branchType": raw_value}
    assert ConnectionSpec.model_validate(data).branch_type == branch


@pytest.mark.parametrize(
    ("texts", "fields"),
    [
        (["monday 9:00 12:00", "MONDAY 12:00:00 24:00:00"], []),
        (["MONDAY 09:00 12:00", "MONDAY 11:59:59 13:00"], ["FlowSchedule"]),
        (["MONDAY 22:00 06:00", "MONDAY 05:00 07:00", "TUESDAY 06:00 07:00"], []),
        (["MONDAY 22:00 06:00", "TUESDAY 05:00 07:00"], ["FlowSchedule"]),
        (["MONDAY 05:00 07:00", "SUNDAY 22:00 06:00"], ["FlowSchedule"]),
        (["MONDAY 00:00 01:00", "SUNDAY 22:00 00:00"], []),
        (["MONDAY 09:00 09:00"], ["flowScheduleRequestList[0]"]),
        (["MONDAY 24:00 09:00"], ["flowScheduleRequestList[0]"]),
    ],
)
def test_overlapping_and_empty_schedules_are_rejected(texts, fields):
    assert [fault.field for fault in validate_schedules(build_schedules(*texts))] == fields


def test_schedule_overlapping_a_stored_schedule_is_rejected():
    (fault,) = validate_schedules(
        build_schedules("FRIDAY 10:00 11:00"), build_schedules("FRIDAY 09:00 18:00")
    )
    assert fault.message == "FRIDAY 10:00:00-11:00:00 overlaps FRIDAY 09:00:00-18:00:00"


@pytest.mark.parametrize("time", ["24:00:01", "9", "09:60", "noon"])
def test_invalid_time_of_day_is_rejected(time):
    with pytest.raises(ValidationError, match="must be a time"):
        build_schedules(f"MONDAY 08:00 {time}")


def test_every_node_type_has_a_json_schema():
    schemas = build_node_schemas(ValidationScope(added_metrics=["pm25"]))
    fields = schemas["AVERAGE"]["properties"]
    assert (schemas["AVERAGE"]["title"], schemas["OR"]["title"]) == ("Average", "Or")
    assert schemas.keys() == NODE_TYPES.keys()
    assert {"INFRARED", "DOOR", "BATTERY", "PM25"} <= set(fields["measurementType"]["enum"])
    assert (fields["windowSec"]["minimum"], fields["windowSec"]["maximum"]) == (10, 86_400)
