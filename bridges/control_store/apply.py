"""Applies a site file to the control store."""

import hashlib
import json
import logging
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, select, update

from bridges.control_store import flows
from bridges.control_store.brokers import delete_brokers, get_password_reference, upsert_brokers
from bridges.control_store.database import ConflictError, ControlStore
from bridges.control_store.differences import EntryChange, diff_entries
from bridges.control_store.entries import SiteEntries, build_entries, export_factories, read_entries
from bridges.control_store.file_changes import (
    find_superseded_keys,
    merge_file_changes,
    read_baselines,
    write_baseline,
)
from bridges.control_store.metrics import protect_used_metrics, update_aliases, update_ranges
from bridges.control_store.receiver_secrets import restore_receiver_secrets
from bridges.control_store.rooms import delete_rooms, upsert_room_entries
from bridges.control_store.schema import site
from bridges.control_store.sections import SECTIONS, update_section
from bridges.control_store.sensors import assign_sensors, read_metrics_by_room, upsert_sensor_specs
from bridges.control_store.statements import increment_revision
from domain.settings.stages import StageSettings
from domain.site.spec import BrokerSpec, RangeSpec, RoomSpec, SensorSpec, SiteSpec

log = logging.getLogger(__name__)


class ApplyResult(NamedTuple):
    changes: list[EntryChange]
    unpruned: list[EntryChange]
    """The deletions that were skipped because `prune` is False."""
    warnings: list[str]


def apply_site(
    store: ControlStore,
    spec: SiteSpec,
    settings: StageSettings,
    *,
    prune: bool = False,
    dry_run: bool = False,
) -> ApplyResult:
    """Write the validated `spec` to `store` in one transaction, and return the changes.

    With `prune`, delete the entries that `spec` omits. With `dry_run`, roll the transaction back.
    Raise `ConflictError` if the result would exceed the active flow limit in `settings` or remove a
    metric that a flow uses.
    """
    desired, digest = build_entries(spec), compute_site_digest(spec)
    with store.begin_write() as db:
        superseded_keys = find_superseded_keys(db, desired)
        write_baseline(db, "applied", desired)
        result = _apply_entries(db, spec, desired, settings, prune, superseded_keys)
        db.execute(update(site).values(applied_file_digest=digest))
        if dry_run:
            db.rollback()
    return result


def apply_if_changed(store: ControlStore, spec: SiteSpec, settings: StageSettings) -> bool:
    """Apply to `store` what changed in a worker's `spec` since it was last given or applied.

    Applying the rest again could only revert later edits. Return True if `spec` had changed.
    """
    digest = compute_site_digest(spec)
    with store.begin_write() as db:
        site_row = db.execute(select(site)).one()
        is_new = digest not in (site_row.given_file_digest, site_row.applied_file_digest)
        entries, baselines = build_entries(spec), read_baselines(db)
        superseded_keys = find_superseded_keys(db, entries)
        write_baseline(db, "given", entries)
        if is_new:
            result = _apply_entries(
                db, spec, entries, settings, False, superseded_keys, list(baselines.values())
            )
            write_baseline(db, "applied", {})
            db.execute(update(site).values(applied_file_digest=None))
        db.execute(update(site).values(given_file_digest=digest))
    if is_new:
        log.info("applied the site file: %d changes", len(result.changes))
        if result.unpruned:
            log.warning(
                "%d entries of the store are not in the site file and remain active; "
                "`sitewatch apply --prune` deletes them",
                len(result.unpruned),
            )
        for warning in result.warnings[:20]:
            log.warning("%s", warning)
    return is_new


def compute_site_digest(spec: SiteSpec) -> str:
    """Return the SHA-256 digest of the fields that are set in `spec`.

    File formatting, comments and fields that a later release adds do not affect it.
    """
    content = json.dumps(spec.model_dump(exclude_unset=True), sort_keys=True, default=str)
    return hashlib.sha256(content.encode()).hexdigest()


