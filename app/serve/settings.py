"""Settings of `sitewatch serve`."""

from pathlib import Path

from pydantic import Field

from domain.settings.section import SettingsSection

KAFKA_ADDRESS_FILE = Path("kafka", "address")
"""The file in the data directory from which other commands read the local Kafka's address."""


class ServeSettings(SettingsSection):
    programs: Path | None = None
    """Where Java, Kafka and Mosquitto are installed. Unset: `programs` in `DATA`."""
    kafka_port: int | None = Field(None, ge=1, le=65535)
    """The loopback port of the local Kafka. Unset: a free one, which is kept while it is free."""
    kafka_heap_megabytes: int = Field(256, ge=64)
    """The largest Java heap of the local Kafka."""
    broker_host: str = Field("127.0.0.1", pattern=r"^[\w.:-]+$")
    """The address on which `--with-broker` listens. `0.0.0.0` admits other machines."""
    broker_port: int = Field(1883, ge=1, le=65535)
    """The port of `--with-broker`."""
