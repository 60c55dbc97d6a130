"""The pipeline status and the Safety Score, where 100 is safest."""

from msgspec import Struct

from domain.records.factories import (
    RISK_LEVELS,
    FactoryState,
    InfraState,
    Number,
    PipelineStatus,
    RiskAssessment,
    RiskCause,
    RiskLevel,
    ScoreGate,
    round_number,
)
from domain.settings.factory import FactorySettings

_CALCULATION_VERSION = "risk-v0.2.0"
_REQUIRED_DEVICES = ("bme280", "camera", "microphone")
_REACHABLE_STATUSES = frozenset({"ok", "reachable", "ready"})
_DANGER_CONTRIBUTION = 20
_MAX_TOP_CAUSES = 5


class DataFreshness(Struct, gc=False):
    """The age of a factory's data, classified for scoring."""

    pipeline_status: PipelineStatus
    is_outage: bool
    are_readings_stale: bool
    are_readings_due: bool = True
    """False during a grace period, when a missing `factory_state` is not penalized."""


def get_pipeline_status(age_seconds: int | None, settings: FactorySettings) -> PipelineStatus:
    """Classify `age_seconds`, the age of the infra state. None (never received) is critical."""
    if age_seconds is None or age_seconds > settings.warning_seconds:
        return PipelineStatus("critical", age_seconds)
    return PipelineStatus(
        "warning" if age_seconds > settings.normal_seconds else "normal", age_seconds
    )


def assess_risk(
    state: FactoryState | None,
    infra: InfraState | None,
    freshness: DataFreshness,
    settings: FactorySettings,
    calculated_at: str,
) -> RiskAssessment:
    """Return the Safety Score, level and causes for `state`, `infra` and `freshness`.

    The order of the scoring steps breaks ties between causes with equal contributions.
    """
    accumulator = ScoreAccumulator(settings, [], [])
    if state:
        _score_readings(state, accumulator)
    if infra and settings.expects_infra:
        _score_readiness("node_status", "nodes", "not_ready", infra, accumulator)
        _score_readiness("pod_health", "pods", "unready", infra, accumulator)
        is_sampling = state.sample_count > 0 if state else not freshness.are_readings_due
        _score_devices(infra, is_sampling, accumulator)
        _score_disk_and_network(infra, accumulator)
    _score_freshness(state, freshness, accumulator)
    return accumulator.build_assessment(calculated_at)


class ScoreAccumulator(Struct, gc=False):
    """Collects the penalties (`causes`) and `gates` of one assessment.

    Each gate is paired with the weight of its field.
    """

    settings: FactorySettings
    causes: list[RiskCause]
    gates: list[tuple[ScoreGate, float]]

    def add_penalty(
        self, field: str, weight: float, ratio: float, value: Number | str | None
    ) -> None:
        """Subtract `weight * ratio` from the score, with `ratio` clamped to the range 0 to 1."""
        if ratio > 0:
            contribution = round_number(weight * min(ratio, 1), 2)
            severity = RISK_LEVELS[(contribution > 0) + (contribution >= _DANGER_CONTRIBUTION)]
            reason = f"{field}_weighted_penalty"
            self.causes.append(RiskCause(field, reason, value, contribution, severity, "weighted"))

    def add_gate(
        self,
        field: str,
        weight: float,
        name: str,
        level: RiskLevel,
        value: Number | str | None,
        score_cap: int | None = None,
    ) -> None:
        """Cap the score at `score_cap`, or at the configured cap for `level` if it is None."""
        self.gates.append((ScoreGate(name, level, field, value, score_cap), weight))

    def build_assessment(self, calculated_at: str) -> RiskAssessment:
        """Apply the collected penalties and gates. Call once: it modifies `causes`."""
        causes = self.causes
        if not causes and not self.gates:
            return RiskAssessment(
                100, 100, "safe", "safe", [], [], calculated_at, _CALCULATION_VERSION
            )
        base_score = round_number(max(0, 100 - sum([cause.contribution for cause in causes])), 2)
        gates = [gate for gate, _ in self.gates]
        score = round_number(min([base_score, *map(self._get_score_cap, gates)]), 2)
        for gate, weight in self.gates:
            contribution = round_number(max(base_score - score, weight), 2)
            causes.append(
                RiskCause(gate.field, gate.name, gate.value, contribution, gate.level, "gate")
            )
        causes.sort(key=lambda cause: (-RISK_LEVELS.index(cause.severity), -cause.contribution))
        top_causes = causes[:_MAX_TOP_CAUSES]
        level, base_level = self._get_level(score), self._get_level(base_score)
        return RiskAssessment(
            score,
            base_score,
            level,
            base_level,
            top_causes,
            gates,
            calculated_at,
            _CALCULATION_VERSION,
        )

    def _get_score_cap(self, gate: ScoreGate) -> float:
        if gate.score_cap is not None:
            return gate.score_cap
        return self.settings.danger_cap if gate.level == "danger" else self.settings.warning_cap

    def _get_level(self, score: float) -> RiskLevel:
        return RISK_LEVELS[
            (score < self.settings.safe_score) + (score < self.settings.warning_score)
        ]