def _apply_entries(
    db: Connection,
    spec: SiteSpec,
    desired: SiteEntries,
    settings: StageSettings,
    prune: bool,
    superseded_keys: Container[tuple[str, Any]],
    baselines: Sequence[SiteEntries] = (),
) -> ApplyResult:
    stored_flows = flows.read_flows(db)
    stored = read_entries(db, stored_flows)
    if baselines:
        desired = merge_file_changes(desired, baselines, stored)
    if not prune and "timezone" not in spec.model_fields_set:
        desired["site"] = stored["site"]
    _add_implied_entries(desired, stored)
    differences = list(diff_entries(desired, stored))
    changes = [
        change
        for change in differences
        if prune
        or change.action != "delete"
        or _is_converted(change, desired)
        or (change.kind, change.key) in superseded_keys
    ]
    upserts, deletions = _group_changes(changes, desired)
    with protect_used_metrics(db):
        _write_general_settings(db, upserts, deletions, stored)
        _write_rooms_sensors_and_brokers(db, upserts, deletions, desired)
        _write_flows(db, upserts, deletions, stored_flows)

    max_active_flows = settings.flows.max_active_flows
    room_ids = {
        room for flow in upserts["flow"].values() if flow["isActive"] for room in flow["rooms"]
    }
    if (
        room_id := flows.find_room_over_flow_limit(db, room_ids, max_active_flows=max_active_flows)
    ) is not None:
        raise ConflictError(
            f"with those already stored, room {room_id} has over {max_active_flows} active flows"
        )
    applied_changes = set(changes)
    unpruned = [change for change in differences if change not in applied_changes]
    return ApplyResult(changes, unpruned, list(_find_unreported_metrics(db, desired["flow"])))


def replace_rooms_and_sensors(db: Connection, old: SiteSpec, new: SiteSpec) -> list[EntryChange]:
    """Change the rooms and sensors in `db` from `old`, as stored, to `new`. Return the changes."""
    desired = build_entries(new)
    changes = list(diff_entries(desired, build_entries(old)))
    _write_rooms_sensors_and_brokers(db, *_group_changes(changes, desired), desired)
    return changes


def _is_converted(deletion: EntryChange, desired: SiteEntries) -> bool:
    """Return True if `desired` turns the deleted flow into a rule, or the rule into a flow."""
    other_kind = {"flow": "rule", "rule": "flow"}.get(deletion.kind)
    return other_kind is not None and deletion.key in desired[other_kind]


def _group_changes(
    changes: list[EntryChange], desired: SiteEntries
) -> tuple[SiteEntries, dict[str, list[Any]]]:
    """Return the entries of `desired` to write, and the keys to delete, by entry kind."""
    upserts: SiteEntries = {kind: {} for kind in desired}
    deletions: dict[str, list[Any]] = {kind: [] for kind in desired}
    for action, kind, key, _ in changes:
        if action == "delete":
            deletions[kind].append(key)
        else:
            upserts[kind][key] = desired[kind][key]
    return upserts, deletions


def _add_implied_entries(desired: SiteEntries, stored: SiteEntries) -> None:
    """Add to `desired` what a site file implies: flows' rooms, built-in templates, passwords."""
    for flow in desired["flow"].values():
        for room_id in flow["rooms"]:
            default_room = RoomSpec(id=room_id).model_dump(exclude={"id", "sensors"})
            desired["room"].setdefault(room_id, stored["room"].get(room_id, default_room))
    for key, template in flows.load_builtin_templates().items():
        if stored["template"].get(key) == template:
            desired["template"].setdefault(key, template)
    restore_receiver_secrets(desired, stored)
    # An export contains password references. Applied to its own store, it keeps the passwords.
    for building_id, broker in desired["broker"].items():
        stored_broker = stored["broker"].get(building_id)
        if (
            stored_broker
            and stored_broker["brokerUrl"] == broker["brokerUrl"]
            and broker["password"]
            == get_password_reference(BrokerSpec.model_construct(**stored_broker))
        ):
            broker["password"] = stored_broker["password"]


