"""Device profiles: the site's own definition of how a device's payload gives metrics."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from domain.flows.fields import OneOrMore
from domain.metrics import METRICS, MetricCategory
from domain.site.fields import Label, MetricName
from domain.site.model import SiteFileModel
from domain.units import UNITS, find_conversion, normalize_unit


def format_value_key(raw_value: object) -> str:
    """Return the text by which `raw_value` is looked up in the `values` of a metric."""
    if isinstance(raw_value, float) and raw_value.is_integer():
        raw_value = int(raw_value)
    return str(raw_value).strip().casefold()


def _normalize_value_keys(values: Any) -> Any:
    if isinstance(values, dict):
        return {format_value_key(key): number for key, number in values.items()}
    return values


class MetricSpec(SiteFileModel):
    """The source of one metric. The number passes `scale`, then `unit`, then `offset`."""

    path: Label | None = None
    """The key in the decoded payload, with dots between levels. The default is the metric."""
    values: Annotated[dict[Label, float], BeforeValidator(_normalize_value_keys)] = Field(
        default_factory=dict, max_length=256
    )
    """If set, the number for each raw value; any other raw value gives no reading."""
    scale: float = 1.0
    unit: Label | None = None
    offset: float = 0.0


class ProfileSpec(SiteFileModel):
    match: OneOrMore[Label] = Field(default_factory=list, max_length=100)
    """Wildcard patterns for the device profile name or the model id of an uplink."""
    metrics: dict[MetricName, MetricSpec | None] = Field(default_factory=dict, max_length=64)
    """A metric that is None is never produced."""

    @model_validator(mode="after")
    def _validate_metrics(self) -> Self:
        for metric, spec in self.metrics.items():
            if metric in METRICS and METRICS[metric].category is MetricCategory.NETWORK_QUALITY:
                raise ValueError(f"{metric} comes from the network server, not from a profile")
            if spec and spec.unit and find_conversion(metric, normalize_unit(spec.unit)) is None:
                raise ValueError(
                    f"unit={spec.unit!r} is not a unit of {metric}: "
                    f"use one of {', '.join(UNITS[metric])}, or scale"
                )
        return self

    def list_produced_metrics(self) -> list[str]:
        return [metric for metric, spec in self.metrics.items() if spec is not None]
