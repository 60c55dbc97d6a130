"""Settings shared by all MQTT subscribers. The brokers are configured in the site."""

from pydantic import Field, FilePath

from domain.settings.section import SettingsSection


class MqttSettings(SettingsSection):
    client_prefix: str | None = Field(None, pattern=r"^[\w.-]{1,100}$")
    """Client id prefix. Default: the Kafka prefix, then the start of the installation's id."""
    keepalive_seconds: int = Field(30, ge=1, le=65535)
    """MQTT keepalive. A broker that sends nothing for twice this time is unreachable."""
    timeout_seconds: float = Field(10, gt=0)
    """Timeout for the broker to accept a connection or a subscription."""
    buffer_bytes: int = Field(16 * 1024 * 1024, ge=1)
    """Bytes buffered per broker for Kafka before the bridge stops reading."""
    ca_file: FilePath | None = None
    """CA certificates to trust instead of the system's."""
    cert_file: FilePath | None = None
    """Client certificate, including its private key unless `KEY_FILE` is set."""
    key_file: FilePath | None = None
    """Private key of the client certificate."""
