"""The models of the site file, and their compilation to a `Site` snapshot.

Each model validates one entry. `domain.site.checks` validates the flows and the consistency
between entries.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count
from typing import Annotated, Any, Self, TypeVar, cast
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from domain.errors import InputError
from domain.flows.fields import Identifier, OneOrMore, Parameters, Tags
from domain.flows.spec import FlowSpec, NotBlank
from domain.metrics import METRICS, Range
from domain.settings.stages import StageSettings
from domain.site.factories import FactoryEntry, compile_factory_settings, get_factory_ids
from domain.site.fields import (
    VARIABLE_REFERENCE,
    BrokerUrl,
    DevEui,
    Id,
    Label,
    MetricName,
    Timezone,
    TopicFilter,
    validate_broker_url,
)
from domain.site.holidays import HolidaysSpec, compile_holidays
from domain.site.inputs import InputSpec
from domain.site.model import SiteFileModel
from domain.site.notifications import MuteSpec, NotificationsSpec, find_webhook_receivers
from domain.site.profiles import ProfileSpec
from domain.site.room_flows import (
    CompileContext,
    ParameterizedFlow,
    RoomFlows,
    RoomSelector,
    SelectedFlow,
    build_flow_selector,
)
from domain.site.rules import RuleSpec
from domain.site.snapshot import BrokerConfig, RoomConfig, SensorConfig, Site

DEFAULT_TOPICS = ("application/#", "v3/+/devices/+/up", "aegis/+/+")


class BrokerSpec(SiteFileModel):
    """`${NAME}` in the URL, username or password stays unresolved until `compile_broker`."""

    building_id: Id = 1
    server_name: Label = "main"
    broker_url: BrokerUrl
    username: Annotated[str, Field(max_length=1024)] | None = None
    password: Annotated[str, Field(max_length=4096)] | None = Field(None, repr=False)
    topic: OneOrMore[TopicFilter] = Field(list(DEFAULT_TOPICS), min_length=1, max_length=100)
    enabled: bool = True


class RoomSpec(SiteFileModel):
    id: Id
    name: Label | None = None
    building_id: Id | None = None
    tags: Tags = Field(default_factory=list)
    parameters: Parameters = Field(default_factory=dict)
    sensors: OneOrMore[DevEui] = Field(default_factory=list)


class RangeSpec(SiteFileModel):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min must not be above max")
        return self


class SensorSpec(SiteFileModel):
    name: Label | None = None
    tags: Tags = Field(default_factory=list)
    profile: Label | None = None
    reference: Identifier | None = None
    """The prefix under which expressions in every room read this sensor's metrics."""
    ranges: dict[MetricName, RangeSpec] = Field(default_factory=dict)
    interval_sec: float | None = Field(None, gt=0, le=30 * 86_400)


class TemplateSpec(SiteFileModel, FlowSpec):
    id: str = Field("", max_length=100)
    """If empty, `SiteSpec` derives it from the flow name."""


class SiteFlowSpec(TemplateSpec):
    rooms: OneOrMore[Id] = Field(default_factory=list)
    room_tags: Tags = Field(default_factory=list)

    @property
    def selector(self) -> RoomSelector:
        return build_flow_selector(self.rooms, self.room_tags, self.sensor_tags)

    def build_flow(self) -> FlowSpec:
        """Return `self`, so that callers can treat flows and rules alike."""
        return self


FlowT = TypeVar("FlowT", bound=TemplateSpec | RuleSpec)


def assign_flow_ids(flows: list[FlowT], reserved_ids: Iterable[str] = ()) -> list[FlowT]:
    """Give each of `flows` that has no id one from its name, other than `reserved_ids`."""
    used_ids = {flow.id for flow in flows}.union(reserved_ids)
    suffix_counters: defaultdict[str, count[int]] = defaultdict(lambda: count(2))
    for index, flow in enumerate(flows):
        if not flow.id:
            flow_id = stem = "-".join(re.findall(r"\w+", flow.flow_name.lower()))[:90] or "flow"
            while flow_id in used_ids:
                flow_id = f"{stem}-{next(suffix_counters[stem])}"
            used_ids.add(flow_id)
            flows[index] = cast("FlowT", flow.model_copy(update={"id": flow_id}))
    return flows


