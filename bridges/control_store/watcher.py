"""Keeps a process's `Site` snapshot synchronized with the control store."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from bridges.common.monitor import HealthMonitor
from bridges.control_store import schema
from bridges.control_store.acknowledgements import read_acknowledgements
from bridges.control_store.alarm_closing import read_closed_alarm_ids
from bridges.control_store.brokers import read_brokers
from bridges.control_store.database import ControlStore
from bridges.control_store.entries import read_general_spec
from bridges.control_store.flow_loader import LoadedFlow, load_flows, load_rules
from bridges.control_store.mutes import read_critical_muted_rooms, read_mutes
from bridges.control_store.replacement import read_replaced_sensors
from bridges.control_store.rooms import load_rooms
from bridges.control_store.sensors import read_assignments, read_sensor_specs
from bridges.control_store.variables import read_environment
from domain.errors import InputError
from domain.metrics import METRICS
from domain.settings.stages import StageSettings
from domain.site.catalog import get_catalog
from domain.site.notifications import find_webhook_receivers
from domain.site.room_flows import CompileContext, RoomFlows
from domain.site.rules import RuleSpec
from domain.site.snapshot import BrokerConfig, RoomConfig, Site
from domain.site.spec import SiteSpec, compile_broker, compile_site

_SENSOR_FIELDS = ("sensors", "sensor_ranges", "sensor_intervals")
_GENERAL_FIELDS = {field.name for field in fields(Site)}.difference(
    (*_SENSOR_FIELDS, "replaced_sensors"),
    ("brokers", "rooms", "room_id_by_sensor", "flows", "muted_rooms", "muted_sensors"),
    ("critical_muted_rooms", "acknowledgements"),
)
"""The fields of `Site` that are compiled from `read_general_spec`."""


class StoreReplacedError(InputError):
    """An older copy replaced the store. Loading it would clear the alarms of newer flows."""


class _WatcherState(NamedTuple):
    site: Site
    revision: int | None = None
    part_revisions: Mapping[str, int] = {}
    context: CompileContext = CompileContext()
    flows: Mapping[int, LoadedFlow] = {}
    rule_specs: Sequence[RuleSpec] = ()
    rules: Mapping[str, LoadedFlow] = {}
    broker_errors: Mapping[str, str] = {}
    rooms: Mapping[tuple[Any, ...], RoomConfig] = {}

    def collect_flow_keys(self) -> set[str]:
        return {flow.key for flow in (*self.flows.values(), *self.rules.values())}

    def collect_errors(self) -> dict[str, str]:
        loaded_flows = (*self.flows.values(), *self.rules.values())
        flow_errors = {f"flow:{it.key}": it.error for it in loaded_flows if it.error}
        return {**flow_errors, **self.broker_errors}


class SiteWatcher:
    """Callable that returns the current `Site` of `store`.

    Unchanged parts keep their object identity across snapshots. A flow that fails to compile and a
    broker with an unset variable are reported to `monitor` as the components `flow:KEY` and
    `broker-settings:BUILDING`; the rest of the site is still loaded.
    """

    def __init__(
        self, store: ControlStore, settings: StageSettings, monitor: HealthMonitor
    ) -> None:
        self._store = store
        self._monitor = monitor
        self._state = _WatcherState(Site(settings))
        self._refresh_lock = asyncio.Lock()

    def __call__(self) -> Site:
        return self._state.site

    async def run(self) -> None:
        """Poll every `poll_seconds` until cancelled. During an outage the last snapshot is kept.

        Raise `StoreReplacedError` if the store's revision decreases.
        """
        while True:
            try:
                await self.refresh()
            except StoreReplacedError:
                raise
            except Exception as error:
                self._monitor.mark_down("store", error)
            await asyncio.sleep(self._store.settings.poll_seconds)

    async def refresh(self) -> None:
        """Load the store's changes. Raise `StoreUnavailableError` during an outage."""
        async with self._refresh_lock:
            old_state = self._state
            self._state = new_state = await asyncio.to_thread(self._load_changes, old_state)
        self._monitor.mark_up("store")
        if new_state is not old_state:
            old_errors, new_errors = old_state.collect_errors(), new_state.collect_errors()
            for name in old_errors.keys() - new_errors.keys():
                self._monitor.remove_component(name)
            for name, message in new_errors.items() - old_errors.items():
                self._monitor.mark_down(name, message)
            for flow_key in old_state.collect_flow_keys() - new_state.collect_flow_keys():
                with suppress(KeyError):  # Only a flow that has failed has a label.
                    self._monitor.flow_failures.remove(flow_key)

    def _load_changes(self, old_state: _WatcherState) -> _WatcherState:
        with self._store.begin_read() as db:
            revision = db.execute(select(schema.site.c.revision)).scalar_one()
            if revision == old_state.revision:
                return old_state
            if revision < (old_state.revision or 0):
                raise StoreReplacedError(
                    f"the control store went back from revision {old_state.revision} to "
                    f"{revision}. If a backup was restored on purpose, run `sitewatch adopt`"
                )
            site_row = db.execute(select(schema.site)).one()
            changed_parts = {
                part
                for part, _ in site_row.part_revisions.items() ^ old_state.part_revisions.items()
            }
            site, broker_errors = replace(old_state.site), old_state.broker_errors
            rule_specs, rooms = old_state.rule_specs, old_state.rooms
            if "general" in changed_parts:
                spec = read_general_spec(db)
                rule_specs = spec.rules
                general_site = compile_site(
                    spec.model_copy(update={"rules": []}), site.settings, None
                )
                site = _copy_fields(general_site, site, _GENERAL_FIELDS)
                webhook_receivers = find_webhook_receivers(site.notifications, read_environment())
                site = replace(site, webhook_receivers=webhook_receivers)
            if "rooms" in changed_parts:
                rooms = load_rooms(db, rooms)
                site = replace(site, rooms={room.id: room for room in rooms.values()})
            if "sensors" in changed_parts:
                sensor_site = _compile_sections(site, sensors=read_sensor_specs(db))
                site = _copy_fields(sensor_site, site, _SENSOR_FIELDS)
                site = replace(
                    site,
                    room_id_by_sensor=read_assignments(db),
                    replaced_sensors=read_replaced_sensors(db),
                )
            if "mutes" in changed_parts:
                muted_rooms, muted_sensors = read_mutes(db)
                site = replace(
                    site,
                    muted_rooms=muted_rooms,
                    muted_sensors=muted_sensors,
                    critical_muted_rooms=read_critical_muted_rooms(db),
                    acknowledgements=read_acknowledgements(db),
                )
            if "alarms" in changed_parts:
                site = replace(site, closed_alarm_ids=read_closed_alarm_ids(db))
            if "brokers" in changed_parts:
                brokers, broker_errors = _load_brokers(db, site.brokers)
                site = replace(site, brokers=brokers)
            added_metrics = frozenset(get_catalog(site).metrics.keys() - METRICS)
            context, flows = CompileContext(added_metrics, site.holidays), old_state.flows
            if "flows" in changed_parts or context != old_state.context:
                flows = load_flows(db, flows, context)
        rules = load_rules(rule_specs, old_state.rules, context)
        if "rooms" in changed_parts or flows is not old_state.flows or rules != old_state.rules:
            selected_flows = [
                (it.selector, it.flow) for it in (*flows.values(), *rules.values()) if it.flow
            ]
            site = replace(site, flows=RoomFlows(selected_flows, site.rooms))
        return _WatcherState(
            site,
            site_row.revision,
            site_row.part_revisions,
            context,
            flows,
            rule_specs,
            rules,
            broker_errors,
            rooms,
        )


def _load_brokers(
    db: Connection, previous_brokers: Mapping[int, BrokerConfig]
) -> tuple[dict[int, BrokerConfig], dict[str, str]]:
    """Return the enabled brokers, and the errors of those whose settings cannot be resolved.

    Those keep their previous settings, or else carry the error. Omitting one would mean that it
    was deleted, which deletes its session with the queued messages.
    """
    brokers, errors, variables = {}, {}, read_environment()
    for building_id, (_, spec) in read_brokers(db).items():
        try:
            if spec.enabled:
                brokers[building_id] = compile_broker(spec, variables)
        except InputError as error:
            errors[f"broker-settings:{building_id}"] = str(error)
            brokers[building_id] = previous_brokers.get(building_id) or BrokerConfig(
                building_id, spec.server_name, "", tuple(spec.topic), error=str(error)
            )
    return brokers, errors


def _compile_sections(site: Site, **sections: Any) -> Site:
    return compile_site(SiteSpec.model_construct(**sections), site.settings, None)


def _copy_fields(source: Site, target: Site, field_names: Iterable[str]) -> Site:
    """Return `target` with the values that `source` has for `field_names`."""
    return replace(target, **{name: getattr(source, name) for name in field_names})
