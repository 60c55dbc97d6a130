"""Aggregates replay results in memory that is independent of their number."""

from collections import Counter
from dataclasses import dataclass

from app.replay.records import IgnoredInput, RejectedInput, ReplayResult
from domain.flows.compiler import CompiledFlow
from domain.flows.run_statistics import FlowRunStatistics
from domain.records.alarms import AlarmRecord, AlertEvent, FactoryAlert
from domain.records.factories import FactoryEvent, RiskAssessment
from domain.records.readings import SensorReadings
from domain.site.snapshot import Site


@dataclass(slots=True)
class FlowSummary:
    """Totals of `flow` over all its rooms."""

    flow: CompiledFlow
    runs: FlowRunStatistics
    alert_count: int = 0
    first_alert_at: float | None = None
    last_alert_at: float | None = None


class ReplaySummary:
    def __init__(self, site: Site) -> None:
        flows = {flow.id: flow for flows in site.flows.values() for flow in flows}
        self.run_statistics = {flow.id: FlowRunStatistics(flow) for flow in flows.values()}
        """Pass it to the `ReplayEngine`, which updates it."""
        self.flows = {
            flow.id: FlowSummary(flow, self.run_statistics[flow.id]) for flow in flows.values()
        }
        self.uplink_count = 0
        self.unassigned_uplink_count = 0
        self.reading_count = 0
        self.out_of_range_count = 0
        self.factory_message_count = 0
        self.alert_count = 0
        self.opened_alarm_count = 0
        self.cleared_alarm_count = 0
        self.first_measured_at = float("inf")
        self.last_measured_at = float("-inf")
        self.ignored_counts: Counter[str] = Counter()
        self.rejected_counts: Counter[str] = Counter()
        self.factory_risks: dict[str, RiskAssessment] = {}
        """The latest risk assessment, keyed by factory id."""

    def add_result(self, result: ReplayResult) -> None:
        match result:
            case SensorReadings():
                self.add_readings(result)
            case FactoryEvent():
                self.factory_message_count += result.processed is not None
                if result.latest and result.latest.risk:
                    self.factory_risks[result.factory_id] = result.latest.risk
            case AlertEvent() | FactoryAlert():
                self._add_alert(result)
            case AlarmRecord():
                self.opened_alarm_count += result.state == "open"
                self.cleared_alarm_count += result.state == "cleared"
            case IgnoredInput():
                self.ignored_counts[result.reason] += 1
            case RejectedInput():
                self.rejected_counts[result.reason] += 1

    def add_readings(self, readings: SensorReadings) -> None:
        self.uplink_count += 1
        self.reading_count += len(readings.values) + len(readings.extras)
        if readings.out_of_range:
            self.reading_count += len(readings.out_of_range)
            self.out_of_range_count += len(readings.out_of_range)
        if readings.room_id is None:
            self.unassigned_uplink_count += 1
        if readings.measured_at < self.first_measured_at:
            self.first_measured_at = readings.measured_at
        if readings.measured_at > self.last_measured_at:
            self.last_measured_at = readings.measured_at

    def _add_alert(self, alert: AlertEvent | FactoryAlert) -> None:
        self.alert_count += 1
        if isinstance(alert, AlertEvent) and alert.flow_id:
            flow_summary = self.flows[alert.flow_id]
            flow_summary.alert_count += 1
            flow_summary.first_alert_at = flow_summary.first_alert_at or alert.detected_at
            flow_summary.last_alert_at = alert.detected_at
