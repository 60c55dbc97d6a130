"""SQL statements that the modules of the control store share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, TypeVar

from sqlalchemy import Column, Connection, Row, delete, select, update
from sqlalchemy.dialects import postgresql, sqlite

from bridges.control_store import schema

SitePart = Literal["general", "brokers", "rooms", "sensors", "flows", "mutes", "alarms"]
"""The parts of a site that workers reload independently."""

_CHUNK_SIZE = 5000

T = TypeVar("T")

AnyRow = Row[*tuple[Any, ...]]


def increment_revision(db: Connection, *parts: SitePart) -> int:
    """Mark `parts` as changed, so that workers reload them. Return the new site revision."""
    row = db.execute(select(schema.site.c.revision, schema.site.c.part_revisions)).one()
    revision: int = row.revision + 1
    revisions = row.part_revisions | dict.fromkeys(parts, revision)
    db.execute(update(schema.site).values(revision=revision, part_revisions=revisions))
    return revision


def upsert_rows(db: Connection, key_column: Column[Any], rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert `rows`. On a conflict in `key_column`, update only the columns in `rows`."""
    if rows:
        statement = (sqlite if db.dialect.name == "sqlite" else postgresql).insert(key_column.table)
        updated_columns = {name: statement.excluded[name] for name in rows[0]}
        db.execute(
            statement.on_conflict_do_update(index_elements=[key_column], set_=updated_columns), rows
        )


def delete_keys(db: Connection, key_column: Column[Any], values: Iterable[Any]) -> None:
    """Delete the rows whose `key_column` is in `values`."""
    for chunk in split_into_chunks(values):
        db.execute(delete(key_column.table).where(key_column.in_(chunk)))


def split_into_chunks(values: Iterable[T]) -> Iterator[list[T]]:
    """Split `values` into chunks for `IN` clauses, to stay below the bind parameter limit."""
    iterator = iter(values)
    while chunk := list(islice(iterator, _CHUNK_SIZE)):
        yield chunk


def sanitize_text(text: str | None) -> str | None:
    """Truncate device-supplied `text` to 255 characters; remove NUL, which PostgreSQL rejects."""
    return text and text[:255].replace("\0", "")
