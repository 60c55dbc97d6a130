"""The site's ranges and aliases, and the custom metrics that they define."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from sqlalchemy import Connection, select

from bridges.control_store.database import ConflictError
from bridges.control_store.flows import find_flow_using_metrics, read_flows
from bridges.control_store.schema import aliases, ranges, sensors
from bridges.control_store.sections import read_sections
from bridges.control_store.statements import delete_keys, increment_revision, upsert_rows
from domain.flows.expressions import parse_expression
from domain.metrics import Metric, Range
from domain.site.catalog import Catalog
from domain.site.snapshot import Site
from domain.site.spec import RangeSpec


def read_ranges(db: Connection) -> dict[str, RangeSpec]:
    return {
        row.metric: RangeSpec.model_construct(min=row.min, max=row.max)
        for row in db.execute(select(ranges).order_by(ranges.c.metric))
    }


def update_ranges(
    db: Connection, upserts: Mapping[str, RangeSpec], deletions: Iterable[str] = ()
) -> None:
    """Write the ranges in `upserts`, and delete those of the metrics in `deletions`."""
    rows = [{"metric": metric, **spec.model_dump()} for metric, spec in upserts.items()]
    upsert_rows(db, ranges.c.metric, rows)
    delete_keys(db, ranges.c.metric, deletions)
    increment_revision(db, "general")


def read_aliases(db: Connection) -> dict[str, str]:
    return {row.key: row.metric for row in db.execute(select(aliases).order_by(aliases.c.key))}


def update_aliases(
    db: Connection, upserts: Mapping[str, str], deletions: Iterable[str] = ()
) -> None:
    """Write `upserts` (payload key to metric), and delete the payload keys in `deletions`."""
    upsert_rows(
        db, aliases.c.key, [{"key": key, "metric": metric} for key, metric in upserts.items()]
    )
    delete_keys(db, aliases.c.key, deletions)
    increment_revision(db, "general")


def read_metrics(db: Connection) -> Mapping[str, Metric]:
    """Return the built-in and custom metrics, keyed by name."""
    sensor_ranges = db.scalars(select(sensors.c.ranges).where(sensors.c.ranges.is_not(None)))
    metric_names = {
        metric for ranges_by_metric in sensor_ranges for metric in ranges_by_metric
    }.union(read_ranges(db))
    unbounded_ranges = dict.fromkeys(metric_names, Range(-math.inf, math.inf))
    site = Site(
        ranges=unbounded_ranges, aliases=read_aliases(db), profiles=read_sections(db).profiles
    )
    return Catalog(site).metrics


@contextmanager
def protect_used_metrics(db: Connection) -> Iterator[None]:
    """Raise `ConflictError` if the block removes from `db` a metric that a flow uses.

    That flow would receive no more readings.
    """
    previous_metrics = set(read_metrics(db))
    yield
    if removed_metrics := previous_metrics.difference(read_metrics(db)):
        flow = find_flow_using_metrics(db, removed_metrics)
        if flow_name := flow.name if flow else _find_expression_using_metrics(db, removed_metrics):
            raise ConflictError(
                f"this removes the metric {', '.join(sorted(removed_metrics))}, "
                f"which {flow_name!r} measures"
            )


def _find_expression_using_metrics(db: Connection, metrics: Iterable[str]) -> str | None:
    """Return the name of a rule or flow with an expression that reads one of `metrics`."""
    expressions = [(rule.flow_name, text) for rule in read_sections(db).rules for text in rule.when]
    expressions += [
        (flow.row.name, node["nodeConfig"]["expression"])
        for flow in read_flows(db)
        for node in flow.decode_graph()["nodes"]
        if node["nodeType"] == "EXPRESSION"
    ]
    names = {metric.lower() for metric in metrics}
    return next(
        (name for name, text in expressions if names & parse_expression(text).name_columns.keys()),
        None,
    )
