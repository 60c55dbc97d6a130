"""Updates of a factory's LATEST item from messages and from advancing event time."""

from msgspec.structs import replace

from domain.records.factories import (
    FactoryState,
    InfraState,
    LatestImageSnapshot,
    LatestItem,
    RiskAssessment,
)
from domain.settings.factory import FactorySettings
from domain.times import format_time, to_milliseconds
from tables.factories import MonitoredFactory, StateTimestamps
from topologies.factory.envelope import FactoryEnvelope
from topologies.factory.graphs import get_bucket_start
from topologies.factory.score import DataFreshness, assess_risk, get_pipeline_status

_MAX_UPDATE_LEAD_SECONDS = 60
_ASSUMED_FRESH = DataFreshness(
    get_pipeline_status(0, FactorySettings()), False, False, are_readings_due=False
)


def advance_event_time(factory: MonitoredFactory, timestamp: float) -> str:
    """Advance the event time of `factory` to `timestamp` and return the next `updated_at`.

    `updated_at` increases by at least 1 ms per call, so that history keys never collide.
    """
    if timestamp > factory.event_time:
        factory.event_time = timestamp
    factory.updated_ms = max(to_milliseconds(factory.event_time), factory.updated_ms + 1)
    return format_time(factory.updated_ms / 1000, "milliseconds")


def rewind_event_time(factory: MonitoredFactory, now: float) -> None:
    """Lower each timestamp of `factory` that is later than `now`, after the clock was set back.

    `updated_ms` keeps its value, because the read model rejects an item with a lower one.
    """
    factory.event_time, factory.last_tick_at = now, now - 1
    factory.monitored_since = min(factory.monitored_since, now)
    factory.graphs_written_until = min(factory.graphs_written_until, get_bucket_start(now))
    factory.grace_until = min(factory.grace_until, now)
    if factory.last_received_at is not None:
        factory.last_received_at = min(factory.last_received_at, now)
    for timestamps in factory.timestamps.values():
        timestamps.reported_at = min(timestamps.reported_at, now)
        timestamps.measured_at = min(timestamps.measured_at, now)
    factory.null_since = {metric: min(since, now) for metric, since in factory.null_since.items()}
    factory.alert_state.improved_since.clear()
    for cause_state in factory.alert_state.causes.values():
        cause_state.improved_since = None


def get_scoring_time(factory: MonitoredFactory) -> float:
    """Return the time of `updated_at`, or the event time while a rewind has left that ahead."""
    updated_at = factory.updated_ms / 1000
    is_ahead = updated_at - factory.event_time > _MAX_UPDATE_LEAD_SECONDS
    return factory.event_time if is_ahead else updated_at


def update_latest(
    factory: MonitoredFactory,
    envelope: FactoryEnvelope,
    received_at: float,
    updated_at: str,
    settings: FactorySettings,
) -> bool:
    """Apply `envelope` to `factory.latest` unless the stored state is newer.

    Return True if it was applied. Two messages have no defined order if they report the same
    timestamp, or if the first was future-dated. The one with the lower score is then kept.
    """
    reported_at, latest = envelope.reported_at, factory.latest
    timestamps = factory.timestamps.get(envelope.source_type)
    if timestamps is None:
        timestamps = factory.timestamps[envelope.source_type] = StateTimestamps(-1, -1, -1)
    elif reported_at < timestamps.measured_at:
        return False
    timestamps.measured_at = max(timestamps.measured_at, min(reported_at, received_at))
    timestamps.max_reported_at = max(timestamps.max_reported_at, reported_at)
    candidate = _apply_envelope(latest, envelope, updated_at)
    if reported_at <= timestamps.reported_at and _is_safer(candidate, latest, envelope, settings):
        return False
    factory.latest, timestamps.reported_at = candidate, reported_at
    return True


