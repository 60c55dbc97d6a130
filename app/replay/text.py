"""Formats replay results as text: one line per event, then a summary."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from app.replay.records import RejectedInput, ReplayResult
from app.replay.summary import FlowSummary, ReplaySummary
from domain.records.alarms import AlarmRecord, AlertEvent, FactoryAlert, NodeResult
from domain.records.messages import FailureRecord
from domain.records.notifications import Notification
from domain.records.readings import SensorReadings
from domain.records.rooms import FlowTrace, TraceStep
from domain.site.snapshot import Site

_MAX_REJECTIONS = 20
_MAX_SILENT_SENSORS = 5
_DISCARD_DESCRIPTIONS = {
    "own_time_ignored": "with no tst lay too far ahead of the others, so the clock's time was "
    "used: record with tst, or replay each period alone",
    "time_implausible": "had a time too far from the arrival time, which was used instead",
    "time_missing": "had no time, so the arrival time was used",
}


class TextReporter:
    """Returned lines contain unescaped user text: pass them to `escape_unprintable`."""

    def __init__(
        self, site: Site, summary: ReplaySummary, expected_sensors: Iterable[str] = ()
    ) -> None:
        """`summary` receives each result. Its text lists silent `expected_sensors`."""
        self._silent_sensors = set(expected_sensors)
        self._site = site
        self._summary = summary

    def report_result(self, result: ReplayResult) -> list[str]:
        """Add `result` to the summary, and return the lines to print for it."""
        if isinstance(result, SensorReadings):
            self._summary.add_readings(result)
            self._silent_sensors.discard(result.dev_eui)
            return []
        self._summary.add_result(result)
        match result:
            case FlowTrace():
                location = self._format_room(result.room_id)
                text = f"run      {location}: {result.flow_name}"
                heading = self._format_event(result.timestamp, text)
                return [heading, *(_format_step(step) for step in result.steps[1:])]
            case AlertEvent():
                text = f"ALERT    {self._format_alert(result)}"
                return [self._format_event(result.detected_at, text)]
            case FactoryAlert():
                text = f"ALERT    {_format_factory_alert(result)}"
                return [self._format_event(result.detected_at, text)]
            case AlarmRecord():
                return [self._format_event(result.at, self._format_alarm(result))]
            case Notification():
                text = f"notify   {result.receiver}: {result.title}"
                return [self._format_event(result.at, text)]
            case FailureRecord():
                text = f"failed   {result.flow_name}: {result.exception_type}: {result.message}"
                return [self._format_event(result.failed_at, text)]
            case RejectedInput() if self._summary.rejected_counts.total() <= _MAX_REJECTIONS:
                return [f"line {result.line} rejected: {result.reason}: {result.detail}"]
        return []

    def format_summary(self, discard_counts: Mapping[str, int]) -> Iterator[str]:
        summary = self._summary
        yield ""
        yield f"Summary (times in {self._site.timezone})"
        if summary.uplink_count:
            start = self._format_time(summary.first_measured_at)
            yield f"  Period     {start} to {self._format_time(summary.last_measured_at)}"
        yield f"  Uplinks    {summary.uplink_count:,}"
        yield (
            f"  Readings   {summary.reading_count:,}, "
            f"of which {summary.out_of_range_count:,} out of range"
        )
        if summary.factory_risks:
            messages = _format_count(summary.factory_message_count, "message")
            yield f"  Factories  {len(summary.factory_risks):,}, {messages}"
        yield f"  Ignored    {_format_reason_counts(summary.ignored_counts)}"
        yield f"  Rejected   {_format_reason_counts(summary.rejected_counts)}"
        yield f"  Alerts     {summary.alert_count:,}"
        yield (
            f"  Alarms     {summary.opened_alarm_count:,} opened, "
            f"{summary.cleared_alarm_count:,} cleared"
        )
        if summary.unassigned_uplink_count:
            uplinks = _format_count(summary.unassigned_uplink_count, "uplink")
            yield f"  Note: {uplinks} had no room, and ran no flow"
        if summary.uplink_count and self._silent_sensors:
            names = ", ".join(sorted(self._silent_sensors)[:_MAX_SILENT_SENSORS])
            ellipsis = ", ..." if len(self._silent_sensors) > _MAX_SILENT_SENSORS else ""
            sensors = _format_count(len(self._silent_sensors), "listed sensor")
            yield f"  Note: {sensors} not heard: {names}{ellipsis}"
        for code, count in discard_counts.items():
            if code in _DISCARD_DESCRIPTIONS:
                yield f"  Note: {_format_count(count, 'line')} {_DISCARD_DESCRIPTIONS[code]}"
            else:
                yield f"  Note: {count:,} {code}"
        if summary.rejected_counts.total() > _MAX_REJECTIONS:
            yield f"  Note: {_MAX_REJECTIONS} rejections are shown; --format jsonl gives all"
        for flow in summary.flows.values():
            yield from self._format_flow_summary(flow)
        for name, risk in sorted(summary.factory_risks.items()):
            yield f"Factory {name}: ended {risk.level}, score {risk.score:g}"

    def _format_flow_summary(self, summary: FlowSummary) -> Iterator[str]:
        flow = summary.flow
        if not summary.runs.run_count:
            schedule_suffix = " during its schedule" if flow.schedule_intervals else ""
            yield f"Flow {flow.name}: never ran, as its rooms had no reading{schedule_suffix}"
            return
        alerts = _format_count(summary.alert_count, "alert")
        line = f"Flow {flow.name}: {alerts} in {_format_count(summary.runs.run_count, 'run')}"
        if summary.first_alert_at and summary.last_alert_at:
            line += f", first at {self._format_time(summary.first_alert_at)}"
            line += f", last at {self._format_time(summary.last_alert_at)}"
        yield line
        for step in flow.steps:
            if reason := summary.runs.no_data_reasons.get(step.node_id):
                yield f"  {step.name} ({step.metric}) never had data: {reason}"

    def _format_alert(self, alert: AlertEvent) -> str:
        causes = ", ".join(
            _format_cause(node) for node in alert.node_results if node.value is not None
        )
        location = self._format_room(alert.room_id) + (
            f", {alert.device_eui}" if alert.device_eui else ""
        )
        return f"{alert.alert_type}  {location}: {alert.alert_title} ({causes})"

    def _format_alarm(self, alarm: AlarmRecord) -> str:
        room = None if alarm.room_id is None else self._format_room(alarm.room_id)
        building = f"Building {alarm.building_id}" if alarm.building_id else None
        location = ", ".join(filter(None, (room, alarm.dev_eui, building)))
        state = "opened " if alarm.state == "open" else "cleared"
        return f"{state}  {alarm.type}  {location and f'{location}: '}{alarm.title}"

    def _format_room(self, room_id: int) -> str:
        room = self._site.rooms.get(room_id)
        return room.name if room else f"Room {room_id}"

    def _format_event(self, timestamp: float, text: str) -> str:
        return f"{self._format_time(timestamp)}  {text}"

    def _format_time(self, timestamp: float) -> str:
        date_time = datetime.fromtimestamp(timestamp, self._site.timezone)
        return f"{date_time.date()} {date_time.time().isoformat('seconds')}"


def _format_factory_alert(alert: FactoryAlert) -> str:
    causes = ", ".join(dict.fromkeys(map(_format_factory_cause, alert.top_causes)))
    change = f"{alert.factory_id}: {alert.level}, score {alert.score:g}"
    return f"{alert.alert_type}  {change}{causes and f' ({causes})'}"


def _format_factory_cause(cause: Mapping[str, object]) -> str:
    value = cause.get("value")
    return str(cause.get("field")) + ("" if value is None else f" {value}")


def _format_cause(node: NodeResult) -> str:
    text = f"{node.metric_type} {node.value:g} {node.unit or ''}".rstrip()
    if node.operator and node.threshold is not None:
        text += f" {'not ' if node.branch == 'FALSE' else ''}{node.operator} {node.threshold:g}"
    elif node.threshold is not None:
        text += f", outside the valid range that ends at {node.threshold:g}"
    return text


def _format_step(step: TraceStep) -> str:
    text = f"    {step.outcome:<8} {step.name}"
    if step.metric:
        value = "" if step.value is None else f" {step.value:g}"
        text += f": {step.metric}{value} {step.operator} {step.threshold:g} {step.unit}"
    return f"{text} ({step.reason})" if step.reason else text


def _format_reason_counts(counts: Counter[str]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common())
    return f"{counts.total():,} ({reasons})" if counts else "0"


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
