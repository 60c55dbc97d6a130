"""Settings of the control store."""

from pydantic import Field, SecretStr

from domain.settings.section import SettingsSection


class StoreSettings(SettingsSection):
    url: SecretStr | None = None
    """`postgresql://user:password@host/database` or `sqlite:///path`. Unset: SQLite in `DATA`."""
    timeout_seconds: int = Field(5, ge=1, le=600)
    """How long to wait for a connection, or for another writer to finish."""
    poll_seconds: float = Field(1, gt=0)
    """How often a worker looks for a change to the site."""
    alarm_retention_days: float = Field(400, gt=0)
    """How long an alarm is kept after it has cleared. Reports list its acknowledgement."""
    max_unassigned_sensors: int = Field(50_000, ge=1)
    """Per building. While it has this many sensors without a room, no more register themselves."""
