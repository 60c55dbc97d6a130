"""Queries and updates of the alarm history."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from sqlalchemy import Connection, bindparam, case, delete, false, func, insert, or_, select, update

from bridges.control_store.room_references import exclude_rooms
from bridges.control_store.schema import alarms, flows, rooms, sensors
from bridges.control_store.statements import sanitize_text, split_into_chunks
from domain.errors import InputError
from domain.records.alarms import AlarmRecord
from domain.severity import SEVERITIES, Severity


@dataclass(frozen=True, slots=True)
class AlarmQuery:
    """Filters and pagination for `find_alarms`. A filter that is None matches every alarm."""

    id: str | None = None
    room_id: int | None = None
    dev_eui: str | None = None
    type: str | None = None
    state: Literal["open", "cleared"] | None = None
    severity: Severity | None = None
    since: float | None = None
    until: float | None = None
    """`since` and `until` select the alarms that were open at any time in that interval."""
    excluded_room_ids: frozenset[int] = frozenset()
    limit: int = 100
    offset: int = 0

    def __post_init__(self) -> None:
        if self.since is not None and self.until is not None and self.since > self.until:
            raise InputError("since must not be after until")


class StoredAlarm(BaseModel):
    """An alarm as returned by the API and the CLI. Timestamps are Unix time in seconds."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, from_attributes=True)

    id: str
    type: str
    title: str
    severity: Severity
    state: Literal["open", "cleared"]
    opened_at: float
    cleared_at: float | None
    clear_reason: str | None
    closed_by: int | None
    room_id: int | None
    room_name: str | None
    dev_eui: str | None
    sensor_name: str | None
    building_id: int | None
    factory_id: str | None
    flow_key: str | None
    flow_id: int | None
    metric: str | None
    acknowledged_at: float | None
    acknowledged_by: int | None
    acknowledged_by_name: str | None
    acknowledgement_note: str | None
    trace: list[dict[str, Any]]
    clear_trace: list[dict[str, Any]]


_IS_OPEN = alarms.c.cleared_at.is_(None)
_HAS_ID = alarms.c.id == bindparam("alarm")
_SELECT_ALARMS = (
    select(
        alarms,
        case((_IS_OPEN, "open"), else_="cleared").label("state"),
        flows.c.id.label("flow_id"),
        rooms.c.name.label("room_name"),
        func.coalesce(sensors.c.name, sensors.c.device_name).label("sensor_name"),
    )
    .outerjoin_from(
        alarms, flows, (flows.c.is_template == false()) & (flows.c.key == alarms.c.flow_key)
    )
    .outerjoin(rooms, rooms.c.id == alarms.c.room_id)
    .outerjoin(sensors, sensors.c.dev_eui == alarms.c.dev_eui)
    .order_by(alarms.c.opened_at.desc(), alarms.c.id)
)


def find_alarms(db: Connection, query: AlarmQuery) -> list[StoredAlarm]:
    """Return the alarms that match `query`, ordered by `opened_at` descending."""
    statement = _SELECT_ALARMS.limit(query.limit).offset(query.offset)
    for column_name in ("id", "room_id", "dev_eui", "severity"):
        if (filter_value := getattr(query, column_name)) is not None:
            statement = statement.where(alarms.c[column_name] == filter_value)
    if query.excluded_room_ids:
        statement = statement.where(exclude_rooms(alarms.c.room_id, query.excluded_room_ids))
    if query.type:
        statement = statement.where(alarms.c.type == query.type.upper())
    if query.state:
        statement = statement.where(_IS_OPEN if query.state == "open" else ~_IS_OPEN)
    if query.since is not None:
        statement = statement.where(_IS_OPEN | (alarms.c.cleared_at >= query.since))
    if query.until is not None:
        statement = statement.where(alarms.c.opened_at <= query.until)
    return [StoredAlarm.model_validate(row) for row in db.execute(statement)]


