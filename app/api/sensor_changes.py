"""Partial updates of sensors, shared by the single and the bulk route."""

from collections.abc import Collection, Mapping
from typing import Annotated

from pydantic import ConfigDict
from sqlalchemy import Connection

from app.api.errors import ApiError
from app.api.models import ApiModel
from app.api.preconditions import Preconditions, compute_version
from app.api.services import ApiServices
from app.settings import AppSettings
from bridges.control_store import sensors
from bridges.control_store.site_spec import read_site_spec, validate_site_change
from bridges.control_store.statements import AnyRow
from domain.flows.fields import Identifier, Tags
from domain.site.fields import Id, Label
from domain.site.spec import SensorSpec

_FIELDS_WITH_DEPENDENCIES = {"profile", "reference"}
"""Changing them can make another part of the site invalid."""


class SensorChange(ApiModel):
    """A partial update: an omitted field is unchanged, and null clears a field."""

    model_config = ConfigDict(extra="forbid")

    room_id: Id | None = None
    name: Label | None = None
    tags: Tags | None = None
    profile: Label | None = None
    reference: Identifier | None = None
    interval_sec: Annotated[float | None, SensorSpec.model_fields["interval_sec"]] = None


def compute_sensor_version(row: AnyRow) -> str:
    """Return the version of the room and settings in `row`. Uplinks do not change it."""
    return compute_version([row.room_id, *(getattr(row, name) for name in SensorSpec.model_fields)])


def check_sensor_preconditions(
    db: Connection, preconditions: Preconditions, dev_euis: Collection[str]
) -> None:
    """Raise `ApiError` (404 or 412) unless each of `dev_euis` meets `preconditions`."""
    rows = sensors.get_sensors(db, dev_euis)
    for dev_eui in dev_euis:
        row = rows.get(dev_eui)
        if row is None and preconditions.is_strict:
            raise ApiError(404, f"there is no sensor {dev_eui}", "SENSOR_NOT_FOUND")
        preconditions.check_version(compute_sensor_version(row) if row else None)


def write_sensor_changes(
    db: Connection,
    settings: AppSettings,
    preconditions: Preconditions,
    changes: Mapping[str, SensorChange],
) -> None:
    """Write `changes`, by sensor id, in the transaction of `db`.

    Raise `ConflictError` if they would make the site invalid, such as by removing a reference that
    a rule reads.
    """
    check_sensor_preconditions(db, preconditions, changes)
    preconditions.check_rooms_exist(db, {it.room_id for it in changes.values() if it.room_id})
    rows, specs = sensors.get_sensors(db, changes), {}
    changed_names: set[str] = set()
    for dev_eui, change in changes.items():
        if fields := change.model_dump(include=set(SensorSpec.model_fields), exclude_unset=True):
            changed_names.update(fields)
            old_spec = sensors.build_sensor_spec(rows[dev_eui]) if dev_eui in rows else SensorSpec()
            fields = {
                name: value or ([] if name == "tags" else None) for name, value in fields.items()
            }
            specs[dev_eui] = old_spec.model_copy(update=fields)
    if changed_names & _FIELDS_WITH_DEPENDENCIES:
        site = read_site_spec(db)
        new_site = site.model_copy(update={"sensors": site.sensors | specs})
        validate_site_change(site, new_site, settings)
    if specs:
        sensors.upsert_sensor_specs(db, specs)
    sensors.assign_sensors(
        db,
        {
            dev_eui: it.room_id
            for dev_eui, it in changes.items()
            if "room_id" in it.model_fields_set
        },
    )


def apply_sensor_changes(
    services: ApiServices, preconditions: Preconditions, changes: Mapping[str, SensorChange]
) -> None:
    """Call `write_sensor_changes` in a transaction of its own."""
    with services.store.begin_write() as db:
        write_sensor_changes(db, services.settings, preconditions, changes)
