"""Settings of flow validation and the rule engine (`SITEWATCH_FLOWS_*`)."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from domain.metrics import STATE_METRICS
from domain.settings.section import SettingsSection


class FlowSettings(SettingsSection):
    max_nodes: PositiveInt = 200
    """Most nodes in one flow."""
    max_active_flows: PositiveInt = 100
    """Most active flows in one room."""
    max_window_seconds: PositiveInt = 86_400
    """Longest window or duration of a condition."""
    current_seconds: PositiveFloat = 3_900.0
    """How long a reading counts as current at least."""
    current_intervals: PositiveFloat = 3.0
    """For how many of its sensor's reporting intervals a reading is current, if that is longer."""
    door_current_seconds: PositiveFloat = 172_800.0
    """How long a reading of a state metric, such as a door or a leak, is current at least."""
    history_seconds: PositiveFloat = 3_600.0
    """How long a room keeps readings at least, so that a new flow starts with a history."""
    clear_hold_seconds: NonNegativeFloat = 300.0
    """How long readings must show that an ALERT is not reached before its alarm clears."""
    failure_report_seconds: PositiveFloat = 600.0
    """Shortest time between two reports of one failing flow in one room."""
    idle_seconds: PositiveFloat = 604_800.0
    """How long a room remembers a sensor that sends nothing."""
    max_room_sensors: PositiveInt = 1_000
    """Most sensors that the flows of one room see."""
    max_room_uplinks: PositiveInt = 640_000
    """Most uplinks in one room's history; past it, the oldest quarter is dropped."""
    max_cooldowns: PositiveInt = 1_000
    """Most cooldowns of one flow in one room; past it, the oldest ends early."""

    def get_current_seconds(self, metric: str) -> float:
        """Return how long a reading of built-in `metric` counts as current at least."""
        return self.door_current_seconds if metric in STATE_METRICS else self.current_seconds
