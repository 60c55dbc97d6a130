"""Routes for device profiles, inputs, unmapped keys and the payload preview."""

import json
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Body, Depends, Path, Response
from pydantic import ConfigDict

from app.api.audit import skip_audit
from app.api.authorization import require_admin, require_sensor_access
from app.api.errors import ApiError
from app.api.models import ApiModel, SensorPath
from app.api.preconditions import InjectedPreconditions, compute_version, set_entity_tag
from app.api.services import InjectedServices
from app.inspection.preview import EXPLANATIONS, PayloadInspector
from bridges.control_store import sections, sensors
from bridges.control_store.metrics import protect_used_metrics
from bridges.control_store.profiles import check_profile_references
from bridges.control_store.unmapped_keys import parse_unmapped_keys
from domain.site.fields import Label
from domain.site.inputs import InputSpec
from domain.site.profiles import ProfileSpec
from domain.site.spec import SiteSpec

router = APIRouter(prefix="/api/site", tags=["devices"], dependencies=[Depends(require_admin)])

ProfileName = Annotated[Label, Path()]


class UnmappedKeyResponse(ApiModel):
    key: str
    raw_value: str
    """The last value, as JSON text of up to 100 characters."""
    reason: str
    explanation: str
    seen_at: float


class PreviewRequest(ApiModel):
    model_config = ConfigDict(extra="forbid")

    payload: Any
    """An uplink, a decoder's output or an input's message, as JSON or as text."""
    topic: str | None = None
    profile: ProfileSpec | None = None
    """An unsaved profile that applies whichever sensor sent the payload."""


@router.get("/profiles")
def list_profiles(services: InjectedServices, response: Response) -> dict[str, dict[str, Any]]:
    """Return the device profiles by name, as in a site file."""
    with services.store.begin_read() as db:
        profiles = sections.read_section_entries(db)["profile"]
    set_entity_tag(response, compute_version(profiles))
    return profiles


@router.put("/profiles/{name:path}", status_code=204)
def set_profile(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    name: ProfileName,
    profile: ProfileSpec,
) -> None:
    """Create or replace the profile `name`. It applies from the next uplink."""
    entries = sections.build_section_entries(SiteSpec(profiles={name: profile}))["profile"]
    with services.store.begin_write() as db, protect_used_metrics(db):
        preconditions.check_version(compute_version(sections.read_section_entries(db)["profile"]))
        sections.update_section(db, "profile", entries)


@router.delete("/profiles/{name:path}", status_code=204)
def delete_profile(services: InjectedServices, name: ProfileName) -> None:
    """Delete the profile `name`, unless a sensor or an input names it."""
    with services.store.begin_write() as db, protect_used_metrics(db):
        sections.update_section(db, "profile", {}, [name])
        check_profile_references(db)


@router.get("/inputs")
def list_inputs(services: InjectedServices, response: Response) -> list[dict[str, Any]]:
    """Return the inputs, as in a site file."""
    with services.store.begin_read() as db:
        inputs = sections.read_section_entries(db)["input"]
    set_entity_tag(response, compute_version(inputs))
    return list(inputs.values())


@router.put("/inputs", status_code=204)
def set_inputs(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    inputs: Annotated[list[InputSpec], Body(max_length=100)],
) -> None:
    """Replace all inputs with `inputs`. Brokers subscribe to their topics at once."""
    with services.store.begin_write() as db:
        preconditions.check_version(compute_version(sections.read_section_entries(db)["input"]))
        sections.replace_section(db, "input", SiteSpec(inputs=inputs))
        check_profile_references(db)


@router.get("/sensors/{devEui}/unmapped-keys", dependencies=[Depends(require_sensor_access)])
def list_unmapped_keys(
    services: InjectedServices, dev_eui: SensorPath
) -> list[UnmappedKeyResponse]:
    """List each key of `devEui` that gave no metric or could not be read, with its last value."""
    with services.store.begin_read() as db:
        row = sensors.get_sensors(db, [dev_eui]).get(dev_eui)
    if row is None:
        raise ApiError(404, f"there is no sensor {dev_eui}")
    return [
        UnmappedKeyResponse(
            key=key,
            raw_value=raw_value,
            reason=reason,
            explanation=EXPLANATIONS[reason],
            seen_at=seen_at,
        )
        for key, (reason, raw_value, seen_at) in sorted(
            parse_unmapped_keys(row.unmapped_keys).items()
        )
    ]


@router.post("/inspect", dependencies=[Depends(skip_audit)])
def inspect_payload(services: InjectedServices, request: PreviewRequest) -> dict[str, Any]:
    """Show what each key of `payload` would become and why, with a profile to start from."""
    site = services.site()
    payload = request.payload if isinstance(request.payload, str) else json.dumps(request.payload)
    inspector = PayloadInspector(site, request.profile)
    preview = inspector.preview_message(payload.encode(errors="replace"), request.topic)
    response: dict[str, Any] = msgspec.to_builtins(preview)
    return response
