"""The alarms of a report or an export."""

from collections.abc import Iterator

from msgspec import Struct

from app.reports.scope import ReportScope
from bridges.control_store.report_queries import stream_alarms


class ReportAlarm(Struct, rename="camel"):
    id: str
    type: str
    severity: str
    title: str
    room_id: int | None
    room_name: str
    dev_eui: str | None
    sensor_name: str
    factory_id: str | None
    flow_key: str | None
    metrics: list[str]
    """The metrics that the alarm or its trace names."""
    opened_at: float
    cleared_at: float | None
    clear_reason: str | None
    acknowledged_at: float | None
    acknowledged_by: str | None
    note: str | None


def read_alarms(scope: ReportScope) -> Iterator[ReportAlarm]:
    """Yield the alarms of `scope` that were open during its period, oldest first.

    With a metric filter, alarms about other metrics only are left out.
    """
    room_ids, dev_euis, selected_metrics = scope.selection
    for row in stream_alarms(scope.store, room_ids, dev_euis, scope.list_room_ids(), scope.period):
        metrics = {row.metric, *(step.get("metric") for step in row.trace)} - {None}
        if selected_metrics and metrics and metrics.isdisjoint(selected_metrics):
            continue
        yield ReportAlarm(
            id=row.id,
            type=row.type,
            severity=row.severity,
            title=row.title,
            room_id=row.room_id,
            room_name=scope.get_room_name(row.room_id),
            dev_eui=row.dev_eui,
            sensor_name=scope.get_sensor_name(row.dev_eui),
            factory_id=row.factory_id,
            flow_key=row.flow_key,
            metrics=sorted(metrics),
            opened_at=row.opened_at,
            cleared_at=row.cleared_at,
            clear_reason=row.clear_reason,
            acknowledged_at=row.acknowledged_at,
            acknowledged_by=row.acknowledged_by_name
            or (None if row.acknowledged_by is None else f"user {row.acknowledged_by}"),
            note=row.acknowledgement_note,
        )
