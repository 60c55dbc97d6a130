"""Settings of notifications."""

from pydantic import Field

from domain.settings.section import SettingsSection


class NotificationSettings(SettingsSection):
    console_url: str | None = Field(None, pattern=r"^https?://\S+$")
    """The console's address in the links of messages. Unset: the address the API listens on."""
    per_minute: float = Field(20, gt=0)
    """Maximum messages per minute to a receiver that is not a webhook. A backlog is merged."""
    failure_seconds: float = Field(300, gt=0)
    """How long delivery to a receiver must fail before `RECEIVER_FAILING` opens."""
    heartbeat_seconds: float = Field(60, ge=1)
    """The time between heartbeat requests."""

    def get_console_url(self) -> str:
        return (self.console_url or "http://localhost:6066").rstrip("/")
