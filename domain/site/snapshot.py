"""The immutable snapshot of a site's configuration that stages work from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from domain.flows.compiler import CompiledFlow
from domain.metrics import Range
from domain.records.messages import SITE_CLOCK
from domain.records.notifications import Acknowledgement
from domain.settings.factory import FactorySettings
from domain.settings.stages import StageSettings
from domain.site.holidays import HolidayCalendar
from domain.site.inputs import InputSpec
from domain.site.notifications import MuteSpec, NotificationsSpec
from domain.site.profiles import ProfileSpec


@dataclass(frozen=True, slots=True)
class BrokerConfig:
    """An enabled MQTT broker, with its environment variables resolved."""

    building_id: int
    name: str
    url: str
    topics: tuple[str, ...]
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    error: str | None = None
    """Why this process cannot resolve the settings. The broker then counts as unreachable."""


@dataclass(frozen=True, slots=True)
class RoomConfig:
    id: int
    name: str
    building_id: int | None = None
    tags: frozenset[str] = frozenset()
    parameters: Mapping[str, float] = field(default_factory=dict)
    """They override the defaults of the room's flows."""


@dataclass(frozen=True, slots=True)
class SensorConfig:
    name: str | None = None
    tags: frozenset[str] = frozenset()
    profile: str | None = None
    reference: str | None = None
    """The prefix under which expressions in every room read this sensor's metrics."""


_DEFAULT_SENSOR = SensorConfig()


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    """Every change creates a new snapshot, so data derived from one can be cached by identity."""

    settings: StageSettings = field(default_factory=StageSettings)
    timezone: tzinfo = UTC
    holidays: HolidayCalendar = field(default_factory=HolidayCalendar)
    brokers: Mapping[int, BrokerConfig] = field(default_factory=dict)
    """The enabled brokers, by building."""
    rooms: Mapping[int, RoomConfig] = field(default_factory=dict)
    room_id_by_sensor: Mapping[str, int] = field(default_factory=dict)
    sensors: Mapping[str, SensorConfig] = field(default_factory=dict)
    """The sensors that have settings of their own."""
    replaced_sensors: frozenset[str] = frozenset()
    """The sensors whose room and settings another sensor has taken over."""
    ranges: Mapping[str, Range] = field(default_factory=dict)
    """By metric; they replace the default ranges. A name that is not built in adds a metric."""
    sensor_ranges: Mapping[str, Mapping[str, Range]] = field(default_factory=dict)
    sensor_intervals: Mapping[str, float] = field(default_factory=dict)
    """Seconds between a sensor's uplinks, where configured instead of learned."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Payload key to metric, in addition to the built-in keys. An unknown target adds a metric."""
    profiles: Mapping[str, ProfileSpec] = field(default_factory=dict)
    inputs: tuple[InputSpec, ...] = ()
    factories: tuple[str, ...] = ()
    factory_settings: Mapping[str, FactorySettings] = field(default_factory=dict)
    """By factory id, for the factories that have limits of their own."""
    flows: Mapping[int, tuple[CompiledFlow, ...]] = field(default_factory=dict)
    """The active flows and rules of each room, compiled. See `RoomFlows`."""
    muted_rooms: Mapping[int, float] = field(default_factory=dict)
    muted_sensors: Mapping[str, float] = field(default_factory=dict)
    """The time until which notifications are deferred, as set through the API."""
    critical_muted_rooms: frozenset[int] = frozenset()
    """Those of `muted_rooms` whose mute covers critical alarms."""
    mutes: tuple[MuteSpec, ...] = ()
    notifications: NotificationsSpec = field(default_factory=NotificationsSpec)
    webhook_receivers: frozenset[str] = frozenset()
    """The receivers in `notifications` that are signed webhooks."""
    acknowledgements: Mapping[str, Acknowledgement] = field(default_factory=dict)
    """By the id of an open alarm."""
    closed_alarm_ids: frozenset[str] = frozenset()
    """The alarms that an admin has closed, and that their stages may still have to clear."""

    def get_building_id(self, room_id: int | None) -> int | None:
        """Return the building of `room_id`, or None if the room is unknown or has no building."""
        room = None if room_id is None else self.rooms.get(room_id)
        return room.building_id if room else None

    def get_sensor(self, dev_eui: str | None) -> SensorConfig:
        """Return the settings of `dev_eui`, which are empty if it is None or has none."""
        return self.sensors.get(dev_eui or "", _DEFAULT_SENSOR)

    def expects_sensor(self, dev_eui: str) -> bool:
        """Return True if `dev_eui` has a room in this site or is a reference sensor."""
        return dev_eui in self.room_id_by_sensor or bool(self.get_sensor(dev_eui).reference)

    def get_factory_settings(self, factory_id: str) -> FactorySettings:
        """Return the factory settings, with the limits of `factory_id` if it has any."""
        return self.factory_settings.get(factory_id, self.settings.factory)

    def get_tick_source(self, source: int) -> int:
        """Return the `ClockTick.source` that advances time for state last updated by `source`.

        That is `source` while it is an enabled broker, and `SITE_CLOCK` otherwise.
        """
        return source if source in self.brokers else SITE_CLOCK
