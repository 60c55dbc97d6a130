"""Flows and templates, with their rooms and schedules. Callers validate before writing.

A flow has two identifiers: the numeric `id`, used by the API, and the `key`, used by site files,
alerts and cooldowns.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    func,
    insert,
    select,
    update,
)

from bridges.control_store.rooms import ensure_rooms
from bridges.control_store.schema import flow_rooms, flows, schedules
from bridges.control_store.statements import (
    AnyRow,
    delete_keys,
    increment_revision,
    split_into_chunks,
)
from domain.flows.expressions import compile_expression
from domain.flows.spec import FlowSpec, ScheduleSpec
from domain.flows.templates import load_templates
from domain.flows.validation import normalize_flow
from domain.metrics import METRICS


class _StoredGraph(msgspec.Struct):
    nodes: list[dict[str, Any]]
    connections: list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class StoredFlow:
    row: AnyRow
    room_ids: list[int]
    schedules: dict[int, ScheduleSpec]

    def decode_graph(self) -> dict[str, Any]:
        """Return `nodes` and `connections` from `row.graph`.

        Both are empty if the JSON is corrupt, so that the flow can still be replaced.
        """
        try:
            return msgspec.structs.asdict(msgspec.json.decode(self.row.graph, type=_StoredGraph))
        except msgspec.DecodeError:
            return {"nodes": [], "connections": []}

    def to_definition(self) -> dict[str, Any]:
        """Return the flow in the format of `build_definition`."""
        row = self.row
        return {
            "flowName": row.name,
            "description": row.description,
            "isActive": row.is_active,
            **self.decode_graph(),
            "schedules": [schedule.model_dump() for schedule in self.schedules.values()],
            "sensorTags": row.sensor_tags or [],
            "parameters": row.parameters or {},
        }

    def to_entry(self) -> dict[str, Any]:
        """Return the definition together with its room selection."""
        return {
            "rooms": self.room_ids,
            "roomTags": self.row.room_tags or [],
            **self.to_definition(),
        }


def build_definition(spec: FlowSpec) -> dict[str, Any]:
    """Return the stored form of the valid `spec`: normalized, with positive integer node ids."""
    definition = normalize_flow(spec).model_dump(include=set(FlowSpec.model_fields))
    original_ids = [node.node_id for node in spec.nodes]
    # JavaScript clients lose precision on integers from 2**53.
    keep_ids = all(isinstance(node_id, int) and 0 < node_id < 2**53 for node_id in original_ids)
    stored_ids = {
        str(node_id): node_id if keep_ids else number
        for number, node_id in enumerate(original_ids, 1)
    }
    for node in definition["nodes"]:
        node["nodeId"] = stored_ids[str(node["nodeId"])]
    for connection in definition["connections"]:
        for id_field in ("sourceNodeId", "targetNodeId"):
            connection[id_field] = stored_ids[str(connection[id_field])]
    return definition


def list_measurement_types(definition: Mapping[str, Any]) -> list[str]:
    """Return the `measurementType` of each condition, and the built-in metrics of expressions."""
    measurement_types = []
    for config in (node["nodeConfig"] for node in definition["nodes"]):
        if "measurementType" in config:
            measurement_types.append(config["measurementType"])
        elif config.get("nodeType") == "EXPRESSION":
            inputs = compile_expression(config["expression"], (), frozenset(METRICS)).inputs
            measurement_types += [name.upper() for name in inputs if name in METRICS]
    return measurement_types


def read_flows(db: Connection, *conditions: ColumnElement[bool]) -> list[StoredFlow]:
    """Return the flows and templates that match all `conditions`, ordered by id."""
    flow_ids = select(flows.c.id).where(*conditions)
    room_ids_by_flow = defaultdict(list)
    for flow_id, room_id in db.execute(
        select(flow_rooms).where(flow_rooms.c.flow_id.in_(flow_ids))
    ):
        room_ids_by_flow[flow_id].append(room_id)
    schedules_by_flow: defaultdict[int, dict[int, ScheduleSpec]] = defaultdict(dict)
    for row in db.execute(
        select(schedules).where(schedules.c.flow_id.in_(flow_ids)).order_by("id")
    ):
        schedules_by_flow[row.flow_id][row.id] = ScheduleSpec.model_construct(
            day_of_week=row.day_of_week, start_time=row.start_time, end_time=row.end_time
        )
    return [
        StoredFlow(row, sorted(room_ids_by_flow[row.id]), schedules_by_flow[row.id])
        for row in db.execute(select(flows).where(*conditions).order_by(flows.c.id))
    ]


def get_flow(db: Connection, flow_id: int) -> StoredFlow | None:
    return next(iter(read_flows(db, flows.c.id == flow_id)), None)


def read_room_flows(db: Connection, room_id: int) -> list[StoredFlow]:
    attached_flow_ids = select(flow_rooms.c.flow_id).where(flow_rooms.c.room_id == room_id)
    return read_flows(db, flows.c.id.in_(attached_flow_ids.correlate(None)))


def list_flows(db: Connection, room_id: int | None = None) -> Sequence[AnyRow]:
    """Return the flows of `room_id` (None: all), with `schedule_count` and without `graph`."""
    schedule_count = select(func.count()).where(schedules.c.flow_id == flows.c.id).scalar_subquery()
    columns = (column for column in flows.c if column is not flows.c.graph)
    statement = select(*columns, schedule_count.label("schedule_count")).order_by(flows.c.id)
    if room_id is None:
        return db.execute(statement.where(~flows.c.is_template)).all()
    return db.execute(statement.join(flow_rooms).where(flow_rooms.c.room_id == room_id)).all()


def list_templates(db: Connection) -> list[StoredFlow]:
    return read_flows(db, flows.c.is_template)


def read_rooms_by_flow(db: Connection) -> Mapping[int, list[int]]:
    room_ids_by_flow = defaultdict(list)
    for flow_id, room_id in db.execute(select(flow_rooms).order_by(*flow_rooms.c)):
        room_ids_by_flow[flow_id].append(room_id)
    return room_ids_by_flow


def add_flows(
    db: Connection, definitions: Mapping[str, Mapping[str, Any]], is_template: bool = False
) -> list[int]:
    """Insert `definitions`, keyed by flow key, with their schedules and without rooms.

    Return the new ids in the order of `definitions`.
    """
    if not definitions:
        return []
    revision_columns = _create_revision_columns(db)
    rows = [
        _build_flow_columns(definition)
        | revision_columns
        | {"room_tags": definition.get("roomTags") or None}
        | {"key": key, "is_template": is_template, "created_at": revision_columns["updated_at"]}
        for key, definition in definitions.items()
    ]
    inserted_rows = db.execute(insert(flows).returning(flows.c.key, flows.c.id), rows)
    ids_by_key = {row.key: row.id for row in inserted_rows}
    add_schedules(
        db, {ids_by_key[key]: definition["schedules"] for key, definition in definitions.items()}
    )
    return [ids_by_key[key] for key in definitions]


def add_builtin_templates(db: Connection) -> None:
    add_flows(db, load_builtin_templates(), is_template=True)


def load_builtin_templates() -> dict[str, dict[str, Any]]:
    return {key: build_definition(spec) for key, spec in load_templates().items()}


def replace_flows(
    db: Connection, replacements: Sequence[tuple[StoredFlow, Mapping[str, Any]]]
) -> None:
    """Give each stored flow in `replacements` its new definition.

    Room attachments are kept, and so are schedule ids if the flow's schedules are unchanged.
    """
    if not replacements:
        return
    revision_columns = _create_revision_columns(db)
    rows = [
        _build_flow_columns(definition)
        | revision_columns
        | {
            "flow": stored.row.id,
            "room_tags": definition.get("roomTags", stored.row.room_tags) or None,
        }
        for stored, definition in replacements
    ]
    db.execute(update(flows).where(flows.c.id == bindparam("flow")), rows)
    rescheduled = [
        (stored, definition)
        for stored, definition in replacements
        if stored.to_definition()["schedules"] != definition["schedules"]
    ]
    delete_schedules(
        db, (schedule_id for stored, _ in rescheduled for schedule_id in stored.schedules)
    )
    add_schedules(
        db, {stored.row.id: definition["schedules"] for stored, definition in rescheduled}
    )


def update_flow(db: Connection, flow_id: int, **columns: Any) -> None:
    """Set `columns` of `flow_id` and increment its revision.

    Call it without `columns` to make workers reload the flow's rooms and schedules.
    """
    db.execute(
        update(flows).where(flows.c.id == flow_id).values(**columns, **_create_revision_columns(db))
    )


def delete_flows(db: Connection, flow_ids: Iterable[int]) -> None:
    delete_keys(db, flows.c.id, flow_ids)
    increment_revision(db, "flows")


def set_flow_rooms(db: Connection, room_ids_by_flow: Mapping[int, Collection[int]]) -> None:
    """Replace the rooms of each flow in `room_ids_by_flow`.

    Workers reload a flow only when its revision changes, so the caller must also update the flow.
    """
    delete_keys(db, flow_rooms.c.flow_id, room_ids_by_flow)
    rows = [
        {"flow_id": flow_id, "room_id": room_id}
        for flow_id in room_ids_by_flow
        for room_id in set(room_ids_by_flow[flow_id])
    ]
    if rows:
        ensure_rooms(db, {row["room_id"] for row in rows})
        db.execute(insert(flow_rooms), rows)


def add_schedules(
    db: Connection, schedules_by_flow: Mapping[int, Iterable[Mapping[str, str]]]
) -> list[int]:
    """Insert `schedules_by_flow`, and return the new ids in insertion order."""
    rows = [
        {
            "flow_id": flow_id,
            "day_of_week": schedule["dayOfWeek"],
            "start_time": schedule["startTime"],
            "end_time": schedule["endTime"],
        }
        for flow_id, flow_schedules in schedules_by_flow.items()
        for schedule in flow_schedules
    ]
    return sorted(db.scalars(insert(schedules).returning(schedules.c.id), rows)) if rows else []


def delete_schedules(db: Connection, schedule_ids: Iterable[int]) -> None:
    delete_keys(db, schedules.c.id, schedule_ids)


def find_room_over_flow_limit(
    db: Connection, room_ids: Iterable[int], max_active_flows: int
) -> int | None:
    """Return one of `room_ids` that has more than `max_active_flows` active flows, or None."""
    is_active = (
        select(flows.c.is_active).where(flows.c.id == flow_rooms.c.flow_id).scalar_subquery()
    )
    rooms_with_active_flows = (
        select(flow_rooms.c.room_id).where(is_active).group_by(flow_rooms.c.room_id)
    )
    for chunk in split_into_chunks(room_ids):
        statement = rooms_with_active_flows.where(flow_rooms.c.room_id.in_(chunk)).having(
            func.count() > max_active_flows
        )
        room_id: int | None = db.scalar(statement)
        if room_id is not None:
            return room_id
    return None


def find_flow_using_metrics(db: Connection, metrics: Collection[str]) -> AnyRow | None:
    """Return a flow or template with a condition on one of `metrics`, or None."""
    measurement_types = {metric.upper() for metric in metrics}
    rows = (
        db.execute(select(flows.c.name, flows.c.measurement_types)).all()
        if measurement_types
        else ()
    )
    return next(
        (row for row in rows if measurement_types.intersection(row.measurement_types)), None
    )


def _create_revision_columns(db: Connection) -> dict[str, Any]:
    return {"revision": increment_revision(db, "flows"), "updated_at": time.time()}


def _build_flow_columns(definition: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "name": definition["flowName"],
        "description": definition["description"],
        "is_active": definition["isActive"],
        "sensor_tags": definition["sensorTags"] or None,
        "parameters": definition["parameters"] or None,
        "graph": msgspec.json.encode(
            _StoredGraph(definition["nodes"], definition["connections"])
        ).decode(),
        "measurement_types": list_measurement_types(definition),
    }
