"""Settings of the SQL history, which stores readings when InfluxDB is not set."""

from pydantic import Field

from domain.settings.section import SettingsSection


class HistorySettings(SettingsSection):
    # A reading may arrive 30 days late, and its rollup is recomputed from the raw readings.
    retention_days: int = Field(400, ge=31, le=36_500)
    """How long raw readings are kept. Reports, exports and backtests need them."""
    rollup_retention_days: int = Field(1830, ge=31, le=36_500)
    """How long the hourly minimum, mean and maximum are kept, at least `RETENTION_DAYS`."""
