"""Broker configuration per building.

A `${NAME}` reference is stored unresolved; each worker resolves it.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import Connection, select

from bridges.control_store.schema import brokers
from bridges.control_store.sensors import delete_sensors, find_sensors
from bridges.control_store.statements import delete_keys, increment_revision, upsert_rows
from domain.site.fields import VARIABLE_REFERENCE
from domain.site.spec import BrokerSpec


class StoredBroker(NamedTuple):
    id: int
    spec: BrokerSpec


def read_brokers(db: Connection) -> dict[int, StoredBroker]:
    """Return all brokers, keyed by `building_id`."""
    return {
        row["building_id"]: StoredBroker(row["id"], BrokerSpec.model_construct(**row))
        for row in db.execute(select(brokers).order_by(brokers.c.building_id)).mappings()
    }


def upsert_brokers(db: Connection, specs: Iterable[BrokerSpec]) -> None:
    """Insert `specs`, replacing any stored broker with the same `building_id`."""
    upsert_rows(db, brokers.c.building_id, [spec.model_dump(by_alias=False) for spec in specs])
    increment_revision(db, "brokers")


def delete_brokers(
    db: Connection, building_ids: Collection[int], retained_dev_euis: Collection[str] = ()
) -> None:
    """Delete the brokers and sensors of `building_ids`, except `retained_dev_euis`.

    A sensor stays if it is located in another building or delivered by another broker.
    """
    for building_id in building_ids:
        sensor_rows = find_sensors(db, building_id=building_id)
        delete_sensors(
            db,
            [
                row.dev_eui
                for row in sensor_rows
                if row.dev_eui not in retained_dev_euis
                and row.broker_building_id in (building_id, None)
            ],
        )
    delete_keys(db, brokers.c.building_id, building_ids)
    increment_revision(db, "brokers")


def get_password_reference(spec: BrokerSpec) -> str | None:
    """Return the `${NAME}` reference that replaces `spec.password` in an exported site file."""
    if not spec.password or VARIABLE_REFERENCE.fullmatch(spec.password):
        return spec.password
    return f"${{BROKER_{spec.building_id}_PASSWORD}}"
