"""Alerts on a change of a factory's risk level, and on a new measured cause."""

import msgspec

from domain.records.alarms import FactoryAlert
from domain.records.factories import RISK_LEVELS, RiskAssessment
from domain.settings.factory import FactorySettings
from domain.severity import Severity
from tables.factories import MonitoredFactory, RiskCauseState
from topologies.alarms import RECOVERED
from topologies.factory.causes import (
    MeasuredCause,
    describe_risk,
    find_causes,
    is_cause_measured,
    list_cause_names,
)
from topologies.factory.risk_alarms import (
    ALERT_TYPE,
    ESCALATION_KEY,
    SCORE_KEY,
    clear_risk_alarm,
    derive_event_id,
    open_risk_alarm,
)
from topologies.outputs import StageOutputs


def update_risk_alerts(
    factory: MonitoredFactory,
    risk: RiskAssessment,
    confirmed_risk: RiskAssessment,
    settings: FactorySettings,
    outputs: StageOutputs,
) -> None:
    """Emit the alarms of one rescoring of `factory`, and at most one alert.

    `confirmed_risk` is `risk` without the penalties for data that may still be in transit.
    Deterioration is evaluated on `confirmed_risk` and improvement on `risk`, so such data neither
    opens nor clears an alarm.
    """
    alert_state = factory.alert_state
    previous_level = alert_state.level
    if previous_level == risk.level == "safe" and not alert_state.causes:
        return
    causes = find_causes(factory.latest.factory_state, confirmed_risk, settings)
    new_causes = _update_causes(factory, causes, settings.hold_seconds, outputs)
    changed_risk = _update_level(factory, risk, confirmed_risk, settings.hold_seconds)
    other_causes = [cause for cause in causes.values() if cause not in new_causes]
    all_causes = [*new_causes, *other_causes]
    if changed_risk or new_causes:
        alerted_risk = changed_risk or confirmed_risk
        outputs.alerts.append(
            FactoryAlert(
                alert_type=ALERT_TYPE,
                factory_id=factory.latest.factory_id,
                level=alert_state.level or alerted_risk.level,
                previous_level=previous_level,
                score=float(alerted_risk.score),
                top_causes=msgspec.to_builtins(alerted_risk.top_causes),
                detected_at=factory.event_time,
                event_id=derive_event_id(factory, alerted_risk),
                alert_title=_build_level_title(factory, alerted_risk, all_causes),
                causes=list_cause_names(all_causes),
                new_causes=list_cause_names(new_causes),
            )
        )
    is_new_danger = alert_state.level == "danger" != previous_level
    _update_alarms(factory, confirmed_risk, all_causes, new_causes, is_new_danger, outputs)


def _update_causes(
    factory: MonitoredFactory,
    causes: dict[str, MeasuredCause],
    hold_seconds: float,
    outputs: StageOutputs,
) -> list[MeasuredCause]:
    """Return the `causes` that are new or reach `danger`. End those absent for `hold_seconds`."""
    cause_states, now = factory.alert_state.causes, factory.event_time
    for name in sorted(cause_states.keys() - causes.keys()):
        cause_state = cause_states[name]
        if is_cause_measured(name, factory.latest.factory_state):
            if cause_state.improved_since is None:
                cause_state.improved_since = now
            if now - cause_state.improved_since >= hold_seconds:
                clear_risk_alarm(factory, name, RECOVERED, outputs)
    new_causes = []
    for name, cause in causes.items():
        known_state = cause_states.get(name)
        if known_state is None or cause.level == "danger" != known_state.level:
            new_causes.append(cause)
            cause_states[name] = RiskCauseState(cause.level)
        else:
            known_state.improved_since = None
    return sorted(new_causes, key=lambda cause: cause.severity != "critical")


def _update_level(
    factory: MonitoredFactory,
    risk: RiskAssessment,
    confirmed_risk: RiskAssessment,
    hold_seconds: float,
) -> RiskAssessment | None:
    """Adopt a worse level immediately, and a better one after `hold_seconds`.

    Return the assessment whose level needs an alert, or None.
    """
    alert_state = factory.alert_state
    rank = RISK_LEVELS.index(risk.level)
    alerted_rank = RISK_LEVELS.index(alert_state.level or "safe")
    alert_state.improved_since = {
        level: alert_state.improved_since.get(level, factory.event_time)
        for level in RISK_LEVELS[rank:alerted_rank]
    }
    if RISK_LEVELS.index(confirmed_risk.level) > alerted_rank:
        alert_state.level = confirmed_risk.level
        return confirmed_risk
    if rank < alerted_rank:
        if factory.event_time - alert_state.improved_since[risk.level] >= hold_seconds:
            alert_state.level = risk.level
            del alert_state.improved_since[risk.level]
            return risk
    elif risk.level == "safe":
        alert_state.level = "safe"
    return None


def _update_alarms(
    factory: MonitoredFactory,
    risk: RiskAssessment,
    causes: list[MeasuredCause],
    new_causes: list[MeasuredCause],
    is_new_danger: bool,
    outputs: StageOutputs,
) -> None:
    """Open an alarm for each of `new_causes`, and keep one open while the level is not `safe`."""
    level, alarms = factory.alert_state.level, factory.alert_state.alarms
    if level != "danger":
        clear_risk_alarm(factory, ESCALATION_KEY, RECOVERED, outputs)
    if level == "safe":
        clear_risk_alarm(factory, SCORE_KEY, RECOVERED, outputs)
    if is_new_danger and alarms:
        # The oldest alarm represents the incident.
        title = _build_level_title(factory, risk, causes)
        open_risk_alarm(factory, next(iter(alarms)), title, "critical", risk, outputs)
    for cause in new_causes:
        title = f"Factory {factory.latest.factory_id}: {cause.description}"
        severity: Severity = "critical" if is_new_danger and not alarms else cause.severity
        open_risk_alarm(factory, cause.name, title, severity, risk, outputs)
    if risk.level != "safe":
        severity = "critical" if risk.level == "danger" else "warning"
        if not any(alarm.severity in (severity, "critical") for alarm in alarms.values()):
            title = _build_level_title(factory, risk, causes)
            open_risk_alarm(factory, next(iter(alarms), SCORE_KEY), title, severity, risk, outputs)


def _build_level_title(
    factory: MonitoredFactory, risk: RiskAssessment, causes: list[MeasuredCause]
) -> str:
    subject = f"Factory {factory.latest.factory_id}"
    if risk.level == "safe":
        return f"{subject} is safe again"
    predicate = "is in danger" if risk.level == "danger" else "is not safe"
    return f"{subject} {predicate}, score {risk.score}: {describe_risk(risk, causes)}"