class SiteSpec(SiteFileModel):
    timezone: Timezone = "UTC"
    holidays: HolidaysSpec = HolidaysSpec()
    brokers: list[BrokerSpec] = Field(default_factory=list)
    sheet: Annotated[str, Field(max_length=1024), NotBlank] | None = None
    """The path, relative to the site file, of a sheet with further rooms and sensors."""
    rooms: list[RoomSpec] = Field(default_factory=list)
    ranges: dict[MetricName, RangeSpec] = Field(default_factory=dict)
    sensors: dict[DevEui, SensorSpec] = Field(default_factory=dict)
    aliases: dict[Label, MetricName] = Field(default_factory=dict)
    profiles: dict[Label, ProfileSpec] = Field(default_factory=dict)
    inputs: list[InputSpec] = Field(default_factory=list, max_length=100)
    factories: OneOrMore[FactoryEntry] = Field(default_factory=list)
    flows: list[SiteFlowSpec] = Field(default_factory=list)
    rules: list[RuleSpec] = Field(default_factory=list, max_length=10_000)
    templates: list[TemplateSpec] = Field(default_factory=list)
    notifications: NotificationsSpec = NotificationsSpec()
    mutes: list[MuteSpec] = Field(default_factory=list, max_length=1000)

    @field_validator("flows", "rules", "templates")
    @classmethod
    def _assign_flow_ids(cls, flows: list[FlowT]) -> list[FlowT]:
        return assign_flow_ids(flows)

    def iter_flow_entries(self) -> Iterator[tuple[str, int, SiteFlowSpec | RuleSpec]]:
        """Yield the section, index and spec of each flow and each rule."""
        yield from (("flows", index, flow) for index, flow in enumerate(self.flows))
        yield from (("rules", index, rule) for index, rule in enumerate(self.rules))

    def compile_rooms(self) -> dict[int, RoomConfig]:
        return {room.id: compile_room(room) for room in self.rooms}

    def get_custom_metrics(self) -> frozenset[str]:
        """Return the metrics that ranges, aliases and profiles add to the built-in ones."""
        sensor_metrics = (metric for sensor in self.sensors.values() for metric in sensor.ranges)
        profile_metrics = (profile.list_produced_metrics() for profile in self.profiles.values())
        metrics = {*self.ranges, *self.aliases.values(), *sensor_metrics}.union(*profile_metrics)
        return frozenset(metrics - METRICS.keys())


FlowCache = dict[str, tuple[str, ParameterizedFlow]]
"""By flow id: the JSON that a flow was compiled from, and the result."""


def compile_site(
    spec: SiteSpec,
    settings: StageSettings,
    environ: Mapping[str, str] | None,
    flow_cache: FlowCache | None = None,
) -> Site:
    """Return the snapshot of a `spec` that has passed `domain.site.checks.find_errors`.

    If `environ` is None, the site has no brokers, as in a replay. Otherwise a missing variable
    raises `InputError`. Pass the same `flow_cache` on each call to reuse unchanged flows.
    """
    rooms = spec.compile_rooms()
    return Site(
        settings=settings,
        timezone=ZoneInfo(spec.timezone),
        holidays=compile_holidays(spec.holidays),
        brokers={
            broker.building_id: compile_broker(broker, environ)
            for broker in spec.brokers
            if broker.enabled and environ is not None
        },
        rooms=rooms,
        room_id_by_sensor={dev_eui: room.id for room in spec.rooms for dev_eui in room.sensors},
        sensors={
            dev_eui: SensorConfig(
                sensor.name, frozenset(sensor.tags), sensor.profile, sensor.reference
            )
            for dev_eui, sensor in spec.sensors.items()
        },
        ranges=compile_ranges(spec.ranges),
        sensor_ranges={
            dev_eui: compile_ranges(sensor.ranges)
            for dev_eui, sensor in spec.sensors.items()
            if sensor.ranges
        },
        sensor_intervals={
            dev_eui: sensor.interval_sec
            for dev_eui, sensor in spec.sensors.items()
            if sensor.interval_sec
        },
        aliases=spec.aliases,
        profiles=spec.profiles,
        inputs=tuple(spec.inputs),
        notifications=spec.notifications,
        webhook_receivers=find_webhook_receivers(spec.notifications, environ or {}),
        mutes=tuple(spec.mutes),
        factories=tuple(dict.fromkeys(get_factory_ids(spec.factories))),
        factory_settings=compile_factory_settings(spec.factories, settings.factory),
        flows=RoomFlows(
            compile_selected_flows(spec, {} if flow_cache is None else flow_cache), rooms
        ),
    )


