"""Routes for the MQTT broker of each building. No response contains a password."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Path, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, field_validator
from sqlalchemy import Connection

from app.api.authorization import require_admin
from app.api.errors import ApiError
from app.api.models import AnyId, ApiModel, BuildingId
from app.api.preconditions import InjectedPreconditions, Preconditions, compute_version
from app.api.services import ApiServices, InjectedServices
from bridges.control_store.brokers import StoredBroker, delete_brokers, read_brokers, upsert_brokers
from bridges.control_store.metrics import protect_used_metrics
from bridges.control_store.sensors import read_assignments
from bridges.control_store.variables import read_environment
from bridges.mqtt.probe import probe_broker
from domain.errors import InputError
from domain.flows.fields import OneOrMore
from domain.site.fields import VARIABLE_REFERENCE, Id, Label, TopicFilter
from domain.site.spec import BrokerSpec, compile_broker

_PASSWORD_REQUIRED_MESSAGE = "the stored password is not sent to a new address, so send it again"

router = APIRouter(prefix="/api", tags=["brokers"], dependencies=[Depends(require_admin)])


class BrokerChange(BrokerSpec):
    """An omitted `password` is kept if `username` is set and `brokerUrl` is unchanged."""

    server_name: Label
    topic: OneOrMore[TopicFilter] = Field(min_length=1, max_length=100)
    """A list of filters, or filters joined by commas."""

    @field_validator("topic", mode="before")
    @classmethod
    def _split_topic_filters(cls, topic: Any) -> Any:
        return (
            [topic_filter.strip() for topic_filter in topic.split(",")]
            if isinstance(topic, str)
            else topic
        )


class NewBroker(BrokerChange):
    building_id: Id


class BrokerMetadata(ApiModel):
    id: int
    building_id: int
    server_name: str
    broker_url: str
    username: str | None


class BrokerResponse(BrokerMetadata):
    topic: str
    """Several filters are joined by commas. Sending the value back unchanged keeps them."""


class SiteBroker(BrokerMetadata):
    topics: list[str]
    has_password: bool
    enabled: bool
    state: Literal["connected", "down", "disabled", "unknown"]
    """`unknown` if the subscriber runs in another worker, or is still connecting."""
    error: str | None
    version: str


def _build_metadata_fields(broker: StoredBroker) -> dict[str, Any]:
    public_fields = {"building_id", "server_name", "broker_url", "username"}
    return {"id": broker.id, **broker.spec.model_dump(include=public_fields)}


def _compute_broker_version(broker: StoredBroker) -> str:
    return compute_version([_build_metadata_fields(broker), broker.spec.topic])


def _build_broker_response(broker: StoredBroker) -> BrokerResponse:
    return BrokerResponse(**_build_metadata_fields(broker), topic=",".join(broker.spec.topic))


def _find_broker(services: ApiServices, building_id: int) -> StoredBroker | None:
    with services.store.begin_read() as db:
        return read_brokers(db).get(building_id)


async def _get_broker_or_404(services: InjectedServices, building_id: BuildingId) -> StoredBroker:
    if broker := await run_in_threadpool(_find_broker, services, building_id):
        return broker
    raise ApiError(404, f"building {building_id} has no broker")


ExistingBroker = Annotated[StoredBroker, Depends(_get_broker_or_404)]


def _reject_variable_references(spec: BrokerSpec, stored_spec: BrokerSpec | None) -> None:
    """Raise `ApiError` (400) if `spec` has a `${NAME}` that `stored_spec` lacks at the same URL.

    Otherwise a client could make the worker send any environment variable to any broker.
    """
    is_same_url = stored_spec is not None and stored_spec.broker_url == spec.broker_url
    for field_name in ("broker_url", "username", "password"):
        value = getattr(spec, field_name)
        if VARIABLE_REFERENCE.search(value or "") and not (
            is_same_url and value == getattr(stored_spec, field_name)
        ):
            raise ApiError(400, "${NAME} can be set only by a site file; send the value itself")


async def _probe_and_save_broker(
    services: ApiServices,
    spec: BrokerSpec,
    stored_broker: StoredBroker | None,
    error_hint: str = "",
) -> StoredBroker:
    """Test the connection to `spec`, then store it.

    Raise `ApiError`: 400, ending in `error_hint`, if the connection fails, or 409 if a concurrent
    request has changed `stored_broker`.
    """
    _reject_variable_references(spec, stored_broker.spec if stored_broker else None)
    if spec.enabled:
        try:
            await probe_broker(compile_broker(spec, read_environment()), services.settings.mqtt)
        except InputError as error:
            raise ApiError(400, f"cannot use this broker: {error}{error_hint}") from None

    def save_broker() -> StoredBroker:
        with services.store.begin_write() as db:
            if read_brokers(db).get(spec.building_id) != stored_broker:
                raise ApiError(409, "another request has just changed this building's broker")
            upsert_brokers(db, [spec])
            return read_brokers(db)[spec.building_id]

    return await run_in_threadpool(save_broker)


@router.post("/processing/mqtt", status_code=201)
async def add_broker(services: InjectedServices, spec: NewBroker) -> BrokerResponse:
    """Add the broker of `buildingId` if a test connection succeeds."""
    if await run_in_threadpool(_find_broker, services, spec.building_id):
        raise ApiError(409, f"building {spec.building_id} already has a broker")
    return _build_broker_response(await _probe_and_save_broker(services, spec, None))


@router.get("/processing/mqtt/building/{buildingId}", response_model=BrokerResponse)
def get_broker(services: InjectedServices, building_id: BuildingId) -> BrokerResponse | Response:
    """Return the broker of `buildingId`, or an empty body if it has none."""
    broker = _find_broker(services, building_id)
    return _build_broker_response(broker) if broker else Response()


@router.put("/processing/mqtt/building/{buildingId}", name="change_broker")
async def update_broker(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    stored_broker: ExistingBroker,
    change: BrokerChange,
) -> BrokerResponse:
    """Update the broker of `buildingId` if a test connection with the new settings succeeds."""
    preconditions.check_version(_compute_broker_version(stored_broker))
    retained_fields: dict[str, Any] = {"building_id": stored_broker.spec.building_id}
    error_hint = ""
    if "enabled" not in change.model_fields_set:
        retained_fields["enabled"] = stored_broker.spec.enabled
    # Compare the joined form, because a stored filter may contain a comma.
    if ",".join(change.topic) == _build_broker_response(stored_broker).topic:
        retained_fields["topic"] = stored_broker.spec.topic
    if stored_broker.spec.password and change.username and not change.password:
        if change.broker_url == stored_broker.spec.broker_url:
            retained_fields["password"] = stored_broker.spec.password
        elif preconditions.is_strict or not retained_fields.get("enabled", change.enabled):
            raise ApiError(400, _PASSWORD_REQUIRED_MESSAGE)
        else:
            error_hint = f"; {_PASSWORD_REQUIRED_MESSAGE}"
    return _build_broker_response(
        await _probe_and_save_broker(
            services, change.model_copy(update=retained_fields), stored_broker, error_hint
        )
    )


def _delete_broker(db: Connection, preconditions: Preconditions, building_id: int) -> None:
    """Delete the broker of `building_id` and its sensors.

    Sensors that have a room stay if the request is strict, or if another building has the same
    broker: which of the two a sensor counts under depends on the order of its deliveries.
    """
    urls = {key: broker.spec.broker_url for key, broker in read_brokers(db).items()}
    is_shared = urls.pop(building_id) in urls.values()
    keeps_assigned = is_shared or preconditions.is_strict
    delete_brokers(db, [building_id], read_assignments(db) if keeps_assigned else ())


@router.delete("/processing/mqtt/building/{buildingId}", status_code=204)
def delete_building_broker(
    services: InjectedServices, preconditions: InjectedPreconditions, building_id: BuildingId
) -> None:
    """Delete the broker of `buildingId`, if any, and the building's sensors."""
    with services.store.begin_write() as db, protect_used_metrics(db):
        if building_id in read_brokers(db):
            _delete_broker(db, preconditions, building_id)


