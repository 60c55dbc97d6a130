"""Checks of the receivers. They send no message; `sitewatch notify test` does."""

import asyncio
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from app.doctor.check import CheckResult, DiagnosticCheck
from app.receivers import create_channel_factory, find_receiver_warning
from app.settings import AppSettings
from app.site_file import load_site_file
from bridges.control_store.database import (
    SCHEMA_VERSION,
    ControlStore,
    read_schema_version,
    resolve_store_url,
)
from bridges.control_store.sections import read_sections
from bridges.control_store.variables import read_environment
from bridges.notifications.receivers import ChannelFactory, EnvironmentRecipient
from domain.site.notifications import ReceiverSpec


def read_receivers(settings: AppSettings) -> dict[str, ReceiverSpec]:
    """Return the receivers of the site file and, replacing these, those of the control store."""
    receivers = {}
    if settings.site:
        receivers.update(load_site_file(settings.site, settings).notifications.receivers)
    url = resolve_store_url(settings.store, settings.data)
    if url.drivername != "sqlite" or Path(str(url.database)).exists():
        with closing(ControlStore(url, settings.store)) as store, store.begin_read() as db:
            if read_schema_version(db) == SCHEMA_VERSION:
                receivers.update(read_sections(db).notifications.receivers)
    return receivers


async def check_receivers(settings: AppSettings, timeout_seconds: float) -> list[CheckResult]:
    """Check each receiver, allowing each `timeout_seconds`, or report that there is none."""
    try:
        receivers = await asyncio.wait_for(
            asyncio.to_thread(read_receivers, settings), timeout_seconds
        )
    except Exception:
        receivers = {}  # the checks of the site file and the control store report the cause
    else:
        if warning := find_receiver_warning(settings, receivers):
            return [CheckResult("receivers", True, f"warning: {warning}")]
    checks = _build_receiver_checks(settings, receivers)
    return await asyncio.gather(*(check.run(timeout_seconds) for check in checks))


def _build_receiver_checks(
    settings: AppSettings, receivers: dict[str, ReceiverSpec]
) -> Iterator[DiagnosticCheck]:
    """Yield a check for each of `receivers` and for each recipient in `settings`."""
    channels = create_channel_factory(settings)
    for name, receiver in receivers.items():
        probe = partial(_probe_receiver, channels, receiver)
        yield DiagnosticCheck(f"receiver {name}", probe, "the receiver's url")
    for name, recipient in channels.recipients.items():
        label = f"{name} ({recipient.public_address})"
        probe = partial(_probe_receiver, channels, recipient)
        if recipient.channel == "telegram":
            address_settings = "SITEWATCH_TELEGRAM_CHATS, _URL"
            yield DiagnosticCheck(label, probe, address_settings, "SITEWATCH_TELEGRAM_TOKEN")
        else:
            tls_settings = "SITEWATCH_WEBHOOK_CA_FILE"
            yield DiagnosticCheck(label, probe, "SITEWATCH_WEBHOOK_URL", None, tls_settings)


async def _probe_receiver(
    channels: ChannelFactory, receiver: ReceiverSpec | EnvironmentRecipient
) -> str:
    channel = channels.create_channel(receiver, read_environment())
    try:
        await channel.check_connection()
    finally:
        await channel.close()
    return "is set up; `sitewatch notify test` sends it a message"
