"""Role and room authorization of a local account, or of the user that two headers name."""

import re
from collections.abc import Iterable
from typing import Annotated, NamedTuple

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import APIKeyHeader

from app.api.errors import RULE_PREFIX, ApiError
from app.api.models import MAX_ID, SensorPath
from app.api.services import InjectedServices
from bridges.control_store.room_references import read_referenced_room_ids
from bridges.control_store.sensors import get_sensors
from bridges.core_service.room_access import CoreClient

_ADMIN_ROLES = ("ADMIN", "OWNER")
_ID_HEADER = APIKeyHeader(name="X-User-Id", scheme_name="X-User-Id", auto_error=False)
_ROLE_HEADER = APIKeyHeader(name="X-User-Role", scheme_name="X-User-Role", auto_error=False)


class ApiUser(NamedTuple):
    id: int
    role: str
    name: str | None = None
    """The name of a local account."""


async def require_user(
    request: Request,
    user_id: Annotated[str | None, Depends(_ID_HEADER)],
    role: Annotated[str | None, Depends(_ROLE_HEADER)],
) -> ApiUser:
    """Return the user of the request's account, or else of the `user_id` and `role` headers.

    Raise `ApiError` (400, 401 or 403) if these are missing or invalid. Routes under `RULE_PREFIX`
    accept only admins, and check the role before the header format.
    """
    if account := request.state.account:
        user_id, role = str(account.id), account.role
    is_rule_route = request.scope["path"].startswith(RULE_PREFIX)
    if not (user_id and role if is_rule_route else user_id or role):
        raise ApiError(401, "X-User-Id and X-User-Role are required")
    if is_rule_route:
        _check_admin_role(role)
    if role is None or role not in ("NORMAL", *_ADMIN_ROLES):
        raise ApiError(400, "X-User-Role must be NORMAL, ADMIN or OWNER")
    request.state.user = user = ApiUser(
        _parse_id("X-User-Id", user_id), role, account and account.name
    )
    return user


async def require_admin(user: Annotated[ApiUser, Depends(require_user)]) -> ApiUser:
    """Return `user`. Raise `ApiError` (403) unless the role is ADMIN or OWNER."""
    _check_admin_role(user.role)
    return user


async def require_room_access(
    request: Request, user: Annotated[ApiUser, Depends(require_admin)]
) -> ApiUser:
    """Return `user`. Raise `ApiError` (403) unless they may manage the path's `roomId`."""
    await authorize_rooms(request, [_parse_id("roomId", request.path_params["roomId"])])
    return user


async def require_room_visibility(
    request: Request, user: Annotated[ApiUser, Depends(require_user)]
) -> ApiUser:
    """Return `user`, of any role. Raise `ApiError` (403) unless Core grants the path's `roomId`."""
    await authorize_rooms(request, [_parse_id("roomId", request.path_params["roomId"])])
    return user


async def require_sensor_access(
    request: Request,
    services: InjectedServices,
    user: Annotated[ApiUser, Depends(require_admin)],
    dev_eui: SensorPath,
) -> ApiUser:
    """Return `user`. Raise `ApiError` (403) unless they may manage the room of `dev_eui`."""

    def read_room_ids() -> list[int]:
        with services.store.begin_read() as db:
            return [row.room_id for row in get_sensors(db, [dev_eui]).values() if row.room_id]

    if request.app.state.core:
        await authorize_rooms(request, await run_in_threadpool(read_room_ids))
    return user


async def find_denied_rooms(
    request: Request, services: InjectedServices, user: Annotated[ApiUser, Depends(require_user)]
) -> frozenset[int]:
    """Return the ids of the rooms that Core denies `user`, which a site-wide list must omit."""
    core_client: CoreClient | None = request.app.state.core
    if core_client is None:
        return frozenset()

    def read_room_ids() -> set[int]:
        with services.store.begin_read() as db:
            return read_referenced_room_ids(db)

    room_ids = await run_in_threadpool(read_room_ids)
    return await core_client.find_denied_rooms(user.id, room_ids)


DeniedRooms = Annotated[frozenset[int], Depends(find_denied_rooms)]
"""The type of a list route's `denied_room_ids` parameter."""


async def authorize_rooms(request: Request, room_ids: Iterable[int]) -> None:
    """Raise `ApiError` (403) unless the user of `request` may manage all `room_ids`.

    Without a Core service, every room is allowed. Raise `CoreUnavailableError` if Core is
    configured but does not respond.
    """
    core_client: CoreClient | None = request.app.state.core
    if core_client and not await core_client.can_manage_rooms(request.state.user.id, room_ids):
        raise ApiError(403, "you may not manage this room, or another that the change affects")


def _check_admin_role(role: str | None) -> None:
    if role not in _ADMIN_ROLES:
        raise ApiError(403, "this needs the role ADMIN or OWNER")


def _parse_id(name: str, text: str | None) -> int:
    if not (text and re.fullmatch(r"[0-9]{1,19}", text) and 0 < int(text) <= MAX_ID):
        raise ApiError(400, f"{name} must be a positive integer")
    return int(text)
