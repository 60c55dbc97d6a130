"""Sessions, API tokens and the setup code. Only the SHA-256 of each random secret is stored."""

import hashlib
import secrets
import time
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, insert, or_, select

from bridges.control_store.accounts import ACCOUNT_COLUMNS, IS_ACTIVE, Account, has_accounts
from bridges.control_store.schema import accounts, credentials

CredentialKind = Literal["session", "token", "setup"]

SECRET_PREFIX = "sw_"
SECONDS_PER_DAY = 86_400
SETUP_CODE_LIFETIME_SECONDS = SECONDS_PER_DAY


class IssuedCredential(NamedTuple):
    id: int
    secret: str


class ApiToken(NamedTuple):
    id: int
    name: str
    user_id: int
    created_at: float
    expires_at: float | None


def issue_credential(
    db: Connection,
    kind: CredentialKind,
    account_id: int | None,
    lifetime_seconds: float | None,
    name: str | None = None,
) -> IssuedCredential:
    """Create a credential that expires after `lifetime_seconds` (None: never)."""
    now, secret = time.time(), SECRET_PREFIX + secrets.token_urlsafe(32)
    db.execute(delete(credentials).where(credentials.c.expires_at < now))
    statement = insert(credentials).values(
        kind=kind,
        secret_hash=_hash_secret(secret),
        account_id=account_id,
        name=name,
        created_at=now,
        expires_at=None if lifetime_seconds is None else now + lifetime_seconds,
    )
    return IssuedCredential(db.execute(statement.returning(credentials.c.id)).scalar_one(), secret)


def issue_setup_code(db: Connection) -> str | None:
    """Replace the code that creates the first owner. Return None if an account exists."""
    if has_accounts(db):
        return None
    db.execute(delete(credentials).where(credentials.c.kind == "setup"))
    return issue_credential(db, "setup", None, SETUP_CODE_LIFETIME_SECONDS).secret


def is_setup_code(db: Connection, secret: str) -> bool:
    return db.scalar(select(credentials.c.id).where(_match_secret("setup", secret))) is not None


def find_account_by_secret(db: Connection, kind: CredentialKind, secret: str) -> Account | None:
    query = select(*ACCOUNT_COLUMNS).join_from(credentials, accounts)
    row = db.execute(query.where(IS_ACTIVE, _match_secret(kind, secret))).first()
    return Account(*row) if row else None


def end_session(db: Connection, secret: str) -> None:
    db.execute(delete(credentials).where(_match_secret("session", secret)))


def read_tokens(db: Connection, account_id: int | None = None) -> list[ApiToken]:
    """Return the unexpired API tokens of `account_id` (None: of all accounts)."""
    columns = credentials.c
    query = select(
        columns.id, columns.name, columns.account_id, columns.created_at, columns.expires_at
    ).where(_match_unexpired("token"))
    if account_id is not None:
        query = query.where(columns.account_id == account_id)
    return [ApiToken(*row) for row in db.execute(query.order_by(columns.id))]


def revoke_token(db: Connection, token_id: int, account_id: int | None = None) -> bool:
    """Delete `token_id`. Return False if `account_id` (None: any account) has no such token."""
    if token_id not in {token.id for token in read_tokens(db, account_id)}:
        return False
    db.execute(delete(credentials).where(credentials.c.id == token_id))
    return True


def _match_unexpired(kind: CredentialKind) -> ColumnElement[bool]:
    expires_at = credentials.c.expires_at
    return (credentials.c.kind == kind) & or_(expires_at.is_(None), expires_at > time.time())


def _match_secret(kind: CredentialKind, secret: str) -> ColumnElement[bool]:
    return _match_unexpired(kind) & (credentials.c.secret_hash == _hash_secret(secret))


def _hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
