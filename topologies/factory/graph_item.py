"""Serialization of a `GraphBucket` as a GRAPH#5M item."""

from typing import Any

from domain.factory_keys import (
    AI_SCORE_FIELDS,
    FACTORY_KEY_PREFIX,
    GRAPH_KEY_PREFIX,
    HISTORY_KEY_PREFIX,
    SENSOR_FIELD_UNITS,
    USAGE_FIELD_UNITS,
    format_sample_time,
)
from domain.records.factories import round_number
from domain.settings.factory import FactorySettings
from domain.times import format_time
from tables.factories import GraphBucket, MetricSummary

BUCKET_SECONDS = 300
MESSAGE_COUNT_METRIC = "readings"
"""Key of the summary that counts `factory_state` messages, including those without values."""

_EXPECTED_MESSAGE_COUNT = 100

JsonObject = dict[str, Any]


def build_graph_item(
    bucket: GraphBucket, written_at: float, settings: FactorySettings
) -> JsonObject:
    """Return the item for `bucket`. It expires `settings.graph_hours` after `written_at`."""
    start, updated_at = format_time(bucket.start, "seconds"), format_time(written_at, "seconds")
    end = format_time(bucket.start + BUCKET_SECONDS - 0.001, "milliseconds")
    metrics = bucket.metrics
    message_count = metrics[MESSAGE_COUNT_METRIC].count if MESSAGE_COUNT_METRIC in metrics else 0
    nodes = [
        {"node_id": node_id, **({"role": node.role} if node.role else {}), **summaries}
        for node_id, node in sorted(bucket.nodes.items())
        if (summaries := _format_summaries(node.metrics, USAGE_FIELD_UNITS))
    ]
    return {
        "pk": FACTORY_KEY_PREFIX + bucket.factory_id,
        "sk": GRAPH_KEY_PREFIX + start,
        "item_type": "GRAPH#5M",
        "schema_version": "graph-5m-v0.1.0",
        "factory_id": bucket.factory_id,
        "bucket_minutes": BUCKET_SECONDS // 60,
        "bucket_start": start,
        "bucket_end": end,
        "created_at": updated_at,
        "updated_at": updated_at,
        "ttl": int(written_at + settings.graph_hours * 3600),
        "sensor": _format_summaries(metrics, SENSOR_FIELD_UNITS),
        "risk": _format_summaries(metrics, {"score": "score"}),
        "ai_detection": _format_detections(metrics, settings.ai_graph_threshold),
        "infra": _format_summaries(metrics, USAGE_FIELD_UNITS)
        | ({"nodes": nodes} if nodes else {}),
        "quality": {
            "source_count": message_count,
            "expected_count": _EXPECTED_MESSAGE_COUNT,
            "collection_rate": round_number(min(message_count / _EXPECTED_MESSAGE_COUNT, 1), 4),
            "missing_count": max(_EXPECTED_MESSAGE_COUNT - message_count, 0),
            "is_empty": message_count == 0,
            "is_partial": message_count < _EXPECTED_MESSAGE_COUNT,
            "source_dataset": "DynamoDB HISTORY#STATE",
            "infra_values_from_snapshot": True,
            "source_window_start_sk": HISTORY_KEY_PREFIX + start,
            "source_window_end_sk": HISTORY_KEY_PREFIX + end,
        },
    }


def _format_summaries(metrics: dict[str, MetricSummary], units: dict[str, str]) -> JsonObject:
    return {
        name: {
            "unit": unit,
            **_format_statistics(summary),
            "min_at": format_sample_time(summary.min_at),
            "first": round_number(summary.first, 4),
            "first_at": format_sample_time(summary.first_at),
        }
        for name, unit in units.items()
        if (summary := metrics.get(name))
    }


def _format_detections(metrics: dict[str, MetricSummary], threshold: float) -> JsonObject:
    by_type = {
        name: {
            **_format_statistics(summary),
            "threshold": threshold,
            "above_threshold_count": summary.above_threshold_count,
            "above_threshold_ratio": round_number(summary.above_threshold_count / summary.count, 4),
            "first_above_threshold_at": (
                None
                if (timestamp := summary.first_above_threshold_at) is None
                else format_sample_time(timestamp)
            ),
        }
        for name in AI_SCORE_FIELDS
        if (summary := metrics.get(name))
    }
    max_score_type = max(by_type, key=lambda name: metrics[name].max, default=None)
    return {
        "threshold": threshold,
        "max_score": max_score_type and by_type[max_score_type]["max"],
        "max_score_type": max_score_type,
        "max_score_at": max_score_type and by_type[max_score_type]["max_at"],
        "above_threshold_count": sum(metrics[name].above_threshold_count for name in by_type),
        "by_type": by_type,
    }


def _format_statistics(summary: MetricSummary) -> JsonObject:
    return {
        "count": summary.count,
        "min": round_number(summary.min, 4),
        "max": round_number(summary.max, 4),
        "max_at": format_sample_time(summary.max_at),
        "mean": round_number(summary.total / summary.count, 4),
        "last": round_number(summary.last, 4),
        "last_at": format_sample_time(summary.last_at),
    }
