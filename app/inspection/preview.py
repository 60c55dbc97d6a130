"""Runs a message through parsing and classification, and explains the outcome of each key."""

import json
import math
import time
from collections import Counter
from dataclasses import replace
from typing import Any

from msgspec import Struct, field

from domain.metrics import METRICS, get_unit
from domain.records.messages import MqttMessage
from domain.records.unused_keys import list_unused_keys
from domain.site.catalog import get_range_status
from domain.site.profiles import ProfileSpec
from domain.site.snapshot import Site
from tables.sensors import SensorState
from topologies.ingest.classification.battery import infer_battery_unit
from topologies.ingest.classification.classifier import Classifier
from topologies.ingest.classification.names import resolve_name
from topologies.ingest.classification.result import Classification, format_raw_value
from topologies.ingest.parsing.decoding import InvalidMessageError
from topologies.ingest.parsing.inputs import decode_input_payload
from topologies.ingest.parsing.uplink import HTTP_INPUT_TOPIC, UplinkParser
from topologies.outputs import StageOutputs

EXPLANATIONS = {
    "profile": "defined by the profile",
    "alias": "an alias or a metric of the site",
    "normalized_payload": "from the normalized payload",
    "built_in": "a built-in name",
    "unknown": "names no metric",
    "unreadable": "names a metric, but its value or unit cannot be read",
    "ambiguous": "may be another probe or quantity; choose with a profile",
    "superseded": "another key gives this metric",
    "excluded": "the profile defines this metric",
}
_ENVELOPE_KEYS = frozenset({"deviceInfo", "end_device_ids", "objectJSON"})


class KeyPreview(Struct, rename="camel"):
    key: str
    raw_value: str
    """JSON text."""
    reason: str
    """A key of `EXPLANATIONS`."""
    explanation: str
    metric: str | None = None
    value: float | None = None
    unit: str | None = None
    status: str | None = None


class MessagePreview(Struct, rename="camel"):
    outcome: str
    """`accepted`, `ignored` or `rejected`."""
    detail: str = ""
    dev_eui: str | None = None
    keys: list[KeyPreview] = field(default_factory=list)
    sample_count: int = 0
    """The number of history samples."""
    profile: dict[str, Any] = field(default_factory=dict)
    """A profile to start from."""


class _FixedProfileClassifier(Classifier):
    def find_profile_name(
        self, dev_eui: str, model_name: str | None = None, default: str | None = None
    ) -> str:
        return "*"


class PayloadInspector:
    """Previews messages under `site`. If `profile` is set, it applies to every sensor."""

    def __init__(self, site: Site, profile: ProfileSpec | None = None) -> None:
        self._site = replace(site, profiles={**site.profiles, "*": profile}) if profile else site
        self._classifier = (_FixedProfileClassifier if profile else Classifier)(self._site, True)
        self._sensors: dict[str, SensorState] = {}

    def preview_message(self, payload: bytes, topic: str | None = None) -> MessagePreview:
        """Explain `payload`. Without a `topic`, it is an uplink or a decoder's bare output."""
        try:
            if topic is None:
                decoded = decode_input_payload(None, payload, Counter())
                if _ENVELOPE_KEYS.isdisjoint(decoded) and "devEUI" not in decoded:
                    classification = self._classifier.classify_payload(
                        decoded, Counter(), self._classifier.find_profile_name(""), time.time()
                    )
                    return self._explain_keys(None, classification)
                topic = "" if _ENVELOPE_KEYS.isdisjoint(decoded) else HTTP_INPUT_TOPIC
        except InvalidMessageError as error:
            return MessagePreview("rejected", ": ".join(error.args))
        outputs = StageOutputs()
        message = MqttMessage(topic, payload, math.nan)
        if uplink := UplinkParser(self._site, self._classifier).parse_message(message, outputs):
            return self._explain_keys(uplink.dev_eui, uplink.classification)
        for dead_letter in outputs.dead_letters:
            return MessagePreview("rejected", f"{dead_letter.reason}: {dead_letter.detail}")
        return MessagePreview("ignored", outputs.ignored_reasons[0])

    def _explain_keys(self, dev_eui: str | None, result: Classification) -> MessagePreview:
        samples = list((result.samples or {}).values())
        keys = {
            (preview.key, preview.metric): preview
            for classification in (*samples, result)
            for preview in self._build_key_previews(dev_eui or "", classification)
        }
        previews = list(keys.values())
        return MessagePreview(
            "accepted", "", dev_eui, previews, len(samples), suggest_profile(previews)
        )

    def _build_key_previews(self, dev_eui: str, result: Classification) -> list[KeyPreview]:
        origins = result.origins or {}
        sensor = self._sensors.setdefault(dev_eui, SensorState(dev_eui, 0, 0.0, 0.0, 0.0))
        if sensor.battery_unit != "%" and "battery" in result.values:
            infer_battery_unit(sensor, result.values, result.has_battery_unit)
        previews = []
        for metric, value in result.values.items():
            origin = origins.get(metric) or origins["battery"]
            explanation = EXPLANATIONS[origin.source]
            if origin.unit:
                explanation += f", stated in {origin.unit}"
            previews.append(
                KeyPreview(
                    origin.key,
                    format_raw_value(origin.raw_value),
                    origin.source,
                    explanation,
                    metric,
                    value,
                    get_unit(metric),
                    get_range_status(self._site, dev_eui, metric, value),
                )
            )
        for key, (reason, raw_value) in list_unused_keys(result.unmapped, result.extras).items():
            suffix = "; stored under its own key" if key in result.extras else ""
            previews.append(KeyPreview(key, raw_value, reason, EXPLANATIONS[reason] + suffix))
        return previews


def suggest_profile(previews: list[KeyPreview]) -> dict[str, Any]:
    """Return a profile that keeps the readings in `previews` and takes the first ambiguous key."""
    metrics: dict[str, dict[str, str]] = {}
    for preview in previews:
        if preview.metric and preview.reason != "normalized_payload":
            metrics[preview.metric] = {"path": preview.key}
    for preview in previews:
        name = resolve_name(preview.key) or resolve_name(preview.key.rpartition(".")[2])
        if preview.reason in ("ambiguous", "unreadable") and name and name.metric in METRICS:
            metrics.setdefault(name.metric, {"path": preview.key})
    return {"metrics": metrics}


def format_profile(profile: dict[str, Any], previews: list[KeyPreview]) -> list[str]:
    """Return `profile` as site-file lines, with a comment for each unused key of `previews`."""
    used_paths = {spec["path"] for spec in profile["metrics"].values()}
    return [
        "profiles:",
        "  my-device:",
        "    match: []  # device profile names or model ids; or set sensors.<id>.profile",
        "    metrics:",
        *(
            f"      {json.dumps(metric) if metric not in METRICS else metric}: "
            f"{{path: {json.dumps(spec['path'], ensure_ascii=False)}}}"
            for metric, spec in profile["metrics"].items()
        ),
        *(
            f"      # METRIC: {{path: {json.dumps(preview.key, ensure_ascii=False)}}}"
            for preview in previews
            if preview.metric is None and preview.key not in used_paths
        ),
    ]
