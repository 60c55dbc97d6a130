"""Detection of a sensor that has left the other sensors of its room."""

import math
from collections.abc import Mapping
from statistics import median_low

from domain.settings.ingest import SensorHealthSettings
from tables.sensors import MetricState, SensorState
from topologies.outputs import StageOutputs
from topologies.sensor_health.sensor_alarms import (
    DISAGREEMENT,
    emit_anomaly,
    extend_alarm,
    get_alarm_key,
    open_sensor_alarm,
)

_CLEAR_TOLERANCE_RATIO = 0.75
"""The fraction of the tolerance that applies while a disagreement alarm is open."""
_MAX_AGREEMENT_SCORE = 96
"""The comparisons of about one day."""


def check_disagreement(
    settings: SensorHealthSettings,
    sensor: SensorState,
    metric: str,
    tolerance: float,
    room_sensors: Mapping[str, SensorState],
    outputs: StageOutputs,
) -> None:
    """Report `sensor` if it agreed with a peer before, and no peer is within `tolerance`."""
    metric_state = sensor.metric_states[metric]
    if sensor.open_alarms and get_alarm_key(DISAGREEMENT, metric) in sensor.open_alarms:
        tolerance *= _CLEAR_TOLERANCE_RATIO
    # The previous peer usually still agrees, which saves a scan of the room.
    previous_peer = room_sensors.get(metric_state.agreeing_peer or "")
    if previous_peer and _measure_difference(settings, sensor, previous_peer, metric) <= tolerance:
        _record_agreement(metric_state, metric, previous_peer)
    else:
        _compare_with_room(settings, sensor, metric, tolerance, room_sensors, outputs)


def _compare_with_room(
    settings: SensorHealthSettings,
    sensor: SensorState,
    metric: str,
    tolerance: float,
    room_sensors: Mapping[str, SensorState],
    outputs: StageOutputs,
) -> None:
    metric_state = sensor.metric_states[metric]
    differences = {
        dev_eui: _measure_difference(settings, sensor, peer, metric)
        for dev_eui, peer in room_sensors.items()
        if peer is not sensor and metric in peer.metric_states
    }
    if not differences:
        return
    min_difference, closest_dev_eui = min(zip(differences.values(), differences, strict=True))
    if min_difference <= tolerance:
        metric_state.peer_range = None
        _record_agreement(metric_state, metric, room_sensors[closest_dev_eui])
        return
    disagreeing_peers = [room_sensors[it] for it in differences if differences[it] < math.inf]
    # Silent peers neither confirm nor refute a disagreement: an open alarm stays open.
    if extend_alarm(sensor, DISAGREEMENT, metric) or not disagreeing_peers:
        metric_state.disagreeing_since = None
    elif not (
        former_peers := _find_former_peers(metric_state, metric, disagreeing_peers, tolerance)
    ):
        metric_state.disagreeing_since = None
        metric_state.agreement_score = max(metric_state.agreement_score - 1, -_MAX_AGREEMENT_SCORE)
    elif metric_state.disagreeing_since is None:
        metric_state.disagreeing_since = metric_state.measured_at
    elif metric_state.measured_at - metric_state.disagreeing_since >= settings.disagreement_seconds:
        _report_disagreement(sensor, metric, former_peers, outputs)


def _measure_difference(
    settings: SensorHealthSettings, sensor: SensorState, peer: SensorState, metric: str
) -> float:
    """Return how far `metric` of `sensor` is from `peer`: infinite if no reading is comparable."""
    metric_state, peer_state = sensor.metric_states[metric], peer.metric_states.get(metric)
    if (
        not peer_state
        or abs(metric_state.measured_at - peer_state.measured_at) > settings.max_gap_seconds
    ):
        return math.inf
    return abs(metric_state.value - peer_state.value)


def _record_agreement(metric_state: MetricState, metric: str, peer: SensorState) -> None:
    peer_value = peer.metric_states[metric].value
    peer_range = metric_state.peer_range
    if peer_range is None:
        metric_state.peer_range = peer_value, peer_value
    elif not peer_range[0] < peer_value < peer_range[1]:
        metric_state.peer_range = min(peer_value, peer_range[0]), max(peer_value, peer_range[1])
    metric_state.agreeing_peer, metric_state.disagreeing_since = peer.dev_eui, None
    if metric_state.agreement_score < _MAX_AGREEMENT_SCORE:
        metric_state.agreement_score += 1


def _find_former_peers(
    metric_state: MetricState, metric: str, peers: list[SensorState], tolerance: float
) -> list[SensorState]:
    """Return the `peers` that measure the same thing as the owner of `metric_state` did.

    They are the peer with which it last agreed, and those within `tolerance` of that peer. There
    are none if agreement was the exception, as when a freezer defrosts beside a thermometer.
    """
    value_by_peer = {peer.dev_eui: peer.metric_states[metric].value for peer in peers}
    if metric_state.agreement_score <= 0 or metric_state.agreeing_peer not in value_by_peer:
        return []
    reference_value = value_by_peer[metric_state.agreeing_peer]
    return [it for it in peers if abs(value_by_peer[it.dev_eui] - reference_value) <= tolerance]


def _report_disagreement(
    sensor: SensorState, metric: str, peers: list[SensorState], outputs: StageOutputs
) -> None:
    metric_state = sensor.metric_states[metric]
    trace_values: dict[str, object] = {
        "value": metric_state.value,
        "others": median_low(peer.metric_states[metric].value for peer in peers),
        "peers": len(peers),
    }
    title = f"{metric} disagrees with the rest of the room"
    if len(peers) == 1:
        # With two sensors the faulty one cannot be identified, so they share one alarm.
        if get_alarm_key(DISAGREEMENT, metric) in peers[0].open_alarms:
            return
        title = f"{metric} disagrees with {peers[0].dev_eui}; either may be wrong"
    emit_anomaly(sensor, "DISAGREEMENT", metric, metric_state, outputs)
    open_sensor_alarm(
        sensor, DISAGREEMENT, metric, metric_state.measured_at, title, trace_values, outputs
    )
