"""Aggregation into 5-minute buckets, which are filled by sample time and emitted on ticks."""

import math
from collections import defaultdict

from domain.factory_keys import AI_SCORE_FIELDS, SENSOR_FIELD_UNITS, USAGE_FIELD_UNITS
from domain.records.factories import FactoryEvent, FactoryState, InfraState, Number
from domain.settings.factory import FactorySettings
from tables.factories import (
    FactoryTableValue,
    GraphBucket,
    MetricSummary,
    MonitoredFactory,
    NodeUsage,
)
from tables.state import State
from topologies.factory.graph_item import BUCKET_SECONDS, MESSAGE_COUNT_METRIC, build_graph_item
from topologies.outputs import StageOutputs

_MAX_NODES = 100


def get_bucket_start(timestamp: float) -> int:
    """Return the start, in Unix seconds, of the bucket that contains `timestamp`."""
    return int(timestamp // BUCKET_SECONDS) * BUCKET_SECONDS


class GraphAggregator:
    """Maintains the `GraphBucket` values in `state`, indexed by factory id and start time."""

    def __init__(self, state: State[FactoryTableValue]) -> None:
        self._state = state
        self._buckets: defaultdict[str, dict[int, GraphBucket]] = defaultdict(dict)
        for value in state.values():
            if isinstance(value, GraphBucket):
                self._buckets[value.factory_id][value.start] = value

    def add_message(
        self,
        factory: MonitoredFactory,
        data: FactoryState | InfraState,
        timestamp: float,
        settings: FactorySettings,
        outputs: StageOutputs,
    ) -> None:
        """Add the samples in `data` to the bucket of `timestamp`.

        Data later than `settings.late_hours` is discarded and counted in `outputs`.
        """
        if get_bucket_start(timestamp) < _get_oldest_writable_start(factory, settings):
            outputs.discard_counts["too_late_for_graph"] += 1
            return
        bucket = self._get_bucket_for_update(factory.latest.factory_id, timestamp)
        # Producers send whole-second timestamps. A fractional timestamp is treated as unique.
        second_bit = 0 if timestamp % 1 else 1 << int(timestamp - bucket.start)
        if isinstance(data, InfraState):
            _add_usage(bucket, data, timestamp, second_bit, outputs)
            return
        metrics = bucket.metrics
        _add_sample(metrics, MESSAGE_COUNT_METRIC, 0, timestamp, second_bit)
        for name in SENSOR_FIELD_UNITS:
            _add_sample(metrics, name, getattr(data, name), timestamp, second_bit)
        for name in AI_SCORE_FIELDS:
            _add_sample(
                metrics,
                name,
                getattr(data, name),
                timestamp,
                second_bit,
                settings.ai_graph_threshold,
            )

    def add_score(self, factory_id: str, score: Number, timestamp: float) -> None:
        """Add a Safety Score sample of `factory_id` to the bucket of `timestamp`."""
        _add_sample(
            self._get_bucket_for_update(factory_id, timestamp).metrics, "score", score, timestamp, 0
        )

    def write_ended_buckets(
        self,
        factory: MonitoredFactory,
        timestamp: float,
        settings: FactorySettings,
        outputs: StageOutputs,
    ) -> None:
        """Emit each new, empty or modified bucket of `factory` that ended by `timestamp`.

        Delete the buckets that late data can no longer modify.
        """
        factory_id, end = factory.latest.factory_id, get_bucket_start(timestamp)
        buckets = self._buckets[factory_id]
        pending_starts = {
            start for start, bucket in buckets.items() if not bucket.is_written and start < end
        }
        first_start = max(
            factory.graphs_written_until, get_bucket_start(timestamp - settings.graph_hours * 3600)
        )
        for start in sorted(pending_starts.union(range(first_start, end, BUCKET_SECONDS))):
            bucket = self._get_bucket_for_update(factory_id, start)
            bucket.is_written = True
            outputs.factory_events.append(
                FactoryEvent(factory_id, graph=build_graph_item(bucket, timestamp, settings))
            )
        if end > factory.graphs_written_until:
            factory.graphs_written_until = end
            self.drop_buckets(factory_id, before=_get_oldest_writable_start(factory, settings))

    def drop_buckets(self, factory_id: str, before: float = math.inf) -> None:
        """Delete the buckets of `factory_id` that start earlier than `before` (default: all)."""
        buckets = self._buckets[factory_id]
        for start in [start for start in buckets if start < before]:
            del buckets[start]
            self._state.delete(f"bucket/{factory_id}/{start}")
        if not buckets:
            del self._buckets[factory_id]

    def _get_bucket_for_update(self, factory_id: str, timestamp: float) -> GraphBucket:
        start, buckets = get_bucket_start(timestamp), self._buckets[factory_id]
        bucket = buckets.get(start) or buckets.setdefault(start, GraphBucket(factory_id, start))
        bucket.is_written = False
        self._state.put(f"bucket/{factory_id}/{start}", bucket)
        return bucket


def _get_oldest_writable_start(factory: MonitoredFactory, settings: FactorySettings) -> float:
    """Return the earliest bucket start for which `factory` accepts late data.

    Lateness is measured from the last tick, so a backlog after long downtime is still aggregated.
    """
    return factory.graphs_written_until - BUCKET_SECONDS - settings.late_hours * 3600


def _add_usage(
    bucket: GraphBucket, infra: InfraState, timestamp: float, second_bit: int, outputs: StageOutputs
) -> None:
    for name in USAGE_FIELD_UNITS:
        if values := [
            percent for node in infra.nodes if (percent := getattr(node, name)) is not None
        ]:
            _add_sample(bucket.metrics, name, sum(values) / len(values), timestamp, second_bit)
    for node in infra.nodes:
        usage = bucket.nodes.get(node.node_id)
        if usage is None:
            if len(bucket.nodes) >= _MAX_NODES:
                outputs.discard_counts["too_many_nodes_for_graph"] += 1
                continue
            usage = bucket.nodes[node.node_id] = NodeUsage("", {})
        usage.role = usage.role or node.role
        for name in USAGE_FIELD_UNITS:
            _add_sample(usage.metrics, name, getattr(node, name), timestamp, second_bit)


def _add_sample(
    metrics: dict[str, MetricSummary],
    name: str,
    value: Number | None,
    timestamp: float,
    second_bit: int,
    threshold: float = math.inf,
) -> None:
    """Add `value` to `metrics[name]`, unless a sample with the same `second_bit` exists.

    Ties for the minimum and maximum go to the earliest `timestamp`, regardless of arrival order.
    """
    if value is None:
        return
    summary = metrics.get(name)
    if summary is None:
        summary = metrics[name] = MetricSummary(
            value, timestamp, value, timestamp, value, timestamp, value, timestamp
        )
    elif summary.sampled_seconds_mask & second_bit:
        return
    summary.sampled_seconds_mask |= second_bit
    summary.count += 1
    summary.total += value
    if value <= summary.min and (value < summary.min or timestamp < summary.min_at):
        summary.min, summary.min_at = value, timestamp
    if value >= summary.max and (value > summary.max or timestamp < summary.max_at):
        summary.max, summary.max_at = value, timestamp
    if timestamp > summary.last_at:
        summary.last, summary.last_at = value, timestamp
    elif timestamp < summary.first_at:
        summary.first, summary.first_at = value, timestamp
    if value >= threshold:
        summary.above_threshold_count += 1
        summary.first_above_threshold_at = min(
            timestamp, summary.first_above_threshold_at or timestamp
        )
