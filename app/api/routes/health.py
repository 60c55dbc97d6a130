"""Routes for liveness, readiness, Prometheus metrics and component health."""

from typing import Literal

from fastapi import APIRouter, Depends, Response
from prometheus_client import CONTENT_TYPE_LATEST, Counter, generate_latest
from pydantic import BaseModel, Field

from app.api.authorization import require_user
from app.api.services import ApiServices, InjectedServices
from app.receivers import find_receiver_warning

STALL_SECONDS = 150
"""An operation that exceeds its own timeouts by this many seconds is considered stalled."""

router = APIRouter(tags=["health"])


class HealthSummary(BaseModel):
    status: Literal["ok", "degraded", "unready", "stalled"]
    """`degraded`: this worker runs, but a broker, a sink, the store or a group's progress fails."""
    down: list[str]


class ComponentHealth(BaseModel):
    name: str
    up: bool
    since: float
    error: str | None


class GroupHealth(BaseModel):
    lag: int
    delay_seconds: float = Field(serialization_alias="delaySeconds")
    error: str | None


class PipelineHealth(HealthSummary):
    warnings: list[str]
    """What needs attention but does not affect `status`, such as a site without a receiver."""
    is_progressing: bool = Field(serialization_alias="isProgressing")
    """Whether a recent measurement shows that records pass through every stage and sink."""
    roles: list[str]
    components: list[ComponentHealth]
    lag: dict[str, int]
    """Records that each consumer group has yet to process."""
    progress: dict[str, GroupHealth]
    """The progress of each consumer group in all workers, as Kafka reports it."""
    records: dict[str, int]
    """Records that each component has processed since this worker started."""
    qos0_messages: dict[str, int] = Field(serialization_alias="qos0Messages")
    """Messages that each building's broker has delivered to this worker at QoS 0."""


def _evaluate_health(services: ApiServices) -> HealthSummary:
    monitor = services.monitor
    if stalled_components := monitor.get_stalled_components(STALL_SECONDS):
        return HealthSummary(status="stalled", down=stalled_components)
    down_components = {
        name for name, component in monitor.components.items() if not component.is_up
    }
    required_components = {"kafka"} | {
        f"kafka:{role}" for role in services.settings.roles & {"agents", "bridge"}
    }
    if "agents" in services.settings.roles:
        required_components.add("agents")
    required_components |= {name for name in down_components if name.startswith("kafka:")}
    down_components |= required_components - monitor.components.keys()
    return HealthSummary(
        status="unready"
        if down_components & required_components
        else "degraded"
        if down_components
        else "ok",
        down=sorted(down_components),
    )


@router.get("/health/live", name="live")
async def get_liveness(services: InjectedServices, response: Response) -> HealthSummary:
    """Return 503 only if the worker is stalled and needs a restart, not during an outage."""
    health = _evaluate_health(services)
    response.status_code = 503 if health.status == "stalled" else 200
    return health


@router.get("/health", name="ready")
@router.get("/health/ready", name="ready")
async def get_readiness(services: InjectedServices, response: Response) -> HealthSummary:
    """Return 503 while the worker is stalled, restoring its state, or disconnected from Kafka."""
    health = _evaluate_health(services)
    response.status_code = 200 if health.status in ("ok", "degraded") else 503
    return health


@router.get("/health/pipeline", name="progress")
async def get_progress(services: InjectedServices, response: Response) -> HealthSummary:
    """Return 503 unless ticks and records pass through every stage and sink, in any worker."""
    health = _evaluate_health(services)
    response.status_code = 200 if services.monitor.is_progressing() else 503
    return health


@router.get("/metrics", name="metrics", response_class=Response)
async def get_prometheus_metrics(services: InjectedServices) -> Response:
    """Return this worker's metrics in the Prometheus text format."""
    return Response(generate_latest(services.monitor.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/api/site/health", name="pipeline", dependencies=[Depends(require_user)])
async def get_pipeline_health(services: InjectedServices) -> PipelineHealth:
    """Return the status, lag and record count of each component, as seen by this worker."""
    monitor = services.monitor
    lag = {group: progress.lag for group, progress in monitor.progress.items()}
    for metric in monitor.lag.collect():  # more recent than `progress`, but only of this worker
        for sample in metric.samples:
            group = sample.labels["group"]
            lag[group] = max(lag.get(group, 0), int(sample.value))
    warning = find_receiver_warning(services.settings, services.site().notifications.receivers)
    return PipelineHealth(
        **_evaluate_health(services).model_dump(),
        warnings=[warning] if warning else [],
        is_progressing=monitor.is_progressing(),
        roles=sorted(services.settings.roles),
        components=[
            ComponentHealth(name=name, up=state.is_up, since=state.since, error=state.error)
            for name, state in sorted(monitor.components.items())
        ],
        lag=lag,
        progress={
            group: GroupHealth.model_validate(progress, from_attributes=True)
            for group, progress in sorted(monitor.progress.items())
        },
        records=_read_totals(monitor.records, "component"),
        qos0_messages=_read_totals(monitor.qos0_messages, "broker"),
    )


def _read_totals(counter: Counter, label: str) -> dict[str, int]:
    return {
        sample.labels[label]: int(sample.value)
        for metric in counter.collect()
        for sample in metric.samples
        if sample.name.endswith("_total")
    }
