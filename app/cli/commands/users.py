"""`sitewatch users`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from app.cli.options import data_option

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from bridges.control_store.accounts import Account, Role

_ROLE = click.Choice(["NORMAL", "ADMIN", "OWNER"], case_sensitive=False)


@click.group()
def command() -> None:
    """Manage local accounts and their API tokens.

    A password is asked for on a terminal, and otherwise read from the first line of the input.
    """


@contextmanager
def _open_transaction(action: str | None = None, /, **details: Any) -> Iterator[Connection]:
    """Yield a write transaction that is audited as `action`, or without one a read transaction."""
    from app.settings import load_settings
    from bridges.control_store.audit_log import record_command
    from bridges.control_store.database import open_store_for_command

    settings = load_settings()
    with (
        open_store_for_command(settings.store, settings.data, create=action == "add") as store,
        store.begin_write() if action else store.begin_read() as db,
    ):
        yield db
        if action:
            record_command(db, f"users {action}", details)


def _get_account(db: Connection, name: str) -> Account:
    from bridges.control_store.accounts import find_account, normalize_name

    if account := find_account(db, normalize_name(name)):
        return account
    raise click.ClickException(f"there is no account {name}; see `sitewatch users list`")


def _read_password_hash() -> str:
    from bridges.control_store.accounts import hash_password

    if sys.stdin.isatty():
        return hash_password(click.prompt("Password", hide_input=True, confirmation_prompt=True))
    return hash_password(sys.stdin.readline().rstrip("\r\n"))


@command.command("list")
@data_option
def list_accounts() -> None:
    """List the accounts and their API tokens."""
    from app.terminal import escape_unprintable
    from bridges.control_store.accounts import read_accounts
    from bridges.control_store.credentials import read_tokens
    from domain.times import format_time

    with _open_transaction() as db:
        accounts = read_accounts(db)
        for account in accounts:
            click.echo(f"{account.id:<4} {account.role:<7} {account.name}")
            for token in read_tokens(db, account.id):
                expiry = f", expires {format_time(token.expires_at)}" if token.expires_at else ""
                click.echo(escape_unprintable(f"     token {token.id}: {token.name}{expiry}"))
    if not accounts:
        click.echo("No accounts. Create one with `sitewatch users add NAME`.")


@command.command("add")
@data_option
@click.argument("name")
@click.option("--role", type=_ROLE, help="[default: OWNER for the first account, then NORMAL]")
@click.option(
    "--id", "account_id", type=click.IntRange(1, 2**63 - 2), help="The user's id in Core."
)
def add_account(name: str, role: Role | None, account_id: int | None) -> None:
    """Add an account. Once one exists, every caller of the API must authenticate."""
    from bridges.control_store import accounts

    password_hash = _read_password_hash()
    with _open_transaction("add", name=name, role=role) as db:
        role = role or ("NORMAL" if accounts.has_accounts(db) else "OWNER")
        account = accounts.add_account(db, name, role, password_hash, account_id)
    click.echo(f"Added {account.name} with the role {account.role} and the id {account.id}.")


@command.command("password")
@data_option
@click.argument("name")
def set_password(name: str) -> None:
    """Set an account's password and end its sessions."""
    from bridges.control_store.accounts import set_password_hash

    password_hash = _read_password_hash()
    with _open_transaction("password", name=name) as db:
        set_password_hash(db, _get_account(db, name).id, password_hash)
    click.echo(f"Changed the password of {name}.")


@command.command("role")
@data_option
@click.argument("name")
@click.argument("role", type=_ROLE)
def set_role(name: str, role: Role) -> None:
    """Change an account's role."""
    from bridges.control_store import accounts

    with _open_transaction("role", name=name, role=role) as db:
        accounts.set_role(db, _get_account(db, name), role)
    click.echo(f"{name} has the role {role}.")


@command.command("remove")
@data_option
@click.argument("name")
def remove_account(name: str) -> None:
    """Revoke an account's password, sessions and tokens."""
    from bridges.control_store import accounts

    with _open_transaction("remove", name=name) as db:
        accounts.remove_account(db, _get_account(db, name))
    click.echo(f"Removed {name}.")


@command.command("token")
@data_option
@click.argument("name")
@click.option("--label", default="command line", help="What the token is for.")
@click.option("--days", type=click.IntRange(1, 36_500), help="Expire after this many days.")
def create_token(name: str, label: str, days: int | None) -> None:
    """Print a new API token that has an account's identity and role."""
    from bridges.control_store.credentials import SECONDS_PER_DAY, issue_credential

    with _open_transaction("token", name=name, label=label) as db:
        account = _get_account(db, name)
        token = issue_credential(db, "token", account.id, days and days * SECONDS_PER_DAY, label)
    click.echo(token.secret)


@command.command("revoke")
@data_option
@click.argument("token_id", type=int)
def revoke_token(token_id: int) -> None:
    """Revoke an API token, by the id that `list` shows."""
    from bridges.control_store import credentials

    with _open_transaction("revoke", id=token_id) as db:
        if not credentials.revoke_token(db, token_id):
            raise click.ClickException(f"there is no token {token_id}")
    click.echo(f"Revoked token {token_id}.")
