"""Dependencies that are injected into the routes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

from fastapi import Depends, Request

from bridges.read_models.factory_memory import MemoryReadModel

if TYPE_CHECKING:
    from app.settings import AppSettings
    from bridges.common.monitor import HealthMonitor
    from bridges.control_store.database import ControlStore
    from bridges.kafka.client import KafkaClient
    from bridges.read_models.factory import ReadModel
    from domain.site.snapshot import Site


@dataclass(frozen=True, kw_only=True)
class ApiServices:
    settings: AppSettings
    store: ControlStore
    site: Callable[[], Site]
    """Returns this process's site snapshot, which lags the store by about one second."""
    monitor: HealthMonitor
    kafka: KafkaClient | None = None
    factories: ReadModel = field(default_factory=MemoryReadModel)


async def _get_services(request: Request) -> ApiServices:
    services: ApiServices = request.app.state.services
    return services


InjectedServices = Annotated[ApiServices, Depends(_get_services)]
"""The type of a route's `services` parameter."""
