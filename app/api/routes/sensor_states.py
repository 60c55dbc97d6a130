"""Route for the latest readings and open alarms of single sensors, with or without a room."""

import time
from collections import defaultdict
from collections.abc import Collection
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query

from app.api.authorization import DeniedRooms, require_user
from app.api.room_state import RoomAssessment, StatusSummary, decode_status_summary, rank_alarm
from app.api.routes.history import InjectedHistory
from app.api.routes.state import InjectedStatuses
from app.api.services import InjectedServices
from bridges.control_store.alarms import list_open_alarms
from bridges.control_store.sensors import get_sensors
from bridges.history.base import History, HistoryError, HistorySelection
from domain.records.rooms import StatusReading
from domain.site.fields import DevEui

router = APIRouter(prefix="/api/site", tags=["sensors"], dependencies=[Depends(require_user)])

_LOOKBACK_SECONDS = (3 * 3600, 7 * 86_400)
"""The periods in which the history is searched. A sensor that the first one has skips the next."""


def _read_latest_history(
    history: History, metrics_by_sensor: dict[str, Collection[str]], now: float
) -> StatusSummary:
    """Return the newest stored reading of each sensor and metric in `metrics_by_sensor`."""
    readings: dict[tuple[str, str], StatusReading] = {}
    for lookback_seconds in _LOOKBACK_SECONDS:
        if pending_ids := metrics_by_sensor.keys() - {dev_eui for dev_eui, _ in readings}:
            selection = HistorySelection(dev_euis=pending_ids)
            series_by_key = history.read_series(selection, now - lookback_seconds, now)
            readings |= {
                (key.dev_eui, key.metric): StatusReading(
                    key.metric, series.values[-1], key.dev_eui, series.timestamps[-1]
                )
                for key, series in sorted(
                    series_by_key.items(), key=lambda it: it[1].timestamps[-1]
                )
                if key.metric in metrics_by_sensor[key.dev_eui]
            }
    return StatusSummary(list(readings.values()))


@router.get("/sensor-states")
def list_sensor_states(
    services: InjectedServices,
    denied_room_ids: DeniedRooms,
    statuses: InjectedStatuses,
    history: InjectedHistory,
    dev_euis: Annotated[tuple[DevEui, ...], Query(alias="devEui", min_length=1, max_length=100)],
) -> dict[str, Any]:
    """Return the readings and open alarms of each known sensor among `devEui`.

    Readings come from the status of the sensor's room or, if that has none, from the history.
    """
    with services.store.begin_read() as db:
        rows = [
            it for it in get_sensors(db, dev_euis).values() if it.room_id not in denied_room_ids
        ]
        alarms = [alarm for alarm in list_open_alarms(db) if alarm["roomId"] not in denied_room_ids]
    now, site = time.time(), services.site()
    readings_by_location: defaultdict[tuple[int | None, str], list[Any]] = defaultdict(list)

    def add_readings(room_id: int | None, summary: StatusSummary) -> None:
        for reading in RoomAssessment(site, room_id or 0, summary, (), now).serialize_readings():
            readings_by_location[room_id, reading["devEui"]].append(reading)

    for room_id in {row.room_id for row in rows if row.room_id}:
        add_readings(room_id, decode_status_summary(statuses.get(str(room_id))))
    missing_metrics = {
        row.dev_eui: row.metrics
        for row in rows
        if row.metrics and (row.room_id, row.dev_eui) not in readings_by_location
    }
    history_error = None
    try:
        add_readings(None, _read_latest_history(history, missing_metrics, now))
    except HistoryError as error:
        history_error = str(error)
    return {
        "isProgressing": services.monitor.is_progressing(),
        "historyError": history_error,
        "sensors": [
            {
                "devEui": row.dev_eui,
                "name": row.name or row.device_name,
                "roomId": row.room_id,
                "registeredAt": row.registered_at,
                "readings": readings_by_location[row.room_id, row.dev_eui]
                or readings_by_location[None, row.dev_eui],
                "alarms": sorted(
                    (it for it in alarms if it["devEui"] == row.dev_eui), key=rank_alarm
                ),
            }
            for row in rows
        ],
    }
