"""The rule engine stage: turns readings into room messages, alerts and alarms."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from domain.records.alarms import AlarmRecord
from domain.records.messages import SITE_CLOCK, ClockTick
from domain.records.readings import (
    ReadingsRecord,
    ReferenceReadings,
    SensorArrival,
    SensorReadings,
    SensorRemoval,
)
from domain.site.snapshot import Site
from tables.rooms import (
    ReferenceChunk,
    RoomScopedValue,
    RoomState,
    RoomTableValue,
    TickWatermark,
    UplinkWatermark,
)
from tables.state import Shard, State
from topologies.outputs import StageOutputs
from topologies.rule_engine.clock_recovery import CLOCK_TOLERANCE_SECONDS
from topologies.rule_engine.references import ReferenceStore
from topologies.rule_engine.room import RoomProcessor
from topologies.rule_engine.status import build_room_status
from topologies.rule_engine.watermarks import InputWatermarks

_RoomRecord = SensorReadings | SensorRemoval | SensorArrival


class _NewTick(NamedTuple):
    tick: ClockTick
    is_earlier: bool
    """It precedes the previous tick of its source, because the host clock was set back."""


class RuleEngineStage:
    """The rooms of one partition. A room is created by its first readings."""

    def __init__(self, state: State[RoomTableValue], shard: Shard) -> None:
        self._state = state
        values_by_room: dict[int, list[RoomScopedValue]] = defaultdict(list)
        for value in state.values():
            if not isinstance(value, UplinkWatermark | TickWatermark | ReferenceChunk):
                values_by_room[value.room_id].append(value)
        self._references = ReferenceStore(state, shard)
        self._rooms = {
            room_state.room_id: RoomProcessor(
                room_state,
                values_by_room[room_state.room_id],
                state,
                self._references.series_by_name,
            )
            for room_state in state.values()
            if isinstance(room_state, RoomState)
        }
        self._watermarks = InputWatermarks(state)
        self._unreported_rooms: dict[int, tuple[RoomProcessor, float]] = {}
        self._prepared_site: Site | None = None

    def process_record(self, record: ReadingsRecord, site: Site, outputs: StageOutputs) -> None:
        """Process one `record` against `site`, and append the results to `outputs`."""
        if not isinstance(record, SensorReadings):
            for _, error in self.process_records([record], site, outputs):
                raise error
        elif record.room_id is not None and self._accept_readings(record, outputs):
            self._handle_readings(record.room_id, record, site, outputs)

    def process_records(
        self,
        records: list[ReadingsRecord],
        site: Site,
        outputs: StageOutputs,
        flush_outputs: Callable[[], None] = lambda: None,
    ) -> list[tuple[ReadingsRecord, Exception]]:
        """Process `records` grouped by room. Return the records that raised, with their errors.

        Grouping avoids CPU cache misses, which dominate the time of a backlog. Rooms share no
        state, so each room's outputs equal those of `process_record`. `records` is emptied, and
        `flush_outputs` is called after each room.
        """
        failed_records: list[tuple[ReadingsRecord, Exception]] = []
        room_records: list[_RoomRecord | ClockTick] = []
        records.reverse()
        while records:
            if isinstance(record := records.pop(), ReferenceReadings):
                # Rooms must not see it earlier, or results would depend on the batch size.
                failed_records += self._process_by_room(room_records, site, outputs, flush_outputs)
                self._references.add_readings(record, site, outputs)
            else:
                room_records.append(record)
        return failed_records + self._process_by_room(room_records, site, outputs, flush_outputs)

    def _process_by_room(
        self,
        records: list[_RoomRecord | ClockTick],
        site: Site,
        outputs: StageOutputs,
        flush_outputs: Callable[[], None],
    ) -> list[tuple[ReadingsRecord, Exception]]:
        ticks: list[_NewTick] = []
        queues: dict[int, list[_RoomRecord | _NewTick]] = {}
        tick_count_by_room: dict[int, int] = {}
        for record in records:
            if isinstance(record, ClockTick):
                if (order := self._watermarks.advance_to_tick(record)) != "duplicate":
                    ticks.append(_NewTick(record, is_earlier=order == "earlier"))
                    if record.source == SITE_CLOCK:
                        self._watermarks.remove_tick_watermarks(site.brokers, record.at)
                        self._references.drop_expired_chunks(record.at)
            elif (room_id := record.room_id) is not None and (
                not isinstance(record, SensorReadings) or self._accept_readings(record, outputs)
            ):
                queue = queues.get(room_id) or queues.setdefault(room_id, [])
                if ticks and (tick_count := tick_count_by_room.get(room_id, 0)) < len(ticks):
                    queue += ticks[tick_count:]
                    tick_count_by_room[room_id] = len(ticks)
                queue.append(record)
        records.clear()
        failed_records: list[tuple[ReadingsRecord, Exception]] = []
        room_ids = sorted({*queues, *self._find_due_rooms(ticks, site)}) if ticks else list(queues)
        for room_id in room_ids:
            for entry in (*queues.pop(room_id, ()), *ticks[tick_count_by_room.get(room_id, 0) :]):
                try:
                    if isinstance(entry, SensorReadings):
                        self._handle_readings(room_id, entry, site, outputs)
                        continue
                    if self._references.input_partition is not None:
                        self._references.set_input_partition(None)
                    if isinstance(entry, SensorArrival):
                        self._handle_sensor_arrival(entry, site, outputs)
                    elif room := self._rooms.get(room_id):
                        if isinstance(entry, SensorRemoval):
                            self._handle_sensor_removal(room, entry, site, outputs)
                        else:
                            self._handle_tick(room, entry, site, outputs)
                except Exception as error:
                    record = entry.tick if isinstance(entry, _NewTick) else entry
                    failed_records.append((record, error))
            flush_outputs()
        return failed_records

    def _find_due_rooms(self, ticks: list[_NewTick], site: Site) -> Iterable[int]:
        """Return the ids of the rooms that one of `ticks` may change."""
        if any(new_tick.is_earlier for new_tick in ticks):
            return self._rooms
        tick_times = [new_tick.tick.at for new_tick in ticks]
        last_tick_at, max_event_time = max(tick_times), min(tick_times) + CLOCK_TOLERANCE_SECONDS
        return [
            room_id
            for room_id, room in self._rooms.items()
            if room.tick_due_at <= last_tick_at
            or room.site is not site
            or room.room_state.event_time > max_event_time
        ]

    def rebuild_changed_rooms(self, site: Site) -> Iterator[None]:
        """Rebuild each room whose flows differ in `site`, yielding after each one.

        Optional: it lets the caller interleave work that processing would do in one blocking call.
        """
        if site is not self._prepared_site:
            for room in self._rooms.values():
                if room.apply_site(site):
                    yield
            self._prepared_site = site

    def append_room_statuses(self, outputs: StageOutputs, max_count: int | None = None) -> int:
        """Append to `outputs` the status of each room that changed since it was last reported.

        Stop after the `max_count` rooms that changed first, and return how many remain.
        """
        for room_id in list(islice(self._unreported_rooms, max_count)):
            outputs.room_statuses.append(build_room_status(*self._unreported_rooms.pop(room_id)))
        return len(self._unreported_rooms)

    def iter_open_alarms(self) -> Iterator[AlarmRecord]:
        """Yield the open alarms of all rooms, without their traces."""
        for room in self._rooms.values():
            yield from room.flows.iter_open_alarms()

    def _handle_readings(
        self, room_id: int, readings: SensorReadings, site: Site, outputs: StageOutputs
    ) -> None:
        # A sensor's fast clock must not move the room's time past its other sensors.
        received_at = readings.received_at
        timestamp = readings.measured_at if readings.measured_at < received_at else received_at
        room = self._rooms.get(room_id)
        if not readings.values:
            if room and readings.dev_eui in room.sensors:
                if room.site is not site:
                    room.reconcile_flows(site, room.room_state.event_time, outputs)
                room.handle_invalid_readings(readings, timestamp)
                self._unreported_rooms[room_id] = room, room.room_state.event_time
            return
        if readings.partition != self._references.input_partition:
            self._references.set_input_partition(readings.partition)
        if room is None:
            room = self._add_room(room_id, timestamp, received_at, readings.source)
        if room.site is not site:
            room.reconcile_flows(site, max(room.room_state.event_time, timestamp), outputs)
        room.handle_readings(readings, timestamp, outputs)
        self._unreported_rooms[room_id] = room, room.room_state.event_time

    def _add_room(
        self, room_id: int, event_time: float, received_at: float, source: int
    ) -> RoomProcessor:
        room_state = RoomState(room_id, event_time, received_at, source, last_expiry_at=received_at)
        self._state.put(room_state.key, room_state)
        room = self._rooms[room_id] = RoomProcessor(
            room_state, (), self._state, self._references.series_by_name
        )
        return room

    def _handle_sensor_arrival(
        self, arrival: SensorArrival, site: Site, outputs: StageOutputs
    ) -> None:
        room_id = arrival.room_id
        newest_at = max(reading.timestamp for reading in arrival.readings.values())
        room = self._rooms.get(room_id) or self._add_room(
            room_id, newest_at, newest_at, arrival.source
        )
        timestamp = max(room.room_state.event_time, arrival.arrived_at)
        if room.site is not site:
            room.reconcile_flows(site, timestamp, outputs)
        room.handle_sensor_arrival(arrival, outputs)
        self._unreported_rooms[room_id] = room, timestamp

    def _handle_sensor_removal(
        self, room: RoomProcessor, removal: SensorRemoval, site: Site, outputs: StageOutputs
    ) -> None:
        timestamp = max(room.room_state.event_time, removal.removed_at)
        changed = room.site is not site and room.reconcile_flows(site, timestamp, outputs)
        if room.handle_sensor_removal(removal, site, timestamp, outputs) or changed:
            self._unreported_rooms[removal.room_id] = room, timestamp

    def _accept_readings(self, readings: SensorReadings, outputs: StageOutputs) -> bool:
        """Return False if `readings` are empty or a duplicate."""
        if not (readings.values or readings.out_of_range):
            return False
        if self._watermarks.advance_to_readings(readings):
            return True
        outputs.discard_counts["repeated_readings"] += 1
        return False

    def _handle_tick(
        self, room: RoomProcessor, new_tick: _NewTick, site: Site, outputs: StageOutputs
    ) -> None:
        tick, room_state = new_tick.tick, room.room_state
        source = room_state.source if room_state.event_source is None else room_state.event_source
        # Only the clock that set the room's time can show it to be wrong: another source may lag.
        is_in_future = tick.source == site.get_tick_source(source) and (
            new_tick.is_earlier or room_state.event_time > tick.at + CLOCK_TOLERANCE_SECONDS
        )
        if not is_in_future and tick.source != site.get_tick_source(room_state.source):
            return
        timestamp = tick.at if is_in_future else max(tick.at, room_state.event_time)
        changed = room.site is not site and room.reconcile_flows(site, timestamp, outputs)
        if is_in_future:
            room.rewind_time(tick.at, outputs)
        if room.handle_tick(tick, outputs) or changed or is_in_future:
            self._unreported_rooms[room_state.room_id] = room, timestamp
        if room_state.room_id not in site.rooms:
            room.flows.delete_unused_states()
        if room.is_empty:
            del self._rooms[room_state.room_id]
            self._state.delete(room_state.key)
            self._unreported_rooms.pop(room_state.room_id, None)
            outputs.removed_room_ids.append(room_state.room_id)
