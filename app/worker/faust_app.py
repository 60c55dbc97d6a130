"""The Faust app that `faust -A app worker` and the demo run."""

import asyncio
import logging
import os
import signal
import sys
import threading
from functools import partial
from typing import Any, cast

import faust
import uvloop

from app.logs import configure_logs
from app.plugins import load_node_type_plugins
from app.settings import AppSettings, load_settings
from app.site_file import load_site_file
from app.worker.interpreter import tune_interpreter
from app.worker.roles import WorkerRoles
from app.worker.send_command import INPUT_ERROR_EXIT_CODE, SendableAgent
from bridges.common.monitor import HealthMonitor, describe_error
from bridges.common.tasks import cancel_tasks
from bridges.kafka.client import KafkaClient
from domain.errors import InputError
from domain.site.snapshot import Site
from domain.site.spec import SiteSpec
from topologies import pipeline
from topologies.factory import agent as factory_agent
from topologies.ingest import agent as ingest_agent
from topologies.notifications import agent as notification_agent
from topologies.rule_engine import agent as rule_engine_agent
from topologies.runtime.faust_app import CheckpointedApp

log = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_SECONDS = 20
"""A worker that is still running this long after a signal exits at once. No data is lost."""


class SitewatchApp(CheckpointedApp):
    """The agents of all stages, and the worker roles that run with them."""

    def __init__(
        self,
        settings: AppSettings,
        site_spec: SiteSpec | None,
        *,
        find_rooms: ingest_agent.RoomLookup | None = None,
        **role_options: Any,
    ) -> None:
        """Create the app without connecting to any server.

        `site_spec` is applied to the control store at start if it has changed. `find_rooms` is
        used unless `settings` name a Sensor Context API. `role_options` go to `WorkerRoles`.
        """
        kafka = KafkaClient(settings.kafka, HealthMonitor())
        super().__init__(
            kafka,
            Agent=SendableAgent,
            Worker=_SitewatchWorker,
            web_bind=settings.api.host,
            web_port=settings.api.port,
        )
        self.roles = roles = WorkerRoles(settings, kafka, site_spec, **role_options)
        self.failure: BaseException | None = None
        self._roles_task: asyncio.Task[None] | None = None
        if roles.context_client:
            find_rooms = roles.context_client.get_rooms
        ingest_agent.register_agent(self.declare_stage(pipeline.INGEST), find_rooms)
        rule_engine_agent.register_agent(self.declare_stage(pipeline.RULE_ENGINE))
        factory_agent.register_agent(self.declare_stage(pipeline.FACTORY))
        notification_agent.register_agent(self.declare_stage(pipeline.NOTIFICATIONS))

    def _get_site(self) -> Site:
        return self.roles.site()

    async def on_started(self) -> None:
        tune_interpreter()
        run_agents = partial(self.run_agents, self._get_site)
        self._roles_task = asyncio.create_task(self.roles.run(run_agents))
        self._roles_task.add_done_callback(self._on_roles_task_done)
        await super().on_started()

    def _on_roles_task_done(self, task: asyncio.Task[None]) -> None:
        if not task.cancelling():
            try:
                self.failure = task.exception()
            except asyncio.CancelledError as error:
                self.failure = RuntimeError(
                    "a library cancelled the task that runs the worker's roles"
                )
                self.failure.__cause__ = error
            signal.raise_signal(signal.SIGTERM)

    async def on_stop(self) -> None:
        if self._roles_task:
            await cancel_tasks(self._roles_task)

    def raise_failure(self) -> None:
        """Raise the exception that stopped the app, if there is one."""
        failure = self.failure
        while isinstance(failure, BaseExceptionGroup):
            failure = failure.exceptions[0]
        if failure:
            raise failure


class _SitewatchWorker(faust.Worker):
    """Faust's worker, with sitewatch's logging and a shutdown that has a timeout and no sleeps."""

    _stop_task: asyncio.Task[None] | None = None

    async def on_first_start(self) -> None:
        self.spinner = None
        self.override_logging = False
        app = cast(SitewatchApp, self.app)
        settings, conf = app.roles.settings, app.conf
        # `--web-bind`, `--web-port` and `--without-web` apply to the API.
        api = settings.api.model_copy(update={"host": conf.web_bind, "port": conf.web_port})
        roles = settings.roles if conf.web_enabled else settings.roles - {"api"}
        app.roles.settings = settings.model_copy(update={"api": api, "roles": roles})
        await super().on_first_start()

    async def on_execute(self) -> None:
        level = None if self.loglevel in (None, "WARN", "warn") else self.loglevel
        configure_logs(cast(SitewatchApp, self.app).roles.settings.logs, level, self.logfile)
        await super().on_execute()

    def install_signal_handlers(self) -> None:
        super().install_signal_handlers()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            self.loop.add_signal_handler(signal_number, self._start_shutdown)

    def _start_shutdown(self) -> None:
        if self._stop_task is None:
            start_shutdown_timer()
            self._stop_task = self.loop.create_task(self.stop())

    def stop_and_shutdown(self) -> None:
        """Wait for the app to stop, then raise its failure. Faust's version sleeps for seconds."""
        if self._stop_task or not self.should_stop:
            self.loop.run_until_complete(self._stop_task or self.stop())
        try:
            cast(SitewatchApp, self.app).raise_failure()
        except InputError as error:
            log.critical("%s", error)
            raise SystemExit(INPUT_ERROR_EXIT_CODE) from None
        except Exception as error:
            log.critical("stopped by %s", describe_error(error), exc_info=True)
            raise
        if self.crash_reason:
            raise self.crash_reason


def start_shutdown_timer() -> threading.Timer:
    """Start and return a timer that exits the process after `SHUTDOWN_TIMEOUT_SECONDS`."""
    timer = threading.Timer(SHUTDOWN_TIMEOUT_SECONDS, _force_exit)
    timer.daemon = True
    timer.start()
    return timer


def _force_exit() -> None:
    log.critical(
        "not stopped after %d s: exiting; the next start resumes at the last checkpoint",
        SHUTDOWN_TIMEOUT_SECONDS,
    )
    os._exit(1)


def create_app_from_environment() -> SitewatchApp:
    """Return the app. Exit with status 2 if a setting, a plugin or the site file is invalid."""
    asyncio.set_event_loop(uvloop.new_event_loop())
    try:
        load_node_type_plugins()
        settings = load_settings()
        site_spec = load_site_file(settings.site, settings) if settings.site else None
        return SitewatchApp(settings, site_spec)
    except InputError as error:
        print(f"sitewatch cannot start:\n{error}", file=sys.stderr)
        raise SystemExit(INPUT_ERROR_EXIT_CODE) from None
