"""Path parameter types and base models shared by the routes."""

from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Path, Query
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict
from pydantic.alias_generators import to_camel

from domain.metrics import METRICS, MetricCategory
from domain.site.fields import DevEui, Id, MetricName
from domain.site.spec import RangeSpec

MAX_ID = 2**63 - 1


def _require_range_checked_metric(metric: str) -> str:
    if metric in METRICS and METRICS[metric].category is not MetricCategory.ENVIRONMENT:
        raise ValueError(f"{metric} is never checked against a range")
    return metric


RoomId = Annotated[Id, Path(alias="roomId")]
BuildingId = Annotated[Id, Path(alias="buildingId")]
FlowId = Annotated[int, Path(alias="flowId", ge=-MAX_ID, le=MAX_ID)]
AnyId = Annotated[int, Path(ge=-MAX_ID, le=MAX_ID)]
"""An id used only for lookup: zero or a negative value gives 404, not 400."""

SensorPath = Annotated[
    DevEui,
    BeforeValidator(lambda text: unquote(text)),
    Path(alias="devEui", examples=["a1b2c3d4e5f60001"]),
]
MetricPath = Annotated[MetricName, Path()]
RangeCheckedMetric = Annotated[MetricName, AfterValidator(_require_range_checked_metric), Path()]
PageOffset = Annotated[int, Query(ge=0, le=2**31)]


class ApiModel(BaseModel):
    """Base of request and response bodies: camelCase fields, unknown fields ignored."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        from_attributes=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


class RangeChange(RangeSpec):
    """A valid range. An omitted bound is unlimited, so unknown (misspelt) fields are rejected."""

    model_config = ConfigDict(extra="forbid")


class ErrorResponse(ApiModel):
    message: str
    code: str | None = None
    errors: list[dict[str, Any]] | None = None