def _write_general_settings(
    db: Connection, upserts: SiteEntries, deletions: Mapping[str, list[Any]], stored: SiteEntries
) -> None:
    if upserts["site"] or upserts["factory"] or deletions["factory"]:
        factories = stored["factory"] | upserts["factory"]
        for factory_id in deletions["factory"]:
            del factories[factory_id]
        columns = {"factories": export_factories(factories), **upserts["site"].get("settings", {})}
        db.execute(update(site).values(columns))
        increment_revision(db, "general")
    for kind in SECTIONS:
        if upserts[kind] or deletions[kind]:
            update_section(db, kind, upserts[kind], deletions[kind])
    if upserts["range"] or deletions["range"]:
        ranges = {metric: RangeSpec(**bounds) for metric, bounds in upserts["range"].items()}
        update_ranges(db, ranges, deletions["range"])
    if upserts["alias"] or deletions["alias"]:
        aliases = {key: alias["metric"] for key, alias in upserts["alias"].items()}
        update_aliases(db, aliases, deletions["alias"])


def _write_rooms_sensors_and_brokers(
    db: Connection, upserts: SiteEntries, deletions: Mapping[str, list[Any]], desired: SiteEntries
) -> None:
    if upserts["room"]:
        upsert_room_entries(db, upserts["room"])
    room_id_by_sensor = {
        dev_eui: assignment["room"] for dev_eui, assignment in upserts["assignment"].items()
    }
    assign_sensors(db, room_id_by_sensor | dict.fromkeys(deletions["assignment"]))
    sensor_specs = {dev_eui: SensorSpec(**fields) for dev_eui, fields in upserts["sensor"].items()}
    if sensor_specs := sensor_specs | dict.fromkeys(deletions["sensor"], SensorSpec()):
        upsert_sensor_specs(db, sensor_specs)
    if deletions["room"]:
        delete_rooms(db, deletions["room"])
    if upserts["broker"]:
        upsert_brokers(db, (BrokerSpec(**broker) for broker in upserts["broker"].values()))
    if deletions["broker"]:
        delete_brokers(
            db, deletions["broker"], retained_dev_euis={*desired["assignment"], *desired["sensor"]}
        )


def _write_flows(
    db: Connection,
    upserts: SiteEntries,
    deletions: Mapping[str, list[Any]],
    stored_flows: list[flows.StoredFlow],
) -> None:
    for kind, is_template in (("flow", False), ("template", True)):
        existing_flows = {
            flow.row.key: flow for flow in stored_flows if flow.row.is_template == is_template
        }
        if deletions[kind]:
            flows.delete_flows(db, [existing_flows[key].row.id for key in deletions[kind]])
        new_flows = {key: flow for key, flow in upserts[kind].items() if key not in existing_flows}
        flow_ids = dict(zip(new_flows, flows.add_flows(db, new_flows, is_template), strict=True))
        flow_ids |= {key: flow.row.id for key, flow in existing_flows.items()}
        flows.replace_flows(
            db,
            [
                (existing_flows[key], upserts[kind][key])
                for key in upserts[kind]
                if key in existing_flows
            ],
        )
        flows.set_flow_rooms(
            db, {flow_ids[key]: flow.get("rooms", ()) for key, flow in upserts[kind].items()}
        )


def _find_unreported_metrics(
    db: Connection, definitions: Mapping[str, dict[str, Any]]
) -> Iterator[str]:
    metrics_by_room = read_metrics_by_room(db)
    for key, flow in definitions.items():
        for room_id in flow["rooms"]:
            if reported_metrics := {metric.upper() for metric in metrics_by_room.get(room_id, ())}:
                for name in sorted(set(flows.list_measurement_types(flow)) - reported_metrics):
                    yield f"flow {key!r} measures {name}, which no sensor of room {room_id} reports"