def compile_room(room: RoomSpec | Any) -> RoomConfig:
    """Return the snapshot of `room`: a spec, or a stored row, whose empty fields may be None."""
    name = room.name or f"Room {room.id}"
    return RoomConfig(
        room.id, name, room.building_id, frozenset(room.tags or ()), room.parameters or {}
    )


def compile_broker(spec: BrokerSpec, environ: Mapping[str, str]) -> BrokerConfig:
    """Return `spec` with each `${NAME}` resolved from `environ`.

    Raises `InputError` if a variable is not set or the resolved URL is invalid.
    """
    name = f"the broker of building {spec.building_id}"
    if missing_variables := find_missing_variables(spec, environ):
        raise InputError(f"{name} needs the environment variable {', '.join(missing_variables)}")

    def resolve_variables(text: str) -> str:
        return VARIABLE_REFERENCE.sub(lambda match: environ[match[1]], text)

    try:
        url = validate_broker_url(resolve_variables(spec.broker_url))
    except ValueError as error:
        raise InputError(f"the brokerUrl of {name} {error}") from None
    return BrokerConfig(
        building_id=spec.building_id,
        name=spec.server_name,
        url=url,
        topics=tuple(dict.fromkeys(spec.topic)),
        username=resolve_variables(spec.username or "") or None,
        password=resolve_variables(spec.password or "") or None,
    )


def find_missing_variables(spec: BrokerSpec, environ: Collection[str]) -> list[str]:
    """Return the variables that `spec` references and `environ` does not contain."""
    names = VARIABLE_REFERENCE.findall(f"{spec.broker_url} {spec.username} {spec.password}")
    return [name for name in dict.fromkeys(names) if name not in environ]


def compile_ranges(ranges: Mapping[str, RangeSpec]) -> dict[str, Range]:
    """Convert `ranges` to `Range` tuples, in which an omitted bound is infinite."""
    return {
        metric: Range(
            -math.inf if spec.min is None else spec.min, math.inf if spec.max is None else spec.max
        )
        for metric, spec in ranges.items()
    }


def compile_selected_flows(spec: SiteSpec, flow_cache: FlowCache) -> list[SelectedFlow]:
    """Return the active flows and rules of `spec` that can match a room. Update `flow_cache`."""
    context = CompileContext(spec.get_custom_metrics(), compile_holidays(spec.holidays))
    old_cache, selected_flows = dict(flow_cache), []
    flow_cache.clear()
    for _, _, entry in spec.iter_flow_entries():
        if entry.is_active and any(entry.selector):
            # Comparing the models themselves takes longer than compiling.
            entry_json = entry.model_dump_json(exclude={"rooms", "room_tags"})
            old_json, flow = old_cache.get(entry.id, (None, None))
            if flow is None or (old_json, flow.context) != (entry_json, context):
                flow = ParameterizedFlow(entry.id, entry.build_flow(), context)
            flow_cache[entry.id] = entry_json, flow
            selected_flows.append((entry.selector, flow))
    return selected_flows
