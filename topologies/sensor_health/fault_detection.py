"""Detection of faults in readings that are in range: stuck values, spikes and disagreement."""

import math
from collections.abc import Iterable, Mapping

from domain.settings.ingest import SensorHealthSettings
from tables.sensor_index import SensorIndex
from tables.sensors import MetricState, SensorState
from topologies.outputs import StageOutputs
from topologies.sensor_health.disagreement import check_disagreement
from topologies.sensor_health.sensor_alarms import (
    SPIKE,
    STUCK,
    emit_anomaly,
    extend_alarm,
    open_sensor_alarm,
)

_SATURATION_VALUES = {("co2", 400.0), ("humidity", 100.0)}
"""Scale limits at which working sensors saturate."""
_SPIKE_RESIDUAL_RATIO = 0.25
"""A jump is a spike if at most this fraction of it remains in the next reading."""
_COMPARISON_INTERVAL_SECONDS = 900.0
"""How often a sensor without alarms is compared with its room."""
_RESOLUTION_TOLERANCE = 0.15
"""Relative. A step of 1 °F is within this of 0.5 °C."""
_PEER_MOVEMENT_STEPS = 3
"""A working coarse metric follows an agreeing peer that moves by this many coarse steps."""
_COARSE_FROZEN_FACTOR = 2.5
"""The factor on `stuck_seconds` if all metrics of a sensor are coarse, and all of them rest."""


