"""Settings of the ingest stage."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from domain.settings.section import SettingsSection


class UplinkSettings(SettingsSection):
    max_message_bytes: PositiveInt = 256 * 1024
    """A larger MQTT message is rejected."""
    max_future_seconds: NonNegativeFloat = 300.0
    """An uplink timestamp further ahead of its arrival is replaced by the arrival time."""
    max_age_seconds: PositiveFloat = 30 * 86_400.0
    """An uplink timestamp further behind its arrival is replaced by the arrival time."""
    max_other_metrics: NonNegativeInt = 64
    """The maximum number of unlisted keys stored per uplink."""
    max_depth: int = Field(16, ge=2, le=24)
    """A message whose decoded payload has more levels of nesting is rejected."""
    max_keys: PositiveInt = 1000
    """A message whose decoded payload, or one history sample, has more keys is rejected."""
    max_history_samples: PositiveInt = 500
    """A message with more history samples is rejected."""
    repeat_seconds: NonNegativeFloat = 180.0
    """Equal uplinks without a `deduplicationId` are duplicates if their times are this close."""
    repeat_memory: PositiveInt = 1024
    """Recent uplinks per broker kept for deduplication; at least its in-flight message limit."""
    anomaly_count: PositiveInt = 3
    """Out-of-range readings, in one hour or consecutive, that raise `SENSOR_ANOMALY`."""
    anomaly_cooldown_seconds: NonNegativeFloat = 7200.0
    """The cooldown of `SENSOR_ANOMALY` alerts, per sensor and metric."""
    anomaly_title: str = "센서 이상치 탐지"
    """The `alertTitle` of `SENSOR_ANOMALY`. The default is what existing consumers receive."""


class SensorHealthSettings(SettingsSection):
    max_tracked: PositiveInt = 25_000
    """Sensors per partition beyond which new ones without a room are stored but not monitored."""
    forget_seconds: PositiveFloat = 30 * 86_400.0
    """The idle time after which the state of a sensor with no room in the site is deleted."""
    missed_intervals: PositiveInt = 3
    """Reporting intervals that a sensor must miss to be silent."""
    grace_seconds: NonNegativeFloat = 30.0
    """How late an uplink may be before it counts as missed."""
    min_silence_seconds: PositiveFloat = 300.0
    """The minimum silence before a sensor, building or broker alarm opens."""
    default_silence_seconds: PositiveFloat = 48 * 3600.0
    """The silence after which a sensor with a room and no reporting interval is silent."""
    clear_seconds: NonNegativeFloat = 900.0
    """How long a metric must be free of faults before its alarm clears."""
    clear_readings: PositiveInt = 3
    """The minimum number of fault-free readings before an alarm clears."""
    max_gap_seconds: PositiveFloat = 3900.0
    """Readings further apart are not compared for spikes or disagreement."""
    stuck_seconds: dict[str, PositiveFloat] = {  # noqa: RUF012
        "temperature": 8 * 3600.0,
        "humidity": 12 * 3600.0,
        "co2": 3 * 3600.0,
        "pressure": 6 * 3600.0,
    }
    """By metric, how long one unchanged value means a stuck sensor."""
    coarse_resolution: dict[str, PositiveFloat] = {  # noqa: RUF012
        "temperature": 0.5,
        "humidity": 1.0,
        "co2": 10.0,
        "pressure": 0.5,
    }
    """By metric, the step size from which a sensor is coarse and may keep one value for days."""
    coarse_stuck_factor: PositiveFloat = 8.0
    """The factor on `STUCK_SECONDS` for a coarse metric, unless all metrics of its sensor rest."""
    stuck_readings: PositiveInt = 10
    """The minimum number of equal readings from a stuck sensor."""
    spike_size: dict[str, PositiveFloat] = {  # noqa: RUF012
        "temperature": 5.0,
        "humidity": 20.0,
        "co2": 1000.0,
        "pressure": 10.0,
    }
    """By metric, the difference from the adjacent readings above which a reading is a spike."""
    disagreement_size: dict[str, PositiveFloat] = {  # noqa: RUF012
        "temperature": 4.0,
        "humidity": 15.0,
        "co2": 500.0,
        "pressure": 5.0,
    }
    """By metric, the difference from all other sensors of a room above which a sensor disagrees."""
    disagreement_seconds: NonNegativeFloat = 3600.0
    """How long a sensor must disagree before its alarm opens."""
