"""The roles of a worker (bridge, agents, sinks, API) and their start-up order."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from app.settings import AppSettings
from app.worker.local_progress import report_local_progress
from app.worker.notification_jobs import run_notification_jobs
from app.worker.sink_registry import build_read_model, build_worker_sinks
from bridges.common.retry import retry_with_backoff
from bridges.common.tasks import run_until_first_completes
from bridges.control_store.alarm_sink import AlarmHistorySink
from bridges.control_store.apply import apply_if_changed
from bridges.control_store.database import ControlStore, open_store
from bridges.control_store.watcher import SiteWatcher
from bridges.core_service.sensor_context import ContextClient
from bridges.installation import bind_installation, watch_installation
from bridges.kafka.admin import create_missing_topics
from bridges.kafka.client import KafkaClient
from bridges.kafka.progress import BRIDGE_GROUP, ProgressMonitor
from bridges.mqtt.settings import MqttSettings
from bridges.sinks.base import Sink
from domain.errors import InputError
from domain.site.snapshot import Site
from domain.site.spec import SiteSpec
from domain.topics import Topic
from topologies.mqtt_bridge import run_mqtt_bridge
from topologies.pipeline import STAGES
from topologies.runtime.alarm_reconciler import AlarmReconciler
from topologies.runtime.sink_runner import run_sink

log = logging.getLogger(__name__)

AsyncJob = Callable[[], Coroutine[Any, Any, None]]

_REQUIRED_GROUPS = {
    BRIDGE_GROUP: [Topic.UPLINKS],
    "agents": [stage.input_topic for stage in STAGES],
    f"sink-{AlarmHistorySink.name}": [AlarmHistorySink.topic],
}
"""A consumer group of each role that processes records, with its topics."""


class WorkerRoles:
    """Runs the roles in `settings.roles`, which share one site snapshot.

    `site_spec` is applied to the control store if it has changed. `extra_sinks` run in addition
    to the configured sinks. `ephemeral` is passed to `run_mqtt_bridge`.
    """

    site: Callable[[], Site]
    """Returns the current snapshot. Set by `run` once the control store is open."""

    def __init__(
        self,
        settings: AppSettings,
        kafka: KafkaClient,
        site_spec: SiteSpec | None,
        *,
        ephemeral: bool = False,
        extra_sinks: Sequence[Sink[Any]] = (),
    ) -> None:
        self.settings = settings
        self._kafka = kafka
        self._monitor = kafka.monitor
        self._site_spec = site_spec
        self._ephemeral = ephemeral
        self._extra_sinks = extra_sinks
        self._factory_read_model = build_read_model(settings)
        self.context_client = (
            ContextClient(settings.context, kafka.monitor) if settings.context.url else None
        )

    async def run(self, run_agents: AsyncJob) -> None:
        """Run the roles until cancelled; `run_agents` is the `agents` role.

        Outages are retried. Raises `InputError` if the configuration is invalid, or if the store
        and Kafka do not belong together.
        """
        roles = self.settings.roles
        retry = partial(retry_with_backoff, self._monitor, fatal_errors=(InputError,))
        async with AsyncExitStack() as exit_stack:
            exit_stack.push_async_callback(self._kafka.close)
            exit_stack.push_async_callback(self._factory_read_model.close)
            if self.context_client:
                exit_stack.push_async_callback(self.context_client.close)
            store = await retry("store", partial(asyncio.to_thread, self._open_store))
            exit_stack.callback(store.close)
            self.site = watcher = SiteWatcher(store, self.settings, self._monitor)
            await retry("store", watcher.refresh)
            sinks = self._build_sinks(store) if "sinks" in roles else []
            self._log_startup_summary(sinks)
            jobs = [watcher.run(), self._run_pipeline(run_agents, sinks, store)]
            if "api" in roles:
                jobs.append(self._serve_api(store))
            await run_until_first_completes(*jobs)

    async def _run_pipeline(
        self, run_agents: AsyncJob, sinks: Sequence[Sink[Any]], store: ControlStore
    ) -> None:
        kafka, settings = self._kafka, self.settings
        mqtt_settings = await retry_with_backoff(
            self._monitor, "kafka", partial(self._prepare_kafka, store), fatal_errors=(InputError,)
        )
        jobs = [run_sink(kafka, sink) for sink in sinks]
        if "sinks" in settings.roles:
            jobs.append(run_notification_jobs(kafka, settings, self.site))
        if "sinks" in settings.roles and not self._ephemeral:
            jobs.append(AlarmReconciler(kafka, store, STAGES).run())
        if "agents" in settings.roles:
            jobs.append(run_agents())
        if "bridge" in settings.roles:
            jobs.append(run_mqtt_bridge(kafka, self.site, mqtt_settings, ephemeral=self._ephemeral))
        if self._ephemeral:  # the in-memory Kafka cannot describe consumer groups
            jobs.append(report_local_progress(self._monitor))
        else:
            jobs.append(ProgressMonitor(kafka, _REQUIRED_GROUPS).run())
            jobs.append(watch_installation(store, kafka))
        await (run_until_first_completes(*jobs) if jobs else asyncio.Future())

    async def _prepare_kafka(self, store: ControlStore) -> MqttSettings:
        """Bind `store` to Kafka; return the MQTT settings with the installation's client prefix."""
        mqtt_settings, prefix = self.settings.mqtt, self.settings.kafka.prefix
        if self._ephemeral:
            await create_missing_topics(self._kafka)
            return mqtt_settings
        installation = await bind_installation(store, self._kafka)
        if mqtt_settings.client_prefix or installation.predates_id:
            return mqtt_settings
        return mqtt_settings.model_copy(update={"client_prefix": f"{prefix}-{installation.id[:8]}"})

    def _open_store(self) -> ControlStore:
        store = open_store(self.settings.store, self.settings.data)
        if self._site_spec:
            apply_if_changed(store, self._site_spec, self.settings)
        return store

    def _build_sinks(self, store: ControlStore) -> list[Sink[Any]]:
        return build_worker_sinks(
            self.settings,
            self.site,
            self._monitor,
            store,
            self._factory_read_model,
            self._extra_sinks,
        )

    async def _serve_api(self, store: ControlStore) -> None:
        from app.api.server import serve_api
        from app.api.services import ApiServices

        await serve_api(
            ApiServices(
                settings=self.settings,
                store=store,
                site=self.site,
                monitor=self._monitor,
                kafka=self._kafka,
                factories=self._factory_read_model,
            )
        )

    def _log_startup_summary(self, sinks: Sequence[Sink[Any]]) -> None:
        site = self.site()
        log.info(
            "roles: %s; %d brokers, %d rooms; sinks on: %s",
            *(", ".join(sorted(self.settings.roles)), len(site.brokers), len(site.rooms)),
            ", ".join(sink.name for sink in sinks) or "none",
        )
