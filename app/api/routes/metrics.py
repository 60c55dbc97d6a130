"""Routes for metric ranges and payload key aliases."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Path

from app.api.authorization import require_admin
from app.api.models import ApiModel, MetricPath, RangeChange, RangeCheckedMetric
from app.api.preconditions import InjectedPreconditions, compute_version
from app.api.services import InjectedServices
from bridges.control_store import metrics
from domain.metrics import DEFAULT_RANGES, MetricCategory
from domain.site.fields import Label, MetricName
from domain.site.spec import RangeSpec

router = APIRouter(prefix="/api/site", tags=["metrics"], dependencies=[Depends(require_admin)])

PayloadKey = Annotated[Label, Path()]


class MetricRange(ApiModel):
    metric: str
    display_name: str
    unit: str
    min: float | None
    max: float | None
    custom: bool
    """True if the site sets the range; False for the default range or no range."""
    version: str


@router.get("/ranges")
def list_ranges(services: InjectedServices) -> list[MetricRange]:
    """List each range-checked metric with its valid range."""
    with services.store.begin_read() as db:
        catalog, custom_ranges = metrics.read_metrics(db), metrics.read_ranges(db)
    return [
        MetricRange(
            metric=metric_name,
            display_name=metric.display_name,
            unit=metric.unit,
            min=bounds.min,
            max=bounds.max,
            custom=metric_name in custom_ranges,
            version=compute_version(custom_ranges.get(metric_name)),
        )
        for metric_name, metric in catalog.items()
        if metric.category is MetricCategory.ENVIRONMENT
        for bounds in [
            custom_ranges.get(metric_name) or DEFAULT_RANGES.get(metric_name) or RangeSpec()
        ]
    ]


@router.put("/ranges/{metric:path}", status_code=204)
def set_range(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    metric: RangeCheckedMetric,
    bounds: RangeChange,
) -> None:
    """Set the range of `metric`, adding the metric if it is new. An omitted bound is unlimited."""
    with services.store.begin_write() as db:
        preconditions.check_version(compute_version(metrics.read_ranges(db).get(metric)))
        metrics.update_ranges(db, {metric: bounds})


@router.delete("/ranges/{metric:path}", status_code=204)
def delete_range(services: InjectedServices, metric: MetricPath) -> None:
    """Reset `metric` to its default range."""
    with services.store.begin_write() as db, metrics.protect_used_metrics(db):
        metrics.update_ranges(db, {}, [metric])


@router.get("/aliases")
def list_aliases(services: InjectedServices) -> dict[str, str]:
    """Return the site's mapping from payload key to metric."""
    with services.store.begin_read() as db:
        return metrics.read_aliases(db)


@router.put("/aliases/{key:path}", status_code=204)
def set_alias(
    services: InjectedServices, key: PayloadKey, metric: Annotated[MetricName, Body(embed=True)]
) -> None:
    """Map the payload key `key` to `metric`, adding the metric if it is new."""
    with services.store.begin_write() as db, metrics.protect_used_metrics(db):
        metrics.update_aliases(db, {key: metric})


@router.delete("/aliases/{key:path}", status_code=204)
def delete_alias(services: InjectedServices, key: PayloadKey) -> None:
    with services.store.begin_write() as db, metrics.protect_used_metrics(db):
        metrics.update_aliases(db, {}, [key])
