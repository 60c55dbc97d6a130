"""Normalization of factory payloads. An invalid field does not affect the other fields."""

import math
from typing import Any

import msgspec

from domain.records.factories import (
    ClusterNode,
    ClusterWorkload,
    DeviceStatus,
    FactoryState,
    ImageSnapshot,
    InfraState,
    Number,
    round_number,
)

JsonFields = dict[str, Any]

_MAX_NUMBER = 10**12
"""Larger values are clamped to this, so that sums stay finite and every store accepts them."""
_MAX_TEXT_LENGTH = 1024
_MAX_INFRA_ENTRIES = 2000
_MAX_INFRA_BYTES = 200_000
"""LATEST must fit one DynamoDB item, and an event one Kafka record."""


class FactoryMessageError(Exception):
    """A factory message is invalid. `args` holds a stable reason code and a detail text."""


def normalize_factory_state(
    payload: JsonFields, message_id: str, source_timestamp: str
) -> FactoryState:
    """Return the readings in `payload`. A missing or impossible measurement becomes None."""
    sensor, ai_result = (
        _parse_object(payload.get("sensor")),
        _parse_object(payload.get("ai_result")),
    )
    sound = ai_result.get("abnormal_sound")
    return FactoryState(
        message_id,
        source_timestamp,
        temperature_celsius=_parse_measurement(sensor.get("temperature_celsius_avg"), minimum=-80),
        humidity_percent=_parse_measurement(sensor.get("humidity_percent_avg")),
        pressure_hpa=_parse_measurement(sensor.get("pressure_hpa_avg")) or None,
        fire_score=_parse_measurement(ai_result.get("fire_score")),
        fall_score=_parse_measurement(ai_result.get("fall_score")),
        bend_score=_parse_measurement(ai_result.get("bend_score")),
        abnormal_sound=_parse_text(sound, "unlabelled" if sound else "none"),
        sample_count=_parse_count(sensor.get("sample_count")),
        ai_sample_count=_parse_count(ai_result.get("sample_count")),
        aggregation_window_seconds=_parse_count(payload.get("aggregation_window_seconds")),
    )


def normalize_infra_state(
    payload: JsonFields, message_id: str, source_timestamp: str
) -> InfraState:
    """Return the cluster state in `payload`, with defaults for missing fields.

    Raise `FactoryMessageError` if `payload` is empty or too large, or if `nodes` or `workloads` is
    not a list.
    """
    raw_nodes, raw_workloads = _get_list(payload, "nodes"), _get_list(payload, "workloads")
    raw_devices = _parse_object(payload.get("devices"))
    if len(raw_nodes) + len(raw_workloads) + len(raw_devices) > _MAX_INFRA_ENTRIES:
        raise FactoryMessageError(
            "too_large", f"over {_MAX_INFRA_ENTRIES} nodes, workloads and devices"
        )
    nodes = [_normalize_node(_parse_object(node)) for node in raw_nodes]
    nodes_total, nodes_ready = _count_ready(
        _parse_object(payload.get("node_summary")), "ready", [node.ready for node in nodes]
    )
    pods_total, pods_ready = _count_ready(
        _parse_object(payload.get("workload_summary")),
        "running",
        [_is_ready(_parse_object(workload), "Running") for workload in raw_workloads],
    )
    if not (nodes_total or pods_total or raw_devices):
        raise FactoryMessageError("empty_infra", "the payload has no nodes, workloads or devices")
    heartbeat = _parse_object(payload.get("heartbeat"))
    cluster = _parse_object(payload.get("cluster"))
    infra = InfraState(
        message_id,
        source_timestamp,
        agent_status=_parse_text(heartbeat.get("agent_status"), "unknown"),
        publish_sequence=_parse_count(heartbeat.get("publish_sequence")),
        last_successful_publish_at=_parse_text(heartbeat.get("last_successful_publish_at")) or None,
        last_spool_write_status=_parse_text(heartbeat.get("last_spool_write_status")) or None,
        last_spool_write_at=_parse_text(heartbeat.get("last_spool_write_at")) or None,
        cluster_name=_parse_text(cluster.get("cluster_name")),
        kubernetes_version=_parse_text(cluster.get("kubernetes_version")),
        node_summary=_build_summary("ready", nodes_total, nodes_ready),
        nodes_total=nodes_total,
        nodes_ready=nodes_ready,
        workload_summary=_build_summary("running", pods_total, pods_ready),
        pods_total=pods_total,
        pods_ready=pods_ready,
        nodes=nodes,
        workloads=[_normalize_workload(_parse_object(workload)) for workload in raw_workloads],
        devices={
            name[:64] or "?": _normalize_device(raw_devices[name]) for name in sorted(raw_devices)
        },
    )
    if len(msgspec.json.encode(infra)) > _MAX_INFRA_BYTES:
        raise FactoryMessageError("too_large", f"its normal form is over {_MAX_INFRA_BYTES} bytes")
    return infra