@router.delete("/processing/mqtt/{id}", status_code=204)
def delete_broker(
    services: InjectedServices,
    preconditions: InjectedPreconditions,
    broker_id: Annotated[AnyId, Path(alias="id")],
) -> None:
    """Delete the broker `id`, if it exists, and its building's sensors."""
    with services.store.begin_write() as db, protect_used_metrics(db):
        for building_id, broker in read_brokers(db).items():
            if broker.id == broker_id:
                _delete_broker(db, preconditions, building_id)


@router.get("/site/brokers")
def list_brokers(services: InjectedServices) -> list[SiteBroker]:
    with services.store.begin_read() as db:
        brokers = read_brokers(db)
    components, site_brokers = services.monitor.components, []
    for building_id, broker in brokers.items():
        component = components.get(f"broker-settings:{building_id}") or components.get(
            f"broker:{building_id}"
        )
        state = "unknown" if component is None else "connected" if component.is_up else "down"
        fields = {
            "topics": broker.spec.topic,
            "has_password": bool(broker.spec.password),
            "enabled": broker.spec.enabled,
            "version": _compute_broker_version(broker),
            "state": state if broker.spec.enabled else "disabled",
            "error": component.error if component else None,
        }
        site_brokers.append(SiteBroker.model_validate(_build_metadata_fields(broker) | fields))
    return site_brokers


@router.patch("/site/brokers/{buildingId}", status_code=204)
async def enable_broker(
    services: InjectedServices,
    stored_broker: ExistingBroker,
    enabled: Annotated[bool, Body(embed=True)],
) -> None:
    """Subscribe or unsubscribe according to `enabled`. Settings and sensors are kept."""
    if enabled != stored_broker.spec.enabled:
        await _probe_and_save_broker(
            services, stored_broker.spec.model_copy(update={"enabled": enabled}), stored_broker
        )