class FaultDetector:
    """Compares readings with earlier ones, and with the room's sensors in `sensor_index`."""

    def __init__(self, settings: SensorHealthSettings, sensor_index: SensorIndex) -> None:
        self._settings = settings
        self._sensors_by_room = sensor_index.sensors_by_room
        metrics = settings.stuck_seconds | settings.spike_size | settings.disagreement_size
        self._stuck_seconds = {it: settings.stuck_seconds.get(it, math.inf) for it in metrics}
        self._spike_sizes = {it: settings.spike_size.get(it, math.inf) for it in metrics}

    def check_readings(
        self,
        sensor: SensorState,
        values: Mapping[str, float],
        measured_at: float,
        outputs: StageOutputs,
    ) -> None:
        """Check the newest in-range `values` of `sensor`, and append any faults to `outputs`."""
        metric_states, spike_sizes = sensor.metric_states, self._spike_sizes
        resting_metrics: tuple[str, ...] = ()
        for metric, value in values.items():
            if metric not in spike_sizes:
                continue
            try:
                metric_state = metric_states[metric]
            except KeyError:
                metric_states[metric] = MetricState(value, measured_at, measured_at)
                continue
            step = abs(value - metric_state.value)
            if step > spike_sizes[metric] or metric_state.spike_baseline is not None:
                self._check_spike(sensor, metric, value, spike_sizes[metric], outputs)
            metric_state.measured_at = measured_at
            if step > 0.0:
                if not 0.0 < metric_state.min_step <= step:
                    metric_state.min_step = step
                metric_state.value = value
                metric_state.unchanged_since = measured_at
                metric_state.equal_reading_count = 1
                metric_state.peer_range = None
            else:
                metric_state.equal_reading_count += 1
                if measured_at - metric_state.unchanged_since >= self._stuck_seconds[metric]:
                    resting_metrics += (metric,)
        for metric in resting_metrics:
            self._check_stuck(sensor, metric, metric_states[metric], outputs)
        if sensor.room_id is not None and (
            measured_at - sensor.compared_at >= _COMPARISON_INTERVAL_SECONDS or sensor.open_alarms
        ):
            sensor.compared_at = measured_at
            room_sensors = self._sensors_by_room[sensor.room_id]
            if len(room_sensors) > 1:
                for metric, tolerance in self._settings.disagreement_size.items():
                    if metric in values:
                        check_disagreement(
                            self._settings, sensor, metric, tolerance, room_sensors, outputs
                        )

    def reset_stuck_detection(self, sensor: SensorState, metrics: Iterable[str]) -> None:
        """Restart stuck detection for the `metrics` of `sensor` that were just out of range."""
        for metric in metrics:
            if metric_state := sensor.metric_states.get(metric):
                metric_state.unchanged_since = sensor.max_measured_at
                metric_state.equal_reading_count = 0

    def _check_stuck(
        self, sensor: SensorState, metric: str, metric_state: MetricState, outputs: StageOutputs
    ) -> None:
        if (
            metric_state.equal_reading_count < self._settings.stuck_readings
            or (metric, metric_state.value) in _SATURATION_VALUES
            or extend_alarm(sensor, STUCK, metric)
            or metric_state.measured_at - metric_state.unchanged_since
            < self._get_stuck_timeout(sensor, metric)
        ):
            return
        emit_anomaly(sensor, "STUCK", metric, metric_state, outputs)
        trace_values = {
            "value": metric_state.value,
            "unchanged_seconds": metric_state.measured_at - metric_state.unchanged_since,
            "readings": metric_state.equal_reading_count,
        }
        title = f"{metric} is stuck at {metric_state.value:g}"
        open_sensor_alarm(
            sensor, STUCK, metric, metric_state.measured_at, title, trace_values, outputs
        )

    def _get_stuck_timeout(self, sensor: SensorState, metric: str) -> float:
        """Return how long `metric` of a working `sensor` can keep one value."""
        stuck_seconds, metric_state = self._stuck_seconds[metric], sensor.metric_states[metric]
        if not self._is_coarse(metric, metric_state):
            return stuck_seconds
        lowest, highest = metric_state.peer_range or (0.0, 0.0)
        if highest - lowest >= _PEER_MOVEMENT_STEPS * self._settings.coarse_resolution[metric]:
            return stuck_seconds
        other_states = {it: state for it, state in sensor.metric_states.items() if it != metric}
        coarse_timeout = stuck_seconds * self._settings.coarse_stuck_factor
        if not other_states:
            return coarse_timeout
        is_coarse = all(self._is_coarse(it, state) for it, state in other_states.items())
        frozen_timeout = stuck_seconds * (_COARSE_FROZEN_FACTOR if is_coarse else 1)
        is_frozen = all(
            state.measured_at - state.unchanged_since >= frozen_timeout
            for state in other_states.values()
        )
        return frozen_timeout if is_frozen else coarse_timeout

    def _is_coarse(self, metric: str, metric_state: MetricState) -> bool:
        """Estimate the resolution from the steps of `metric_state`, or else from its only value."""
        resolution = self._settings.coarse_resolution.get(metric, math.inf)
        step_ratio = metric_state.min_step / resolution
        if resolution < math.inf and metric_state.value % resolution == 0:
            return not step_ratio or step_ratio > 1 - _RESOLUTION_TOLERANCE
        # A calibration offset or a unit conversion moves the values off the multiples.
        return any(abs(step_ratio / steps - 1) < _RESOLUTION_TOLERANCE for steps in (1, 2))

    def _check_spike(
        self,
        sensor: SensorState,
        metric: str,
        value: float,
        spike_size: float,
        outputs: StageOutputs,
    ) -> None:
        """Report the previous reading as a spike if `value` returns to the baseline before it."""
        metric_state, measured_at = sensor.metric_states[metric], sensor.max_measured_at
        baseline, metric_state.spike_baseline = metric_state.spike_baseline, None
        if measured_at - metric_state.measured_at > self._settings.max_gap_seconds:
            return
        if baseline is not None and abs(value - baseline) <= _SPIKE_RESIDUAL_RATIO * abs(
            metric_state.value - baseline
        ):
            emit_anomaly(sensor, "SPIKE", metric, metric_state, outputs)
            if not extend_alarm(sensor, SPIKE, metric):
                trace_values = {"before": baseline, "value": metric_state.value, "after": value}
                title = f"{metric} spiked to {metric_state.value:g}"
                open_sensor_alarm(sensor, SPIKE, metric, measured_at, title, trace_values, outputs)
        elif abs(value - metric_state.value) > spike_size:
            metric_state.spike_baseline = metric_state.value
