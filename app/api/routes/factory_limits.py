"""Routes that list a factory in the site and set its own limits."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Response

from app.api.authorization import require_admin, require_user
from app.api.errors import ApiError
from app.api.preconditions import InjectedPreconditions, compute_version, set_entity_tag
from app.api.services import InjectedServices
from bridges.control_store.factories import read_factory_limits, write_factory_limits
from domain.site.factories import FactoryLimits, build_default_limits
from domain.site.fields import FactoryId

router = APIRouter(prefix="/api/site", tags=["factories"])

_LIMITS_PATH = "/factories/{factoryId}/limits"

FactoryIdPath = Annotated[FactoryId, Path(alias="factoryId")]


@router.get("/factory-limits", dependencies=[Depends(require_admin)])
def list_factory_limits(services: InjectedServices) -> dict[str, Any]:
    """Return the default limits, and each listed factory's own limits with their version."""
    with services.store.begin_read() as db:
        limits_by_factory = read_factory_limits(db)
    return {
        "defaults": build_default_limits(services.settings.factory),
        "factories": [
            {
                "factoryId": factory_id,
                "limits": limits.model_dump(by_alias=True, exclude_defaults=True),
                "version": compute_version(limits),
            }
            for factory_id, limits in limits_by_factory.items()
        ],
    }


@router.get(
    _LIMITS_PATH, dependencies=[Depends(require_user)], response_model_exclude_defaults=True
)
def get_factory_limits(
    services: InjectedServices, response: Response, factory_id: FactoryIdPath
) -> FactoryLimits:
    """Return the limits in which the listed factory `factoryId` differs from the defaults."""
    with services.store.begin_read() as db:
        limits = read_factory_limits(db).get(factory_id)
    if limits is None:
        raise ApiError(404, f"factory {factory_id} is not listed in the site")
    set_entity_tag(response, compute_version(limits))
    return limits


@router.put(_LIMITS_PATH, status_code=204, dependencies=[Depends(require_admin)])
def put_factory_limits(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    factory_id: FactoryIdPath,
    limits: FactoryLimits,
) -> None:
    """List `factoryId` in the site, and replace its limits. `{}` selects the defaults."""
    with services.store.begin_write() as db:
        limits_by_factory = read_factory_limits(db)
        stored_limits = limits_by_factory.get(factory_id)
        preconditions.check_version(compute_version(stored_limits) if stored_limits else None)
        write_factory_limits(db, limits_by_factory | {factory_id: limits})


@router.delete(_LIMITS_PATH, status_code=204, dependencies=[Depends(require_admin)])
def unlist_factory(services: InjectedServices, factory_id: FactoryIdPath) -> None:
    """Remove `factoryId` and its limits from the site. Its messages are still scored."""
    with services.store.begin_write() as db:
        limits_by_factory = read_factory_limits(db)
        if limits_by_factory.pop(factory_id, None) is None:
            raise ApiError(404, f"factory {factory_id} is not listed in the site")
        write_factory_limits(db, limits_by_factory)
