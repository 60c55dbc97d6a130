"""The only module that constructs sinks.

Each `build_*` function returns the sinks that `settings` enable, unconnected. A client library is
imported only if its destination is configured.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any

from app.plugins import create_plugin_sinks
from app.settings import AppSettings
from bridges.common.monitor import HealthMonitor
from bridges.control_store.alarm_sink import AlarmHistorySink
from bridges.control_store.database import ControlStore
from bridges.control_store.deliveries import DeliveryHistorySink
from bridges.control_store.sensor_sink import SensorRegistrySink
from bridges.history.database import HistoryDatabase, resolve_history_url
from bridges.history.sink import SqlHistorySink
from bridges.read_models.factory import ReadModel
from bridges.read_models.factory_memory import MemoryReadModel
from bridges.sinks.base import Sink
from bridges.sinks.factory_read_model import ReadModelSink
from domain.errors import InputError
from domain.site.snapshot import Site


def build_worker_sinks(
    settings: AppSettings,
    get_site: Callable[[], Site],
    monitor: HealthMonitor,
    store: ControlStore,
    read_model: ReadModel,
    extra_sinks: Iterable[Sink[Any]] = (),
) -> list[Sink[Any]]:
    """Return every sink of a worker: built-in sinks, plugin sinks and `extra_sinks`.

    Raises `InputError` if a plugin cannot be loaded, or if two sinks have the same name: they
    would share a consumer group, and each would miss the other's records.
    """
    sinks: list[Sink[Any]] = [
        *build_sinks(settings, get_site, monitor),
        *build_factory_sinks(settings, read_model),
        SensorRegistrySink(store, get_site, monitor, uses_context_api=bool(settings.context.url)),
        AlarmHistorySink(store),
        *build_history_sinks(settings),
        DeliveryHistorySink(store),
        *create_plugin_sinks(),
        *extra_sinks,
    ]
    for name, sink_count in Counter(sink.name for sink in sinks).items():
        if sink_count > 1:
            class_names = ", ".join(type(sink).__name__ for sink in sinks if sink.name == name)
            raise InputError(f"sink names must be unique, but {class_names} have name={name!r}")
    return sinks


def build_sinks(
    settings: AppSettings, get_site: Callable[[], Site], monitor: HealthMonitor
) -> list[Sink[Any]]:
    """Return the sinks for the external servers in `settings`, factories aside."""
    return [
        *build_influxdb_sinks(settings, get_site),
        *build_elasticsearch_sinks(settings),
        *build_redis_sinks(settings),
        *build_rabbitmq_sinks(settings, monitor),
    ]


def build_influxdb_sinks(settings: AppSettings, get_site: Callable[[], Site]) -> list[Sink[Any]]:
    if not settings.influxdb.url:
        return []
    from bridges.sinks.influxdb import InfluxAlarmSink, InfluxAnomalySink, InfluxReadingSink

    return [
        InfluxReadingSink(settings.influxdb, get_site),
        InfluxAnomalySink(settings.influxdb),
        InfluxAlarmSink(settings.influxdb, get_site),
    ]


def build_history_sinks(settings: AppSettings) -> list[Sink[Any]]:
    """Return the SQL history's sink, unless InfluxDB stores the readings."""
    if settings.influxdb.url:
        return []
    url = resolve_history_url(settings.store, settings.data)
    return [SqlHistorySink(HistoryDatabase(url, settings.store.timeout_seconds), settings.history)]


def build_elasticsearch_sinks(settings: AppSettings) -> list[Sink[Any]]:
    if not settings.elasticsearch.url:
        return []
    from bridges.sinks.elasticsearch import ElasticsearchAnomalySink

    return [ElasticsearchAnomalySink(settings.elasticsearch)]


def build_redis_sinks(settings: AppSettings) -> list[Sink[Any]]:
    if not settings.redis.url:
        return []
    from bridges.sinks.redis import RedisRoomContextSink

    return [RedisRoomContextSink(settings.redis, settings.flows)]


def build_rabbitmq_sinks(settings: AppSettings, monitor: HealthMonitor) -> list[Any]:
    """Return the RabbitMQ sinks, which also have `check_permissions`."""
    if not settings.rabbitmq.url:
        return []
    from bridges.sinks.rabbitmq import (
        RabbitAlarmSink,
        RabbitAlertSink,
        RabbitFlowFailureSink,
        RabbitSensorSink,
    )

    return [
        RabbitSensorSink(settings.rabbitmq),
        RabbitAlertSink(settings.rabbitmq, monitor),
        RabbitAlarmSink(settings.rabbitmq),
        RabbitFlowFailureSink(settings.rabbitmq),
    ]


def build_object_sinks(settings: AppSettings) -> list[Sink[Any]]:
    if not (settings.objects.folder or settings.objects.bucket):
        return []
    from bridges.sinks.factory_objects import FactoryObjectSink

    return [FactoryObjectSink(settings.objects)]


def build_read_model(settings: AppSettings) -> ReadModel:
    """Return the factory read model: DynamoDB or else Redis if `settings` name one, or memory."""
    if settings.dynamodb.table:
        if not find_spec("boto3"):
            raise InputError("SITEWATCH_DYNAMODB_TABLE needs boto3: install sitewatch[aws]")
        from bridges.read_models.factory_dynamodb import DynamoReadModel

        return DynamoReadModel(settings.dynamodb)
    if settings.redis.url:
        from bridges.read_models.factory_redis import RedisReadModel

        return RedisReadModel(settings.redis, settings.kafka.prefix)
    return MemoryReadModel()


def build_factory_sinks(
    settings: AppSettings, read_model: ReadModel | None = None
) -> list[Sink[Any]]:
    """Return the factory sinks. An in-memory `read_model` must be the instance the API reads."""
    sinks: list[Sink[Any]] = [ReadModelSink(read_model or build_read_model(settings))]
    sinks += build_object_sinks(settings)
    if settings.influxdb.url:
        from bridges.sinks.factory_influxdb import FactoryInfluxSink

        sinks.append(FactoryInfluxSink(settings.influxdb))
    return sinks
