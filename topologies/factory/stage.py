"""The factory stage: turns factory messages and ticks into events, alerts and alarms."""

from collections.abc import Iterator

from msgspec.structs import replace

from domain.factory_keys import FACTORY_KEY_PREFIX, LATEST_SORT_KEY, split_topic
from domain.records.alarms import AlarmRecord
from domain.records.factories import (
    FactoryEvent,
    ImageSnapshot,
    InfraState,
    LatestItem,
    ProcessedMessage,
    RawObject,
)
from domain.records.messages import (
    MAX_CLOCK_REGRESSION_SECONDS,
    SITE_CLOCK,
    ClockTick,
    DeadLetter,
    MqttMessage,
    RefreshRequest,
)
from domain.settings.factory import FactorySettings
from domain.site.snapshot import Site
from tables.factories import FactoryTableValue, MonitoredFactory
from tables.state import Shard, State
from topologies.alarms import CLOSED, REMOVED
from topologies.factory import deduplication, raw_objects
from topologies.factory.envelope import FactoryEnvelope, parse_envelope
from topologies.factory.graphs import GraphAggregator, get_bucket_start
from topologies.factory.latest import (
    advance_event_time,
    get_scoring_time,
    rescore_latest,
    rewind_event_time,
    score_late_state,
    update_latest,
)
from topologies.factory.normalization import FactoryMessageError
from topologies.factory.risk_alarms import clear_factory_alarms, iter_factory_alarms, migrate_alarms
from topologies.factory.risk_alerts import update_risk_alerts
from topologies.factory.stale_measurements import open_stale_alarms, track_null_measurements
from topologies.outputs import StageOutputs

_TICK_INTERVAL_SECONDS = 60
_TICK_TIMEOUT_SECONDS = 70
"""A longer gap between ticks means that sitewatch was down or is draining a broker backlog."""


