"""Kafka connection, topic and checkpoint settings."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, FilePath, SecretStr, field_validator, model_validator

from domain.settings.section import SettingsSection


class KafkaSettings(SettingsSection):
    url: str = Field("localhost:9092", pattern=r"^([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}(,.+:\d+)*$")
    """Bootstrap servers as `host:port`, separated by commas."""
    prefix: str = Field("sitewatch", pattern=r"^[\w.-]{1,100}$")
    """The prefix of every topic and consumer group name. Each site on a cluster needs its own."""
    partitions: int = Field(4, ge=1, le=1000)
    """Partitions per topic, which limits the number of active workers. Fixed at first start."""
    replication: int | None = Field(None, ge=1)
    """The replication factor of new topics. Unset: 3, or the broker count if that is lower."""
    retention_days: float = Field(14, gt=0)
    """The retention of new topics, which is the longest outage that loses no data."""
    create_topics: bool = True
    """Create missing topics at start."""
    checkpoint_seconds: float = Field(5, gt=0)
    """Time between checkpoints of state and offsets. Outputs do not wait for it."""
    session_seconds: float = Field(10, ge=1)
    """How long a worker without heartbeats keeps its partitions and brokers."""
    linger_seconds: float = Field(0.01, ge=0, le=1)
    """The agents' pause after a batch, without a backlog. Higher saves CPU and delays alerts."""
    poll_seconds: float = Field(10, gt=0, le=10)
    """How long Kafka may hold a fetch open while there is nothing to read. It delays no record."""
    tls: bool = False
    """Connect with TLS."""
    ca_file: FilePath | None = None
    """The CA certificates to trust instead of the system's. Turns TLS on."""
    cert_file: FilePath | None = None
    """A client certificate, with its key unless `KEY_FILE` is set. Turns TLS on."""
    key_file: Path | None = None
    """The key of the client certificate."""
    username: str | None = None
    """Turns SASL on."""
    password: SecretStr | None = None
    """The SASL password."""
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    """The SASL mechanism."""

    @field_validator("url", mode="before")
    @classmethod
    def _normalize_url(cls, url: str) -> str:
        return url.replace("kafka://", "").replace(";", ",").replace(" ", "")

    @model_validator(mode="after")
    def _validate_credentials(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("a username and a password go together")
        return self
