"""Decides from a sensor's earlier values whether its `battery` is a percentage or a voltage."""

from tables.sensors import SensorState
from topologies.ingest.classification.values import MAX_BATTERY_VOLTS

_MAX_AMBIGUOUS_LEVEL = 5.0


def infer_battery_unit(sensor: SensorState, values: dict[str, float], has_unit: bool) -> None:
    """Update `sensor.battery_unit`, and rename `battery` in `values` if it is a voltage.

    `has_unit` is True if the value is known to be a percentage.
    """
    level = values["battery"]
    if sensor.battery_unit == "V" and not has_unit:
        is_voltage = level <= MAX_BATTERY_VOLTS
    else:
        is_voltage = not has_unit and level < _MAX_AMBIGUOUS_LEVEL and not level.is_integer()
    if is_voltage:
        sensor.battery_unit = "V"
        values.setdefault("battery_voltage", values.pop("battery"))
    elif level > _MAX_AMBIGUOUS_LEVEL:
        sensor.battery_unit = "%"
