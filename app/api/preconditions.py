"""Optional preconditions of a write: the expected version, and that referenced entities exist.

Check them inside the write transaction, so that they still hold at commit.
"""

from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Header, Response
from pydantic_core import to_jsonable_python
from sqlalchemy import Connection

from app.api.errors import ApiError
from bridges.control_store.room_references import read_existing_room_ids


def compute_version(state: Any) -> str:
    """Return a digest of `state`, the editable fields of a resource. Omit secrets from it."""
    return sha256(msgspec.json.encode(to_jsonable_python(state), order="sorted")).hexdigest()[:16]


def set_entity_tag(response: Response, version: str) -> None:
    response.headers["ETag"] = f'"{version}"'


@dataclass(frozen=True)
class Preconditions:
    if_match: Annotated[
        str | None, Header(description="The version that the change is based on.")
    ] = None
    prefer: Annotated[
        str, Header(description="`handling=strict`: create no room or sensor as a side effect.")
    ] = ""

    @property
    def is_strict(self) -> bool:
        return "handling=strict" in self.prefer

    def check_version(self, version: str | None) -> None:
        """Raise `ApiError` if `If-Match` is set and differs from `version` (412).

        `version` is None for a resource that does not exist (404).
        """
        if self.if_match is None:
            return
        if version is None:
            raise ApiError(404, "this has been deleted since it was opened")
        tags = {tag.strip().removeprefix("W/").strip('"') for tag in self.if_match.split(",")}
        if tags.isdisjoint({version, "*"}):
            message = "someone else has changed this since it was opened, so nothing was saved"
            raise ApiError(412, message, "VERSION_CONFLICT")

    def check_rooms_exist(self, db: Connection, room_ids: Collection[int]) -> None:
        """Raise `ApiError` (404) if the request is strict and one of `room_ids` is unknown."""
        if self.is_strict and (missing_ids := set(room_ids) - read_existing_room_ids(db)):
            raise ApiError(404, f"there is no room {min(missing_ids)}", "ROOM_NOT_FOUND")


InjectedPreconditions = Annotated[Preconditions, Depends()]
"""The type of a route's `preconditions` parameter."""
