"""Queries and updates of the factories that the site lists."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, select, update

from bridges.control_store.schema import site
from bridges.control_store.statements import increment_revision
from domain.site.factories import FactoryLimits


def read_factory_limits(db: Connection) -> dict[str, FactoryLimits]:
    """Return the limits of each listed factory, by factory id."""
    limits_by_factory = {}
    for entry in db.execute(select(site.c.factories)).scalar_one():
        fields = {"id": entry} if isinstance(entry, str) else dict(entry)
        factory_id = fields.pop("id")
        limits_by_factory[factory_id] = FactoryLimits.model_validate(fields)
    return limits_by_factory


def write_factory_limits(db: Connection, limits_by_factory: Mapping[str, FactoryLimits]) -> None:
    """Replace the listed factories with those in `limits_by_factory`."""
    entries: list[str | dict[str, Any]] = []
    for factory_id, limits in limits_by_factory.items():
        fields = limits.model_dump(exclude_defaults=True)
        entries.append({"id": factory_id, **fields} if fields else factory_id)
    db.execute(update(site).values(factories=entries))
    increment_revision(db, "general")
