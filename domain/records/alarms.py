"""The records of the `alerts`, `alarms` and `open-alarms` topics."""

from typing import Any, Literal, cast

from msgspec import Struct, field

from domain.severity import Severity, get_default_severity

_UNSET_SEVERITY = cast("Severity", "")


class NodeResult(Struct, rename="camel", omit_defaults=True):
    """The result of one node on the path to an alert."""

    node_type: str | None = None
    metric_type: str | None = None
    operator: str | None = None
    unit: str | None = None
    threshold: float | None = None
    value: float | None = None
    branch: str | None = None
    device_eui: str | None = None


class AlertEvent(Struct, rename="camel", omit_defaults=True):
    """An alert of a flow or sensor, in the format published to RabbitMQ."""

    room_id: int
    alert_type: str
    alert_title: str
    node_results: list[NodeResult]
    detected_at: float
    event_id: str
    device_eui: str | None = None
    device_name: str | None = None
    point: str | None = None
    flow_id: str | None = None


class FactoryAlert(Struct, rename="camel"):
    """A change of a factory's risk level or a new cause, in the format published to RabbitMQ."""

    alert_type: str
    factory_id: str
    level: str
    previous_level: str | None
    score: float
    top_causes: list[dict[str, Any]]
    detected_at: float
    event_id: str
    alert_title: str = ""
    causes: list[str] = field(default_factory=list)
    """The names of the measurements that set a gate, such as `fire` or `temperature`."""
    new_causes: list[str] = field(default_factory=list)
    """The `causes` that this alert reports first."""


class AlarmRecord(Struct, omit_defaults=True):
    """The opening or the clearing of an alarm. All records of one alarm carry the same `id`.

    A further `open` record with a higher `severity` reports that the open alarm became more severe.
    """

    id: str
    type: str
    state: Literal["open", "cleared"]
    at: float
    opened_at: float
    title: str
    room_id: int | None = None
    dev_eui: str | None = None
    building_id: int | None = None
    factory_id: str | None = None
    flow_id: str | None = None
    metric: str | None = None
    trace: list[dict[str, Any]] = field(default_factory=list)
    """The explanation: a flow's steps, a factory's causes, or the values of a sensor check."""
    severity: Severity = _UNSET_SEVERITY
    """If omitted, the default severity of `type`. It is always encoded."""
    reason: str | None = None
    """Why the alarm cleared: a code such as `recovered`, `moved`, `removed` or `closed`."""

    def __post_init__(self) -> None:
        self.severity = self.severity or get_default_severity(self.type)


class AlarmInventoryPage(Struct):
    """A record of the `open-alarms` topic: some of a stage's open alarms in one partition."""

    position: int
    """The stage's next input offset."""
    page_count: int
    alarms: list[AlarmRecord]
