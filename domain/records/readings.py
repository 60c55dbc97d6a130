"""The records of the `readings` and `anomalies` topics, which the ingest stage publishes."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, field, json

from domain.records.messages import ClockTick
from domain.structs import use_direct_assignment


class DeviceMetadata(Struct, frozen=True, omit_defaults=True, gc=False):
    """The metadata that the network server attaches to an uplink."""

    name: str | None = None
    application_id: str | None = None
    application_name: str | None = None
    profile_id: str | None = None
    location: str | None = None
    point: str | None = None


UnmappedReason = Literal["unknown", "unreadable", "ambiguous", "superseded", "excluded"]


class UnmappedKey(Struct, frozen=True, array_like=True, gc=False):
    """Why a key of a payload gave no metric, and its raw value as JSON text."""

    reason: UnmappedReason
    raw_value: str


@use_direct_assignment
class SensorReadings(Struct, tag="readings", tag_field="kind", omit_defaults=True, gc=False):
    """The validated values of one uplink."""

    dev_eui: str
    room_id: int | None
    device: DeviceMetadata
    measured_at: float
    received_at: float
    source: int
    partition: int
    offset: int
    """With `partition`, the position of the uplink. Identifies records resent after a crash."""
    values: dict[str, float]
    """The input of flows: environment readings that are not out of range, and battery."""
    extras: dict[str, float]
    """Stored only: radio quality and unlisted keys."""
    out_of_range: dict[str, float] = field(default_factory=dict)
    interval_seconds: float = 0.0
    """The sensor's reporting interval, configured or learned, or 0 if it is unknown."""
    metric_intervals: dict[str, float] | None = None
    """The reporting intervals of the `values` that the sensor omits from some of its uplinks."""
    unmapped: dict[str, UnmappedKey] = field(default_factory=dict)
    """The keys that gave no metric, except unknown keys whose number is in `extras`."""
    is_history_sample: bool = False
    """True for an earlier measurement. It follows its uplink's record, with the same `offset`."""
    lost_frame_count: int = 0
    """The total of the gaps in the sensor's frame counter."""

    def get_interval(self, metric: str) -> float:
        """Return the seconds between the sensor's readings of `metric`, or 0 if unknown."""
        if self.metric_intervals:
            return self.metric_intervals.get(metric, self.interval_seconds)
        return self.interval_seconds


class SensorRemoval(Struct, tag="departure", tag_field="kind"):
    """Removes a sensor from a room, unless the room has a reading of it after `measured_at`."""

    dev_eui: str
    room_id: int
    measured_at: float
    removed_at: float = 0.0
    reason: str | None = None
    """The clear reason of its alarms. By default `moved` if the site gives it another room."""


class StateReading(Struct, frozen=True, gc=False):
    """A sensor's last value of a state metric. Times are never later than the arrival time."""

    value: float
    changed_at: float
    """The time of the first of the consecutive readings of `value`."""
    timestamp: float


class SensorArrival(Struct, tag="arrival", tag_field="kind"):
    """Adds a sensor to a room with the state `readings`, by metric, that it reported earlier."""

    dev_eui: str
    room_id: int
    source: int
    arrived_at: float
    readings: dict[str, StateReading]
    interval_seconds: float = 0.0
    """The sensor's reporting interval, or 0 if it is unknown."""


class ReferenceReadings(Struct, tag="reference", tag_field="kind"):
    """The values of a reference sensor's uplink. Every partition receives a copy.

    Without `values` it is a watermark: the readings received before `timestamp` precede it.
    """

    name: str
    dev_eui: str
    timestamp: float
    """The earlier of the measurement time and the arrival time."""
    values: dict[str, float]
    intervals: dict[str, float]
    """The reporting interval of each of `values`, or 0 if it is unknown."""
    partition: int = 0
    """The `uplinks` partition that it came from."""


def build_reference_readings(name: str, readings: SensorReadings) -> ReferenceReadings:
    timestamp = min(readings.measured_at, readings.received_at)
    intervals = {metric: readings.get_interval(metric) for metric in readings.values}
    return ReferenceReadings(
        name, readings.dev_eui, timestamp, readings.values, intervals, readings.partition
    )


ReadingsRecord = SensorReadings | SensorRemoval | SensorArrival | ReferenceReadings | ClockTick
"""Any record of the `readings` topic."""

decode_readings_record: Callable[[bytes], ReadingsRecord] = json.Decoder(ReadingsRecord).decode
"""Decode a value of the `readings` topic. Raises `msgspec.DecodeError` if it is invalid."""


class AnomalyDocument(Struct, rename="camel", omit_defaults=True):
    """A suspect reading. Without `id`, this is the Elasticsearch document."""

    id: str
    measurement: str
    value: float
    dev_eui: str
    status: Literal["OUT_OF_RANGE", "NO_RULE_DEFINED", "STUCK", "SPIKE", "DISAGREEMENT"]
    detected_at: float
    room_id: int | None = None