def list_open_alarms(db: Connection, room_id: int | None = None) -> list[dict[str, Any]]:
    """Return summaries of the open alarms in `room_id` (None: all rooms), newest first."""
    column_names = (
        "id",
        "type",
        "title",
        "severity",
        "opened_at",
        "room_id",
        "dev_eui",
        "acknowledged_at",
    )
    statement = select(*(alarms.c[name].label(to_camel(name)) for name in column_names)).where(
        _IS_OPEN
    )
    if room_id is not None:
        statement = statement.where(alarms.c.room_id == room_id)
    return [row._asdict() for row in db.execute(statement.order_by(alarms.c.opened_at.desc()))]


def record_alarms(db: Connection, records: Sequence[AlarmRecord]) -> None:
    """Store the open and cleared `records`.

    Idempotent: only the first record for each alarm id, state and severity has an effect.
    """
    now = time.time()
    new_alarms = {alarm.id: alarm for alarm in reversed(records)}
    for alarm_ids in split_into_chunks(list(new_alarms)):
        for stored_id in db.scalars(select(alarms.c.id).where(alarms.c.id.in_(alarm_ids))):
            del new_alarms[stored_id]
    if new_alarms:
        db.execute(insert(alarms), [_build_alarm_row(alarm, now) for alarm in new_alarms.values()])

    for severity in SEVERITIES[1:]:
        _raise_severities(db, severity, records, new_alarms)

    clear_rows = [
        {
            "alarm": alarm.id,
            "cleared_at": alarm.at,
            "clear_reason": sanitize_text(alarm.reason),
            "clear_trace": alarm.trace,
            "recorded_at": now,
        }
        for alarm in records
        if alarm.state == "cleared"
    ]
    if clear_rows:
        db.execute(update(alarms).where(_HAS_ID, _IS_OPEN), clear_rows)
        db.execute(
            update(alarms).where(_HAS_ID, alarms.c.is_close_pending.is_(True)),
            [{"alarm": row["alarm"], "is_close_pending": None} for row in clear_rows],
        )


def _raise_severities(
    db: Connection,
    severity: Severity,
    records: Sequence[AlarmRecord],
    inserted_alarms: Mapping[str, AlarmRecord],
) -> None:
    """Apply the `open` records of `severity` to the stored alarms that are less severe."""
    rows = [
        {
            "alarm": alarm.id,
            "severity": severity,
            "title": sanitize_text(alarm.title),
            "trace": alarm.trace,
        }
        for alarm in records
        if (alarm.state, alarm.severity) == ("open", severity)
        and inserted_alarms.get(alarm.id) is not alarm
    ]
    if rows:
        lower_severities = SEVERITIES[: SEVERITIES.index(severity)]
        is_less_severe = or_(*(alarms.c.severity == lower for lower in lower_severities))
        db.execute(update(alarms).where(_HAS_ID, is_less_severe), rows)


def _build_alarm_row(alarm: AlarmRecord, recorded_at: float) -> dict[str, Any]:
    return {
        "id": alarm.id,
        "type": alarm.type,
        "title": sanitize_text(alarm.title),
        "severity": alarm.severity,
        "opened_at": alarm.opened_at,
        "recorded_at": recorded_at,
        "room_id": alarm.room_id,
        "dev_eui": alarm.dev_eui,
        "building_id": alarm.building_id,
        "factory_id": sanitize_text(alarm.factory_id),
        "flow_key": alarm.flow_id,
        "metric": sanitize_text(alarm.metric),
        "trace": alarm.trace if alarm.state == "open" else [],
        "clear_trace": [],
    }


def expire_alarms(db: Connection, recorded_before: float) -> None:
    """Delete the cleared alarms whose `recorded_at` is earlier than `recorded_before`."""
    db.execute(delete(alarms).where(alarms.c.recorded_at < recorded_before, ~_IS_OPEN))
