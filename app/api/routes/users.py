"""Routes that manage local accounts, and the audit log."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query
from pydantic import AwareDatetime, ConfigDict
from sqlalchemy import Connection

from app.api.authorization import ApiUser, DeniedRooms, require_admin
from app.api.errors import ApiError
from app.api.models import ApiModel, PageOffset
from app.api.services import InjectedServices
from app.api.visibility import is_audit_entry_visible
from bridges.control_store import accounts
from bridges.control_store.accounts import Account, Role
from bridges.control_store.audit_log import find_entries
from domain.site.fields import Id

router = APIRouter(prefix="/api/site", tags=["accounts"], dependencies=[Depends(require_admin)])

Admin = Annotated[ApiUser, Depends(require_admin)]
UserId = Annotated[Id, Path(alias="userId")]


class NewUser(ApiModel):
    name: str
    password: str
    role: Role = "NORMAL"


class UserChange(ApiModel):
    model_config = ConfigDict(extra="forbid")

    role: Role | None = None
    password: str | None = None


class UserResponse(ApiModel):
    id: int
    name: str
    role: Role
    created_at: float


class AuditEntryResponse(ApiModel):
    id: int
    at: float
    user_id: int | None
    user_name: str | None
    action: str
    target: str
    details: Any
    address: str | None


def _check_may_manage_role(admin: ApiUser, role: Role | None) -> None:
    if role == "OWNER" and admin.role != "OWNER":
        raise ApiError(403, "only an OWNER may create or change an OWNER")


def _get_managed_account(db: Connection, admin: ApiUser, user_id: int) -> Account:
    account = accounts.find_account(db, user_id)
    if account is None:
        raise ApiError(404, f"there is no account {user_id}")
    _check_may_manage_role(admin, account.role)
    return account


@router.get("/users")
def list_users(services: InjectedServices) -> list[UserResponse]:
    with services.store.begin_read() as db:
        return [UserResponse.model_validate(account) for account in accounts.read_accounts(db)]


@router.post("/users", status_code=201)
def add_user(services: InjectedServices, admin: Admin, body: NewUser) -> UserResponse:
    """Add an account. The first one must be an OWNER, and makes signing in mandatory."""
    _check_may_manage_role(admin, body.role)
    password_hash = accounts.hash_password(body.password)
    with services.store.begin_write() as db:
        account = accounts.add_account(db, body.name, body.role, password_hash)
    return UserResponse.model_validate(account)


@router.patch("/users/{userId}", status_code=204)
def change_user(
    services: InjectedServices, admin: Admin, user_id: UserId, body: UserChange
) -> None:
    """Change the role or the password of `userId`. A new password ends their sessions."""
    _check_may_manage_role(admin, body.role)
    password_hash = None if body.password is None else accounts.hash_password(body.password)
    with services.store.begin_write() as db:
        account = _get_managed_account(db, admin, user_id)
        if body.role:
            accounts.set_role(db, account, body.role)
        if password_hash:
            accounts.set_password_hash(db, account.id, password_hash)


@router.delete("/users/{userId}", status_code=204)
def remove_user(services: InjectedServices, admin: Admin, user_id: UserId) -> None:
    """Revoke the password, sessions and tokens of `userId`. History keeps their name."""
    with services.store.begin_write() as db:
        accounts.remove_account(db, _get_managed_account(db, admin, user_id))


@router.get("/audit")
def list_audit_entries(
    services: InjectedServices,
    denied_room_ids: DeniedRooms,
    user_id: Annotated[Id | None, Query(alias="userId")] = None,
    action: str | None = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    limit: Annotated[int, Query(ge=1, le=1_000)] = 100,
    offset: PageOffset = 0,
) -> list[AuditEntryResponse]:
    """List who changed, acknowledged or muted what, newest first.

    A caller whom Core denies a room gets only the entries about their rooms, alarms and sensors.
    """
    with services.store.begin_read() as db:
        is_visible = partial(is_audit_entry_visible, db, denied_room_ids)
        entries = find_entries(
            db,
            user_id=user_id,
            action=action,
            since=since.timestamp() if since else None,
            until=until.timestamp() if until else None,
            predicate=is_visible if denied_room_ids else None,
            limit=limit,
            offset=offset,
        )
    return [AuditEntryResponse.model_validate(entry) for entry in entries]
