"""Local accounts. Passwords are stored as argon2id hashes."""

import threading
import time
import unicodedata
from functools import cache
from typing import Literal, NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection, delete, func, select, update

from bridges.control_store.database import ConflictError
from bridges.control_store.schema import accounts, credentials
from bridges.control_store.statements import upsert_rows
from domain.errors import InputError

Role = Literal["NORMAL", "ADMIN", "OWNER"]

MAX_NAME_LENGTH = 100
MIN_PASSWORD_LENGTH = 8
MAX_PASSWORD_LENGTH = 1024

_HASHER = PasswordHasher()
_HASHER_LOCK = threading.Lock()  # each hash in progress takes 64 MiB


class Account(NamedTuple):
    id: int
    name: str
    role: Role
    created_at: float


ACCOUNT_COLUMNS = tuple(accounts.c[name] for name in Account._fields)
IS_ACTIVE = accounts.c.password_hash.is_not(None)


def normalize_name(name: str) -> str:
    """Return the stored form of `name`. Raise `InputError` if it is not a valid account name."""
    name = unicodedata.normalize("NFKC", name).strip().lower()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise InputError(f"name: expected 1 to {MAX_NAME_LENGTH} printable characters")
    return name


def hash_password(password: str) -> str:
    """Return the hash of `password`. Raise `InputError` if it is too short or too long."""
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InputError(
            f"password: expected {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters"
        )
    with _HASHER_LOCK:
        return _HASHER.hash(unicodedata.normalize("NFKC", password))


def verify_password(password_hash: str | None, password: str) -> bool:
    """Return True if `password` matches. An unknown account (None) takes the same time to fail."""
    expected_hash = password_hash or _get_dummy_hash()
    try:
        with _HASHER_LOCK:
            _HASHER.verify(expected_hash, unicodedata.normalize("NFKC", password))
    except VerificationError:
        return False
    return password_hash is not None


@cache
def _get_dummy_hash() -> str:
    return hash_password("no such account")


def has_accounts(db: Connection) -> bool:
    return db.execute(select(accounts.c.id).limit(1)).first() is not None


def read_accounts(db: Connection) -> list[Account]:
    """Return the accounts that have not been removed, by name."""
    query = select(*ACCOUNT_COLUMNS).where(IS_ACTIVE).order_by(accounts.c.name)
    return [Account(*row) for row in db.execute(query)]


def read_account_names(db: Connection) -> dict[int, str]:
    """Return the name of every account by id, including removed accounts."""
    return {row.id: row.name for row in db.execute(select(accounts.c.id, accounts.c.name))}


def find_account(db: Connection, key: int | str) -> Account | None:
    """Return the account whose id or normalized name is `key`, unless it was removed."""
    key_column = accounts.c.id if isinstance(key, int) else accounts.c.name
    row = db.execute(select(*ACCOUNT_COLUMNS).where(key_column == key, IS_ACTIVE)).first()
    return Account(*row) if row else None


def read_password_hash(db: Connection, name: str) -> str | None:
    return db.execute(select(accounts.c.password_hash).where(accounts.c.name == name)).scalar()


def add_account(
    db: Connection, name: str, role: Role, password_hash: str, account_id: int | None = None
) -> Account:
    """Add an account, by default with the next id. A removed account's `name` keeps its id.

    Raise `ConflictError` if `name` or `account_id` belongs to another account, or if the first
    account is not an owner.
    """
    name = normalize_name(name)
    if role != "OWNER" and not has_accounts(db):
        raise ConflictError("the first account must have the role OWNER")
    if find_account(db, name):
        raise ConflictError(f"there is already an account {name}")
    id_by_name = {name: known_id for known_id, name in read_account_names(db).items()}
    account_id = account_id or id_by_name.get(name) or max(id_by_name.values(), default=0) + 1
    for known_name, known_id in id_by_name.items():
        if (known_name == name) != (known_id == account_id):
            raise ConflictError(f"the id {known_id} belongs to the account {known_name}")
    account = Account(account_id, name, role, time.time())
    upsert_rows(db, accounts.c.id, [account._asdict() | {"password_hash": password_hash}])
    db.execute(delete(credentials).where(credentials.c.kind == "setup"))
    return account


def set_role(db: Connection, account: Account, role: Role) -> None:
    """Raise `ConflictError` if `role` demotes the last owner."""
    if role != "OWNER":
        _check_another_owner_exists(db, account)
    db.execute(update(accounts).where(accounts.c.id == account.id).values(role=role))


def set_password_hash(db: Connection, account_id: int, password_hash: str) -> None:
    """Replace the password of `account_id` and end its sessions. Its API tokens stay valid."""
    db.execute(
        update(accounts).where(accounts.c.id == account_id).values(password_hash=password_hash)
    )
    db.execute(
        delete(credentials).where(
            credentials.c.account_id == account_id, credentials.c.kind == "session"
        )
    )


def remove_account(db: Connection, account: Account) -> None:
    """Revoke all access of `account`. Raise `ConflictError` if it is the last owner."""
    _check_another_owner_exists(db, account)
    db.execute(update(accounts).where(accounts.c.id == account.id).values(password_hash=None))
    db.execute(delete(credentials).where(credentials.c.account_id == account.id))


def _check_another_owner_exists(db: Connection, account: Account) -> None:
    owner_count = db.scalar(select(func.count()).where(IS_ACTIVE, accounts.c.role == "OWNER"))
    if account.role == "OWNER" and owner_count == 1:
        raise ConflictError(f"{account.name} is the last OWNER; give another account that role")
