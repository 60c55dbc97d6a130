"""`METRIC_STALE` alarms for measurements that a factory has stopped reporting."""

from domain.ids import derive_id
from domain.records.factories import FactoryState
from tables.factories import MonitoredFactory
from topologies.alarms import METRIC_STALE, build_cleared_alarm, build_open_alarm
from topologies.factory.causes import STATE_FIELD_BY_CAUSE
from topologies.outputs import StageOutputs


def track_null_measurements(
    factory: MonitoredFactory, previous_state: FactoryState | None, outputs: StageOutputs
) -> None:
    """Compare the readings of `factory` with `previous_state`, which they have just replaced."""
    state = factory.latest.factory_state
    for metric, field in STATE_FIELD_BY_CAUSE.items():
        if getattr(state, field) is None:
            if getattr(previous_state, field, None) is not None:
                factory.null_since[metric] = factory.event_time
        elif factory.null_since:
            factory.null_since.pop(metric, None)
            if alarm := factory.stale_alarms.pop(metric, None):
                outputs.alarms.append(build_cleared_alarm(alarm, factory.event_time))


def open_stale_alarms(
    factory: MonitoredFactory, timeout_seconds: float, outputs: StageOutputs
) -> None:
    """Open an alarm for each measurement of `factory` that has been null for `timeout_seconds`."""
    latest = factory.latest
    for metric, null_since in factory.null_since.items():
        if (
            metric not in factory.stale_alarms
            and factory.event_time - null_since >= timeout_seconds
        ):
            alarm = factory.stale_alarms[metric] = build_open_alarm(
                derive_id(METRIC_STALE, latest.factory_id, metric, latest.updated_at),
                METRIC_STALE,
                f"Factory {latest.factory_id} no longer reports {STATE_FIELD_BY_CAUSE[metric]}",
                factory.event_time,
                [{"null_since": null_since}],
                factory_id=latest.factory_id,
                metric=metric,
            )
            outputs.alarms.append(alarm)
