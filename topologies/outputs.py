"""The buffer that collects the output records of a stage."""

from collections import Counter
from dataclasses import dataclass, field, fields
from operator import attrgetter

from domain.flows.run_statistics import FlowRunStatistics
from domain.records.alarms import AlarmRecord, AlertEvent, FactoryAlert
from domain.records.factories import FactoryEvent
from domain.records.messages import DeadLetter, FailureRecord, UplinkNotice
from domain.records.notifications import Notification
from domain.records.readings import AnomalyDocument, ReadingsRecord
from domain.records.rooms import FlowTrace, RoomMessage, RoomStatus


@dataclass(slots=True)
class StageOutputs:
    """One list per topic. Records are encoded after the batch, so stages must not change them."""

    readings: list[ReadingsRecord] = field(default_factory=list)
    anomalies: list[AnomalyDocument] = field(default_factory=list)
    alerts: list[AlertEvent | FactoryAlert] = field(default_factory=list)
    alarms: list[AlarmRecord] = field(default_factory=list)
    notifications: list[Notification] = field(default_factory=list)
    room_messages: list[RoomMessage] = field(default_factory=list)
    room_statuses: list[RoomStatus] = field(default_factory=list)
    removed_room_ids: list[int] = field(default_factory=list)
    """The rooms whose key is deleted from the `room-status` topic."""
    factory_events: list[FactoryEvent] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    failures: list[FailureRecord] = field(default_factory=list)
    uplink_notices: list[tuple[int, UplinkNotice]] = field(default_factory=list)
    """Each with the partition of `uplinks` that it goes to."""

    lost_frame_counts: Counter[int] = field(default_factory=Counter)
    """Uplinks missing from the sensors' frame counters, by source."""
    ignored_reasons: list[str] = field(default_factory=list)
    """A reason code for each message that was ignored on purpose, duplicates included."""
    discard_counts: Counter[str] = field(default_factory=Counter)
    """Counts, by reason code, of fields that were repaired or dropped in accepted messages."""
    traces: list[FlowTrace] | None = None
    """Set to a list to get the trace of every flow run."""
    run_statistics: dict[str, FlowRunStatistics] | None = None
    """Set to an entry for each flow id to get the totals of the flows' runs."""
    skips_uplink_messages: bool = False
    """Set if nothing reads `room_messages`, so that none is built for an uplink."""

    def clear(self) -> None:
        """Empty every collection in place."""
        for collection in _get_collections(self):
            if collection:
                collection.clear()


_get_collections = attrgetter(
    *(output_field.name for output_field in fields(StageOutputs) if output_field.type is not bool)
)
