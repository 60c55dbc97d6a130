"""The open alarms of one flow in one room: ids, records, closing and reconciliation."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

from domain.flows.alarm_definitions import AlarmDefinition
from domain.ids import derive_id
from domain.records.alarms import AlarmRecord
from domain.records.rooms import OpenFlowAlarm
from domain.site.snapshot import Site
from tables.rooms import FlowState, RoomSensorState
from topologies.alarms import CLOSED, REMOVED, REPLACED, build_cleared_alarm, build_open_alarm
from topologies.outputs import StageOutputs


def get_alarm_key(identity: str, dev_eui: str | None) -> str:
    """Return the `FlowState.alarms` key of sensor `dev_eui`'s alarm, or of the room's if None."""
    return identity if dev_eui is None else f"{dev_eui}\n{identity}"


def allocate_alarm_id(flow_state: FlowState, identity: str, opened_at: float) -> str:
    """Return an id for an alarm that opens at `opened_at`, distinct from all earlier ones."""
    id_parts = ("alarm", flow_state.room_id, flow_state.flow_id, identity, opened_at)
    if opened_at > flow_state.last_opened_at:
        flow_state.last_opened_at = opened_at
        return derive_id(*id_parts)
    flow_state.id_sequence_number += 1
    return derive_id(*id_parts, flow_state.id_sequence_number)


def build_flow_alarm(
    flow_state: FlowState, alarm: OpenFlowAlarm, trace: Iterable[dict[str, Any]] = ()
) -> AlarmRecord:
    """Return the record that opens `alarm` for the room and flow of `flow_state`."""
    return build_open_alarm(
        alarm.id,
        alarm.type,
        alarm.title,
        alarm.opened_at,
        trace,
        room_id=flow_state.room_id,
        dev_eui=alarm.dev_eui,
        flow_id=flow_state.flow_id,
        severity=alarm.severity,
    )


def clear_flow_alarm(
    flow_state: FlowState,
    key: str,
    cleared_at: float,
    reason: str,
    trace: Iterable[dict[str, Any]],
    outputs: StageOutputs,
) -> None:
    """Remove alarm `key` from `flow_state`, and append the record that clears it to `outputs`."""
    alarm = flow_state.alarms.pop(key)
    flow_state.last_opened_at = max(flow_state.last_opened_at, alarm.opened_at)
    outputs.alarms.append(
        build_cleared_alarm(build_flow_alarm(flow_state, alarm), cleared_at, trace, reason)
    )


def close_flow_alarms(
    flow_state: FlowState,
    alarm_ids: Container[str],
    sensors: Mapping[str, RoomSensorState],
    timestamp: float,
    outputs: StageOutputs,
) -> bool:
    """Clear the alarms in `alarm_ids`, which an admin closed. Return True if there were any.

    Each opens again with the first reading, newer than those in `sensors`, that shows its cause.
    """
    closed_alarms = [item for item in flow_state.alarms.items() if item[1].id in alarm_ids]
    for key, alarm in closed_alarms:
        flow_state.closed_reading_times[key] = max(
            (
                sensor.latest[metric].updated_at
                for sensor in sensors.values()
                if key == alarm.identity or sensor.dev_eui == alarm.dev_eui
                for metric in sensor.latest.keys() & alarm.metrics
            ),
            default=0.0,
        )
        trace = [{"reason": "an admin closed the alarm"}]
        clear_flow_alarm(flow_state, key, timestamp, CLOSED, trace, outputs)
    return bool(closed_alarms)


def reconcile_flow_alarms(
    flow_state: FlowState,
    definitions: Mapping[str, AlarmDefinition],
    metrics_by_sensor: Mapping[str, Container[str]],
    site: Site,
    timestamp: float,
    outputs: StageOutputs,
) -> None:
    """Adapt the alarms of `flow_state` to the edited flow's `definitions`, keeping their ids.

    `metrics_by_sensor` has the sensors that the flow sees. An alarm that no reading could clear
    any more is cleared at `timestamp`.
    """
    for key, alarm in sorted(flow_state.alarms.items(), key=lambda item: item[1].opened_at):
        explanation = "the flow was removed, deactivated or changed"
        if not definitions and flow_state.room_id not in site.rooms:
            explanation = "the room was removed"
        if definition := definitions.get(alarm.identity):
            is_per_sensor = definition.is_per_sensor and not (
                key == alarm.identity and definition.combines_sensors
            )
            dev_eui = alarm.dev_eui if is_per_sensor else None
            metrics = {branch.step.metric or "" for branch in definition.final_branches}
            if alarm.metrics:
                metrics.intersection_update(alarm.metrics)
            if dev_eui is not None and dev_eui not in metrics_by_sensor:
                metrics, explanation = set(), "the sensor was removed from the room or the flow"
            elif dev_eui is not None and not alarm.metrics:
                metrics = {metric for metric in metrics if metric in metrics_by_sensor[dev_eui]}
            new_key = get_alarm_key(alarm.identity, dev_eui)
            has_subject = dev_eui is not None or not is_per_sensor
            if metrics and has_subject and flow_state.alarms.get(new_key, alarm) is alarm:
                alarm.metrics = tuple(sorted(metrics))
                if new_key != key:
                    flow_state.alarms[new_key] = flow_state.alarms.pop(key)
                continue
        reason = REMOVED
        if alarm.dev_eui in site.replaced_sensors:
            reason, explanation = REPLACED, "the sensor was replaced"
        clear_flow_alarm(flow_state, key, timestamp, reason, [{"reason": explanation}], outputs)
