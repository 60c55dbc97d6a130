"""The limits of single factories in the site file, and their effect on `FactorySettings`."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from domain.durations import parse_duration
from domain.settings.factory import FactorySettings
from domain.site.fields import FactoryId
from domain.site.model import SiteFileModel

_DEFAULT_INTERVAL_SECONDS = 20
"""The reporting interval for which the freshness settings are meant."""
_FRESHNESS_SETTINGS = (
    "grace_seconds",
    "normal_seconds",
    "warning_seconds",
    "outage_seconds",
    "stale_seconds",
)
_SETTINGS_BY_MEASUREMENT = {
    "temperature": (
        "temperature_low",
        "temperature_lowest",
        "temperature_from",
        "temperature_critical",
    ),
    "humidity": ("humidity_low", "humidity_lowest", "humidity_from", "humidity_critical"),
    "pressure": ("pressure_low", "pressure_lowest", "pressure_high", "pressure_highest"),
}
"""The settings that `lowFrom`, `lowTo`, `highFrom` and `highTo` replace."""


def _parse_interval(value: object) -> object:
    return parse_duration(value) if isinstance(value, str) else value


class MeasurementLimits(SiteFileModel):
    """A penalty starts at `From`. At `To` it is full and sets the warning gate."""

    model_config = ConfigDict(extra="forbid")

    low_from: float | None = None
    low_to: float | None = None
    high_from: float | None = None
    high_to: float | None = None

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if (self.low_from is None) != (self.low_to is None):
            raise ValueError("lowFrom and lowTo must be given together")
        if (self.high_from is None) != (self.high_to is None):
            raise ValueError("highFrom and highTo must be given together")
        limits = (self.low_to, self.low_from, self.high_from, self.high_to)
        values = [value for value in limits if value is not None]
        if values != sorted(set(values)):
            raise ValueError(f"expected lowTo < lowFrom < highFrom < highTo, got {values}")
        return self


class TemperatureLimits(MeasurementLimits):
    danger_from: float | None = None


class FactoryLimits(SiteFileModel):
    model_config = ConfigDict(extra="forbid")

    infra: bool = True
    """False for a factory that sends no `infra_state`."""
    interval: Annotated[float, Field(gt=0, le=86_400), BeforeValidator(_parse_interval)] | None = (
        None
    )
    """The time between its reports: seconds, or a duration such as `5m`."""
    temperature: TemperatureLimits = TemperatureLimits()
    humidity: MeasurementLimits = MeasurementLimits()
    pressure: MeasurementLimits = MeasurementLimits()


class FactorySpec(FactoryLimits):
    id: FactoryId


def _get_entry_tag(entry: object) -> str:
    return "[limits]" if isinstance(entry, dict | FactorySpec) else "[id]"


FactoryEntry = Annotated[
    Annotated[FactoryId, Tag("[id]")] | Annotated[FactorySpec, Tag("[limits]")],
    Discriminator(_get_entry_tag),
]
"""An entry of `factories`: an id, or an id with limits."""


def get_factory_ids(entries: Iterable[str | FactorySpec]) -> list[str]:
    return [entry if isinstance(entry, str) else entry.id for entry in entries]


def compile_factory_settings(
    entries: Iterable[str | FactorySpec], defaults: FactorySettings
) -> dict[str, FactorySettings]:
    """Return, by factory id, `defaults` with the limits of each of `entries` that has some."""
    return {
        entry.id: defaults.model_copy(update=_build_overrides(entry, defaults))
        for entry in entries
        if isinstance(entry, FactorySpec)
    }


def build_default_limits(defaults: FactorySettings) -> dict[str, Any]:
    """Return the limits that `defaults` imply, with the keys of `FactoryLimits` in a site file."""
    limits = {
        measurement: {
            key: getattr(defaults, name)
            for key, name in zip(("lowFrom", "lowTo", "highFrom", "highTo"), names, strict=True)
        }
        for measurement, names in _SETTINGS_BY_MEASUREMENT.items()
    }
    limits["temperature"]["dangerFrom"] = defaults.temperature_danger
    return {"interval": _DEFAULT_INTERVAL_SECONDS, **limits}


def _build_overrides(spec: FactoryLimits, defaults: FactorySettings) -> dict[str, Any]:
    overrides: dict[str, Any] = {"temperature_danger": spec.temperature.danger_from}
    if not spec.infra:
        overrides["expects_infra"] = False
    if spec.pressure != MeasurementLimits():
        overrides["has_pressure_gate"] = True
    for measurement, names in _SETTINGS_BY_MEASUREMENT.items():
        limits: MeasurementLimits = getattr(spec, measurement)
        values = (limits.low_from, limits.low_to, limits.high_from, limits.high_to)
        overrides.update(zip(names, values, strict=True))
    if spec.interval and spec.interval > _DEFAULT_INTERVAL_SECONDS:
        factor = spec.interval / _DEFAULT_INTERVAL_SECONDS
        overrides |= {it: math.ceil(getattr(defaults, it) * factor) for it in _FRESHNESS_SETTINGS}
    return {name: value for name, value in overrides.items() if value is not None}