def _compute_penalty_ratio(value: float, start: float, full: float) -> float:
    """Map `value` linearly so that `start` gives 0 and `full` gives 1, without clamping."""
    return (value - start) / (full - start)


def _score_readings(state: FactoryState, accumulator: ScoreAccumulator) -> None:
    settings = accumulator.settings
    if (value := state.temperature_celsius) is not None:
        weight = settings.weight_temperature
        if value >= settings.temperature_danger:
            accumulator.add_gate("temperature", weight, "temperature_extreme", "danger", value)
        ratio = max(
            _compute_penalty_ratio(value, settings.temperature_low, settings.temperature_lowest),
            _compute_penalty_ratio(value, settings.temperature_from, settings.temperature_critical),
        )
        _score_climate("temperature", weight, ratio, value, accumulator)
    if (value := state.humidity_percent) is not None:
        ratio = max(
            _compute_penalty_ratio(value, settings.humidity_low, settings.humidity_lowest),
            _compute_penalty_ratio(value, settings.humidity_from, settings.humidity_critical),
        )
        _score_climate("humidity", settings.weight_humidity, ratio, value, accumulator)
    if value := state.pressure_hpa:
        ratio = max(
            _compute_penalty_ratio(value, settings.pressure_low, settings.pressure_lowest),
            _compute_penalty_ratio(value, settings.pressure_high, settings.pressure_highest),
        )
        if settings.has_pressure_gate:
            _score_climate("pressure", settings.weight_pressure, ratio, value, accumulator)
        else:
            accumulator.add_penalty("pressure", settings.weight_pressure, ratio, value)

    max_ai_score = max(state.fire_score or 0, state.fall_score or 0, state.bend_score or 0)
    has_abnormal_sound = state.has_abnormal_sound
    field, weight = "ai_event_rate", settings.weight_ai
    accumulator.add_penalty(
        field,
        weight,
        max_ai_score + settings.ai_sound_addition if has_abnormal_sound else max_ai_score,
        max_ai_score,
    )
    if level := settings.get_detection_level(max_ai_score, has_abnormal_sound):
        name = "ai_score_critical" if level == "danger" else "ai_score_warning"
        accumulator.add_gate(field, weight, name, level, max_ai_score)


def _score_climate(
    field: str, weight: float, ratio: float, value: Number, accumulator: ScoreAccumulator
) -> None:
    accumulator.add_penalty(field, weight, ratio, value)
    if ratio >= 1:
        accumulator.add_gate(field, weight, f"{field}_critical", "warning", value)


