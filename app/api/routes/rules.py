"""Routes for short rules and for coverage."""

from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import ConfigDict, Field

from app.api.audit import skip_audit
from app.api.authorization import DeniedRooms, authorize_rooms, find_denied_rooms, require_admin
from app.api.errors import ApiError
from app.api.flow_rules import build_validation_scope, raise_for_faults, serialize_faults
from app.api.models import ApiModel
from app.api.preconditions import InjectedPreconditions, Preconditions, compute_version
from app.api.services import ApiServices, InjectedServices
from bridges.control_store.sections import read_sections, update_section
from bridges.control_store.site_spec import (
    read_observed_sensors,
    read_site_spec,
    validate_site_change,
)
from domain.flows.spec import FlowSpec
from domain.site.coverage import compute_coverage, find_matching_rooms
from domain.site.rules import RuleSpec, validate_rule
from domain.site.spec import SiteFlowSpec, assign_flow_ids

router = APIRouter(prefix="/api/site", tags=["rules"], dependencies=[Depends(require_admin)])

RuleId = Annotated[str, Path(alias="ruleId", min_length=1, max_length=100)]


class RuleBody(RuleSpec):
    """A rule as in a site file. Unknown fields are rejected: a typo could widen its selection."""

    model_config = ConfigDict(extra="forbid")

    version: str | None = Field(None, exclude=True)
    """Ignored, so that a response can be sent back. `If-Match` carries the expected version."""


class RuleResponse(RuleSpec):
    version: str


class RulePreview(ApiModel):
    valid: bool
    errors: list[dict[str, Any]]
    room_ids: list[int]
    """The rooms in which the draft would read a sensor or, without `sensorTags`, would run."""
    flow: FlowSpec
    """The equivalent flow."""


class CoverageResponse(ApiModel):
    unwatched_room_ids: list[int]
    unwatched_sensor_ids: list[str]
    unmatched_flow_ids: list[str]
    """The active rules and flows that match no room, or no sensor by their `sensorTags`."""
    unreported_metrics: dict[str, list[str]]
    """By the id of a rule or flow: the metrics that none of its sensors reports."""


def _build_rule_response(rule: RuleSpec) -> RuleResponse:
    fields = {name: getattr(rule, name) for name in RuleSpec.model_fields}
    return RuleResponse.model_construct(version=compute_version(rule), **fields)


def _is_hidden(flow: RuleSpec | SiteFlowSpec, denied_room_ids: frozenset[int]) -> bool:
    """Return True if `flow` runs only in `denied_room_ids`."""
    return bool(flow.rooms) and not flow.room_tags and denied_room_ids.issuperset(flow.rooms)


@router.get("/rules")
def list_rules(services: InjectedServices, denied_room_ids: DeniedRooms) -> list[RuleResponse]:
    """List the rules without the rooms that Core denies, except those that run only there."""
    with services.store.begin_read() as db:
        rules = read_sections(db).rules
    responses = [_build_rule_response(it) for it in rules if not _is_hidden(it, denied_room_ids)]
    for response in responses if denied_room_ids else ():
        response.rooms[:] = [it for it in response.rooms if it not in denied_room_ids]
    return responses


@router.post("/rules", status_code=201)
async def add_rule(request: Request, services: InjectedServices, rule: RuleBody) -> RuleResponse:
    """Add `rule`. If it has no `id`, one is derived from its title."""
    await _authorize_rules(request, services, [rule])
    return await run_in_threadpool(_save_rule, services, Preconditions(), rule, is_new=True)


@router.get("/rules/{ruleId:path}")
def get_rule(
    services: InjectedServices, denied_room_ids: DeniedRooms, rule_id: RuleId
) -> RuleResponse:
    for rule in list_rules(services, denied_room_ids):
        if rule.id == rule_id:
            return rule
    raise ApiError(404, f"there is no rule {rule_id!r}")


@router.put("/rules/{ruleId:path}")
async def put_rule(
    request: Request,
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    rule_id: RuleId,
    rule: RuleBody,
) -> RuleResponse:
    """Create or replace the rule `ruleId`. Its alarms stay open if its title and type stay."""
    if rule.id not in ("", rule_id):
        raise ApiError(400, f"id must be {rule_id!r}, as in the path, or be left out")
    old_rules = [
        it for it in await run_in_threadpool(list_rules, services, frozenset()) if it.id == rule_id
    ]
    await _authorize_rules(request, services, [*old_rules, rule])
    named_rule = rule.model_copy(update={"id": rule_id})
    return await run_in_threadpool(_save_rule, services, preconditions, named_rule, is_new=False)


