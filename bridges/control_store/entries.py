"""Converts a site to flat entries, the form in which the store and a site file are compared."""

from collections import defaultdict
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, select

from bridges.control_store import schema
from bridges.control_store.brokers import get_password_reference, read_brokers
from bridges.control_store.flows import (
    StoredFlow,
    build_definition,
    load_builtin_templates,
    read_flows,
)
from bridges.control_store.metrics import read_aliases, read_ranges
from bridges.control_store.receiver_secrets import hide_receiver_secrets
from bridges.control_store.rooms import build_room_spec, read_rooms
from bridges.control_store.sections import build_section_entries, join_sections, read_sections
from bridges.control_store.sensors import read_assignments, read_sensor_specs
from domain.site.spec import BrokerSpec, SiteSpec

SiteEntries = dict[str, dict[Any, dict[str, Any]]]
"""Entry fields, named as in a site file, keyed by entry kind and then by entry key."""


def build_entries(spec: SiteSpec) -> SiteEntries:
    return {
        "site": {"settings": {"timezone": spec.timezone}},
        "broker": {broker.building_id: broker.model_dump() for broker in spec.brokers},
        "room": {room.id: room.model_dump(exclude={"id", "sensors"}) for room in spec.rooms},
        "assignment": {
            dev_eui: {"room": room.id} for room in spec.rooms for dev_eui in room.sensors
        },
        "sensor": {
            dev_eui: fields
            for dev_eui, sensor in spec.sensors.items()
            if any((fields := sensor.model_dump()).values())
        },
        "range": {metric: bounds.model_dump() for metric, bounds in spec.ranges.items()},
        "alias": {key: {"metric": metric} for key, metric in spec.aliases.items()},
        "factory": _build_factory_entries(spec),
        "flow": {
            flow.id: {"rooms": sorted(set(flow.rooms)), "roomTags": flow.room_tags}
            | build_definition(flow)
            for flow in spec.flows
        },
        "template": {template.id: build_definition(template) for template in spec.templates},
        **build_section_entries(spec),
    }


def _build_factory_entries(spec: SiteSpec) -> dict[str, dict[str, Any]]:
    document = spec.model_dump(include={"factories"}, exclude_defaults=True)
    return dict(
        (factory, {}) if isinstance(factory, str) else (factory["id"], factory)
        for factory in document.get("factories", ())
    )


def read_timezone(db: Connection) -> ZoneInfo:
    return ZoneInfo(db.execute(select(schema.site.c.timezone)).scalar_one())


def read_general_spec(db: Connection) -> SiteSpec:
    """Return the stored site without its brokers, rooms, sensors, flows and templates."""
    site_row = db.execute(select(schema.site)).one()
    return read_sections(db).model_copy(
        update={
            "timezone": site_row.timezone,
            "factories": SiteSpec(factories=site_row.factories).factories,
            "ranges": read_ranges(db),
            "aliases": read_aliases(db),
        }
    )


def read_entries(db: Connection, flows: list[StoredFlow]) -> SiteEntries:
    """Return the stored site as entries. `flows` is the result of `read_flows`."""
    spec = read_general_spec(db).model_copy(
        update={
            "brokers": [broker.spec for broker in read_brokers(db).values()],
            "rooms": [build_room_spec(row) for row in read_rooms(db)],
            "sensors": read_sensor_specs(db),
        }
    )
    return build_entries(spec) | {
        "assignment": {
            dev_eui: {"room": room_id} for dev_eui, room_id in read_assignments(db).items()
        },
        "flow": {flow.row.key: flow.to_entry() for flow in flows if not flow.row.is_template},
        "template": {flow.row.key: flow.to_definition() for flow in flows if flow.row.is_template},
    }


def export_site(db: Connection) -> dict[str, Any]:
    """Return the site in `db` as a site file document.

    Passwords become `${NAME}` references, and unmodified built-in templates are omitted.
    """
    entries, builtin_templates = read_entries(db, read_flows(db)), load_builtin_templates()
    dev_euis_by_room = defaultdict(list)
    for dev_eui, assignment in sorted(entries["assignment"].items()):
        dev_euis_by_room[assignment["room"]].append(dev_eui)
    document = {
        "timezone": entries["site"]["settings"]["timezone"],
        "brokers": [
            _omit_empty_fields(
                broker | {"password": get_password_reference(BrokerSpec.model_construct(**broker))}
            )
            for broker in entries["broker"].values()
        ],
        "rooms": [
            _omit_empty_fields({"id": room_id, **room, "sensors": dev_euis_by_room[room_id]})
            for room_id, room in entries["room"].items()
        ],
        "ranges": _export_ranges(entries["range"]),
        "sensors": {
            dev_eui: _omit_empty_fields(sensor | {"ranges": _export_ranges(sensor["ranges"])})
            for dev_eui, sensor in sorted(entries["sensor"].items())
        },
        "aliases": {key: alias["metric"] for key, alias in entries["alias"].items()},
        "factories": export_factories(entries["factory"]),
        "flows": [_omit_empty_fields({"id": key, **flow}) for key, flow in entries["flow"].items()],
        "templates": [
            _omit_empty_fields({"id": key, **template})
            for key, template in entries["template"].items()
            if template != builtin_templates.get(key)
        ],
        **join_sections(hide_receiver_secrets(entries)),
    }
    return _omit_empty_fields(document)


def export_factories(factories: dict[str, dict[str, Any]]) -> list[str | dict[str, Any]]:
    """Return the entries `factories` as a site file lists them: an id, or an id with limits."""
    return [fields or factory_id for factory_id, fields in factories.items()]


def _export_ranges(ranges: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {metric: _omit_empty_fields(bounds) for metric, bounds in ranges.items()}


def _omit_empty_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
