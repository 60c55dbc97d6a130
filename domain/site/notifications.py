"""The site file's `notifications` and `mutes` sections."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime, tzinfo
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from domain.durations import Duration, parse_duration
from domain.errors import InputError
from domain.flows.fields import OneOrMore, Tags
from domain.flows.spec import CaseInsensitive, ScheduleSpec, ShortName, TimeOfDay
from domain.severity import Severity
from domain.site.fields import VARIABLE_REFERENCE, DevEui, FactoryId, Id, Label
from domain.site.model import SiteFileModel
from domain.site.receiver_urls import (
    is_webhook_url,
    resolve_variables,
    validate_http_url,
    validate_receiver_url,
)

NEVER = "never"
RABBITMQ_RECEIVER = "rabbitmq-alarms"

_RESERVED_NAME = re.compile(rf"(webhook|telegram)-[0-9a-f]{{8}}|{RABBITMQ_RECEIVER}")


def _validate_repeat_interval(text: str) -> str:
    if text.strip().lower() == NEVER:
        return NEVER
    if parse_duration(text) < 1:
        raise ValueError(f"must be at least 1s, or {NEVER}")
    return text


def _validate_receiver_name(name: str) -> str:
    if not name.isprintable() or "/" in name:
        raise ValueError("must be a receiver's name, without '/' or control characters")
    if _RESERVED_NAME.fullmatch(name):
        raise ValueError("is reserved for a recipient from environment variables")
    return name


def _allow_variables(validate_url: Callable[[str], str]) -> AfterValidator:
    """Return a validator that defers `validate_url` for a URL that contains `${NAME}`."""
    return AfterValidator(
        lambda text: text.strip() if VARIABLE_REFERENCE.search(text) else validate_url(text)
    )


_Lowercase = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)
ReceiverName = Annotated[ShortName, AfterValidator(_validate_receiver_name)]
_ReceiverNames = Annotated[OneOrMore[ReceiverName], Field(max_length=100)]
OptionalReason = Literal["reminder", "escalation", "acknowledged"]


class ReceiverSpec(SiteFileModel):
    """`${NAME}` in `url` and `secret` is resolved by the worker that delivers."""

    url: Annotated[str, Field(max_length=4096), _allow_variables(validate_receiver_url)] = Field(
        repr=False
    )
    secret: Annotated[str, Field(max_length=4096)] | None = Field(None, repr=False)
    """The key that signs a webhook's requests."""
    reasons: OneOrMore[Annotated[OptionalReason, _Lowercase]] = Field(default_factory=list)
    """What a webhook gets in addition to openings and clearings."""
    per_minute: float | None = Field(None, gt=0)
    """The maximum number of messages per minute."""


class MatchSpec(SiteFileModel):
    """An alarm must pass every filter that is not empty, by matching one of its values."""

    severity: OneOrMore[Annotated[Severity, _Lowercase]] = Field(default_factory=list)
    types: OneOrMore[Annotated[ShortName, CaseInsensitive]] = Field(default_factory=list)
    flows: OneOrMore[Label] = Field(default_factory=list)
    rooms: OneOrMore[Id] = Field(default_factory=list)
    room_tags: Tags = Field(default_factory=list)
    sensor_tags: Tags = Field(default_factory=list)
    buildings: OneOrMore[Id] = Field(default_factory=list)
    factories: OneOrMore[FactoryId] = Field(default_factory=list)
    schedules: list[ScheduleSpec] = Field(default_factory=list, max_length=1000)


class EscalationSpec(SiteFileModel):
    after: Duration
    receivers: _ReceiverNames = Field(min_length=1)


class RouteSpec(SiteFileModel):
    match: MatchSpec = MatchSpec()
    receivers: _ReceiverNames
    continue_matching: bool = Field(False, alias="continue")
    group_wait: Duration | None = None
    repeat_after: (
        Annotated[str, Field(max_length=50), AfterValidator(_validate_repeat_interval)] | None
    ) = None
    escalate: list[EscalationSpec] = Field(default_factory=list, max_length=20)
    digest_at: TimeOfDay | None = None


class HeartbeatSpec(SiteFileModel):
    url: Annotated[str, Field(max_length=4096), _allow_variables(validate_http_url)] = Field(
        repr=False
    )


class NotificationsSpec(SiteFileModel):
    receivers: dict[ReceiverName, ReceiverSpec] = Field(default_factory=dict, max_length=200)
    routes: list[RouteSpec] = Field(default_factory=list, max_length=1000)
    heartbeat: HeartbeatSpec | None = None


def find_webhook_receivers(spec: NotificationsSpec, environ: Mapping[str, str]) -> frozenset[str]:
    """Return the receivers of `spec` that are signed webhooks, as far as `environ` reveals it."""
    names = set()
    for name, receiver in spec.receivers.items():
        try:
            is_webhook = is_webhook_url(resolve_variables(receiver.url, environ).strip())
        except (InputError, ValueError):
            is_webhook = bool(receiver.secret or receiver.reasons)
        if is_webhook:
            names.add(name)
    return frozenset(names)


class MuteSpec(SiteFileModel):
    """A planned mute. A time without an offset is in the site's time zone."""

    rooms: OneOrMore[Id] = Field(default_factory=list)
    sensors: OneOrMore[DevEui] = Field(default_factory=list)
    buildings: OneOrMore[Id] = Field(default_factory=list)
    factories: OneOrMore[FactoryId] = Field(default_factory=list)
    starts_at: datetime | None = Field(None, alias="from")
    until: datetime
    include_critical: bool = False
    comment: Label | None = None

    @model_validator(mode="after")
    def _validate_subjects(self) -> Self:
        if not (self.rooms or self.sensors or self.buildings or self.factories):
            raise ValueError("must name rooms, sensors, buildings or factories")
        return self

    def get_interval(self, timezone: tzinfo) -> tuple[float, float]:
        """Return the start and the end as timestamps."""
        start, end = (
            time.replace(tzinfo=time.tzinfo or timezone).timestamp() if time else 0.0
            for time in (self.starts_at, self.until)
        )
        return start, end