def _score_readiness(
    field: str, resource: str, failure_name: str, infra: InfraState, accumulator: ScoreAccumulator
) -> None:
    if resource == "nodes":
        total, ready = infra.nodes_total, infra.nodes_ready
        weight, score_cap = accumulator.settings.weight_nodes, 0
    else:
        total, ready = infra.pods_total, infra.pods_ready
        weight, score_cap = accumulator.settings.weight_pods, None
    if ready == total:
        return
    value = f"{ready}/{total}"
    accumulator.add_penalty(field, weight, (total - ready) / total, value)
    if ready:
        accumulator.add_gate(
            field, weight, f"{resource}_partially_{failure_name}", "warning", value
        )
    else:
        accumulator.add_gate(
            field, weight, f"{resource}_all_{failure_name}", "danger", value, score_cap
        )


def _score_devices(infra: InfraState, is_sampling: bool, accumulator: ScoreAccumulator) -> None:
    listed_count, unavailable_devices = 0, []
    for name in _REQUIRED_DEVICES:
        if device := infra.devices.get(name):
            listed_count += 1
            if device.status == "unavailable":
                unavailable_devices.append(name)
    if unavailable_devices:
        field, weight, value = (
            "device_availability",
            accumulator.settings.weight_devices,
            ",".join(unavailable_devices),
        )
        level: RiskLevel = (
            "danger" if "bme280" in unavailable_devices and not is_sampling else "warning"
        )
        accumulator.add_penalty(field, weight, len(unavailable_devices) / listed_count, value)
        accumulator.add_gate(field, weight, "required_device_unavailable", level, value)


def _score_disk_and_network(infra: InfraState, accumulator: ScoreAccumulator) -> None:
    settings = accumulator.settings
    max_disk_percent: Number = 0
    reachable_count = unreachable_count = 0
    for node in infra.nodes:
        if (disk_percent := node.disk_usage_percent) and disk_percent > max_disk_percent:
            max_disk_percent = disk_percent
        reachability = node.network_reachability.lower()
        if reachability in _REACHABLE_STATUSES:
            reachable_count += 1
        elif reachability != "unknown":
            unreachable_count += 1
    if max_disk_percent > settings.disk_from:
        ratio = _compute_penalty_ratio(max_disk_percent, settings.disk_from, settings.disk_full)
        accumulator.add_penalty(
            "storage_pressure", settings.weight_storage, ratio, max_disk_percent
        )
    if unreachable_count:
        value = ",".join(node.network_reachability for node in infra.nodes)[:1024]
        accumulator.add_penalty(
            "network_reachability",
            settings.weight_network,
            unreachable_count / (unreachable_count + reachable_count),
            value,
        )


def _score_freshness(
    state: FactoryState | None, freshness: DataFreshness, accumulator: ScoreAccumulator
) -> None:
    settings, status = accumulator.settings, freshness.pipeline_status.status
    field, weight = "data_freshness", settings.weight_freshness
    if status != "normal":
        age_seconds = freshness.pipeline_status.latest_infra_state_age_seconds
        ratio = (
            1
            if age_seconds is None
            else _compute_penalty_ratio(
                age_seconds, settings.normal_seconds, settings.warning_seconds
            )
        )
        accumulator.add_penalty(field, weight, ratio, age_seconds)
        if freshness.is_outage:
            value = f"stale_over_{settings.outage_seconds}s"
            accumulator.add_gate(
                field, weight, "pipeline_status_outage", "danger", value, score_cap=0
            )
        else:
            level: RiskLevel = "danger" if status == "critical" else "warning"
            accumulator.add_gate(field, weight, f"pipeline_status_{status}", level, status)

    if state is None:
        stale_reason = "no_factory_state" if freshness.are_readings_due else None
    elif freshness.are_readings_stale:
        stale_reason = f"stale_over_{settings.stale_seconds}s"
    elif state.temperature_celsius is state.humidity_percent is state.pressure_hpa is None:
        stale_reason = "no_readings"
    else:
        stale_reason = None
    if stale_reason:
        accumulator.add_gate(field, weight, "factory_state_stale", "warning", stale_reason)
