"""Replays one room's data through a draft flow, and summarizes the result for a chart.

The API runs a backtest in a subprocess, so all arguments and results must be picklable.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from msgspec import Struct

from app.replay.engine import ReplayEngine
from app.replay.history import read_history
from app.replay.records import RejectedInput, ReplayInput
from app.replay.sources import RecordingReader
from app.replay.summary import ReplaySummary
from app.replay.table import CsvOptions
from bridges.history.base import History
from domain.flows.spec import FlowSpec
from domain.records.alarms import AlarmRecord, AlertEvent
from domain.records.messages import FailureRecord, MqttMessage
from domain.records.readings import SensorReadings
from domain.records.rooms import FlowTrace, TraceStep
from domain.site.room_flows import CompileContext, ParameterizedFlow
from domain.site.snapshot import Site
from topologies.ingest.parsing.uplink import parse_uplink
from topologies.outputs import StageOutputs

_MAX_LISTED_EVENTS = 500
_MAX_SERIES = 40
_MAX_LISTED_REJECTIONS = 5
_CHART_BUCKET_COUNT = 500


class BacktestSeries(Struct, rename="camel"):
    metric: str
    dev_eui: str
    points: list[tuple[float, float]]
    """(timestamp, value) pairs, downsampled to the minimum and maximum of each time bucket."""


class BacktestAlert(Struct):
    at: float
    title: str
    steps: list[TraceStep]


class BacktestAlarm(Struct, rename="camel"):
    opened_at: float
    cleared_at: float | None


class BacktestResult(Struct, rename="camel"):
    uplinks: int
    runs: int
    alert_count: int
    alerts: list[BacktestAlert]
    """The earliest alerts; `alert_count` is the total."""
    alarms: list[BacktestAlarm]
    series: list[BacktestSeries]
    no_data: dict[int | str, str]
    """For each condition that never had data, the reason, keyed by node id."""
    rejected_count: int
    rejected: list[RejectedInput]
    """The first rejected lines; `rejected_count` is the total."""
    left_out: Counter[str]
    """Counts of skipped inputs by reason, such as `out_of_range` or `other_room`."""
    unused_columns: list[str]
    failure: str | None


@dataclass(frozen=True)
class BacktestJob:
    site: Site
    """`site.flows` is replaced by `draft`."""
    room_id: int
    draft: FlowSpec
    added_metrics: list[str]

    def run_on_history(self, history: History, since: float, until: float) -> BacktestResult:
        """Backtest on the room's readings in `history` between `since` and `until`."""
        inputs = read_history(history, self.site, [self.room_id], since, until)
        return self._run_replay(self._build_draft_site(), inputs, until)

    def run_on_file(self, path: Path, encoding: str, options: CsvOptions) -> BacktestResult:
        """Backtest on the recording at `path`. Raise `InputError` if its format is unrecognized."""
        site = self._build_draft_site()
        with path.open("rb") as file:
            reader = RecordingReader(file, encoding)
            if not reader.is_csv:
                site = self._assign_fallback_sensors(site, reader.read_inputs(site))
        with path.open("rb") as file:
            reader = RecordingReader(file, encoding)
            result = self._run_replay(site, reader.read_inputs(site, options), None)
        result.unused_columns = reader.unused_columns
        return result

    def _build_draft_site(self) -> Site:
        context = CompileContext(frozenset(self.added_metrics), self.site.holidays)
        room = self.site.rooms.get(self.room_id)
        draft = ParameterizedFlow("draft", self.draft, context)
        flow = draft.bind_parameters(room.parameters if room else {})
        return replace(self.site, flows={self.room_id: (flow,)})

    def _assign_fallback_sensors(self, site: Site, inputs: Iterable[ReplayInput]) -> Site:
        """Return `site`; if `inputs` has no sensor of the room, assign unassigned sensors to it."""
        fallback_room_ids = {}
        for record in inputs:
            if isinstance(record, MqttMessage) and (
                uplink := parse_uplink(record, site, StageOutputs())
            ):
                if site.room_id_by_sensor.get(uplink.dev_eui) == self.room_id:
                    return site
                fallback_room_ids[uplink.dev_eui] = self.room_id
        return replace(site, room_id_by_sensor=fallback_room_ids | dict(site.room_id_by_sensor))

    def _run_replay(
        self, site: Site, inputs: Iterable[ReplayInput], until: float | None
    ) -> BacktestResult:
        summary = ReplaySummary(site)
        [flow_summary] = summary.flows.values()
        series_data: defaultdict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
        alerts: list[BacktestAlert] = []
        alarms: dict[str, BacktestAlarm] = {}
        rejected: list[RejectedInput] = []
        steps: list[TraceStep] = []
        other_room_count, failure = 0, None
        engine = ReplayEngine(site, traces=True, run_statistics=summary.run_statistics)
        for result in engine.run(inputs, until):
            summary.add_result(result)
            match result:
                case SensorReadings() if result.room_id != self.room_id:
                    other_room_count += 1
                case SensorReadings():
                    for metric in result.values.keys() & flow_summary.flow.metrics:
                        key = metric, result.dev_eui
                        if key in series_data or len(series_data) < _MAX_SERIES:
                            series_data[key].extend((result.measured_at, result.values[metric]))
                case FlowTrace():
                    steps = result.steps
                case AlertEvent(flow_id=str()) if len(alerts) < _MAX_LISTED_EVENTS:
                    alerts.append(BacktestAlert(result.detected_at, result.alert_title, steps))
                case AlarmRecord(flow_id=str()) if (
                    result.id in alarms or len(alarms) < _MAX_LISTED_EVENTS
                ):
                    cleared_at = result.at if result.state == "cleared" else None
                    alarms[result.id] = BacktestAlarm(result.opened_at, cleared_at)
                case RejectedInput() if len(rejected) < _MAX_LISTED_REJECTIONS:
                    rejected.append(result)
                case FailureRecord():
                    failure = result.message
        return BacktestResult(
            uplinks=summary.uplink_count - other_room_count,
            runs=flow_summary.runs.run_count,
            alert_count=flow_summary.alert_count,
            alerts=alerts,
            alarms=list(alarms.values()),
            series=[
                BacktestSeries(*key, _downsample_series(interleaved_points))
                for key, interleaved_points in sorted(series_data.items())
            ],
            no_data=flow_summary.runs.no_data_reasons,
            rejected_count=summary.rejected_counts.total(),
            rejected=rejected,
            left_out=summary.ignored_counts
            + Counter(other_room=other_room_count, out_of_range=summary.out_of_range_count),
            unused_columns=[],
            failure=failure,
        )


def _downsample_series(interleaved_points: "array[float]") -> list[tuple[float, float]]:
    """Reduce `interleaved_points` (timestamp, value, ...) to each bucket's minimum and maximum.

    A mean would hide the peak that triggered an alert.
    """
    points = sorted(zip(interleaved_points[::2], interleaved_points[1::2], strict=True))
    bucket_seconds = (points[-1][0] - points[0][0]) / _CHART_BUCKET_COUNT or 1
    selected_points = {points[0], points[-1]}
    for _, bucket_points in groupby(points, lambda point: point[0] // bucket_seconds):
        sorted_points = sorted(bucket_points, key=itemgetter(1))
        selected_points |= {sorted_points[0], sorted_points[-1]}
    return sorted(selected_points)
