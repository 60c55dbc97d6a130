"""Coverage: what no rule watches, and the rules that watch nothing."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from domain.flows.compiler import CompiledFlow
from domain.flows.expression_condition import ExpressionCondition
from domain.site.room_flows import RoomFlows
from domain.site.rules import RuleSpec
from domain.site.spec import SiteSpec, compile_selected_flows


class ObservedSensor(NamedTuple):
    """What the uplinks of a sensor have shown."""

    room_id: int | None
    """The room from the Sensor Context API, which overrides the site's."""
    metrics: Collection[str]


class CoverageReport(NamedTuple):
    unwatched_room_ids: list[int]
    unwatched_sensor_ids: list[str]
    unmatched_flow_ids: list[str]
    """The active rules and flows that match no room, or no sensor by their `sensorTags`."""
    unreported_metrics: dict[str, list[str]]
    """By the id of a rule or flow: the metrics that none of its sensors reports."""


class _Sensor(NamedTuple):
    dev_eui: str
    tags: frozenset[str]
    metrics: Collection[str]
    """Empty if the sensor has not been heard."""


def compute_coverage(spec: SiteSpec, observed: Mapping[str, ObservedSensor]) -> CoverageReport:
    """Return the coverage of the valid `spec`, given the `observed` sensors by id.

    A sensor that is not in `observed` is assumed to report whatever a flow needs.
    """
    sensors_by_room = _group_sensors(spec, observed)
    selected_flows = compile_selected_flows(spec, {})
    flows_by_room = RoomFlows(selected_flows, spec.compile_rooms())
    room_ids = sorted(
        {*flows_by_room, *(room.id for room in spec.rooms), *filter(None, sensors_by_room)}
    )
    inputs = {flow.id: _list_inputs(flow.default) for _, flow in selected_flows}

    watched_sensors: set[str] = set()
    watched_rooms, matched_flow_ids = set(), set()
    reported_metrics: defaultdict[str, set[str]] = defaultdict(set)
    for room_id in room_ids:
        for flow in flows_by_room.get(room_id, ()):
            sensors = [it for it in sensors_by_room[room_id] if flow.watches_sensor(it.tags)]
            if flow.sensor_tags and not sensors:
                continue
            matched_flow_ids.add(flow.id)
            metrics = inputs[flow.id].metrics
            useful_sensors = [
                it for it in sensors if not it.metrics or not metrics.isdisjoint(it.metrics)
            ]
            if useful_sensors or not sensors or not metrics:
                watched_rooms.add(room_id)
            watched_sensors.update(sensor.dev_eui for sensor in useful_sensors)
            for sensor in sensors:
                reported_metrics[flow.id].update(sensor.metrics)

    reference_names = {name for flow_id in matched_flow_ids for name in inputs[flow_id].references}
    unreported_references = set()
    for dev_eui, sensor_spec in spec.sensors.items():
        if sensor_spec.reference:
            prefix = f"{sensor_spec.reference}_"
            if names := {name for name in reference_names if name.startswith(prefix)}:
                watched_sensors.add(dev_eui)
            if dev_eui in observed and observed[dev_eui].metrics:
                reported_names = {prefix + metric.lower() for metric in observed[dev_eui].metrics}
                unreported_references |= names - reported_names
    unreported_metrics = {
        flow_id: sorted(
            (metrics - reported_metrics[flow_id] if reported_metrics[flow_id] else set())
            | (references & unreported_references)
        )
        for flow_id, (metrics, references) in inputs.items()
    }
    all_sensors = (sensor.dev_eui for sensors in sensors_by_room.values() for sensor in sensors)
    return CoverageReport(
        [room_id for room_id in room_ids if room_id not in watched_rooms],
        sorted(set(all_sensors) - watched_sensors),
        [
            flow.id
            for _, _, flow in spec.iter_flow_entries()
            if flow.is_active and flow.id not in matched_flow_ids
        ],
        {flow_id: metrics for flow_id, metrics in unreported_metrics.items() if metrics},
    )


class _FlowInputs(NamedTuple):
    metrics: set[str]
    references: set[str]


def _list_inputs(flow: CompiledFlow) -> _FlowInputs:
    references = {
        name
        for condition in flow.conditions
        if isinstance(condition, ExpressionCondition)
        for name in condition.compiled.inputs
        if name not in condition.metric_by_input
    }
    return _FlowInputs(set(flow.metrics) - references, references)


def _group_sensors(
    spec: SiteSpec, observed: Mapping[str, ObservedSensor]
) -> defaultdict[int | None, list[_Sensor]]:
    room_id_by_sensor = {dev_eui: room.id for room in spec.rooms for dev_eui in room.sensors}
    sensors_by_room = defaultdict(list)
    for dev_eui in {*room_id_by_sensor, *spec.sensors, *observed}:
        context_room_id, metrics = observed.get(dev_eui, (None, ()))
        tags = frozenset(spec.sensors[dev_eui].tags if dev_eui in spec.sensors else ())
        room_id = context_room_id or room_id_by_sensor.get(dev_eui)
        sensors_by_room[room_id].append(_Sensor(dev_eui, tags, metrics))
    return sensors_by_room


def find_matching_rooms(
    rule: RuleSpec, spec: SiteSpec, observed: Mapping[str, ObservedSensor]
) -> list[int]:
    """Return the rooms that `rule` selects and, if it has `sensorTags`, that have such a sensor."""
    sensors_by_room, selector = _group_sensors(spec, observed), rule.selector
    tags_by_room = {room.id: room.tags for room in spec.rooms}
    return [
        room_id
        for room_id in sorted({*tags_by_room, *rule.rooms, *filter(None, sensors_by_room)})
        if selector.matches(room_id, tags_by_room.get(room_id, ()))
        and (
            not rule.sensor_tags
            or any(
                sensor.tags.intersection(rule.sensor_tags) for sensor in sensors_by_room[room_id]
            )
        )
    ]
