"""Validation of a site's rules and parameters, and of the number of flows in each room."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import chain

from domain.flows.expression_node import list_input_names
from domain.flows.nodes import ValidationScope
from domain.flows.parameters import list_parameter_names
from domain.settings.flows import FlowSettings
from domain.site.issues import SiteIssue
from domain.site.rules import validate_rule
from domain.site.spec import SiteSpec


def build_site_scope(spec: SiteSpec, settings: FlowSettings) -> ValidationScope:
    """Return the scope in which the flows and rules of `spec` are validated."""
    return ValidationScope(
        settings,
        spec.get_custom_metrics(),
        forbid_unknown=True,
        reference_names={sensor.reference for sensor in spec.sensors.values() if sensor.reference},
        parameter_names={name for room in spec.rooms for name in room.parameters},
    )


def find_rule_errors(spec: SiteSpec, scope: ValidationScope) -> Iterator[SiteIssue]:
    """Yield the path and message of each error in the rules, references and parameters."""
    for index, rule in enumerate(spec.rules):
        for fault in validate_rule(rule, scope):
            yield ("rules", index, *fault.path), fault.message
    input_names = set(list_input_names(scope))
    for section in ("rooms", "rules", "flows"):
        for index, owner in enumerate(getattr(spec, section)):
            for name in input_names.intersection(owner.parameters):
                yield (section, index, "parameters", name), f"{name} is the name of a metric"
    dev_eui_by_reference: dict[str, str] = {}
    for dev_eui, sensor in spec.sensors.items():
        if (
            sensor.reference
            and dev_eui_by_reference.setdefault(sensor.reference, dev_eui) != dev_eui
        ):
            message = f"sensor {dev_eui_by_reference[sensor.reference]} is {sensor.reference} too"
            yield ("sensors", dev_eui, "reference"), message
    yield from _find_flow_limit_errors(spec, scope.settings.max_active_flows)


def _find_flow_limit_errors(spec: SiteSpec, limit: int) -> Iterator[SiteIssue]:
    if len(spec.flows) + len(spec.rules) <= limit:
        return
    room_ids_by_tag = defaultdict(list)
    for room in spec.rooms:
        for tag in room.tags:
            room_ids_by_tag[tag].append(room.id)
    counts: Counter[int] = Counter()
    universal_count = 0
    # Those for every room come first, so that they need no count for each room.
    entries = sorted(spec.iter_flow_entries(), key=lambda entry: not entry[2].selector.matches_all)
    for section, index, flow in entries:
        if not flow.is_active:
            continue
        if flow.selector.matches_all:
            universal_count += 1
            if universal_count == limit + 1:
                yield (section, index), f"every room has over {limit} active flows"
        for room_id in set(chain(flow.rooms, *(room_ids_by_tag[tag] for tag in flow.room_tags))):
            counts[room_id] += 1
            if universal_count + counts[room_id] == limit + 1:
                yield (section, index, "rooms"), f"room {room_id} has over {limit} active flows"


def find_parameter_warnings(spec: SiteSpec) -> Iterator[SiteIssue]:
    """Yield the room parameters that nothing reads, and the rooms that lack one with no default."""
    defined_names = {name for room in spec.rooms for name in room.parameters}
    if not defined_names:
        return
    used_names: set[str] = set()
    for section, index, flow in spec.iter_flow_entries():
        names, selector = list_parameter_names(flow.build_flow()), flow.selector
        used_names.update(names)
        for name in sorted(defined_names.intersection(names) - flow.parameters.keys()):
            lacking_ids = (
                room.id
                for room in spec.rooms
                if name not in room.parameters and selector.matches(room.id, room.tags)
            )
            if room_id := next(lacking_ids, None):
                message = f"{name} has no default, so this never alerts in room {room_id}"
                yield (section, index), message
    unused_names = defined_names - used_names
    for index, room in enumerate(spec.rooms):
        for name in unused_names.intersection(room.parameters):
            unused_names.remove(name)
            hints = [f"; did you mean {it}?" for it in get_close_matches(name, used_names, n=1)]
            yield ("rooms", index, "parameters", name), f"no rule reads {name}{''.join(hints)}"
