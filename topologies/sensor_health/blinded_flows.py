"""The flows that depend on a sensor, which determine the severity of its alarms."""

from functools import lru_cache

from domain.flows.compiler import CompiledFlow
from domain.severity import Severity, get_default_severity, get_highest_severity
from domain.site.snapshot import Site
from tables.sensors import SensorState

_UNLISTED_ROOM_ID = -1
"""No site lists this room, so its flows are those that run in every room."""


def find_blinded_flows(site: Site, sensor: SensorState, metric: str | None) -> list[CompiledFlow]:
    """Return the active flows of `site` that need `metric` from `sensor`.

    These are flows of its room and, for a reference sensor, the flows that read the reference.
    If `metric` is None, return those that need any metric that `sensor` has reported. A sensor
    that has reported nothing may provide any metric.
    """
    metrics = {metric} if metric else {*(sensor.last_metrics or ()), *sensor.metric_reports}
    config = site.get_sensor(sensor.dev_eui)
    flows = [
        flow
        for flow in (() if sensor.room_id is None else site.flows.get(sensor.room_id, ()))
        if flow.watches_sensor(config.tags) and not (metrics and metrics.isdisjoint(flow.metrics))
    ]
    if config.reference:
        prefix = f"{config.reference}_"
        input_names = {prefix + metric.lower() for metric in metrics}
        flows += [
            flow
            for name, flow in _list_reference_inputs(site)
            if (name in input_names if input_names else name.startswith(prefix))
        ]
    return flows


def get_blinded_severity(
    site: Site, sensor: SensorState, alarm_type: str, metric: str | None
) -> Severity:
    """Return the severity of `alarm_type`, or that of the most severe blinded flow if higher."""
    flow_severities = (flow.severity for flow in find_blinded_flows(site, sensor, metric))
    return get_highest_severity([get_default_severity(alarm_type), *flow_severities])


@lru_cache(maxsize=2)
def _list_reference_inputs(site: Site) -> list[tuple[str, CompiledFlow]]:
    """Return `(input name, flow)` for each reference input of the active flows of `site`."""
    flows_by_id = {
        flow.id: flow
        for room_flows in (site.flows.get(_UNLISTED_ROOM_ID, ()), *site.flows.values())
        for flow in room_flows
    }
    return [(name, flow) for flow in flows_by_id.values() for name in flow.reference_inputs]
