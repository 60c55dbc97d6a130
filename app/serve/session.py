"""Start-up and shutdown of the local servers and the worker."""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import click
import uvloop

from app.logs import configure_logs
from app.serve import mosquitto
from app.serve.data_directory import check_free_space, lock_data_directory, monitor_free_space
from app.serve.kafka import prepare_kafka
from app.serve.ports import (
    check_port_is_free,
    find_free_port,
    format_url,
    get_connect_host,
    is_listening,
)
from app.serve.supervisor import SupervisedServer
from app.settings import AppSettings
from app.site_file import load_site_file
from bridges.common.polling import wait_until
from bridges.common.tasks import run_until_first_completes
from bridges.control_store.apply import apply_if_changed
from bridges.control_store.credentials import issue_setup_code
from bridges.control_store.database import ControlStore, open_store_for_command
from domain.errors import InputError

_INSTALLATION_MEGABYTES = 800
_SUBSCRIPTION_TIMEOUT_SECONDS = 120


def run_installation(settings: AppSettings, with_broker: bool) -> None:
    """Run the worker until SIGINT or SIGTERM, on a local Kafka unless `settings` name one.

    `with_broker` adds Mosquitto. Raise `InputError` if the installation cannot start.
    """
    configure_logs(settings.logs)
    data_directory = settings.data.resolve()
    with lock_data_directory(data_directory), ExitStack() as exit_stack:
        check_free_space(data_directory)
        api = settings.api.model_copy(update={"port": settings.api.port or find_free_port()})
        settings = settings.model_copy(update={"api": api})
        with open_store_for_command(settings.store, data_directory) as store:
            _check_listeners(settings, store, with_broker)
            if settings.site:
                apply_if_changed(store, load_site_file(settings.site, settings), settings)
            try:
                servers = _prepare_servers(settings, data_directory, store, with_broker)
            except OSError as error:
                raise InputError(f"cannot set up {data_directory}: {error}") from None
            with store.begin_write() as db:
                banner = _build_banner(settings, issue_setup_code(db), with_broker)
        is_broker_new = with_broker and not (data_directory / mosquitto.STATE_FILE).exists()
        for server in servers:
            server.start()
            exit_stack.callback(server.stop)
            if server.name == "kafka":
                settings = settings.replace_kafka_url("{}:{}".format(*server.address))
        uvloop.run(_run_worker(settings, servers, banner, is_broker_new))


def _check_listeners(settings: AppSettings, store: ControlStore, with_broker: bool) -> None:
    """Raise `InputError` for a port or certificate that is unusable, before any download."""
    from app.api.authentication import read_has_accounts
    from app.api.server import check_api_settings

    api, serve = settings.api, settings.serve
    if "api" in settings.roles:
        check_api_settings(api, read_has_accounts(store))
        check_port_is_free(api.host, api.port, "the console", "--port or SITEWATCH_API_PORT")
    if with_broker:
        check_port_is_free(
            serve.broker_host, serve.broker_port, "the MQTT broker", "SITEWATCH_SERVE_BROKER_PORT"
        )


def _prepare_servers(
    settings: AppSettings, data_directory: Path, store: ControlStore, with_broker: bool
) -> list[SupervisedServer]:
    programs_directory = (settings.serve.programs or data_directory / "programs").resolve()
    servers = []
    if not settings.has_kafka_url:
        if not programs_directory.exists():
            check_free_space(data_directory, _INSTALLATION_MEGABYTES)
        servers.append(prepare_kafka(settings.serve, data_directory, programs_directory))
    if with_broker:
        servers.append(
            mosquitto.prepare_mosquitto(settings.serve, data_directory, programs_directory, store)
        )
    return servers


async def _run_worker(
    settings: AppSettings, servers: Sequence[SupervisedServer], banner: str, is_broker_new: bool
) -> None:
    """Print `banner` when the API listens and, if `is_broker_new`, the bridge has subscribed."""
    stop_requested = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop_requested.set)
    # Imported here, so that the import runs while the JVM starts.
    from app.worker.faust_app import SitewatchApp, start_shutdown_timer

    async def wait_until_servers_are_ready() -> None:
        for server in servers:
            await server.wait_until_ready()

    def is_subscribed() -> bool:
        return all(f"broker:{source}" in monitor.components for source in app.roles.site().brokers)

    async def print_banner_when_ready() -> None:
        api_address = get_connect_host(settings.api.host), settings.api.port
        await wait_until(lambda: is_listening(*api_address))
        if is_broker_new:  # it discards what is published before the first subscription
            with suppress(TimeoutError):
                await asyncio.wait_for(wait_until(is_subscribed), _SUBSCRIPTION_TIMEOUT_SECONDS)
        click.echo(banner)
        await asyncio.Future()

    await run_until_first_completes(stop_requested.wait(), wait_until_servers_are_ready())
    if stop_requested.is_set():
        return
    app = SitewatchApp(settings, None)
    monitor = app.kafka.monitor
    try:
        await app.start()
        await run_until_first_completes(
            stop_requested.wait(),
            print_banner_when_ready(),
            monitor_free_space(settings.data, monitor),
            *(server.supervise(monitor) for server in servers),
        )
    finally:
        shutdown_timer = start_shutdown_timer()
        await app.stop()
        shutdown_timer.cancel()
    app.raise_failure()


def _build_banner(settings: AppSettings, setup_code: str | None, with_broker: bool) -> str:
    api, serve, data_directory = settings.api, settings.serve, settings.data.resolve()
    url = format_url("https" if api.cert_file else "http", get_connect_host(api.host), api.port)
    lines = [f"sitewatch is running, with its data in {data_directory}.", f"Console: {url}/"]
    if with_broker:
        lines.append(
            f"MQTT broker: {format_url('mqtt', serve.broker_host, serve.broker_port)}, user "
            f"{mosquitto.USERNAME}, password in {data_directory / mosquitto.PASSWORD_FILE}"
        )
    if setup_code:
        lines.append(f"Create the owner with this one-time link: {url}/#/welcome/{setup_code}")
    return "\n".join(["", *lines, ""])