def rescore_latest(
    factory: MonitoredFactory, updated_at: str, settings: FactorySettings
) -> tuple[RiskAssessment, RiskAssessment]:
    """Recompute the risk in `factory.latest` at the current event time.

    Return `(risk, confirmed_risk)`. During a grace period, `confirmed_risk` omits the penalties for
    missing or stale data, which may still be in transit.
    """
    latest, now = factory.latest, factory.event_time
    state, infra = latest.factory_state, latest.infra_state
    freshness = _compute_freshness(factory, settings)
    calculated_at = updated_at
    if (scoring_time := get_scoring_time(factory)) != factory.updated_ms / 1000:
        calculated_at = format_time(scoring_time, "milliseconds")
    confirmed_risk = risk = assess_risk(state, infra, freshness, settings, calculated_at)
    factory.latest = replace(
        latest, updated_at=updated_at, pipeline_status=freshness.pipeline_status, risk=risk
    )
    if now < factory.grace_until:
        confirmed_risk = assess_risk(state, infra, _ASSUMED_FRESH, settings, updated_at)
    elif not (state and infra) and now - factory.monitored_since < settings.grace_seconds:
        has_age = freshness.pipeline_status.latest_infra_state_age_seconds is not None
        pipeline_status = freshness.pipeline_status if has_age else _ASSUMED_FRESH.pipeline_status
        confirmed_risk = assess_risk(
            state,
            infra,
            replace(freshness, pipeline_status=pipeline_status, are_readings_due=False),
            settings,
            updated_at,
        )
    return risk, confirmed_risk


def score_late_state(
    factory: MonitoredFactory, state: FactoryState, updated_at: str, settings: FactorySettings
) -> RiskAssessment:
    """Return the risk of a `state` that was not applied to LATEST, for its archive object."""
    return assess_risk(
        state,
        factory.latest.infra_state,
        _compute_freshness(factory, settings),
        settings,
        updated_at,
    )


def _compute_freshness(factory: MonitoredFactory, settings: FactorySettings) -> DataFreshness:
    now = factory.event_time
    source_type = "infra_state" if settings.expects_infra else "factory_state"
    if pipeline_timestamps := factory.timestamps.get(source_type):
        age_seconds = int(now - pipeline_timestamps.measured_at)
        is_outage = age_seconds > settings.outage_seconds
    else:
        age_seconds, is_outage = None, now - factory.monitored_since >= settings.outage_seconds
    reading_timestamps = factory.timestamps.get("factory_state")
    is_stale = (
        not reading_timestamps or now - reading_timestamps.measured_at > settings.stale_seconds
    )
    return DataFreshness(get_pipeline_status(age_seconds, settings), is_outage, is_stale)


def _apply_envelope(latest: LatestItem, envelope: FactoryEnvelope, updated_at: str) -> LatestItem:
    data, schema_version = envelope.data, envelope.schema_version
    source_timestamp = data.source_timestamp
    if isinstance(data, FactoryState):
        return replace(
            latest,
            schema_version=schema_version,
            factory_state=data,
            last_factory_state_at=source_timestamp,
        )
    if isinstance(data, InfraState):
        return replace(
            latest,
            schema_version=schema_version,
            infra_state=data,
            last_infra_state_at=source_timestamp,
        )
    image = LatestImageSnapshot(
        event_type=data.event_type,
        source_timestamp=source_timestamp,
        processed_at=updated_at,
        s3_bucket=data.s3_bucket,
        s3_key=data.s3_key,
        content_type=data.content_type,
        size_bytes=data.size_bytes,
        sha256=data.sha256,
        message_id=data.message_id,
    )
    return replace(
        latest,
        schema_version=schema_version,
        latest_image_snapshot=image,
        last_image_snapshot_at=source_timestamp,
    )


def _is_safer(
    item: LatestItem, other: LatestItem, envelope: FactoryEnvelope, settings: FactorySettings
) -> bool:
    """Return True if `item` scores higher than `other` on the source type of `envelope` alone."""

    def compute_scores(latest: LatestItem) -> tuple[float, float]:
        if isinstance(envelope.data, FactoryState):
            risk = assess_risk(latest.factory_state, None, _ASSUMED_FRESH, settings, "")
        else:
            risk = assess_risk(None, latest.infra_state, _ASSUMED_FRESH, settings, "")
        return risk.score, risk.base_score

    return compute_scores(item) > compute_scores(other)
