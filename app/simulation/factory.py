"""Builders of valid factory messages as (topic, payload). Defaults describe a healthy factory."""

import hashlib
from collections.abc import Collection
from typing import Any

import msgspec

from domain.times import format_time


def build_factory_state(
    factory_id: str,
    timestamp: float,
    *,
    temperature: float | None = 24.0,
    humidity: float | None = 45.0,
    pressure: float | None = 1010.0,
    fire: float | None = 0.0,
    fall: float | None = 0.0,
    bend: float | None = 0.0,
    sound: str | None = "none",
) -> tuple[str, bytes]:
    """Return a `factory_state` message of `factory_id`, as an edge device sends every 3 s."""
    payload = {
        "aggregation_window_seconds": 3,
        "sensor": {
            "sample_count": 2,
            "temperature_celsius_avg": temperature,
            "humidity_percent_avg": humidity,
            "pressure_hpa_avg": pressure,
        },
        "ai_result": {
            "sample_count": 2,
            "fire_score": fire,
            "fall_score": fall,
            "bend_score": bend,
            "abnormal_sound": sound,
        },
    }
    return build_factory_message(factory_id, "factory_state", timestamp, payload)


def build_infra_state(
    factory_id: str,
    timestamp: float,
    *,
    node_count: int = 1,
    down_node_count: int = 0,
    cpu: float = 12.5,
    disk: float = 31.0,
    devices_down: Collection[str] = (),
) -> tuple[str, bytes]:
    """Return an `infra_state` message of `factory_id`, as an edge device sends every 20 s.

    The first `down_node_count` of the `node_count` nodes are not ready.
    """
    payload = {
        "heartbeat": {"agent_status": "alive"},
        "node_summary": {
            "total": node_count,
            "ready": node_count - down_node_count,
            "not_ready": down_node_count,
        },
        "workload_summary": {"total": 1, "running": 1, "not_running": 0},
        "nodes": [
            {
                "node_id": f"w{node_number}",
                "role": "worker",
                "ready": node_number > down_node_count,
                "cpu_usage_percent": cpu,
                "memory_usage_percent": 40.2,
                "disk_usage_percent": disk,
                "network_reachability": "ok" if node_number > down_node_count else "not_ready",
            }
            for node_number in range(1, node_count + 1)
        ],
        "workloads": [
            {"namespace": "apps", "name": "p1", "status": "Running", "ready": True, "node_id": "w1"}
        ],
        "devices": {
            name: {"available": name not in devices_down}
            for name in ("bme280", "camera", "microphone")
        },
    }
    return build_factory_message(factory_id, "infra_state", timestamp, payload)


def build_image_snapshot(
    factory_id: str, timestamp: float, *, sequence_number: int = 1
) -> tuple[str, bytes]:
    """Return an `image_snapshot` message. `sequence_number` distinguishes images of one second."""
    key = f"images/{factory_id}/{int(timestamp)}-{sequence_number}.jpg"
    payload = {
        "event_type": "FIRE",
        "content_type": "image/jpeg",
        "sha256": hashlib.sha256(key.encode()).hexdigest(),
        "s3_bucket": "images",
        "s3_key": key,
        "size_bytes": 48_000,
    }
    return build_factory_message(factory_id, "image_snapshot", timestamp, payload)


def build_factory_message(
    factory_id: str, source_type: str, timestamp: float, payload: Any, /, **overrides: Any
) -> tuple[str, bytes]:
    """Wrap `payload` in an envelope, with `timestamp` truncated to whole seconds.

    `overrides` replaces or adds envelope fields.
    """
    source_timestamp = format_time(timestamp, "seconds")
    node_id = "cluster" if source_type == "infra_state" else "w1"
    envelope = {
        "schema_version": "0.1.0",
        "message_id": f"{factory_id}:{source_type}:{node_id}:{source_timestamp}",
        "factory_id": factory_id,
        "node_id": node_id,
        "environment_type": "simulation",
        "input_module_type": "dummy",
        "source_type": source_type,
        "source_timestamp": source_timestamp,
        "published_at": source_timestamp,
        "data_plane_instance_id": "edge-1",
        "payload": payload,
    }
    return f"aegis/{factory_id}/{source_type}", msgspec.json.encode(envelope | overrides)
