"""Settings of the Sensor Context API."""

from pydantic import Field, FilePath

from bridges.sinks.settings import HttpUrl
from domain.settings.section import SettingsSection


class ContextSettings(SettingsSection):
    url: HttpUrl | None = None
    """Base URL of the API that maps sensors to rooms, such as `http://core:8080`."""
    timeout_seconds: float = Field(2, gt=0)
    """How long uplinks wait for a response from the API."""
    rest_seconds: float = Field(30, gt=0)
    """How long lookups are suspended after an API failure."""
    found_seconds: float = Field(600, gt=0)
    """How long a sensor's room is cached."""
    unknown_seconds: float = Field(60, gt=0)
    """How long the result for a sensor without a room is cached."""
    cache_size: int = Field(100_000, ge=1)
    """Maximum number of cached sensors."""
    ca_file: FilePath | None = None
    """CA certificates to trust instead of the system's."""