def normalize_image_snapshot(
    payload: JsonFields, message_id: str, source_timestamp: str
) -> ImageSnapshot:
    """Return the image metadata in `payload`, with defaults for missing fields."""
    return ImageSnapshot(
        message_id,
        source_timestamp,
        event_type=_parse_text(payload.get("event_type"), "UNKNOWN"),
        content_type=_parse_text(payload.get("content_type")),
        sha256=_parse_text(payload.get("sha256")),
        s3_bucket=_parse_text(payload.get("s3_bucket")),
        s3_key=_parse_text(payload.get("s3_key")),
        size_bytes=_parse_count(payload.get("size_bytes")),
        local_path=_parse_text(payload.get("local_path")) or None,
        upload_status=_parse_text(payload.get("upload_status"), "uploaded"),
    )


def _normalize_node(node: JsonFields) -> ClusterNode:
    ready = _is_ready(node, "Ready")
    return ClusterNode(
        node_id=(_parse_text(node.get("node_id")) or _parse_text(node.get("name")))[:255],
        role=_parse_text(node.get("role"))[:255],
        ready=ready,
        status="Ready" if ready else "NotReady",
        cpu_usage_percent=_parse_measurement(node.get("cpu_usage_percent")),
        memory_usage_percent=_parse_measurement(node.get("memory_usage_percent")),
        disk_usage_percent=_parse_measurement(node.get("disk_usage_percent")),
        network_reachability=_parse_text(node.get("network_reachability"), "unknown"),
    )


def _normalize_workload(workload: JsonFields) -> ClusterWorkload:
    return ClusterWorkload(
        namespace=_parse_text(workload.get("namespace")),
        name=_parse_text(workload.get("name")),
        status=_parse_text(workload.get("status"), "unknown"),
        node_id=_parse_text(workload.get("node_id"), "unknown"),
        ready=bool(_parse_flag(workload.get("ready"))),
        containers_ready=_parse_count(workload.get("containers_ready")),
        containers_total=_parse_count(workload.get("containers_total")),
        restart_count=_parse_count(workload.get("restart_count")),
    )


def _normalize_device(raw_device: Any) -> DeviceStatus:
    device = raw_device if isinstance(raw_device, dict) else {"available": raw_device}
    available = _parse_flag(device.get("available"))
    if available is None:
        status = _parse_text(device.get("status"), "unknown")
    else:
        status = "available" if available else "unavailable"
    return DeviceStatus(available, _parse_text(device.get("last_seen_at")) or None, status)


def _count_ready(summary: JsonFields, key: str, ready_flags: list[bool]) -> tuple[int, int]:
    """Return (total, ready) from `summary` or `ready_flags`, whichever has the lower ratio."""
    listed_ready_count, unready_count = sum(ready_flags), _parse_count(summary.get(f"not_{key}"))
    total = max(_parse_count(summary.get("total"), len(ready_flags)), unready_count)
    ready = min(_parse_count(summary.get(key), listed_ready_count), total - unready_count)
    if not total or listed_ready_count * total < ready * len(ready_flags):
        return len(ready_flags), listed_ready_count
    return total, ready


def _build_summary(key: str, total: int, ready: int) -> dict[str, int]:
    return {"total": total, key: ready, f"not_{key}": total - ready}


def _is_ready(entry: JsonFields, ready_status: str) -> bool:
    ready = _parse_flag(entry.get("ready"))
    return entry.get("status") == ready_status if ready is None else ready


def _parse_flag(value: Any) -> bool | None:
    """Return None for None, True if `value` is true, 1, "true" or "1", and otherwise False."""
    if value is None:
        return None
    return bool(value.strip().lower() in {"true", "1"} if isinstance(value, str) else value == 1)


def _parse_measurement(value: Any, minimum: float = 0) -> Number | None:
    """Return `value` rounded to 4 digits, or None unless it is a finite number >= `minimum`."""
    value_type = type(value)
    if value_type is str:
        try:
            value = float(value)
        except ValueError:
            return None
    elif value_type is not float and value_type is not int:
        return None
    if not minimum <= value < math.inf:
        return None
    return round_number(value, 4) if value < _MAX_NUMBER else _MAX_NUMBER


def _parse_count(value: Any, default: int = 0) -> int:
    if type(value) is int and 0 <= value < _MAX_NUMBER:
        return value
    number = _parse_measurement(value)
    return default if number is None else int(number)


def _parse_text(value: Any, default: str = "") -> str:
    return value[:_MAX_TEXT_LENGTH] if type(value) is str else default


def _parse_object(value: Any) -> JsonFields:
    return value if type(value) is dict else {}


def _get_list(payload: JsonFields, key: str) -> list[Any]:
    entries = payload.get(key) or []
    if not isinstance(entries, list):
        raise FactoryMessageError("invalid_payload", f"{key} is not a list")
    return entries
