"""What is known about a room: the state of each reading, its alarms, and its overall condition."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from domain.metrics import get_unit, is_range_checked
from domain.records.rooms import LatestReading, OpenFlowAlarm, StatusReading
from domain.severity import SEVERITIES
from domain.site.catalog import get_catalog
from domain.site.snapshot import Site

ReadingState = Literal["current", "late", "stale", "invalid"]
"""From best to worst. `late`: over half of the time for which a reading is current has passed."""

RoomCondition = Literal[
    "alarm", "failing", "invalid", "stale", "late", "incomplete", "unwatched", "live", "empty"
]
"""Most urgent first. `incomplete`: a sensor has sent nothing. `empty`: the room has no sensor."""

_STATE_RANKS = {state: rank for rank, state in enumerate(get_args(ReadingState))}
_CONDITION_RANKS = {condition: rank for rank, condition in enumerate(get_args(RoomCondition))}

Alarm = dict[str, Any]


class _FlowSummary(msgspec.Struct):
    healthy: bool
    alarms: list[OpenFlowAlarm]


class StatusSummary(msgspec.Struct):
    """A `RoomStatus` without its traces, which are most of its size."""

    readings: list[StatusReading] = []
    invalid_readings: list[LatestReading] = []
    flows: list[_FlowSummary] = []


_SUMMARY_DECODER = msgspec.json.Decoder(StatusSummary)


def decode_status_summary(encoded_status: bytes | None) -> StatusSummary:
    return _SUMMARY_DECODER.decode(encoded_status) if encoded_status else StatusSummary()


def rank_alarm(alarm: Alarm) -> tuple[int, bool]:
    """Return a sort key: the most severe alarm first, and among equals an unacknowledged one."""
    return -SEVERITIES.index(alarm["severity"]), alarm["acknowledgedAt"] is not None


class _JudgedReading(NamedTuple):
    reading: LatestReading
    state: ReadingState


class RoomAssessment:
    """Room `room_id` at `now`, from its last published `status` and its open `alarms`."""

    def __init__(
        self, site: Site, room_id: int, status: StatusSummary, alarms: Iterable[Alarm], now: float
    ) -> None:
        self.room_id = room_id
        self._site, self._status, self._now = site, status, now
        self._alarms = sorted(alarms, key=rank_alarm)
        invalid_keys = {(it.dev_eui, it.metric) for it in status.invalid_readings}
        self._readings = [_JudgedReading(it, "invalid") for it in status.invalid_readings] + [
            _JudgedReading(it, self._judge_age(it))
            for it in status.readings
            if (it.dev_eui, it.metric) not in invalid_keys
        ]

    def _judge_age(self, reading: StatusReading) -> ReadingState:
        age_seconds = self._now - reading.updated_at
        max_seconds = reading.current_seconds or self._site.settings.flows.get_current_seconds(
            reading.metric
        )
        if age_seconds > max_seconds:
            return "stale"
        return "late" if age_seconds > max_seconds / 2 else "current"

    @property
    def is_watched(self) -> bool:
        """Whether an active flow or rule reads a metric that the room reports, or may report."""
        flows = self._site.flows.get(self.room_id, ())
        if not self._readings:
            return bool(flows)
        return any(
            reading.metric in flow.metrics
            and flow.watches_sensor(self._site.get_sensor(reading.dev_eui).tags)
            for flow in flows
            for reading, _ in self._readings
        )

    def determine_condition(self, sensor_count: int) -> RoomCondition:
        """Return the most urgent condition of the room, which has `sensor_count` sensors."""
        if self._alarms:
            return "alarm"
        if not all(flow.healthy for flow in self._status.flows):
            return "failing"
        # A sensor that reports on change sends its battery level rarely, and is not late for that.
        measurements = (it for it in self._readings if is_range_checked(it.reading.metric))
        if (state := _get_worst_state(measurements)) != "current":
            return state
        if len({reading.dev_eui for reading, _ in self._readings}) < sensor_count:
            return "incomplete"
        if not self._readings:
            return "empty"
        return "live" if self.is_watched else "unwatched"

    def rank_urgency(self, sensor_count: int) -> tuple[int, ...]:
        """Return a sort key that puts the most urgent room first."""
        alarm_rank = rank_alarm(self._alarms[0]) if self._alarms else ()
        return _CONDITION_RANKS[self.determine_condition(sensor_count)], *alarm_rank

    def serialize(self, sensor_count: int, max_alarms: int | None = None) -> dict[str, Any]:
        """Return the fields that the overview and the room's state share."""
        readings_by_metric = defaultdict(list)
        for judged in self._readings:
            readings_by_metric[judged.reading.metric].append(judged)
        clearing_ids = {
            alarm.id
            for flow in self._status.flows
            for alarm in flow.alarms
            if alarm.clear_pending_since is not None
        }
        return {
            "condition": self.determine_condition(sensor_count),
            "isWatched": self.is_watched,
            "sensorCount": sensor_count,
            "activeFlowCount": len(self._site.flows.get(self.room_id, ())),
            "updatedAt": max((it.reading.updated_at for it in self._readings), default=None),
            "values": [self._serialize_metric(it) for _, it in sorted(readings_by_metric.items())],
            "alarmCount": len(self._alarms),
            "alarms": [
                alarm | {"isClearing": alarm["id"] in clearing_ids}
                for alarm in self._alarms[:max_alarms]
            ],
        }

    def serialize_readings(self) -> list[dict[str, Any]]:
        """Return each sensor's latest reading of each metric."""
        return list(map(self._serialize_reading, self._readings))

    def _serialize_reading(self, judged: _JudgedReading) -> dict[str, Any]:
        reading, state = judged
        return {
            "metric": reading.metric,
            "value": reading.value,
            "unit": get_unit(reading.metric),
            "devEui": reading.dev_eui,
            "updatedAt": reading.updated_at,
            "current": state in ("current", "late"),
            "state": state,
            "isState": reading.metric in get_catalog(self._site).state_metrics,
        }

    def _serialize_metric(self, readings: Sequence[_JudgedReading]) -> dict[str, Any]:
        """Return the newest valid of `readings`, with the spread and the worst state of all."""
        valid_readings = [it for it in readings if it.state != "invalid"] or readings
        values = [it.reading.value for it in valid_readings]
        return self._serialize_reading(valid_readings[0]) | {
            "min": min(values),
            "max": max(values),
            "state": _get_worst_state(readings),
        }


def _get_worst_state(readings: Iterable[_JudgedReading]) -> ReadingState:
    worst: ReadingState = "current"
    for _, state in readings:
        if _STATE_RANKS[state] > _STATE_RANKS[worst]:
            worst = state
    return worst
