"""Routes for receivers, notification routes, the heartbeat and planned mutes."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Path, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from sqlalchemy import Connection

from app.api.audit import skip_audit
from app.api.authorization import DeniedRooms, require_admin
from app.api.errors import ApiError
from app.api.models import ApiModel
from app.api.preconditions import (
    InjectedPreconditions,
    compute_version,
    set_entity_tag,
)
from app.api.services import ApiServices, InjectedServices
from app.api.visibility import DeniedSubjects, InjectedDeniedSubjects
from app.receivers import create_channel_factory
from app.site_file.receivers import find_receiver_url_errors
from bridges.control_store.entries import read_general_spec
from bridges.control_store.receiver_secrets import hide_receiver_secrets, restore_receiver_secrets
from bridges.control_store.sections import (
    build_section_entries,
    join_sections,
    read_section_entries,
    replace_section,
    update_section,
)
from bridges.control_store.variables import read_environment
from domain.site.notification_checks import find_notification_errors, iter_receiver_references
from domain.site.notifications import (
    HeartbeatSpec,
    MuteSpec,
    NotificationsSpec,
    ReceiverName,
    ReceiverSpec,
    find_webhook_receivers,
)
from domain.site.spec import SiteSpec

router = APIRouter(
    prefix="/api/site", tags=["notifications"], dependencies=[Depends(require_admin)]
)

ReceiverPath = Annotated[ReceiverName, Path()]
_JsonList = Annotated[list[dict[str, Any]], Body()]


class ReceiverResponse(ApiModel):
    name: str
    source: Literal["site", "environment"]
    is_webhook: bool
    url: str | None = None
    """A `${NAME}` reference, never the URL. Sending it back keeps the stored URL."""
    secret: str | None = None
    reasons: tuple[str, ...] = ()
    per_minute: float | None = None
    up: bool | None = None
    """Whether the last attempt succeeded. None unless this worker is the one that delivers."""
    error: str | None = None
    version: str | None = None


class NotificationsResponse(ApiModel):
    receivers: list[ReceiverResponse]
    routes: list[dict[str, Any]]
    routes_version: str
    heartbeat: dict[str, str] | None


class ReceiverTestResponse(ApiModel):
    ok: bool
    error: str | None


def _read_spec(services: ApiServices) -> SiteSpec:
    with services.store.begin_read() as db:
        return read_general_spec(db)


@router.get("/notifications")
def get_notifications(
    services: InjectedServices, denied_room_ids: DeniedRooms
) -> NotificationsResponse:
    """Return the receivers with their status, the routes and the heartbeat, without secrets."""
    spec = _read_spec(services)
    entries = hide_receiver_secrets(build_section_entries(spec))
    webhook_names = find_webhook_receivers(spec.notifications, read_environment())
    receivers = [
        ReceiverResponse(
            name=name,
            source="site",
            is_webhook=name in webhook_names,
            version=compute_version(fields),
            **fields,
        )
        for name, fields in entries["receiver"].items()
    ] + [
        ReceiverResponse(name=name, source="environment", is_webhook=it.channel == "webhook")
        for name, it in create_channel_factory(services.settings).recipients.items()
    ]
    for receiver in receivers:
        if health := services.monitor.components.get(f"sink:{receiver.name}"):
            receiver.up, receiver.error = health.is_up, health.error
    document = join_sections(entries).get("notifications", {})
    return NotificationsResponse(
        receivers=receivers,
        routes_version=compute_version(spec.notifications.routes),
        routes=[
            fields
            for route, fields in zip(
                spec.notifications.routes, document.get("routes", []), strict=True
            )
            if denied_room_ids.isdisjoint(route.match.rooms)
        ],
        heartbeat=document.get("heartbeat"),
    )


@router.put("/notifications/receivers/{name}", status_code=204)
def put_receiver(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    name: ReceiverPath,
    receiver: ReceiverSpec,
) -> None:
    """Create or replace the receiver `name`. What is waiting for it goes to the new URL."""
    spec = SiteSpec(notifications=NotificationsSpec(receivers={name: receiver}))
    for _, message in find_receiver_url_errors(spec):
        raise ApiError(400, f"url: {message}")
    with services.store.begin_write() as db:
        entries = hide_receiver_secrets(build_section_entries(read_general_spec(db)))
        fields = entries["receiver"].get(name)
        preconditions.check_version(compute_version(fields) if fields else None)
        _store_secret_entries(db, "receiver", spec)


@router.delete("/notifications/receivers/{name}", status_code=204)
def delete_receiver(services: InjectedServices, name: ReceiverPath) -> None:
    """Delete the receiver `name`, which no route may name."""
    with services.store.begin_write() as db:
        notifications = read_general_spec(db).notifications
        if name not in notifications.receivers:
            raise ApiError(404, f"there is no receiver {name}")
        for path, referenced_name in iter_receiver_references(notifications):
            if referenced_name == name:
                raise ApiError(409, f"routes[{path[2]}] names the receiver {name}")
        update_section(db, "receiver", {}, [name])


@router.post("/notifications/receivers/{name}/test", dependencies=[Depends(skip_audit)])
async def send_test_message(services: InjectedServices, name: str) -> ReceiverTestResponse:
    """Send a real test message to `name`, and report the cause of a failure."""
    receivers = (await run_in_threadpool(_read_spec, services)).notifications.receivers
    channels = create_channel_factory(services.settings)
    try:
        error = await channels.send_test_message(name, receivers, read_environment())
    except LookupError as lookup_error:
        raise ApiError(404, str(lookup_error)) from None
    return ReceiverTestResponse(ok=error is None, error=error)


@router.put("/notifications/routes", status_code=204)
def put_notification_routes(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    denied_room_ids: DeniedRooms,
    routes: _JsonList,
) -> None:
    """Replace the routes with `routes`, written as in a site file."""
    with services.store.begin_write() as db:
        stored = read_general_spec(db).notifications
        preconditions.check_version(compute_version(stored.routes))
        document = {"notifications": {"receivers": stored.receivers, "routes": routes}}
        spec = _validate_document(document)
        # The order of routes matters, so those that the caller cannot see cannot be merged in.
        for route in (*stored.routes, *spec.notifications.routes):
            if not denied_room_ids.isdisjoint(route.match.rooms):
                raise ApiError(403, "a route names a room that you may not manage")
        replace_section(db, "routes", spec)


@router.put("/notifications/heartbeat", status_code=204)
def put_heartbeat(services: InjectedServices, heartbeat: HeartbeatSpec) -> None:
    spec = SiteSpec(notifications=NotificationsSpec(heartbeat=heartbeat))
    with services.store.begin_write() as db:
        _store_secret_entries(db, "heartbeat", spec)


@router.delete("/notifications/heartbeat", status_code=204)
def delete_heartbeat(services: InjectedServices) -> None:
    with services.store.begin_write() as db:
        replace_section(db, "heartbeat", SiteSpec())


@router.get("/mutes/planned", response_model_exclude_defaults=True)
def list_planned_mutes(
    services: InjectedServices, denied: InjectedDeniedSubjects, response: Response
) -> list[MuteSpec]:
    mutes = _read_spec(services).mutes
    set_entity_tag(response, compute_version(mutes))
    return [mute for mute in mutes if not _is_denied(mute, denied)]


@router.put("/mutes/planned", status_code=204)
def put_planned_mutes(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    denied: InjectedDeniedSubjects,
    mutes: _JsonList,
) -> None:
    """Replace the planned mutes that the caller can see with `mutes`, written as in a site file."""
    with services.store.begin_write() as db:
        stored = read_general_spec(db)
        preconditions.check_version(compute_version(stored.mutes))
        spec = _validate_document({"timezone": stored.timezone, "mutes": mutes})
        if any(_is_denied(mute, denied) for mute in spec.mutes):
            raise ApiError(403, "a mute names a room or sensor that you may not manage")
        hidden_mutes = [mute for mute in stored.mutes if _is_denied(mute, denied)]
        replace_section(db, "mute", spec.model_copy(update={"mutes": spec.mutes + hidden_mutes}))


def _is_denied(mute: MuteSpec, denied: DeniedSubjects) -> bool:
    return denied.contains_any(mute.rooms, mute.sensors)


def _store_secret_entries(db: Connection, kind: str, spec: SiteSpec) -> None:
    entries = build_section_entries(spec)
    restore_receiver_secrets(entries, read_section_entries(db))
    update_section(db, kind, entries[kind])
    try:
        read_general_spec(db)
    except ValidationError as error:
        raise ApiError(409, f"{kind}: {error.errors()[0]['msg']}") from None


def _validate_document(document: dict[str, Any]) -> SiteSpec:
    """Return the spec of the site file `document`, or raise `ApiError` (400).

    An unknown key is an error, since a misspelled filter would match every alarm.
    """
    try:
        spec = SiteSpec.model_validate(document, extra="forbid")
        issues = list(find_notification_errors(spec))
    except ValidationError as error:
        issues = [(details["loc"], details["msg"]) for details in error.errors()]
    for path, message in issues:
        raise ApiError(400, f"{'.'.join(map(str, path))}: {message}")
    return spec
