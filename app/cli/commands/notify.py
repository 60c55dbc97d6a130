"""`sitewatch notify`: test a receiver."""

import asyncio

import click

from domain.errors import InputError


@click.group()
def command() -> None:
    """Test the delivery of notifications."""


@command.command("test")
@click.argument("receiver")
def send_test_message(receiver: str) -> None:
    """Send a real test message to RECEIVER. Exit with status 1 and the cause if it fails.

    RECEIVER is a receiver of the site, or a name that `sitewatch doctor` prints.
    """
    from app.doctor.receivers import read_receivers
    from app.receivers import create_channel_factory
    from app.settings import load_settings
    from bridges.control_store.variables import read_environment

    settings = load_settings()
    channels = create_channel_factory(settings)
    sending = channels.send_test_message(receiver, read_receivers(settings), read_environment())
    try:
        error = asyncio.run(sending)
    except LookupError as lookup_error:
        raise InputError(str(lookup_error)) from None
    if error:
        raise InputError(f"the test message did not reach {receiver}: {error}")
    click.echo(f"Sent a test message to {receiver}.")
