"""Validation of a site's flows and of the consistency between its entries."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from domain.flows.conditions import AverageCondition, DurationCondition, ThresholdCondition
from domain.flows.parameters import bind_node
from domain.flows.validation import validate_flow
from domain.metrics import DEFAULT_RANGES, METRICS, is_range_checked
from domain.settings.stages import StageSettings
from domain.site.factories import get_factory_ids
from domain.site.fields import VARIABLE_REFERENCE
from domain.site.issues import KeyPath, SiteIssue
from domain.site.notification_checks import find_notification_errors, find_notification_warnings
from domain.site.rule_checks import build_site_scope, find_parameter_warnings, find_rule_errors
from domain.site.spec import SiteSpec, compile_ranges, find_missing_variables


class _UniqueKey(NamedTuple):
    key: Hashable
    path: KeyPath
    message: str


def find_errors(spec: SiteSpec, settings: StageSettings) -> Iterator[SiteIssue]:
    """Yield the path and message of each error that makes `spec` unusable under `settings`."""
    seen_keys = set()
    for unique_key in _iter_unique_keys(spec):
        if unique_key.key in seen_keys:
            yield unique_key.path, unique_key.message
        seen_keys.add(unique_key.key)

    yield from find_notification_errors(spec)
    yield from _find_profile_errors(spec)
    scope = build_site_scope(spec, settings.flows)
    for section, flows in (("flows", spec.flows), ("templates", spec.templates)):
        for index, flow in enumerate(flows):
            for issue in validate_flow(flow, scope):
                yield (section, index, *issue.path), issue.message

    yield from find_rule_errors(spec, scope)


def _find_profile_errors(spec: SiteSpec) -> Iterator[SiteIssue]:
    """Yield each reference to a profile that `spec` does not define."""
    references: dict[KeyPath, str | None] = {
        **{("sensors", dev_eui): sensor.profile for dev_eui, sensor in spec.sensors.items()},
        **{("inputs", index): input_spec.profile for index, input_spec in enumerate(spec.inputs)},
    }
    for path, profile_name in references.items():
        if profile_name is not None and profile_name not in spec.profiles:
            yield (*path, "profile"), f"there is no profile {profile_name!r} under profiles"


def _iter_unique_keys(spec: SiteSpec) -> Iterable[_UniqueKey]:
    """Yield each key of `spec` that must be unique, with the error message for a duplicate."""
    for index, broker in enumerate(spec.brokers):
        message = f"building {broker.building_id} already has a broker"
        yield _UniqueKey(
            ("building", broker.building_id), ("brokers", index, "buildingId"), message
        )
    for index, room in enumerate(spec.rooms):
        yield _UniqueKey(
            ("room", room.id), ("rooms", index, "id"), f"room {room.id} is listed twice"
        )
        for sensor_index, dev_eui in enumerate(room.sensors):
            message = f"sensor {dev_eui} is already in a room"
            yield _UniqueKey(dev_eui, ("rooms", index, "sensors", sensor_index), message)
    limited_ids = {entry.id for entry in spec.factories if not isinstance(entry, str)}
    for index, factory_id in enumerate(get_factory_ids(spec.factories)):
        if factory_id in limited_ids:
            message = f"factory {factory_id} is listed twice"
            yield _UniqueKey(("factory", factory_id), ("factories", index), message)
    for section, index, flow in spec.iter_flow_entries():
        yield _UniqueKey(("flow", flow.id), (section, index, "id"), f"{flow.id} is used twice")
    for index, template in enumerate(spec.templates):
        message = f"{template.id} is used twice"
        yield _UniqueKey(("template", template.id), ("templates", index, "id"), message)


def find_warnings(spec: SiteSpec, environ: Mapping[str, str]) -> Iterator[SiteIssue]:
    """Yield each valid but suspicious entry of `spec`, and each variable missing in `environ`."""
    for index, broker in enumerate(spec.brokers):
        if broker.password and not VARIABLE_REFERENCE.search(broker.password):
            yield ("brokers", index, "password"), "write a secret as ${NAME}, not in the file"
        for name in find_missing_variables(broker, environ) if broker.enabled else ():
            yield ("brokers", index), f"{name} is not set here; a worker needs it"

    room_ids = {room.id for room in spec.rooms}
    for section, index, flow in spec.iter_flow_entries():
        if not any(flow.selector):
            yield (section, index), "the flow has no rooms, so it never runs"
        for room_index, room_id in enumerate(flow.rooms):
            if room_ids and room_id not in room_ids:
                yield (section, index, "rooms", room_index), f"room {room_id} is not under rooms"

    yield from find_notification_warnings(spec, environ)
    yield from find_parameter_warnings(spec)
    yield from _find_threshold_warnings(spec)
    for metric in spec.ranges:
        yield from _find_range_warnings(("ranges", metric), metric)
    for dev_eui, sensor in spec.sensors.items():
        for metric in sensor.ranges:
            yield from _find_range_warnings(("sensors", dev_eui, "ranges", metric), metric)
    for key, metric in spec.aliases.items():
        yield from _find_metric_warnings(("aliases", key), metric)
    for profile_name, profile in spec.profiles.items():
        for metric in profile.metrics:
            yield from _find_metric_warnings(("profiles", profile_name, "metrics", metric), metric)


def _find_threshold_warnings(spec: SiteSpec) -> Iterator[SiteIssue]:
    """Yield the conditions that only an out-of-range value satisfies; flows receive none."""
    ranges = {**DEFAULT_RANGES, **compile_ranges(spec.ranges)}
    overridden_metrics = {metric for sensor in spec.sensors.values() for metric in sensor.ranges}
    checked_ranges = {
        metric.upper(): valid_range
        for metric, valid_range in ranges.items()
        if metric not in overridden_metrics and is_range_checked(metric)
    }
    for section, index, entry in spec.iter_flow_entries():
        for node_index, node in enumerate(entry.build_flow().nodes):
            config = bind_node(node, entry.parameters)
            if not isinstance(config, ThresholdCondition | AverageCondition | DurationCondition):
                continue
            if valid_range := checked_ranges.get(config.measurement_type):
                nearest_value = min(max(config.limit, valid_range.min), valid_range.max)
                if not any(
                    config.comparator(value, config.limit)
                    for value in (*valid_range, nearest_value)
                ):
                    node_path = ("nodes", node_index, "nodeConfig", config.limit_field)
                    yield (
                        (section, index, *(node_path if section == "flows" else ["when"])),
                        f"this is never TRUE, as flows see only the valid range, "
                        f"{valid_range.min:g} to {valid_range.max:g}",
                    )


def _find_range_warnings(path: KeyPath, metric: str) -> Iterator[SiteIssue]:
    if not is_range_checked(metric):
        yield path, f"{metric} is never checked against a range"
    yield from _find_metric_warnings(path, metric)


def _find_metric_warnings(path: KeyPath, metric: str) -> Iterator[SiteIssue]:
    if metric not in METRICS:
        for suggestion in get_close_matches(metric.lower(), METRICS, n=1, cutoff=0.8):
            yield path, f"this adds a new metric, {metric}; did you mean {suggestion}?"
