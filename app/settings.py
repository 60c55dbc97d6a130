"""Settings, read from `SITEWATCH_*` environment variables and a `.env` file."""

import socket
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FilePath, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from app.api.settings import ApiSettings, CoreSettings
from app.serve.settings import KAFKA_ADDRESS_FILE, ServeSettings
from bridges.common.aws_settings import DynamoSettings, ObjectSettings
from bridges.control_store.settings import StoreSettings
from bridges.control_store.variables import ENV_ENCODING, ENV_FILE
from bridges.core_service.settings import ContextSettings
from bridges.history.settings import HistorySettings
from bridges.kafka.settings import KafkaSettings
from bridges.mqtt.settings import MqttSettings
from bridges.sinks.settings import (
    ElasticsearchSettings,
    InfluxSettings,
    RabbitSettings,
    RedisSettings,
    TelegramSettings,
    WebhookSettings,
)
from domain.errors import InputError
from domain.settings.stages import StageSettings

ENV_PREFIX = "SITEWATCH_"

WorkerRole = Literal["bridge", "agents", "sinks", "api"]


class AppSettings(BaseSettings, StageSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX,
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
        env_file=ENV_FILE,
        env_file_encoding=ENV_ENCODING,
        extra="ignore",
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )

    site: FilePath | None = None
    """A site file. A worker applies it at start if its content has changed."""
    data: Path = Path("sitewatch-data")
    """The directory of the default control store and history, and of the servers of `serve`."""
    roles: Annotated[frozenset[WorkerRole], NoDecode] = Field(
        frozenset({"bridge", "agents", "sinks", "api"}), min_length=1
    )
    """What this worker runs, separated by commas."""
    logs: Literal["text", "json"] = "text"
    """The format of log lines."""

    kafka: KafkaSettings = KafkaSettings()
    mqtt: MqttSettings = MqttSettings()
    influxdb: InfluxSettings = InfluxSettings()
    elasticsearch: ElasticsearchSettings = ElasticsearchSettings()
    redis: RedisSettings = RedisSettings()
    rabbitmq: RabbitSettings = RabbitSettings()
    webhook: WebhookSettings = WebhookSettings()
    telegram: TelegramSettings = TelegramSettings()
    dynamodb: DynamoSettings = DynamoSettings()
    objects: ObjectSettings = ObjectSettings()
    store: StoreSettings = StoreSettings()
    history: HistorySettings = HistorySettings()
    context: ContextSettings = ContextSettings()
    core: CoreSettings = CoreSettings()
    api: ApiSettings = ApiSettings()
    serve: ServeSettings = ServeSettings()

    @property
    def has_kafka_url(self) -> bool:
        return "url" in self.kafka.model_fields_set

    def replace_kafka_url(self, url: str) -> Self:
        return self.model_copy(update={"kafka": self.kafka.model_copy(update={"url": url})})

    @field_validator("roles", mode="before")
    @classmethod
    def _split_roles(cls, roles: Any) -> Any:
        return roles.lower().replace(",", " ").split() if isinstance(roles, str) else roles

    @model_validator(mode="after")
    def _set_default_console_url(self) -> Self:
        if self.notifications.console_url is None:
            host = self.api.host
            if host in ("0.0.0.0", "::"):
                host = next(iter(self.api.allowed_hosts), None) or socket.gethostname()
            url = f"http://{f'[{host}]' if ':' in host else host}:{self.api.port}"
            self.notifications = self.notifications.model_copy(update={"console_url": url})
        return self


def load_settings() -> AppSettings:
    """Return the settings. Raise `InputError` with the name of each invalid variable.

    If no Kafka URL is set, it is that of the Kafka that `sitewatch serve` runs in `data`, if any.
    """
    settings = load_configured_settings()
    if settings.has_kafka_url:
        return settings
    try:
        return settings.replace_kafka_url((settings.data / KAFKA_ADDRESS_FILE).read_text())
    except OSError:
        return settings


def load_configured_settings() -> AppSettings:
    """Return the settings of the environment alone. Raise `InputError` if one is invalid."""
    try:
        return AppSettings()
    except ValidationError as error:
        messages = [
            f"{ENV_PREFIX}{'_'.join(map(str, details['loc'][:2])).upper()}: "
            + ("no such setting" if details["type"] == "extra_forbidden" else details["msg"])
            for details in error.errors()
        ]
        raise InputError("\n".join(messages)) from None
    except SettingsError as error:
        raise InputError(f"{ENV_PREFIX}* settings: {error}") from None
