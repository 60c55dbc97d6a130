"""The health checks that run on each sensor's newest readings, and after a change of the site."""

from domain.records.readings import SensorReadings
from domain.severity import is_more_severe
from domain.site.catalog import get_catalog
from domain.site.snapshot import Site
from tables.sensor_index import SensorIndex
from tables.sensors import SensorState
from topologies.alarms import METRIC_STALE, REMOVED, build_raised_alarm
from topologies.outputs import StageOutputs
from topologies.sensor_health.blinded_flows import find_blinded_flows, get_blinded_severity
from topologies.sensor_health.fault_detection import FaultDetector
from topologies.sensor_health.reporting_interval import (
    get_metric_intervals,
    get_sensor_interval,
    merge_equal_estimates,
    update_intervals,
)
from topologies.sensor_health.sensor_alarms import (
    ANOMALY,
    SILENT,
    clear_alarms_early,
    clear_recovered_alarms,
)
from topologies.sensor_health.stale_metrics import check_stale_metrics

_BLINDING_ALARM_TYPES = (ANOMALY, METRIC_STALE, SILENT)


class SensorHealthMonitor:
    """Checks the sensors in `sensor_index` under one `site` snapshot."""

    def __init__(self, site: Site, sensor_index: SensorIndex) -> None:
        self._site = site
        self._settings = site.settings.sensors
        self._sensor_index = sensor_index
        self._state_metrics = sorted(get_catalog(site).state_metrics)
        self._fault_detector = FaultDetector(self._settings, sensor_index)

    def check_readings(
        self,
        sensor: SensorState,
        readings: SensorReadings,
        is_periodic: bool,
        outputs: StageOutputs,
    ) -> None:
        """Run interval estimation and fault detection on the newest `readings` of `sensor`.

        `is_periodic` is False if their time is unrelated to the sensor's reporting interval.
        """
        measured_at, values = readings.measured_at, readings.values
        update_intervals(sensor, readings, self._state_metrics, is_periodic)
        if sensor.metric_reports:
            check_stale_metrics(self._site, sensor, values, outputs)
            # State changes and a configured interval apply to the estimates in different ways.
            if len(values) == len(sensor.metric_reports) and not (
                sensor.state_readings or sensor.dev_eui in self._site.sensor_intervals
            ):
                merge_equal_estimates(sensor)
        if readings.out_of_range:
            self._fault_detector.reset_stuck_detection(sensor, readings.out_of_range)
        self._fault_detector.check_readings(sensor, values, measured_at, outputs)
        if sensor.open_alarms:
            clear_recovered_alarms(sensor, values.keys() | readings.extras, self._settings, outputs)

    def add_intervals(self, sensor: SensorState, readings: SensorReadings) -> None:
        """Store the reporting intervals of `sensor` in `readings`, for the rule engine."""
        readings.interval_seconds = get_sensor_interval(self._site, sensor)
        if sensor.metric_reports:
            readings.metric_intervals = get_metric_intervals(sensor, readings)

    def apply_flow_changes(self, timestamp: float, outputs: StageOutputs) -> None:
        """Update, at `timestamp`, the open alarms that depend on the flows of the site.

        `METRIC_STALE` clears if no flow needs its metric. A severity rises but never falls.
        """
        site = self._site
        for dev_eui in sorted(self._sensor_index.find_alarmed_sensors()):
            sensor = self._sensor_index.sensors[dev_eui]
            for key, open_alarm in sorted(sensor.open_alarms.items()):
                alarm = open_alarm.alarm
                if alarm.type not in _BLINDING_ALARM_TYPES:
                    continue
                severity = get_blinded_severity(site, sensor, alarm.type, alarm.metric)
                if alarm.type == METRIC_STALE and not find_blinded_flows(
                    site, sensor, alarm.metric
                ):
                    clear_alarms_early(sensor, [key], timestamp, REMOVED, outputs)
                elif is_more_severe(severity, alarm.severity):
                    open_alarm.alarm = build_raised_alarm(alarm, timestamp, severity)
                    outputs.alarms.append(open_alarm.alarm)
                else:
                    continue
                self._sensor_index.mark_changed(sensor)
