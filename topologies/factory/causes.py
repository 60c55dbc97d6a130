"""The measured causes behind the gates of a Safety Score, named for people."""

from typing import NamedTuple

from domain.records.factories import FactoryState, RiskAssessment, RiskLevel, ScoreGate
from domain.settings.factory import FactorySettings
from domain.severity import Severity

STATE_FIELD_BY_CAUSE = {
    "temperature": "temperature_celsius",
    "humidity": "humidity_percent",
    "pressure": "pressure_hpa",
    "fire": "fire_score",
    "fall": "fall_score",
    "bend": "bend_score",
}
"""The causes that a `factory_state` measures, each with its field of `FactoryState`."""

_DETECTIONS = ("fire", "fall", "bend")
_CRITICAL_CAUSES = ("fire", "fall")
_CAUSE_BY_GATE_FIELD = {
    "temperature": ("temperature", "temperature is {} °C"),
    "humidity": ("humidity", "humidity is {} %"),
    "pressure": ("pressure", "pressure is {} hPa"),
    "node_status": ("nodes", "{} nodes are ready"),
    "pod_health": ("workloads", "{} workloads are ready"),
    "device_availability": ("devices", "devices are unavailable ({})"),
}


class MeasuredCause(NamedTuple):
    """A measurement that sets a gate of `level`."""

    name: str
    level: RiskLevel
    description: str
    has_sound: bool = False
    """An abnormal sound accompanies the detection."""

    @property
    def severity(self) -> Severity:
        return "critical" if self.level == "danger" or self.name in _CRITICAL_CAUSES else "warning"


def find_causes(
    state: FactoryState | None, risk: RiskAssessment, settings: FactorySettings
) -> dict[str, MeasuredCause]:
    """Return, by name, the causes of the gates of `risk`, which was assessed from `state`."""
    causes: dict[str, MeasuredCause] = {}
    for gate in risk.gates:
        if gate.field in _CAUSE_BY_GATE_FIELD:
            name, template = _CAUSE_BY_GATE_FIELD[gate.field]
            # The most severe gate of a field comes first.
            causes.setdefault(name, MeasuredCause(name, gate.level, template.format(gate.value)))
        elif gate.field == "ai_event_rate" and state:
            for name in _DETECTIONS:
                score = getattr(state, STATE_FIELD_BY_CAUSE[name]) or 0
                if level := settings.get_detection_level(score, state.has_abnormal_sound):
                    suffix = " with an abnormal sound" if state.has_abnormal_sound else ""
                    description = f"{name} detected (score {score}){suffix}"
                    causes[name] = MeasuredCause(name, level, description, bool(suffix))
    return causes


def is_cause_measured(name: str, state: FactoryState | None) -> bool:
    """Return False if the measurement of cause `name` is null in `state`, which proves nothing."""
    field = STATE_FIELD_BY_CAUSE.get(name)
    return field is None or getattr(state, field, None) is not None


def list_cause_names(causes: list[MeasuredCause]) -> list[str]:
    """Return the names of `causes`, followed by `sound` if one accompanies a detection."""
    names = [cause.name for cause in causes]
    return [*names, "sound"] if any(cause.has_sound for cause in causes) else names


def describe_risk(risk: RiskAssessment, causes: list[MeasuredCause]) -> str:
    """Return the reasons for the level of `risk` as a phrase, starting with `causes`."""
    reasons = [cause.description for cause in causes]
    reasons += dict.fromkeys(
        _describe_freshness_gate(gate) for gate in risk.gates if gate.field == "data_freshness"
    )
    return ", ".join(reasons or [f"penalties for {', '.join(it.field for it in risk.top_causes)}"])


def _describe_freshness_gate(gate: ScoreGate) -> str:
    return "no current readings" if gate.name == "factory_state_stale" else "its data is late"
