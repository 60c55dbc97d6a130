"""Selection of each room's flows, with the room's parameters bound."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from domain.flows.compiler import CompiledFlow, compile_flow
from domain.flows.parameters import list_parameter_names
from domain.flows.spec import FlowSpec
from domain.site.holidays import HolidayCalendar
from domain.site.snapshot import RoomConfig


class RoomSelector(NamedTuple):
    """Matches `room_ids` and the rooms that have one of `room_tags`, or every room."""

    room_ids: frozenset[int] = frozenset()
    room_tags: frozenset[str] = frozenset()
    matches_all: bool = False

    def matches(self, room_id: int, tags: Iterable[str]) -> bool:
        return self.matches_all or room_id in self.room_ids or not self.room_tags.isdisjoint(tags)


def build_flow_selector(
    room_ids: Sequence[int], room_tags: Sequence[str], sensor_tags: Sequence[str]
) -> RoomSelector:
    """Return the selector of a flow. With only `sensor_tags`, it runs in every room."""
    matches_all = bool(sensor_tags) and not room_ids and not room_tags
    return RoomSelector(frozenset(room_ids), frozenset(room_tags), matches_all)


class CompileContext(NamedTuple):
    """What a compiled flow depends on, other than its spec and its room's parameters."""

    added_metrics: frozenset[str] = frozenset()
    holidays: HolidayCalendar = HolidayCalendar()


class ParameterizedFlow:
    """A valid flow, compiled once for each combination of parameter values that rooms use."""

    def __init__(self, flow_id: str, spec: FlowSpec, context: CompileContext) -> None:
        self.id, self.spec, self.context = flow_id, spec, context
        self._parameter_names = list_parameter_names(spec)
        self._variants: dict[tuple[tuple[str, float], ...], CompiledFlow] = {}
        self.default = self.bind_parameters({})

    def bind_parameters(self, parameters: Mapping[str, float]) -> CompiledFlow:
        """Return the flow with the room's `parameters` in place of its defaults."""
        overrides = tuple(
            (name, parameters[name]) for name in self._parameter_names if name in parameters
        )
        if overrides not in self._variants:
            spec = self.spec.model_copy(
                update={"parameters": self.spec.parameters | dict(overrides)}
            )
            flow = compile_flow(self.id, spec, self.context.added_metrics)
            self._variants[overrides] = replace(flow, holidays=self.context.holidays)
        return self._variants[overrides]


SelectedFlow = tuple[RoomSelector, ParameterizedFlow]


class RoomFlows(Mapping[int, tuple[CompiledFlow, ...]]):
    """The `flows` of each room that has any, resolved on first use.

    Lookup also succeeds for a room outside `rooms`, such as one from the Sensor Context API, if a
    flow matches every room. Iteration yields only `rooms` and the rooms that a flow lists.
    """

    def __init__(self, flows: Sequence[SelectedFlow], rooms: Mapping[int, RoomConfig]) -> None:
        self._flows, self._rooms = flows, rooms
        self._resolved_flows: dict[int, tuple[CompiledFlow, ...]] = {}
        self._listed_indexes: defaultdict[int, list[int]] = defaultdict(list)
        self._tagged_indexes: defaultdict[str, list[int]] = defaultdict(list)
        self._universal_indexes = []
        for index, (selector, _) in enumerate(flows):
            for room_id in selector.room_ids:
                self._listed_indexes[room_id].append(index)
            for tag in selector.room_tags:
                self._tagged_indexes[tag].append(index)
            if selector.matches_all:
                self._universal_indexes.append(index)

    def __getitem__(self, room_id: int) -> tuple[CompiledFlow, ...]:
        if (flows := self._resolved_flows.get(room_id)) is None:
            flows = self._resolved_flows[room_id] = self._resolve_flows(room_id)
        if not flows:
            raise KeyError(room_id)
        return flows

    def __iter__(self) -> Iterator[int]:
        return iter(self._room_ids)

    def __len__(self) -> int:
        return len(self._room_ids)

    @cached_property
    def _room_ids(self) -> list[int]:
        candidates = dict.fromkeys((*self._listed_indexes, *self._rooms))
        return [room_id for room_id in candidates if self._find_indexes(room_id)]

    def _find_indexes(self, room_id: int) -> set[int]:
        indexes = {*self._universal_indexes, *self._listed_indexes.get(room_id, ())}
        for tag in room.tags if (room := self._rooms.get(room_id)) else ():
            indexes.update(self._tagged_indexes.get(tag, ()))
        return indexes

    def _resolve_flows(self, room_id: int) -> tuple[CompiledFlow, ...]:
        room = self._rooms.get(room_id)
        flows = (self._flows[index][1] for index in sorted(self._find_indexes(room_id)))
        return tuple(
            flow.bind_parameters(room.parameters) if room and room.parameters else flow.default
            for flow in flows
        )
