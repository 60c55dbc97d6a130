"""The days before the demo's start: a replay of simulated uplinks, stored as history."""

import asyncio
from collections.abc import Iterator
from contextlib import closing
from itertools import chain

from app.demo.incidents import build_incident_uplinks
from app.demo.traffic import BACKFILL_SECONDS
from app.replay.engine import ReplayEngine
from app.settings import AppSettings
from app.simulation.building import SimulatedBuilding
from bridges.control_store.alarm_sink import AlarmHistorySink
from bridges.control_store.database import ControlStore
from bridges.control_store.deliveries import DeliveryHistorySink
from bridges.history.database import HistoryDatabase, resolve_history_url
from bridges.history.sink import SqlHistorySink, encode_uplink
from domain.records.alarms import AlarmRecord
from domain.records.messages import MqttMessage
from domain.records.notifications import DeliveryReceipt, Notification
from domain.records.readings import SensorReadings
from domain.site.spec import SiteSpec, compile_site

HISTORY_SECONDS = 3 * 86_400
_STEP_SECONDS = 600


async def store_past_days(
    settings: AppSettings, store: ControlStore, spec: SiteSpec, started_at: float
) -> None:
    """Store the readings, alarms and deliveries of `spec` that precede the live backfill."""
    site = compile_site(spec.model_copy(update={"factories": []}), settings, environ=None)
    results = await asyncio.to_thread(list, ReplayEngine(site).run(_iter_messages(started_at)))

    alarms = [result for result in results if isinstance(result, AlarmRecord)]
    # No live stage knows an alarm that the replay leaves open, so it would never clear.
    cleared_ids = {alarm.id for alarm in alarms if alarm.state == "cleared"}
    receipts = [_build_receipt(result) for result in results if isinstance(result, Notification)]
    readings = [result for result in results if isinstance(result, SensorReadings)]

    url = resolve_history_url(settings.store, settings.data)
    with closing(HistoryDatabase(url, settings.store.timeout_seconds)) as database:
        history_sink = SqlHistorySink(database, settings.history)
        await history_sink.connect()
        await history_sink.write(list(filter(None, map(encode_uplink, readings))))
    await DeliveryHistorySink(store).write(receipts)
    await AlarmHistorySink(store).write([alarm for alarm in alarms if alarm.id in cleared_ids])


def _iter_messages(started_at: float) -> Iterator[MqttMessage]:
    building = SimulatedBuilding(seed=1)
    for age_seconds in range(HISTORY_SECONDS, BACKFILL_SECONDS, -_STEP_SECONDS):
        timestamp = started_at - age_seconds
        for topic, payload in chain(
            building.simulate_step(_STEP_SECONDS / 60, timestamp),
            build_incident_uplinks(timestamp, started_at),
        ):
            yield MqttMessage(topic, payload, timestamp, source=1)


def _build_receipt(notification: Notification) -> DeliveryReceipt:
    alarm_ids = {item.id: item.alarm.id for item in notification.items}
    return DeliveryReceipt(
        notification.receiver, notification.reason, notification.at, "delivered", alarm_ids
    )
