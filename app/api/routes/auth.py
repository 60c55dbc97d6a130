"""Routes for signing in and out, the first owner, and the caller's password and API tokens."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Path, Request, Response
from pydantic import Field

from app.api.audit import record_request
from app.api.authorization import ApiUser, require_user
from app.api.errors import ApiError
from app.api.models import MAX_ID, ApiModel
from app.api.services import ApiServices, InjectedServices
from app.api.sessions import (
    SESSION_COOKIE,
    PasswordThrottle,
    derive_csrf_token,
    get_bearer_token,
    set_session_cookie,
)
from bridges.control_store import accounts, credentials
from bridges.control_store.accounts import MAX_PASSWORD_LENGTH, Account
from bridges.control_store.credentials import SECONDS_PER_DAY
from domain.site.fields import Label


@asynccontextmanager
async def _init_password_throttle(api: FastAPI) -> AsyncIterator[None]:
    api.state.password_throttle = PasswordThrottle()
    yield


router = APIRouter(prefix="/api/auth", tags=["accounts"], lifespan=_init_password_throttle)

_INVALID_SETUP_CODE = "this link is used or has expired; sign in, or restart `sitewatch serve`"


class SignIn(ApiModel):
    name: str
    password: str = Field(max_length=MAX_PASSWORD_LENGTH)


class PasswordChange(ApiModel):
    current_password: str = Field(max_length=MAX_PASSWORD_LENGTH)
    new_password: str


class SessionUser(ApiModel):
    id: int
    role: str
    name: str | None
    """Null for a caller that is identified by headers."""


class SessionResponse(ApiModel):
    user: SessionUser
    csrf_token: str | None
    """With a session cookie, send this as `X-CSRF-Token` in every request that is not a GET."""


class TokenRequest(ApiModel):
    name: Label
    expires_in_days: float | None = Field(None, gt=0, le=36_500)


class TokenResponse(ApiModel):
    id: int
    name: str
    user_id: int
    created_at: float
    expires_at: float | None


class NewTokenResponse(ApiModel):
    id: int
    token: str
    """Send it as `Authorization: Bearer TOKEN`. It cannot be read again."""


async def _require_account(
    request: Request, _user: Annotated[ApiUser, Depends(require_user)]
) -> Account:
    account: Account | None = request.state.account
    if account is None:
        raise ApiError(409, "this needs a local account, and the caller is identified by headers")
    return account


CurrentAccount = Annotated[Account, Depends(_require_account)]


def _build_session_response(user: ApiUser, secret: str | None) -> SessionResponse:
    return SessionResponse(
        user=SessionUser.model_validate(user), csrf_token=secret and derive_csrf_token(secret)
    )


def _start_session(
    request: Request, response: Response, services: ApiServices, account: Account
) -> SessionResponse:
    lifetime_seconds = services.settings.api.session_days * SECONDS_PER_DAY
    with services.store.begin_write() as db:
        secret = credentials.issue_credential(db, "session", account.id, lifetime_seconds).secret
    set_session_cookie(request, response, secret, lifetime_seconds)
    request.state.user = user = ApiUser(account.id, account.role, account.name)
    return _build_session_response(user, secret)


def _verify_password(
    request: Request, services: ApiServices, name: str, password: str
) -> Account | None:
    """Return the account `name` if `password` is its password. Attempts are throttled."""
    throttle: PasswordThrottle = request.app.state.password_throttle
    throttle.count_attempt(request, name)
    with services.store.begin_read() as db:
        account = accounts.find_account(db, name)
        password_hash = accounts.read_password_hash(db, name)
    if accounts.verify_password(password_hash, password):
        throttle.reset(request, name)
        return account
    # An unknown name may be a password in the wrong field.
    record_request(services.store, request, "wrong_password", {"name": account and account.name})
    return None


@router.post("/login")
def sign_in(
    request: Request, response: Response, services: InjectedServices, body: SignIn
) -> SessionResponse:
    """Start a session, whose secret is in an HttpOnly cookie."""
    name = accounts.normalize_name(body.name)
    if account := _verify_password(request, services, name, body.password):
        return _start_session(request, response, services, account)
    raise ApiError(401, "wrong name or password")


def _require_setup_code(request: Request, services: InjectedServices) -> None:
    with services.store.begin_read() as db:
        if not credentials.is_setup_code(db, get_bearer_token(request)):
            raise ApiError(401, _INVALID_SETUP_CODE)


@router.post("/setup", dependencies=[Depends(_require_setup_code)])
def create_owner(
    request: Request, response: Response, services: InjectedServices, body: SignIn
) -> SessionResponse:
    """Create the first account. The bearer token is the code that `sitewatch serve` prints."""
    password_hash = accounts.hash_password(body.password)
    with services.store.begin_write() as db:
        if accounts.has_accounts(db):  # a concurrent request used the code first
            raise ApiError(401, _INVALID_SETUP_CODE)
        account = accounts.add_account(db, body.name, "OWNER", password_hash)
    return _start_session(request, response, services, account)


@router.get("/session")
async def get_session(
    request: Request, user: Annotated[ApiUser, Depends(require_user)]
) -> SessionResponse:
    return _build_session_response(user, request.state.session_secret)


@router.post("/logout", status_code=204, dependencies=[Depends(require_user)])
def sign_out(request: Request, response: Response, services: InjectedServices) -> None:
    if secret := request.state.session_secret:
        with services.store.begin_write() as db:
            credentials.end_session(db, secret)
    response.delete_cookie(SESSION_COOKIE)


@router.put("/password")
def change_password(
    request: Request,
    response: Response,
    services: InjectedServices,
    account: CurrentAccount,
    body: PasswordChange,
) -> SessionResponse:
    """Change the caller's password, end all of their sessions, and start a new one."""
    if not _verify_password(request, services, account.name, body.current_password):
        raise ApiError(403, "currentPassword: wrong password")
    password_hash = accounts.hash_password(body.new_password)
    with services.store.begin_write() as db:
        accounts.set_password_hash(db, account.id, password_hash)
    return _start_session(request, response, services, account)


def _get_token_owner_filter(account: Account) -> int | None:
    return None if account.role == "OWNER" else account.id


@router.get("/tokens")
def list_tokens(services: InjectedServices, account: CurrentAccount) -> list[TokenResponse]:
    """List the caller's API tokens. An OWNER sees those of all accounts."""
    with services.store.begin_read() as db:
        tokens = credentials.read_tokens(db, _get_token_owner_filter(account))
    return [TokenResponse.model_validate(token) for token in tokens]


@router.post("/tokens", status_code=201)
def create_token(
    services: InjectedServices, account: CurrentAccount, body: TokenRequest
) -> NewTokenResponse:
    """Create an API token that has the caller's identity and role."""
    lifetime_seconds = body.expires_in_days and body.expires_in_days * SECONDS_PER_DAY
    with services.store.begin_write() as db:
        issued = credentials.issue_credential(db, "token", account.id, lifetime_seconds, body.name)
    return NewTokenResponse(id=issued.id, token=issued.secret)


@router.delete("/tokens/{tokenId}", status_code=204)
def revoke_token(
    services: InjectedServices,
    account: CurrentAccount,
    token_id: Annotated[int, Path(alias="tokenId", ge=1, le=MAX_ID)],
) -> None:
    with services.store.begin_write() as db:
        if not credentials.revoke_token(db, token_id, _get_token_owner_filter(account)):
            raise ApiError(404, f"there is no token {token_id}")
