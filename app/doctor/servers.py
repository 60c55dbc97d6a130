"""The diagnostic check of each server type. Sinks come from the worker's sink registry."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from app.doctor.check import DiagnosticCheck, require_writable
from app.doctor.kafka import probe_kafka
from app.history import open_history
from app.settings import AppSettings
from app.worker.sink_registry import (
    build_elasticsearch_sinks,
    build_influxdb_sinks,
    build_object_sinks,
    build_rabbitmq_sinks,
    build_read_model,
    build_redis_sinks,
)
from bridges.common.monitor import HealthMonitor
from bridges.control_store.variables import read_environment
from bridges.core_service.room_access import CoreClient, CoreUnavailableError
from bridges.core_service.sensor_context import ContextClient
from bridges.history.base import HistorySelection
from bridges.mqtt.probe import probe_broker
from bridges.sinks.base import Sink
from domain.site.snapshot import Site
from domain.site.spec import BrokerSpec, compile_broker

_UNUSED_DEVICE_EUI = "0" * 16


def build_server_checks(settings: AppSettings) -> Iterator[DiagnosticCheck]:
    """Yield a check for Kafka and for each sink and service that `settings` configures."""
    yield _build_check(
        "kafka",
        partial(probe_kafka, settings),
        "URL TLS" if settings.kafka.create_topics else "URL TLS PREFIX CREATE_TOPICS",
        "USERNAME PASSWORD MECHANISM",
    )
    yield from _build_sink_checks(settings)
    if settings.context.url:
        yield _build_check("context", partial(_probe_context_service, settings))
    if settings.core.url:
        yield DiagnosticCheck(
            "core", partial(_probe_core_service, settings), _format_setting_names("core", "URL")
        )
    yield from _build_factory_checks(settings)


def build_broker_check(
    spec: BrokerSpec, topic_filters: tuple[str, ...], settings: AppSettings
) -> DiagnosticCheck:
    """Return a check that connects to the MQTT broker `spec` and subscribes to `topic_filters`."""

    async def probe() -> str:
        broker = replace(compile_broker(spec, read_environment()), topics=topic_filters)
        await probe_broker(broker, settings.mqtt)
        return "accepts the credentials and subscriptions"

    return DiagnosticCheck(
        f"broker {spec.building_id}",
        probe,
        "the broker's brokerUrl and topic, and the site's inputs",
        "the broker's username and password",
        _format_setting_names("mqtt", "CA_FILE CERT_FILE"),
    )


def _build_sink_checks(settings: AppSettings) -> Iterator[DiagnosticCheck]:
    """Yield one check per configured server."""
    if sinks := build_influxdb_sinks(settings, Site):
        probe_influxdb = partial(_probe_influxdb, sinks[0], settings)
        yield _build_check("influxdb", probe_influxdb, "URL ORG BUCKET", "TOKEN")
    if sinks := build_elasticsearch_sinks(settings):
        probe = partial(_probe_permissions, sinks)
        yield _build_check("elasticsearch", probe, "URL", "USERNAME PASSWORD API_KEY")
    if sinks := build_redis_sinks(settings):
        yield _build_check("redis", partial(_probe_permissions, sinks))
    if rabbitmq_sinks := build_rabbitmq_sinks(settings, HealthMonitor()):
        yield _build_check("rabbitmq", partial(_probe_permissions, rabbitmq_sinks))


def _build_factory_checks(settings: AppSettings) -> Iterator[DiagnosticCheck]:
    credential_fields = "ACCESS_KEY SECRET_KEY"
    if settings.objects.bucket:
        probe = partial(_probe_permissions, build_object_sinks(settings))
        address_settings = _format_setting_names("objects", "URL REGION BUCKET")
        yield DiagnosticCheck(
            "objects", probe, address_settings, _format_setting_names("objects", credential_fields)
        )
    elif directory := settings.objects.folder:
        yield DiagnosticCheck(
            "objects",
            partial(_probe_directory, directory),
            _format_setting_names("objects", "FOLDER"),
        )
    if settings.dynamodb.table:
        address_settings = _format_setting_names("dynamodb", "URL REGION TABLE")
        yield DiagnosticCheck(
            "dynamodb",
            partial(_probe_dynamodb, settings),
            address_settings,
            _format_setting_names("dynamodb", credential_fields),
        )


def _build_check(
    group: str,
    probe: Callable[[], Awaitable[str]],
    address_fields: str = "URL",
    credential_fields: str = "URL",
) -> DiagnosticCheck:
    return DiagnosticCheck(
        group,
        probe,
        *(
            _format_setting_names(group, fields)
            for fields in (address_fields, credential_fields, "CA_FILE")
        ),
    )


def _format_setting_names(group: str, fields: str) -> str:
    """Format space-separated `fields` of `group`, as in `SITEWATCH_KAFKA_URL, _TLS`."""
    return f"SITEWATCH_{group.upper()}_" + ", _".join(fields.split())


async def _probe_sink(sink: Sink[Any], connect: Callable[[], Awaitable[None]] | None = None) -> str:
    """Call `connect` (default: `sink.connect`), then close `sink`."""
    try:
        await (connect or sink.connect)()
    finally:
        await sink.close()
    return "reachable"


async def _probe_permissions(sinks: list[Any]) -> str:
    """Call `check_permissions` of each of `sinks`."""
    for sink in sinks:
        await _probe_sink(sink, sink.check_permissions)
    return "reachable, and permits writing"


async def _probe_influxdb(sink: Sink[Any], settings: AppSettings) -> str:
    """Check that the token may write, and also query, which charts and reports need."""
    await _probe_sink(sink)
    selection = HistorySelection(dev_euis=[_UNUSED_DEVICE_EUI])
    await asyncio.to_thread(open_history(settings).read_series, selection, 0, 1)
    return "reachable"


async def _probe_context_service(settings: AppSettings) -> str:
    client = ContextClient(settings.context, HealthMonitor())
    try:
        await client.fetch_room(_UNUSED_DEVICE_EUI)
    finally:
        await client.close()
    return "reachable"


async def _probe_core_service(settings: AppSettings) -> str:
    core = CoreClient(str(settings.core.url), settings.core.timeout_seconds, 0, HealthMonitor())
    async with aclosing(core):
        try:
            await core.can_manage_rooms(1, [1])
        except CoreUnavailableError as error:
            raise error.__cause__ or error from None
    return "reachable"


async def _probe_directory(directory: Path) -> str:
    require_writable(directory)
    return f"{directory} is writable"


async def _probe_dynamodb(settings: AppSettings) -> str:
    read_model: Any = build_read_model(settings)
    try:
        if await read_model.check_permissions():
            return "reachable, and permits writing"
    finally:
        await read_model.close()
    return "reachable; a worker will create the table, if it may"
