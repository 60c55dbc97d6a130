"""The stored site as a `SiteSpec`, for changes and reports that concern the whole site."""

from collections import defaultdict
from contextlib import suppress

from pydantic import ValidationError
from sqlalchemy import Connection, select

from bridges.control_store import schema
from bridges.control_store.database import ConflictError
from bridges.control_store.entries import read_general_spec
from bridges.control_store.flows import read_flows
from bridges.control_store.rooms import build_room_spec, read_rooms
from bridges.control_store.sensors import read_assignments, read_sensor_specs
from domain.settings.stages import StageSettings
from domain.site.checks import find_errors
from domain.site.coverage import ObservedSensor
from domain.site.spec import SiteFlowSpec, SiteSpec


def read_site_spec(db: Connection) -> SiteSpec:
    """Return the site in `db`, without its brokers, templates and corrupt flows."""
    dev_euis_by_room = defaultdict(list)
    for dev_eui, room_id in read_assignments(db).items():
        dev_euis_by_room[room_id].append(dev_eui)
    rooms = [build_room_spec(row) for row in read_rooms(db)]
    for room in rooms:
        room.sensors.extend(dev_euis_by_room[room.id])
    flows = []
    for flow in read_flows(db, ~schema.flows.c.is_template):
        with suppress(ValidationError):
            flows.append(SiteFlowSpec.model_validate({"id": flow.row.key, **flow.to_entry()}))
    sections = {"rooms": rooms, "sensors": read_sensor_specs(db), "flows": flows}
    return read_general_spec(db).model_copy(update=sections)


def read_observed_sensors(db: Connection) -> dict[str, ObservedSensor]:
    """Return the sensors that have sent an uplink, by id. Works on every schema version."""
    columns = schema.sensors.c
    statement = select(columns.dev_eui, columns.context_room_id, columns.metrics)
    return {
        dev_eui: ObservedSensor(room_id, metrics or ())
        for dev_eui, room_id, metrics in db.execute(statement.where(columns.registered_at > 0))
    }


def read_reference_names(db: Connection) -> set[str]:
    column = schema.sensors.c.reference
    return set(db.scalars(select(column).where(column.is_not(None))))


def read_parameter_names(db: Connection) -> set[str]:
    """Return the names of the parameters that any room defines."""
    column = schema.rooms.c.parameters
    return set().union(*db.scalars(select(column).where(column.is_not(None))))


def validate_site_change(old: SiteSpec, new: SiteSpec, settings: StageSettings) -> None:
    """Raise `ConflictError` if `new` has an error that `old` does not have."""
    if errors := list(find_errors(new, settings)):
        old_messages = {message for _, message in find_errors(old, settings)}
        for (section, index, *_), message in errors:
            if message not in old_messages:
                subject = ""
                if section in ("rules", "flows"):
                    subject = f"{getattr(new, section)[index].id}: "
                raise ConflictError(f"this would make the site invalid: {subject}{message}")
