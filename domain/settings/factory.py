"""Settings of the factory stage."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from domain.records.factories import RiskLevel
from domain.settings.section import SettingsSection

_ASCENDING_FIELDS = (
    ("temperature_lowest", "temperature_low", "temperature_from", "temperature_critical"),
    ("humidity_lowest", "humidity_low", "humidity_from", "humidity_critical"),
    ("pressure_lowest", "pressure_low", "pressure_high", "pressure_highest"),
    ("disk_from", "disk_full"),
    ("normal_seconds", "warning_seconds", "outage_seconds"),
    ("danger_cap", "warning_score", "safe_score"),
    ("warning_cap", "safe_score"),
)


class FactorySettings(SettingsSection):
    topic_prefix: str = Field("aegis/", pattern=r"^[^#+]+/$")
    """MQTT topics that start with this carry factory data."""
    max_unlisted: int = Field(1000, ge=0)
    """Maximum number of factories per Kafka partition that the site file does not list."""
    forget_days: PositiveFloat = 30
    """Days without a message after which a factory that the site file does not list is removed."""
    future_seconds: NonNegativeFloat = 300
    """Maximum time by which `source_timestamp` may be later than the message's arrival."""
    hold_seconds: NonNegativeFloat = 60
    """How long a better risk level must persist before its alert is emitted."""
    grace_seconds: NonNegativeFloat = 60
    """Grace period before missing data raises an alert, for a new factory and after downtime."""
    current_seconds: PositiveFloat = 120
    """The age at which the API reports a score as stale."""
    history_hours: PositiveFloat = 2
    """How long the read model keeps history items."""
    graph_hours: float = Field(48, gt=0, le=24 * 366)
    """How long the read model keeps graph items."""
    late_hours: float = Field(6, ge=0, le=48)
    """How long after its end late data still rewrites a graph item."""
    ai_graph_threshold: float = 0.7
    """The AI score from which a graph counts a detection."""

    normal_seconds: PositiveInt = 60
    """The maximum age of the infra state at which the pipeline is `normal`."""
    warning_seconds: PositiveInt = 120
    """The maximum age of the infra state at which the pipeline is `warning`."""
    outage_seconds: PositiveInt = 300
    """Past this age of the infra state, the score is 0."""
    stale_seconds: PositiveInt = 60
    """Past this age of the sensor readings, a factory cannot be `safe`."""
    null_seconds: PositiveInt = 300
    """How long a measurement that a factory used to report is null before `METRIC_STALE` opens."""
    expects_infra: bool = True
    """If false, the infra state is not scored, and the pipeline status follows the readings."""

    safe_score: float = Field(85, le=100)
    """The lowest score that is `safe`."""
    warning_score: float = 50
    """The lowest score that is `warning`."""
    warning_cap: NonNegativeFloat = 84
    """The highest score while a warning gate fires."""
    danger_cap: NonNegativeFloat = 49
    """The highest score while a danger gate fires."""

    temperature_from: float = 32
    """Degrees Celsius at which the penalty starts."""
    temperature_critical: float = 38
    """Degrees Celsius at which the penalty is full and the gate fires."""
    temperature_danger: float = 60
    """Degrees Celsius at which the danger gate fires."""
    temperature_low: float = -273
    """Degrees Celsius at which a penalty for cold starts. By default there is none."""
    temperature_lowest: float = -274
    """Degrees Celsius at which the penalty for cold is full and the gate fires."""
    humidity_low: float = -1
    """Humidity in percent at which a penalty for dry air starts. By default there is none."""
    humidity_lowest: float = -2
    """Humidity in percent at which the penalty for dry air is full and the gate fires."""
    humidity_from: float = 70
    """Humidity in percent at which the penalty starts."""
    humidity_critical: float = 85
    """Humidity in percent at which the penalty is full and the gate fires."""
    pressure_lowest: float = 970
    """Low pressure in hPa at which the penalty is full."""
    pressure_low: float = 990
    """Low pressure in hPa at which the penalty starts."""
    pressure_high: float = 1030
    """High pressure in hPa at which the penalty starts."""
    pressure_highest: float = 1050
    """High pressure in hPa at which the penalty is full."""
    has_pressure_gate: bool = False
    """Whether a full pressure penalty fires a warning gate."""
    disk_from: float = 75
    """Disk use in percent at which the penalty starts."""
    disk_full: float = 90
    """Disk use in percent at which the penalty is full."""
    ai_critical: float = 0.95
    """The AI score at which the danger gate fires."""
    ai_warning: float = 0.8
    """The AI score at which the warning gate fires."""
    ai_warning_with_sound: float = 0.6
    """The AI score at which the warning gate fires during an abnormal sound."""
    ai_sound_addition: NonNegativeFloat = 0.05
    """What an abnormal sound adds to the AI score in the penalty."""

    weight_temperature: NonNegativeFloat = 10
    """The full penalty for heat."""
    weight_humidity: NonNegativeFloat = 5
    """The full penalty for humidity."""
    weight_pressure: NonNegativeFloat = 5
    """The full penalty for air pressure."""
    weight_ai: NonNegativeFloat = 15
    """The full penalty for fire, fall and bend detections."""
    weight_nodes: NonNegativeFloat = 20
    """The full penalty for nodes that are not ready."""
    weight_pods: NonNegativeFloat = 15
    """The full penalty for workloads that are not ready."""
    weight_devices: NonNegativeFloat = 10
    """The full penalty for required devices that are down."""
    weight_storage: NonNegativeFloat = 5
    """The full penalty for disk use."""
    weight_network: NonNegativeFloat = 5
    """The full penalty for unreachable nodes."""
    weight_freshness: NonNegativeFloat = 10
    """The full penalty for an old infra state."""

    def get_detection_level(self, ai_score: float, has_abnormal_sound: bool) -> RiskLevel | None:
        """Return the level of the gate that `ai_score` sets, or None if it sets none."""
        if ai_score >= self.ai_critical:
            return "danger"
        if ai_score >= self.ai_warning or (
            has_abnormal_sound and ai_score >= self.ai_warning_with_sound
        ):
            return "warning"
        return None

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        for field_names in _ASCENDING_FIELDS:
            values = [getattr(self, name) for name in field_names]
            if values != sorted(set(values)):
                raise ValueError(
                    f"{', '.join(field_names).upper()} must be strictly increasing, got {values}"
                )
        return self
