"""The metrics and valid ranges of one site."""

import math
from collections.abc import Mapping
from functools import lru_cache

from domain.metrics import (
    DEFAULT_RANGES,
    METRICS,
    STATE_METRICS,
    STATE_RANGE,
    Metric,
    Range,
    RangeStatus,
    is_range_checked,
)
from domain.site.snapshot import Site

_DEFAULT_TEMPERATURE_RANGE = DEFAULT_RANGES["temperature"]
_DEFAULT_CHECKED_RANGES = {
    **DEFAULT_RANGES,
    # The maximum, 85.0, is the reset value of a DS18B20 probe, so it is excluded.
    "temperature": _DEFAULT_TEMPERATURE_RANGE._replace(
        max=math.nextafter(_DEFAULT_TEMPERATURE_RANGE.max, 0.0)
    ),
}
_NO_BOUNDS = math.inf, -math.inf
"""The bounds of a checked metric that has no range. No value is within them."""


class Catalog:
    """The built-in metrics and the custom metrics of one site. Obtain it from `get_catalog`."""

    def __init__(self, site: Site) -> None:
        site_metrics = {*site.ranges, *site.aliases.values()}.union(
            *site.sensor_ranges.values(),
            *(profile.list_produced_metrics() for profile in site.profiles.values()),
        )
        self.metrics: dict[str, Metric] = dict(METRICS)
        """By metric name. A custom metric is an environment metric."""
        self.custom_metrics = sorted(site_metrics - METRICS.keys())
        for metric in self.custom_metrics:
            self.metrics[metric] = Metric(metric, metric)

        self.aliases = site.aliases
        self.range_checked_metrics = frozenset(filter(is_range_checked, self.metrics))

        self._site = site
        self._bounds = dict.fromkeys(self.range_checked_metrics, _NO_BOUNDS) | _to_bounds(
            {**_DEFAULT_CHECKED_RANGES, **site.ranges}
        )
        self._sensor_bounds = {
            dev_eui: self._bounds | _to_bounds(ranges)
            for dev_eui, ranges in site.sensor_ranges.items()
        }
        self.state_metrics = STATE_METRICS.union(
            metric
            for ranges in (self._bounds, *self._sensor_bounds.values())
            for metric, valid_range in ranges.items()
            if valid_range == STATE_RANGE
            and (metric not in METRICS or self._bounds.get(metric) == STATE_RANGE)
        )
        """The metrics that sensors report on change: the built-in ones and those of range 0..1.

        The range of a single sensor does not make a built-in gauge a state metric.
        """

    def get_ranges(self, dev_eui: str) -> Mapping[str, Range]:
        """Return the ranges of `dev_eui` by metric: its own, else the site's, else the default."""
        sensor_ranges = self._site.sensor_ranges.get(dev_eui, {})
        return _filter_checked_ranges({**DEFAULT_RANGES, **self._site.ranges, **sensor_ranges})

    def find_range_issues(
        self, dev_eui: str, values: Mapping[str, float]
    ) -> list[tuple[str, RangeStatus]]:
        """Return the metric and status of each range-checked entry of `values` that is not VALID.

        The ranges are those of sensor `dev_eui`.
        """
        bounds = self._sensor_bounds.get(dev_eui, self._bounds)
        issues: list[tuple[str, RangeStatus]] = []
        for metric in values:
            if metric in bounds:
                minimum, maximum = bounds[metric]
                if not minimum <= values[metric] <= maximum:
                    has_range = bounds[metric] is not _NO_BOUNDS
                    issues.append((metric, "OUT_OF_RANGE" if has_range else "NO_RULE_DEFINED"))
        return issues


def _to_bounds(ranges: Mapping[str, Range]) -> dict[str, tuple[float, float]]:
    """Return the checked `ranges` as plain tuples, which unpack faster than named ones."""
    return {metric: (it.min, it.max) for metric, it in _filter_checked_ranges(ranges).items()}


def _filter_checked_ranges(ranges: Mapping[str, Range]) -> dict[str, Range]:
    return {metric: ranges[metric] for metric in ranges if is_range_checked(metric)}


@lru_cache(maxsize=4)
def get_catalog(site: Site) -> Catalog:
    """Return the catalog of `site`, cached by the identity of the snapshot."""
    return Catalog(site)


def get_range_status(site: Site, dev_eui: str, metric: str, value: float) -> RangeStatus | None:
    """Return the range status of `value` from `dev_eui`, or None if `metric` is not checked."""
    catalog = get_catalog(site)
    if metric not in catalog.range_checked_metrics:
        return None
    issues = catalog.find_range_issues(dev_eui, {metric: value})
    return issues[0][1] if issues else "VALID"
