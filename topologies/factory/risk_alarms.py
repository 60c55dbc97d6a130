"""The alarms of a factory: one per measured cause, and one for a low score without such a cause."""

from collections.abc import Container, Iterator

import msgspec

from domain.ids import derive_id
from domain.records.alarms import AlarmRecord
from domain.records.factories import RiskAssessment
from domain.settings.factory import FactorySettings
from domain.severity import Severity, is_more_severe
from tables.factories import MonitoredFactory, RiskCauseState
from topologies.alarms import build_cleared_alarm, build_open_alarm, build_raised_alarm
from topologies.factory.causes import find_causes
from topologies.outputs import StageOutputs

ALERT_TYPE = "FACTORY_RISK"
SCORE_KEY = "score"
"""The key of the alarm for a level that no measured cause explains. It clears at `safe`."""
ESCALATION_KEY = "escalation"
"""The key of the second alarm that version 0.1.0 stores for `danger`. It clears below `danger`."""


def open_risk_alarm(
    factory: MonitoredFactory,
    key: str,
    title: str,
    severity: Severity,
    risk: RiskAssessment,
    outputs: StageOutputs,
) -> None:
    """Open the alarm `key` of `factory` with `severity`, or raise it if it is less severe."""
    alarms, latest = factory.alert_state.alarms, factory.latest
    trace = msgspec.to_builtins(risk.top_causes)
    if (alarm := alarms.get(key)) is None:
        event_id = derive_event_id(factory, risk)
        alarm_id = derive_id("alarm", event_id)
        if any(other.id == alarm_id for other in alarms.values()):
            alarm_id = derive_id("alarm", event_id, key)
        alarms[key] = build_open_alarm(
            alarm_id,
            ALERT_TYPE,
            title,
            factory.event_time,
            trace,
            factory_id=latest.factory_id,
            severity=severity,
        )
    elif is_more_severe(severity, alarm.severity):
        alarms[key] = build_raised_alarm(alarm, factory.event_time, severity, title, trace)
    else:
        return
    outputs.alarms.append(alarms[key])


def derive_event_id(factory: MonitoredFactory, risk: RiskAssessment) -> str:
    """Return the id of the alert for the rescoring of `factory` that gave `risk`."""
    return derive_id(ALERT_TYPE, factory.latest.factory_id, risk.level, factory.latest.updated_at)


def clear_risk_alarm(
    factory: MonitoredFactory, key: str, reason: str, outputs: StageOutputs
) -> None:
    """Forget the cause `key` of `factory`, and clear its alarm, if any, with `reason`."""
    factory.alert_state.causes.pop(key, None)
    if alarm := factory.alert_state.alarms.pop(key, None):
        outputs.alarms.append(build_cleared_alarm(alarm, factory.event_time, reason=reason))


def iter_factory_alarms(factory: MonitoredFactory) -> Iterator[AlarmRecord]:
    """Yield every open alarm of `factory`."""
    yield from factory.alert_state.alarms.values()
    yield from factory.stale_alarms.values()


def clear_factory_alarms(
    factory: MonitoredFactory, alarm_ids: Container[str], reason: str, outputs: StageOutputs
) -> None:
    """Clear the alarms of `factory` that are among `alarm_ids`. Those whose cause lasts reopen."""
    for key, alarm in list(factory.alert_state.alarms.items()):
        if alarm.id in alarm_ids:
            clear_risk_alarm(factory, key, reason, outputs)
    for metric, alarm in list(factory.stale_alarms.items()):
        if alarm.id in alarm_ids:
            del factory.stale_alarms[metric]
            outputs.alarms.append(build_cleared_alarm(alarm, factory.event_time, reason=reason))


def migrate_alarms(factory: MonitoredFactory) -> None:
    """Convert the open alarms of `factory` from the format of version 0.1.0, keeping their ids."""
    alert_state, latest = factory.alert_state, factory.latest
    if not alert_state.alarm_id:
        return
    openings = [(SCORE_KEY, alert_state.alarm_id, alert_state.opened_at, "is not safe")]
    if (escalated_at := alert_state.escalated_at) is not None:
        escalation_id = derive_id("alarm", alert_state.alarm_id, escalated_at)
        openings.append((ESCALATION_KEY, escalation_id, escalated_at, "is in danger"))
    for key, alarm_id, opened_at, title_suffix in openings:
        alert_state.alarms[key] = build_open_alarm(
            alarm_id,
            ALERT_TYPE,
            f"Factory {latest.factory_id} {title_suffix}",
            opened_at,
            factory_id=latest.factory_id,
            severity="critical" if alert_state.level == "danger" else "warning",
        )
    # These alarms cover the present causes, which must not alert again.
    if latest.risk:
        for cause in find_causes(latest.factory_state, latest.risk, FactorySettings()).values():
            alert_state.causes[cause.name] = RiskCauseState(cause.level)
    alert_state.alarm_id, alert_state.escalated_at = "", None
