"""Settings of the sinks. A sink without an address is disabled."""

import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    SecretStr,
    model_validator,
)
from pydantic_settings import NoDecode

from domain.settings.section import SettingsSection


def _build_url_validator(*schemes: str, allow_credentials: bool = True) -> AfterValidator:
    """Return a validator for URLs with one of `schemes`.

    Its errors never include the URL, which may contain a password.
    """

    def validate_url(value: str | SecretStr) -> str | SecretStr:
        try:
            url = urlsplit(value if isinstance(value, str) else value.get_secret_value())
            is_valid = url.scheme in schemes and url.hostname and url.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise ValueError(
                f"expected {' or '.join(f'{scheme}://host' for scheme in schemes)}, "
                "with any special character of a password percent-encoded"
            )
        if not allow_credentials and "@" in url.netloc:
            raise ValueError("credentials do not belong in this address")
        return value

    return AfterValidator(validate_url)


HttpUrl = Annotated[str, _build_url_validator("http", "https", allow_credentials=False)]


class InfluxSettings(SettingsSection):
    url: HttpUrl | None = None
    """InfluxDB, such as `http://localhost:8086`."""
    token: SecretStr | None = None
    """A token that may write to and read the bucket. For InfluxDB 1.8, `user:password`."""
    org: str = "sitewatch"
    """The organisation that owns the bucket."""
    bucket: str = "sitewatch"
    """The bucket, which must exist."""
    measurement: str = Field("sensor_telemetry", pattern=r"^[A-Za-z][\w.-]*$")
    """The measurement of accepted readings."""
    anomaly_measurement: str = Field("sensor_anomaly", pattern=r"^[A-Za-z][\w.-]*$")
    """The measurement of suspect readings."""
    ca_file: FilePath | None = None
    """CA certificates to trust instead of the system's."""


class ElasticsearchSettings(SettingsSection):
    url: Annotated[SecretStr, _build_url_validator("http", "https")] | None = None
    """Elasticsearch or OpenSearch, such as `http://localhost:9200`."""
    index: str = Field("4iren-sensor-anomaly-log", pattern=r"^[a-z0-9][a-z0-9_.+-]{0,254}$")
    """The index of anomaly documents, created if missing."""
    username: str | None = None
    """The user, for basic authentication."""
    password: SecretStr | None = None
    """The user's password."""
    api_key: SecretStr | None = None
    """An encoded API key, used instead of a username and password."""
    ca_file: FilePath | None = None
    """CA certificates to trust instead of the system's."""

    @model_validator(mode="after")
    def _validate_credentials(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("USERNAME and PASSWORD must be set together")
        return self


class RedisSettings(SettingsSection):
    url: Annotated[SecretStr, _build_url_validator("redis", "rediss")] | None = None
    """Redis, such as `redis://user:password@localhost:6379/0`; `rediss://` for TLS."""
    context_prefix: str = "env:context:"
    """Key prefix of a room's latest values; the room id is appended."""
    ca_file: FilePath | None = None
    """CA certificates to trust instead of the system's."""


_AmqpName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,127}$")]


class RabbitSettings(SettingsSection):
    url: Annotated[SecretStr, _build_url_validator("amqp", "amqps")] | None = None
    """RabbitMQ, such as `amqp://user:password@localhost/vhost`; `amqps://` for TLS."""
    sensor_exchange: _AmqpName = "4iren.sensor.exchange"
    """The exchange of sensor messages."""
    sensor_key: _AmqpName = "sensor.processed.rule"
    """The routing key of sensor messages."""
    alert_exchange: _AmqpName = "alert.events"
    """The exchange of alerts, alarms and flow failures."""
    urgent_prefix: _AmqpName = "alert.urgent"
    """Routing key prefix of `SENSOR_ANOMALY` and `COMFORT_LIMIT_EXCEEDED` alerts."""
    digest_prefix: _AmqpName = "alert.digest"
    """Routing key prefix of `VENTILATION_RECOMMEND` alerts."""
    own_prefix: _AmqpName = "sitewatch"
    """Routing key prefix of other alerts, of alarms and of flow failures."""
    fallback_queue: _AmqpName = "sitewatch.unrouted-alerts"
    """Queue for alerts that no other queue is bound for."""
    fallback_length: int = Field(100_000, ge=1)
    """Maximum length of a newly declared fallback queue. The oldest alerts are dropped."""
    ca_file: FilePath | None = None
    """CA certificates to trust instead of the system's."""


class NotificationRoute(SettingsSection):
    """A recipient of alarms. An empty `rooms` or `types` filter matches every alarm."""

    to: str = Field(min_length=1, coerce_numbers_to_str=True, repr=False)
    rooms: frozenset[int] = frozenset()
    types: frozenset[str] = frozenset()


def _parse_routes(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    routes = []
    for entry in filter(str.strip, re.sub(r"\s*([,=])\s+", r"\1", text).split(";")):
        to, *filters = entry.split()
        route: dict[str, Any] = {"to": to}
        for name, _, values in (part.partition("=") for part in filters):
            if name.lower() not in ("rooms", "types") or not values:
                raise ValueError("expected `RECIPIENT rooms=1,2 types=A,B; RECIPIENT ...`")
            route[name.lower()] = values.upper().strip(",").split(",")
        routes.append(route)
    return routes


class WebhookRoute(NotificationRoute):
    to: Annotated[str, _build_url_validator("http", "https")] = Field(repr=False)


class ChatRoute(NotificationRoute):
    to: str = Field(pattern=r"^(-?\d+|@\w+)$")


class WebhookSettings(SettingsSection):
    url: Annotated[tuple[WebhookRoute, ...], NoDecode, BeforeValidator(_parse_routes)] = ()
    """Where to post alarms: `URL [rooms=1,2] [types=A,B]`, several separated by `;`."""
    secret: SecretStr | None = None
    """The key that signs each request. Required with a URL."""
    per_minute: float = Field(600, gt=0)
    """Maximum requests per minute to each URL."""
    ca_file: FilePath | None = None
    """CA certificates to trust instead of the system's."""

    @model_validator(mode="after")
    def _require_secret(self) -> Self:
        if self.url and not self.secret:
            raise ValueError("URL requires a SECRET to sign requests")
        return self


class TelegramSettings(SettingsSection):
    token: SecretStr | None = None
    """The bot's token."""
    chats: Annotated[tuple[ChatRoute, ...], NoDecode, BeforeValidator(_parse_routes)] = ()
    """Where to send alarms: `CHAT_ID [rooms=1,2] [types=A,B]`, several separated by `;`."""
    url: HttpUrl = "https://api.telegram.org"
    """The Bot API server."""
    per_minute: float = Field(20, gt=0)
    """Maximum messages per minute to each chat. Telegram allows 20 for a group."""

    @model_validator(mode="after")
    def _validate_token_and_chats(self) -> Self:
        if bool(self.token) != bool(self.chats):
            raise ValueError("TOKEN and CHATS must be set together")
        return self
