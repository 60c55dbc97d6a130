"""Clearing of a room's alarms when a sensor leaves the room."""

from collections.abc import Collection, Iterable

from domain.records.rooms import OpenFlowAlarm
from tables.rooms import FlowState, RoomSensorState
from topologies.alarms import MOVED
from topologies.outputs import StageOutputs
from topologies.rule_engine.flow_alarms import clear_flow_alarm, get_alarm_key
from topologies.rule_engine.flow_runner import FlowRunner


def clear_alarms_of_sensor(
    runners: Iterable[FlowRunner],
    removed_sensor: RoomSensorState,
    remaining_sensors: Collection[RoomSensorState],
    timestamp: float,
    reason: str,
    outputs: StageOutputs,
) -> list[FlowState]:
    """Clear, for `reason`, the alarms that rest on `removed_sensor`. Return the changed states.

    `runners` must no longer see that sensor. The room's own alarm stays open if its cause lasts
    among `remaining_sensors`.
    """
    dev_eui, changed_states = removed_sensor.dev_eui, []
    explanation = "moved to another room" if reason == MOVED else reason
    trace = [{"reason": f"the sensor was {explanation}", "dev_eui": dev_eui}]
    for runner in runners:
        for key, alarm in sorted(runner.flow_state.alarms.items()):
            if key == get_alarm_key(alarm.identity, dev_eui) or (
                key == alarm.identity
                and _depends_on_sensor(alarm, removed_sensor, remaining_sensors)
                and not runner.is_cause_present(key, timestamp)
            ):
                clear_flow_alarm(runner.flow_state, key, timestamp, reason, trace, outputs)
                changed_states.append(runner.flow_state)
    return changed_states


def _depends_on_sensor(
    alarm: OpenFlowAlarm, sensor: RoomSensorState, other_sensors: Collection[RoomSensorState]
) -> bool:
    """Return True if the room's `alarm` names `sensor`, or needs a metric that only it reports."""
    return alarm.dev_eui == sensor.dev_eui or any(
        metric in sensor.latest and not any(metric in other.latest for other in other_sensors)
        for metric in alarm.metrics
    )