class FactoryStage:
    """Scores the factories of one `shard`, whose table values are in `state`."""

    def __init__(self, state: State[FactoryTableValue], shard: Shard) -> None:
        self._state = state
        self._shard = shard
        self._graphs = GraphAggregator(state)
        self._factories = {
            value.latest.factory_id: value
            for value in state.values()
            if isinstance(value, MonitoredFactory)
        }
        for factory in self._factories.values():
            migrate_alarms(factory)
        self._site: Site | None = None
        self._listed_ids: frozenset[str] = frozenset()

    def process_record(
        self, record: MqttMessage | ClockTick | RefreshRequest, site: Site, outputs: StageOutputs
    ) -> None:
        """Apply `record` under the configuration `site` and append the results to `outputs`.

        An invalid message becomes a dead letter. A `RefreshRequest` rescores the factories that it
        names, or all factories if it names none.
        """
        if site is not self._site:
            self._site = site
            self._listed_ids = frozenset(filter(self._shard.owns_key, site.factories))
            if site.closed_alarm_ids:
                self._close_alarms(record, site, outputs)
        if isinstance(record, MqttMessage):
            try:
                self._handle_message(record, parse_envelope(record, site), site, outputs)
            except FactoryMessageError as error:
                _reject_message(record, error, site, outputs)
        elif isinstance(record, ClockTick):
            self._handle_tick(record, site, outputs)
        else:
            known_ids = self._listed_ids.union(self._factories)
            for factory_id in sorted(known_ids.intersection(record.factories or known_ids)):
                self._refresh_factory(
                    self._get_or_create_factory(factory_id, record.at), record.at, site, outputs
                )

    def iter_open_alarms(self) -> Iterator[AlarmRecord]:
        """Yield every alarm that is open in this partition."""
        for factory in self._factories.values():
            yield from iter_factory_alarms(factory)

    def _close_alarms(
        self, record: MqttMessage | ClockTick | RefreshRequest, site: Site, outputs: StageOutputs
    ) -> None:
        """Clear, at the time of `record`, the alarms that an admin has closed in `site`."""
        timestamp = record.received_at if isinstance(record, MqttMessage) else record.at
        for factory_id, factory in sorted(self._factories.items()):
            if any(alarm.id in site.closed_alarm_ids for alarm in iter_factory_alarms(factory)):
                factory.event_time = max(factory.event_time, timestamp)
                clear_factory_alarms(factory, site.closed_alarm_ids, CLOSED, outputs)
                self._state.changed_keys.add(f"factory/{factory_id}")

    def _handle_message(
        self,
        mqtt_message: MqttMessage,
        envelope: FactoryEnvelope,
        site: Site,
        outputs: StageOutputs,
    ) -> None:
        factory_id, data = envelope.factory_id, envelope.data
        settings, timestamp = site.get_factory_settings(factory_id), mqtt_message.received_at
        factory = self._factories.get(factory_id) or self._register_factory(
            factory_id, timestamp, settings
        )
        object_name = deduplication.register_message(envelope, factory, self._state)
        if object_name is None:
            outputs.ignored_reasons.append("repeat")
            return
        updated_at = self._advance_time(
            factory, timestamp, settings, is_backlog=mqtt_message.backlog or mqtt_message.retained
        )
        if factory.last_received_at is None:
            factory.monitored_since = factory.event_time
        factory.last_received_at, factory.source = factory.event_time, mqtt_message.source
        previous_state = factory.latest.factory_state
        is_applied = update_latest(factory, envelope, timestamp, updated_at, settings)
        if not is_applied:
            outputs.discard_counts["older_than_latest"] += 1
        elif factory.latest.factory_state is not previous_state:
            track_null_measurements(factory, previous_state, outputs)

        if isinstance(data, ImageSnapshot):
            factory.latest = replace(factory.latest, updated_at=updated_at)
            processed = ProcessedMessage(object_name, image_snapshot=data)
        else:
            self._graphs.add_message(factory, data, envelope.reported_at, settings, outputs)
            self._rescore_factory(factory, updated_at, settings, outputs)
            if isinstance(data, InfraState):
                processed = ProcessedMessage(object_name, infra_state=data)
            else:
                late_risk = (
                    None if is_applied else score_late_state(factory, data, updated_at, settings)
                )
                processed = ProcessedMessage(object_name, factory_state=data, late_risk=late_risk)
        raw_object = raw_objects.build_raw_object(
            mqtt_message, *split_topic(mqtt_message.topic, site), object_name
        )
        _emit_factory_event(factory, settings, outputs, raw_object, processed)

    def _handle_tick(self, tick: ClockTick, site: Site, outputs: StageOutputs) -> None:
        settings = site.settings.factory
        if tick.source == SITE_CLOCK:
            for factory_id in self._listed_ids.difference(self._factories):
                self._get_or_create_factory(factory_id, tick.at)
        for factory_id, factory in sorted(self._factories.items()):
            if tick.source != site.get_tick_source(factory.source):
                continue
            if factory.event_time - tick.at > MAX_CLOCK_REGRESSION_SECONDS:
                rewind_event_time(factory, tick.at)
                outputs.discard_counts["clock_set_back"] += 1
            if tick.at <= factory.last_tick_at and factory.updated_ms:
                continue
            self._graphs.write_ended_buckets(factory, tick.at, settings, outputs)
            self._refresh_factory(factory, tick.at, site, outputs)
            factory.last_tick_at = tick.at
            silence_seconds = tick.at - (factory.last_received_at or factory.monitored_since)
            if factory_id not in self._listed_ids and (
                factory.last_received_at is None or silence_seconds > settings.forget_days * 86400
            ):
                self._remove_factory(factory, outputs)

    def _refresh_factory(
        self, factory: MonitoredFactory, timestamp: float, site: Site, outputs: StageOutputs
    ) -> None:
        """Rescore `factory` at `timestamp` without new data, and emit its LATEST item."""
        settings = site.get_factory_settings(factory.latest.factory_id)
        self._rescore_factory(
            factory, self._advance_time(factory, timestamp, settings), settings, outputs
        )
        _emit_factory_event(factory, settings, outputs)

    def _advance_time(
        self,
        factory: MonitoredFactory,
        timestamp: float,
        settings: FactorySettings,
        is_backlog: bool = False,
    ) -> str:
        """Advance the event time of `factory` to `timestamp` and return its next `updated_at`.

        Start a grace period if `is_backlog` is true or a tick is overdue.
        """
        updated_at, seconds_since_tick = (
            advance_event_time(factory, timestamp),
            timestamp - factory.last_tick_at,
        )
        if is_backlog or seconds_since_tick > _TICK_TIMEOUT_SECONDS:
            factory.grace_until = factory.event_time + settings.grace_seconds
        elif seconds_since_tick > _TICK_INTERVAL_SECONDS:
            # The tick may directly follow this record, so the grace period covers this record only.
            factory.grace_until = max(factory.grace_until, factory.event_time + 0.001)
        self._state.changed_keys.add(f"factory/{factory.latest.factory_id}")
        return updated_at

    def _rescore_factory(
        self,
        factory: MonitoredFactory,
        updated_at: str,
        settings: FactorySettings,
        outputs: StageOutputs,
    ) -> None:
        risk, confirmed_risk = rescore_latest(factory, updated_at, settings)
        self._graphs.add_score(factory.latest.factory_id, risk.score, get_scoring_time(factory))
        update_risk_alerts(factory, risk, confirmed_risk, settings, outputs)
        open_stale_alarms(factory, settings.null_seconds, outputs)

    def _register_factory(
        self, factory_id: str, timestamp: float, settings: FactorySettings
    ) -> MonitoredFactory:
        """Start monitoring `factory_id`. Raise `FactoryMessageError` above `max_unlisted`."""
        if factory_id not in self._listed_ids:
            listed_count = sum(known_id in self._factories for known_id in self._listed_ids)
            if len(self._factories) - listed_count >= settings.max_unlisted:
                raise FactoryMessageError(
                    "too_many_factories",
                    f"{settings.max_unlisted} unlisted factories are watched: list this one",
                )
        return self._get_or_create_factory(factory_id, timestamp)

    def _get_or_create_factory(self, factory_id: str, timestamp: float) -> MonitoredFactory:
        if factory_id not in self._factories:
            factory = self._factories[factory_id] = MonitoredFactory(
                latest=LatestItem(FACTORY_KEY_PREFIX + factory_id, LATEST_SORT_KEY, factory_id, ""),
                source=SITE_CLOCK,
                monitored_since=timestamp,
                event_time=timestamp,
                last_tick_at=timestamp,
                graphs_written_until=get_bucket_start(timestamp),
            )
            self._state.put(f"factory/{factory_id}", factory)
        return self._factories[factory_id]

    def _remove_factory(self, factory: MonitoredFactory, outputs: StageOutputs) -> None:
        """Delete the state of `factory`. The last event in `outputs` must be its final refresh."""
        factory_id = factory.latest.factory_id
        alarm_ids = {alarm.id for alarm in iter_factory_alarms(factory)}
        clear_factory_alarms(factory, alarm_ids, REMOVED, outputs)
        outputs.factory_events[-1] = replace(outputs.factory_events[-1], is_removed=True)
        outputs.discard_counts["factory_forgotten"] += 1
        self._graphs.drop_buckets(factory_id)
        del self._factories[factory_id]
        for key in (f"factory/{factory_id}", *deduplication.list_page_keys(factory_id)):
            self._state.delete(key)


def _emit_factory_event(
    factory: MonitoredFactory,
    settings: FactorySettings,
    outputs: StageOutputs,
    raw_object: RawObject | None = None,
    processed: ProcessedMessage | None = None,
) -> None:
    latest, ttl = factory.latest, int(factory.event_time + settings.history_hours * 3600)
    outputs.factory_events.append(
        FactoryEvent(latest.factory_id, latest, ttl, raw_object, processed)
    )


def _reject_message(
    mqtt_message: MqttMessage, error: FactoryMessageError, site: Site, outputs: StageOutputs
) -> None:
    """Emit a dead letter for `mqtt_message`, and archive it unless it is oversized."""
    outputs.dead_letters.append(DeadLetter(mqtt_message, *error.args))
    if len(mqtt_message.payload) <= site.settings.uplinks.max_message_bytes:
        factory_id, raw_object = raw_objects.build_rejected_object(mqtt_message, site)
        outputs.factory_events.append(FactoryEvent(factory_id, raw_object=raw_object))