@router.delete("/rules/{ruleId:path}", status_code=204)
async def delete_rule(request: Request, services: InjectedServices, rule_id: RuleId) -> None:
    """Delete the rule `ruleId`, which clears its alarms."""
    await _authorize_rules(
        request, services, [await run_in_threadpool(get_rule, services, frozenset(), rule_id)]
    )

    def delete_entry() -> None:
        with services.store.begin_write() as db:
            update_section(db, "rule", {}, [rule_id])

    await run_in_threadpool(delete_entry)


@router.post("/preview-rule", dependencies=[Depends(skip_audit)])
async def preview_rule(request: Request, services: InjectedServices, rule: RuleBody) -> RulePreview:
    """Return the errors of the draft `rule` and the rooms that it matches. Nothing is saved."""

    def build_preview() -> RulePreview:
        with services.store.begin_read() as db:
            faults = list(validate_rule(rule, build_validation_scope(services, db)))
            room_ids = find_matching_rooms(rule, read_site_spec(db), read_observed_sensors(db))
        return RulePreview(
            valid=not faults,
            errors=serialize_faults(faults),
            room_ids=room_ids,
            flow=rule.build_flow(),
        )

    preview = await run_in_threadpool(build_preview)
    denied_ids = await find_denied_rooms(request, services, request.state.user)
    preview.room_ids = [room_id for room_id in preview.room_ids if room_id not in denied_ids]
    return preview


@router.get("/coverage")
def get_coverage(services: InjectedServices, denied_room_ids: DeniedRooms) -> CoverageResponse:
    """List the rooms and sensors that no rule watches, and the rules that watch nothing."""
    with services.store.begin_read() as db:
        spec, observed = read_site_spec(db), read_observed_sensors(db)
    room_id_by_sensor = {dev_eui: room.id for room in spec.rooms for dev_eui in room.sensors}
    room_id_by_sensor |= {dev_eui: it.room_id for dev_eui, it in observed.items() if it.room_id}
    flows: list[RuleSpec | SiteFlowSpec] = [*spec.rules, *spec.flows]
    hidden_ids = {flow.id for flow in flows if _is_hidden(flow, denied_room_ids)}
    coverage = compute_coverage(spec, observed)
    return CoverageResponse(
        unwatched_room_ids=[it for it in coverage.unwatched_room_ids if it not in denied_room_ids],
        unwatched_sensor_ids=[
            dev_eui
            for dev_eui in coverage.unwatched_sensor_ids
            if room_id_by_sensor.get(dev_eui) not in denied_room_ids
        ],
        unmatched_flow_ids=[it for it in coverage.unmatched_flow_ids if it not in hidden_ids],
        unreported_metrics={
            flow_id: metrics
            for flow_id, metrics in coverage.unreported_metrics.items()
            if flow_id not in hidden_ids
        },
    )


async def _authorize_rules(
    request: Request, services: ApiServices, rules: Iterable[RuleSpec]
) -> None:
    """Raise `ApiError` (403) unless the user may manage every room that `rules` match."""

    def read_room_ids() -> set[int]:
        with services.store.begin_read() as db:
            spec, observed = read_site_spec(db), read_observed_sensors(db)
        return {
            room_id
            for rule in rules
            for room_id in (*rule.rooms, *find_matching_rooms(rule, spec, observed))
        }

    if request.app.state.core:
        await authorize_rooms(request, await run_in_threadpool(read_room_ids))


def _save_rule(
    services: ApiServices, preconditions: Preconditions, rule: RuleSpec, *, is_new: bool
) -> RuleResponse:
    with services.store.begin_write() as db:
        faults = list(validate_rule(rule, build_validation_scope(services, db)))
        raise_for_faults(faults, "FLOW_VALIDATION_FAILED")
        spec = read_site_spec(db)
        stored_rule = next((other for other in spec.rules if other.id == rule.id), None)
        preconditions.check_version(compute_version(stored_rule) if stored_rule else None)
        rule = assign_flow_ids([rule], (flow.id for _, _, flow in spec.iter_flow_entries()))[0]
        other_rules = [other for other in spec.rules if is_new or other.id != rule.id]
        new_spec = spec.model_copy(update={"rules": [*other_rules, rule]})
        validate_site_change(spec, new_spec, services.settings)
        update_section(db, "rule", {rule.id: rule.model_dump(mode="json", exclude_defaults=True)})
    return _build_rule_response(rule)
