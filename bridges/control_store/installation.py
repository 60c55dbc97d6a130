"""The control store's record of the installation that it belongs to."""

from typing import NamedTuple, get_args

from sqlalchemy import select, update

from bridges.control_store import schema
from bridges.control_store.database import ControlStore
from bridges.control_store.statements import SitePart, increment_revision


class StoreIdentity(NamedTuple):
    installation_id: str
    predates_id: bool
    """True if the installation began without an id, so that its MQTT client ids contain none."""
    revision: int
    confirmed_revision: int | None
    """The last revision announced to Kafka, or None if no worker has bound this store.

    Edits do not change it, so it reveals a restored backup even after further edits.
    """
    adoption_requested: bool


def read_identity(store: ControlStore) -> StoreIdentity:
    """Return the identity of `store`. Raise `StoreUnavailableError` during an outage."""
    with store.begin_read() as db:
        columns = [schema.site.c[name] for name in StoreIdentity._fields]
        return StoreIdentity(*db.execute(select(*columns)).one())


def confirm_revision(store: ControlStore) -> int:
    """Record that the current revision of `store` is announced to Kafka next, and return it."""
    with store.begin_write() as db:
        revision: int = db.execute(select(schema.site.c.revision)).scalar_one()
        db.execute(update(schema.site).values(confirmed_revision=revision))
        return revision


def replace_identity(
    store: ControlStore, installation_id: str, *, predates_id: bool, min_revision: int
) -> None:
    """Give `store` the identity of an installation, and a confirmed revision above `min_revision`.

    Revisions must not repeat, since workers and tables recognize a changed site by them.
    """
    with store.begin_write() as db:
        revision = max(min_revision, db.execute(select(schema.site.c.revision)).scalar_one())
        db.execute(update(schema.site).values(revision=revision))
        db.execute(
            update(schema.site).values(
                installation_id=installation_id,
                predates_id=predates_id,
                confirmed_revision=increment_revision(db, *get_args(SitePart)),
            )
        )


def request_adoption(store: ControlStore, *, requested: bool = True) -> None:
    """Set whether the next worker that starts with `store` adopts it, as `sitewatch adopt` does."""
    with store.begin_write() as db:
        db.execute(update(schema.site).values(adoption_requested=requested))
