"""Settings of the HTTP API."""

from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    FilePath,
    HttpUrl,
    IPvAnyNetwork,
    SecretStr,
    model_validator,
)
from pydantic_settings import NoDecode

from app.api.defaults import DEFAULT_API_PORT
from domain.settings.section import SettingsSection


def _split_list(value: Any) -> Any:
    return value.lower().replace(",", " ").split() if isinstance(value, str) else value


class ApiSettings(SettingsSection):
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs an account, `TOKEN` or `GATEWAYS`."""
    port: int = Field(DEFAULT_API_PORT, ge=0, le=65535)
    """The port of the API, the console, health and metrics."""
    cert_file: FilePath | None = None
    """A PEM certificate chain, with its key unless `KEY_FILE` is set. Turns TLS on."""
    key_file: FilePath | None = None
    """The key of the certificate."""
    session_days: float = Field(14, gt=0, le=400)
    """How long a sign-in lasts."""
    token: SecretStr | None = Field(None, min_length=1)
    """Once set, callers send it as `Authorization: Bearer TOKEN`."""
    input_token: SecretStr | None = Field(None, min_length=16)
    """The bearer token of the HTTP input for webhooks, which permits nothing else."""
    gateways: Annotated[tuple[IPvAnyNetwork, ...], NoDecode, BeforeValidator(_split_list)] = ()
    """Addresses or networks that may call without the token, separated by commas."""
    allowed_hosts: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_list)] = ()
    """Names accepted in `Host` beside loopback's. Unset and off loopback: any."""
    max_body_bytes: int = Field(1024 * 1024, ge=1024)
    """The largest request body."""
    max_upload_bytes: int = Field(64 * 1024 * 1024, ge=1024)
    """The largest recording that can be uploaded for a backtest."""

    @model_validator(mode="after")
    def _require_distinct_tokens(self) -> Self:
        if self.input_token is not None and self.input_token == self.token:
            raise ValueError("SITEWATCH_API_INPUT_TOKEN must differ from SITEWATCH_API_TOKEN")
        return self


class CoreSettings(SettingsSection):
    url: HttpUrl | None = None
    """The Core service, which says who may manage a room. Unset: the role alone decides."""
    timeout_seconds: float = Field(3, gt=0)
    """How long Core may take to answer."""
    cache_seconds: float = Field(10, ge=0)
    """How long an answer of Core is reused."""
