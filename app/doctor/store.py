"""Read-only inspection of the control store, which neither creates nor migrates it."""

from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import select

from app.doctor.check import require_writable
from app.settings import AppSettings
from bridges.control_store import schema
from bridges.control_store.apply import compute_site_digest
from bridges.control_store.brokers import read_brokers
from bridges.control_store.database import (
    SCHEMA_VERSION,
    ControlStore,
    read_schema_version,
    resolve_store_url,
)
from bridges.control_store.installation import StoreIdentity, read_identity
from bridges.control_store.sections import read_sections
from domain.site.inputs import InputSpec
from domain.site.spec import BrokerSpec, SiteSpec


def inspect_identity(settings: AppSettings) -> tuple[str, StoreIdentity] | None:
    """Return the name of the store, and its identity once a worker has created or migrated it.

    Return None if the store is unusable, which `inspect_store` reports.
    """
    with suppress(Exception):
        url = resolve_store_url(settings.store, settings.data)
        with closing(ControlStore(url, settings.store)) as store:
            version = None
            if url.drivername != "sqlite" or Path(str(url.database)).exists():
                with store.begin_read() as connection:
                    version = read_schema_version(connection)
            if version == SCHEMA_VERSION:
                return store.name, read_identity(store)
            return store.name, StoreIdentity("", version is not None, 0, None, False)
    return None


def inspect_store(
    settings: AppSettings, spec: SiteSpec | None
) -> tuple[str, dict[int, BrokerSpec], list[InputSpec]]:
    """Return a status message, the stored brokers by building id, and the inputs.

    Brokers that a worker would replace when it applies the site file `spec` are omitted, and the
    inputs that it would add are included.
    """
    file_inputs = spec.inputs if spec else []
    url = resolve_store_url(settings.store, settings.data)
    if url.drivername == "sqlite":
        path = Path(str(url.database))
        require_writable(path.parent)
        if not path.exists():
            return f"a worker will create {path}", {}, file_inputs
    with closing(ControlStore(url, settings.store)) as store, store.begin_read() as connection:
        if (version := read_schema_version(connection)) != SCHEMA_VERSION:
            message = f"{store.name} has schema {version or 'none'}, not yet {SCHEMA_VERSION}"
            return message, {}, file_inputs
        with store.begin_write():
            pass  # taking the write lock needs the permission to write
        brokers = {
            building_id: stored_broker.spec
            for building_id, stored_broker in read_brokers(connection).items()
        }
        inputs = read_sections(connection).inputs
        site_row = connection.execute(select(schema.site)).one()
    if spec and compute_site_digest(spec) not in (
        site_row.given_file_digest,
        site_row.applied_file_digest,
    ):
        inputs = [*inputs, *file_inputs]
        for broker in spec.brokers:
            brokers.pop(broker.building_id, None)
    return f"{store.name} is readable and writable", brokers, inputs
