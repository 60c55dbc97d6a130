"""Compiles the stored flows and rules for `SiteWatcher`, reusing those that are unchanged."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, select

from bridges.common.monitor import describe_error
from bridges.control_store import schema
from bridges.control_store.flows import StoredFlow, read_flows
from bridges.control_store.statements import split_into_chunks
from domain.flows.spec import FlowSpec
from domain.site.room_flows import (
    CompileContext,
    ParameterizedFlow,
    RoomSelector,
    build_flow_selector,
)
from domain.site.rules import RuleSpec


class LoadedFlow(NamedTuple):
    key: str
    version: int | RuleSpec
    """A flow's revision, or the rule itself."""
    selector: RoomSelector
    flow: ParameterizedFlow | None
    """The last version that compiled successfully."""
    error: str | None = None

    def is_current(self, version: int | RuleSpec, context: CompileContext) -> bool:
        return self.version == version and (self.flow is None or self.flow.context == context)


def load_flows(
    db: Connection, old_flows: Mapping[int, LoadedFlow], context: CompileContext
) -> dict[int, LoadedFlow]:
    """Return the active flows in `db` by id, in order. `old_flows` is the previous result."""
    columns = schema.flows.c
    statement = select(columns.id, columns.revision).where(columns.is_active, ~columns.is_template)
    loaded_flows, stale_ids = {}, []
    for flow_id, revision in db.execute(statement).all():
        if (previous := old_flows.get(flow_id)) and previous.is_current(revision, context):
            loaded_flows[flow_id] = previous
        else:
            stale_ids.append(flow_id)
    for chunk in split_into_chunks(stale_ids):
        for stored in read_flows(db, columns.id.in_(chunk)):
            loaded_flows[stored.row.id] = _load_flow(stored, old_flows.get(stored.row.id), context)
    return dict(sorted(loaded_flows.items()))


def load_rules(
    rules: Iterable[RuleSpec], old_rules: Mapping[str, LoadedFlow], context: CompileContext
) -> dict[str, LoadedFlow]:
    """Return the active `rules` by id. `old_rules` is the previous result."""
    loaded_rules = {}
    for rule in rules:
        if (previous := old_rules.get(rule.id)) and previous.is_current(rule, context):
            loaded_rules[rule.id] = previous
        elif rule.is_active:
            loaded = LoadedFlow(rule.id, rule, rule.selector, previous.flow if previous else None)
            loaded_rules[rule.id] = _compile_flow(loaded, rule.build_flow, context)
    return loaded_rules


def _load_flow(
    stored: StoredFlow, previous: LoadedFlow | None, context: CompileContext
) -> LoadedFlow:
    row = stored.row
    selector = build_flow_selector(stored.room_ids, row.room_tags or (), row.sensor_tags or ())
    if not any(selector):
        return LoadedFlow(row.key, row.revision, selector, None)
    loaded = LoadedFlow(row.key, row.revision, selector, previous.flow if previous else None)
    return _compile_flow(loaded, lambda: FlowSpec.model_validate(stored.to_definition()), context)


def _compile_flow(
    loaded: LoadedFlow, build_spec: Callable[[], FlowSpec], context: CompileContext
) -> LoadedFlow:
    try:
        return loaded._replace(flow=ParameterizedFlow(loaded.key, build_spec(), context))
    except Exception as error:
        return loaded._replace(error=f"the stored flow cannot be compiled: {describe_error(error)}")
